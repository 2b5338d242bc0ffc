import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from slatewise import Pipeline, metrics
from slatewise.contract.errors import InputError
from slatewise.contract.settings import Settings
from slatewise_tools.tuning import Results, tune
from slatewise_tools.tuning.results import Estimate, knee_of
from tests.support.browser import MARKUP
from tests.support.pipelines import FOUR, letters, rewrite, route, step, textbook_mmr

CAP = {"type": "cap", "attribute": "category", "max": 6}


def over(shop, folder, *steps, name="default", **keys):
    pipelines = {name: route(*steps, **keys)}
    return rewrite(folder / "slatewise.yaml", catalog=str(shop.parent), pipelines=pipelines)


@pytest.fixture(scope="module")
def films(movielens, tmp_path_factory):
    """The output folder, and the finished command, of a sweep of 60 users of MovieLens."""
    folder = tmp_path_factory.mktemp("tuned")
    config = over(movielens, folder, step("dpp", {"diversity": 0.5}), name=MARKUP)
    command = [Path(sys.executable).with_name("slatewise"), "tune", config, "--requests", "60"]
    ran = subprocess.run([*command, "--out", folder / "out"], capture_output=True, text=True)
    assert ran.returncode == 0, ran.stderr
    return folder / "out", ran


def results_in(out):
    return Results.model_validate_json((out / "results.json").read_text())


def test_the_command_shows_progress_and_writes_three_files_and_nothing_else(films):
    out, ran = films
    written = sorted(path.name for path in out.parent.rglob("*"))
    assert written == ["experiment.yaml", "out", "report.html", "results.json", "slatewise.yaml"]
    assert "Re-ranking under" in ran.stderr
    assert results_in(out).knee.label in ran.stdout
    assert json.loads((out / "results.json").read_text())["format"] == 1


def test_predicted_relevance_favours_diversity_0_for_every_plugin(films):
    results = results_in(films[0])
    plugins = {curve.plugin for curve in results.curves}
    assert plugins == {"mmr", "dpp", "ssd", "dpp_sample", "calibrated", "coverage"}
    for curve in results.curves:
        first, *rest = [point.means["relevance_lost"].mean for point in curve.points]
        assert first == 0 <= min(rest) < max(rest)
        assert all(0 < p.latency_ms_p50 <= p.latency_ms_p99 and not p.failed for p in curve.points)
    assert 0 < results.judged < results.requests
    assert results.knee.means["ndcg"].low > 0


def test_the_report_draws_every_point_and_keeps_markup_as_text(films, tab):
    results = results_in(films[0])
    tab.goto((films[0] / "report.html").as_uri())
    assert tab.asked == [tab.url]
    assert tab.title() == f"Relevance against diversity: {MARKUP}"
    assert tab.locator("img, b, script").count() == 0
    text = tab.inner_text("body")
    assert f"The knee is {results.knee.label}." in text
    assert "always favours diversity 0" in text
    assert "The experiment decides." in text
    points = sum(len(curve.points) for curve in results.curves)
    assert [tab.locator(f"#whole .curve {kind}").count() for kind in ("circle", "path")] == [
        points,
        points,
    ]
    # The current setting is more diverse than the knee, and keeps less relevance.
    knee, now = (tab.locator(f"#whole .{pin}").bounding_box() for pin in ("knee", "current"))
    assert (knee["x"] < now["x"], knee["y"] < now["y"]) == (True, True)
    tab.set_viewport_size({"width": 390, "height": 800})
    assert tab.evaluate("document.documentElement.scrollWidth") == 390


def test_the_experiment_serves_the_two_settings_that_were_measured(shop, tmp_path):
    config = over(shop, tmp_path, step("dpp", {"diversity": 0.9}), rules=[CAP])
    results = tune(config, tmp_path / "out", plugins=["mmr"], holdout=0, k=8)
    with Pipeline.from_config(tmp_path / "out" / "experiment.yaml") as pipeline:
        users = pipeline.snapshot.catalog.user_ids()
        assert {pipeline.recommend(user_id=user).arm for user in users[:30]} == {"default", "knee"}
        for name, point in {"default": results.current, "knee": results.knee}.items():
            slates = [pipeline.recommend(user_id=user, k=8, pipeline=name).slate for user in users]
            varied = np.mean([metrics.intra_list_diversity(slate.vectors) for slate in slates])
            assert varied == pytest.approx(point.means["intra_list_diversity"].mean)
            assert point.coverage == len({id_ for slate in slates for id_ in slate.ids}) / 1200


def test_a_knee_that_is_served_already_is_set_against_score_order(shop, tmp_path):
    options = {"plugins": ["mmr"], "holdout": 0, "requests": 20}
    first = tune(over(shop, tmp_path), tmp_path / "out", **options)
    assert first.challenger == first.knee
    config = over(shop, tmp_path, step("mmr", {"diversity": first.knee.diversity}))
    assert tune(config, tmp_path / "out", **options).challenger.label == "score order"
    proposed = Settings.load(tmp_path / "out" / "experiment.yaml")
    assert proposed.pipelines["challenger"].rerank[0].params == {"diversity": 0}
    assert "You serve it already" in (tmp_path / "out" / "report.html").read_text()


def test_exploration_is_not_measured_but_stays_in_the_experiment(shop, tmp_path):
    config = over(shop, tmp_path, step("explore", {"share": 0.5}))
    by_category = ["{plugin: mmr, params: {compare: [category], penalty: sum}}"]
    results = tune(
        config, tmp_path / "out", plugins=by_category, axis="category_entropy", requests=20
    )
    assert results.current.means["relevance_lost"].mean == 0
    proposed = Settings.load(tmp_path / "out" / "experiment.yaml").pipelines["knee"]
    assert [each.plugin for each in proposed.rerank] == ["mmr", "explore"]


def test_logged_requests_are_swept_without_a_catalogue(tmp_path):
    pipelines = {"default": route(textbook_mmr())}
    config = rewrite(tmp_path / "slatewise.yaml", log={"sample": 1}, pipelines=pipelines)
    with Pipeline.from_config(config) as pipeline:
        for user in "abc":
            assert letters(pipeline.rerank(candidates=FOUR, k=3, user_id=user)) == "ACD"
    results = tune(config, tmp_path / "out", plugins=["mmr"], from_log=True)
    weights = 1 / np.log2([2, 3, 4])
    lost = weights @ [0, 0.2, 0.1] / (weights @ [0.9, 0.8, 0.6])
    assert results.requests == 3
    assert results.current.means["relevance_lost"].mean == pytest.approx(lost)
    assert results.curves[0].points[0].means["intra_list_diversity"].mean == pytest.approx(2 / 3)
    with pytest.raises(InputError, match="try --from-log"):
        tune(config, tmp_path / "out")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"plugins": ["mrr"]}, "did you mean 'mmr'"),
        ({"plugins": ["explore"]}, "no tunable `diversity`"),
        ({"plugins": ["{plugin: mmr, params: {penalti: sum}}"]}, "did you mean 'penalty'"),
        ({"plugins": ["{plugin: mmr"]}, "--plugin"),
        ({"category": "categry"}, "did you mean 'category'"),
        ({"pipeline": "defalt"}, "did you mean 'default'"),
        ({"from_log": True}, "holds no decision log"),
    ],
)
def test_a_mistake_is_named(shop, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        tune(over(shop, tmp_path), tmp_path / "out", requests=2, holdout=0, **options)


def test_the_config_being_tuned_is_never_overwritten(shop, tmp_path):
    config = over(shop, tmp_path).rename(tmp_path / "experiment.yaml")
    with pytest.raises(InputError, match="would be overwritten"):
        tune(config, tmp_path)


def test_the_knee_is_where_the_slope_falls_below_five():
    losses = np.linspace(0, 1, 1001)
    # The slope of √x is 5 at 0.01. A straight line is never nearly free.
    assert losses[knee_of(list(zip(losses, 3 + 2 * np.sqrt(losses), strict=True)))] == 0.01
    assert knee_of(list(zip(losses, losses, strict=True))) == 0


def test_repeating_a_users_request_does_not_narrow_the_interval():
    values = np.random.default_rng(0).normal(size=12)
    estimate = Estimate.of(values.repeat(5), np.arange(12).repeat(5))
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert (estimate.low, estimate.high) == pytest.approx(tuple(expected))
