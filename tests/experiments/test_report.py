import json

import numpy as np
import pytest

from slatewise.contract.decision import StepReport
from slatewise.contract.errors import InputError
from slatewise.contract.settings import Settings
from slatewise.contract.settings.experiment import ExperimentSettings
from slatewise.decisions import Ledger
from slatewise.pipeline import releases
from slatewise.pipeline.arms import assign
from slatewise_tools.experiments import report
from slatewise_tools.experiments.report import METRICS
from slatewise_tools.experiments.tallies import Tally, Topics, tallies
from slatewise_tools.experiments.text import as_json
from slatewise_tools.ingest import write_catalog
from slatewise_tools.log import connect
from tests.support.ledgers import click, decision
from tests.support.simulations import config, pipeline, simulated, step

MINUTE, DAY = 60, 86_400
TOPICS = {"a": ["x", "y"], "b": ["y"], "c": ["z"], "d": []}


def logged(folder, slates, *, catalog=True, **experiment):
    """Log slates of a, b, c and d, each given as (user, arm, time, clicked items, more fields)."""
    keys = {"state": "state", "pipelines": {"default": {}, "new": {}}}
    keys["experiment"] = {"name": "e", "arms": {"default": 1, "new": 1}} | experiment
    if catalog:
        keys["catalog"], categories = "items", {"category": list(TOPICS.values())}
        write_catalog(folder / "items", list(TOPICS), np.eye(4), attributes=categories)
    settings = Settings.of(keys, folder)
    common = {"versions": releases.publish(settings).versions, "experiment": "e"}
    ledger, clicks = Ledger(settings.log, settings.state), []
    for user, arm, time, clicked, *more in slates:
        fields = common | {"user_id": user, "arm": arm, "time": 20_000.0 * DAY + time}
        served = decision(tuple(TOPICS), **fields | dict(*more))
        ledger.record(served)
        clicks += [click(served, item) for item in clicked]
    ledger.feedback(clicks * 2).result()
    ledger.close()
    return settings


def pairs(count):
    return [(f"{arm}{user}", arm, 0, "a") for user in range(count) for arm in ("default", "new")]


def test_each_figure_is_its_definition(tmp_path):
    failed = {"steps": [StepReport("mmr", 5.0, 5.0, "timeout")], "elapsed_ms": 8.5}
    slates = [
        ("ann", "new", 0, "ab"),  # one topic runs through both
        ("ann", "new", 29 * MINUTE, "d"),
        ("ann", "new", 60 * MINUTE, ""),  # a second session, on the same day
        ("bob", "new", 0, "a", failed),
        ("bob", "new", DAY, "c"),
        ("cy", "new", DAY - MINUTE, ""),
        ("cy", "new", DAY + MINUTE, ""),  # past midnight, but the same session
        ("di", "new", DAY, ""),  # too late to have returned
        ("eve", "default", 0, "a"),
        ("flo", "default", 0, ""),
        ("gus", None, 0, "abc"),
    ]
    found = report(logged(tmp_path, slates))
    assert (found.users, found.slates) == ({"default": 2, "new": 4}, {"default": 2, "new": 8})
    assert {name: arms["new"].level.value for name, arms in found.figures.items()} == pytest.approx(
        {
            "click rate": 5 / 32,
            "clicks per user": 5 / 4,
            "return rate": 1 / 3,
            "sessions per user": 6 / 4,
            "slates per session": 8 / 6,
            "more than one topic": 1 / 4,
            "mean latency, ms": (7 * 0.5 + 8.5) / 8,
            "p95 latency, ms": 0.5 + 0.65 * 8,
            "fallback rate": 1 / 8,
        }
    )
    clicks = json.loads(as_json(found))["figures"]["click rate"]
    assert clicks["new"]["difference"]["value"] == pytest.approx(5 / 32 - 1 / 8)
    assert "15.62%" in str(found)


def test_arms_that_do_not_match_their_weights_fail_the_check(tmp_path):
    assert "check passed" in str(report(logged(tmp_path / "even", pairs(50))))
    skewed = str(report(logged(tmp_path / "skewed", pairs(50), arms={"default": 3, "new": 1})))
    assert "check FAILED" in skewed
    assert "Do not trust" in skewed


def test_slates_from_before_a_change_of_weights_are_left_out(tmp_path):
    logged(tmp_path, pairs(5), catalog=False, arms={"default": 9, "new": 1})
    found = report(logged(tmp_path, [(u, arm, DAY, "") for u, arm, *_ in pairs(3)], catalog=False))
    assert found.slates == {"default": 3, "new": 3}
    assert "Left out 10 slates" in str(found)
    assert "more than one topic" not in found.figures


def test_arms_drawn_by_request_have_no_figures_that_need_a_user_to_stay(tmp_path):
    slates = [(user, arm, 0, "a") for user in ("u", "v", None) for arm in ("default", "new")]
    found = report(logged(tmp_path, slates, unit="request"))
    assert set(found.figures) == {
        "click rate",
        "mean latency, ms",
        "p95 latency, ms",
        "fallback rate",
    }


def test_an_arm_that_nobody_met_has_no_figures(tmp_path):
    found = report(logged(tmp_path, [("u", "default", 0, "")]))
    assert json.loads(as_json(found))["figures"]["click rate"]["new"]["level"]["value"] is None
    assert "n/a" in str(found)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"name": "f"}, "unknown experiment 'f'"),
        ({"control": "neww"}, "did you mean 'new'"),
        ({"topic": "categry"}, "did you mean 'category'"),
    ],
)
def test_an_unknown_name_is_refused(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        report(logged(tmp_path, pairs(1)), **options)


def test_a_log_without_arms_says_how_a_request_joins_one(tmp_path):
    with pytest.raises(InputError, match="has a user_id"):
        report(logged(tmp_path, [("u", None, 0, "")]))


def test_about_one_in_twenty_of_a_thousand_a_a_tests_is_significant(shop, tmp_path):
    # Both arms are the same pipeline, so one simulated log serves every way of dealing its users.
    same = pipeline(step("dpp"), candidates=200)
    settings = config(shop, {"name": "e", "arms": {"a": 1, "b": 1e-12}}, a=same, b=same)
    _, settings = simulated(settings, tmp_path, users=500, days=3, sample=0)
    with connect(settings.state) as db:
        versions = [releases.config_version(settings)]
        [everyone] = tallies(db, versions, ["a"], Topics.find(shop.parent, None)).values()

    def arm(members):
        sums = {name: column * members for name, column in everyone.sums.items()}
        return Tally(sums, everyone.latencies, everyone.owners)

    names = [name for name in METRICS if "latency" not in name and "fallback" not in name]
    significant = np.zeros(len(names))
    for test in range(1_000):
        experiment = ExperimentSettings(name=f"test {test}", arms={"a": 1, "b": 1})
        in_a = np.array([assign(experiment, str(user)) == "a" for user in range(500)])
        a, b = arm(in_a), arm(~in_a)
        significant += [(METRICS[n].of(a) - METRICS[n].of(b)).p_value < 0.05 for n in names]
    print(dict(zip(names, significant.tolist(), strict=True)))
    # Three standard deviations of a binomial count either side of 50.
    assert ((significant >= 29) & (significant <= 71)).all()
