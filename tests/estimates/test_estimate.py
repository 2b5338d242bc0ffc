"""Estimates from simulated logs, against the simulator's exact click probabilities."""

import json
import re
import shutil

import pytest

from slatewise import Pipeline
from slatewise.contract.settings import Settings
from slatewise_tools.commands.estimate import command
from slatewise_tools.estimates import DeclinedError, estimate
from tests.support.models import write_model
from tests.support.simulations import config, expected_clicks, pipeline, simulated, step

NARROW, WIDE = (pipeline(step("dpp", diversity=each), candidates=200) for each in (0.3, 0.6))
ONE_PAGE = {"patience": 0, "appeal": 0.5}


def exploring(share, **more):
    return pipeline(step("explore", share=share, **more), candidates=20)


def assert_near(found, truth):
    """Within twice the interval's margin, which chance alone exceeds once in 10,000 runs."""
    for value in found.target.values():
        assert value.level.value == pytest.approx(truth, abs=value.level.high - value.level.low)


def by_request(shop, **arms):
    experiment = {"name": "e", "arms": dict.fromkeys(arms, 1), "unit": "request"}
    return config(shop, experiment, **arms)


@pytest.fixture(scope="module")
def ordinary(shop, tmp_path_factory):
    return simulated(config(shop, default=NARROW), tmp_path_factory.mktemp("log"), users=40)[1]


@pytest.fixture(scope="module")
def drawn(shop, tmp_path_factory):
    settings = by_request(shop, default=pipeline(candidates=200), narrow=NARROW, wide=WIDE)
    return simulated(settings, tmp_path_factory.mktemp("log"), users=700, tiring=0.9, **ONE_PAGE)


@pytest.fixture(scope="module")
def explored(shop, tmp_path_factory):
    settings, out = config(shop, default=exploring(0.4)), tmp_path_factory.mktemp("log")
    return simulated(settings, out, users=900, tiring=0, position_bias=1, appeal=0.7, patience=0)


def test_more_diversity_is_declined_from_an_ordinary_log(shop, ordinary):
    with pytest.raises(DeclinedError, match=r"lacks support.*A/B test.*unit: request"):
        estimate(ordinary, config(shop, default=WIDE))


def test_more_diversity_is_declined_even_if_the_log_explores(shop, explored):
    target = pipeline(step("dpp", diversity=0.6), step("explore", share=0.4), candidates=20)
    with pytest.raises(DeclinedError, match="do not interact"):
        estimate(explored[1], config(shop, default=target))


def test_more_diversity_is_answered_from_arms_drawn_by_request(shop, drawn):
    target = config(shop, default=WIDE)
    found = estimate(drawn[1], target)
    assert_near(found, expected_clicks(drawn[0], target))
    assert "items may interact" in found.assumption
    assert found.effective_sample_size == pytest.approx(700 / 3, rel=0.25)


def test_an_arm_is_estimated_from_every_slate_whatever_the_sample(shop, tmp_path):
    settings = by_request(shop, default=NARROW, wide=WIDE)
    _, logged = simulated(settings, tmp_path, users=150, sample=0, **ONE_PAGE)
    assert estimate(logged, settings, "wide").slates == 150
    with pytest.raises(DeclinedError, match=r"Only 0 of 150.*log\.sample"):
        estimate(logged, config(shop, default=pipeline(step("mmr"), candidates=200)))


def test_a_target_that_gives_an_arms_slates_is_weighed_by_their_summed_probability(shop, drawn):
    target = config(shop, default=pipeline(step("mmr", diversity=0), candidates=200))
    assert_near(estimate(drawn[1], target), expected_clicks(drawn[0], target))


def test_a_setting_between_the_arms_is_declined(shop, drawn):
    between = pipeline(step("dpp", diversity=0.45), candidates=200)
    with pytest.raises(DeclinedError, match="slates that the logged config would never show"):
        estimate(drawn[1], config(shop, default=between))


@pytest.mark.parametrize("target", [pipeline(candidates=20), exploring(0.6, strategy="softmax")])
def test_a_change_of_exploration_is_answered_item_by_item(shop, explored, target):
    target = config(shop, default=target)
    found = estimate(explored[1], target)
    assert_near(found, expected_clicks(explored[0], target))
    assert "items do not interact" in found.assumption


def test_the_logged_config_is_estimated_at_exactly_what_it_got(explored):
    run, logged = explored
    found = estimate(logged, logged)
    assert found.target["IPS"].level.value == pytest.approx(run.clicks.sum() / 900)
    assert found.effective_sample_size == pytest.approx(9_000)


def test_a_change_of_scores_is_answered_by_attention_over_positions(shop, explored):
    cheapest = step("linear", weights={"price": -1})
    target = config(shop, default=pipeline(candidates=20, score=cheapest))
    found = estimate(explored[1], target)
    assert_near(found, expected_clicks(explored[0], target))
    exponent, error = map(float, re.search(r"([\d.]+) ± ([\d.]+)", found.assumption).groups())
    assert exponent == pytest.approx(1, abs=4 * error)


@pytest.mark.parametrize(
    ("target", "reason"),
    [
        (
            NARROW | {"rerank": [*NARROW["rerank"], step("explore", share=0.01)]},
            "100% of what the target",
        ),
        (NARROW | {"score": step("linear", weights={"price": -1})}, "lacks support"),
        (NARROW | {"retrieve": {"candidates": 300}}, "differs in its retrieval"),
        (NARROW | {"rules": [{"type": "filter", "attribute": "price", "max": 50}]}, "filters"),
        (NARROW | {"rules": [{"type": "cap", "attribute": "brand", "max": 2}]}, "or a rule"),
    ],
)
def test_what_an_ordinary_log_never_shows_is_declined(shop, ordinary, target, reason):
    with pytest.raises(DeclinedError, match=reason):
        estimate(ordinary, config(shop, default=target))


def test_a_random_step_whose_other_outcomes_are_unknown_is_declined(shop, tmp_path):
    settings = config(shop, default=pipeline(step("dpp_sample")))
    with pytest.raises(DeclinedError, match="has a random step"):
        estimate(simulated(settings, tmp_path, users=20)[1], settings)


def served_further(logged, folder, times, **fields):
    """A copy of a log, with more requests, every item of which is clicked."""
    shutil.copytree(logged.state.parent, folder, dirs_exist_ok=True)
    settings = Settings.load(folder / "slatewise.yaml")
    with Pipeline(settings) as served:
        decisions = [served.recommend(user_id="1", **fields) for _ in range(times)]
        served.feedback([{"slate_id": d.slate_id, "item_id": i} for d in decisions for i in d.ids])
    return settings


@pytest.mark.parametrize("fields", [{"seed": 1}, {"params": {"dpp": {"diversity": 0.9}}}])
def test_requests_that_set_seed_or_params_stay_out(ordinary, tmp_path, fields):
    longer = served_further(ordinary, tmp_path, 30, **fields)
    assert estimate(longer, ordinary).logged == pytest.approx(estimate(ordinary, ordinary).logged)


def test_a_few_degraded_slates_are_left_out_and_counted(ordinary, tmp_path):
    found = estimate(served_further(ordinary, tmp_path, 1, deadline_ms=0), ordinary)
    assert "(degraded: 1)" in found.notes[0]


def test_many_degraded_slates_are_declined(ordinary, tmp_path):
    with pytest.raises(DeclinedError, match=r"degraded: 30.*the rest may be unlike them"):
        estimate(served_further(ordinary, tmp_path, 30, deadline_ms=0), ordinary)


def test_a_log_that_no_longer_replays_is_declined(shop, tmp_path):
    model = write_model(tmp_path / "model.json")
    settings = config(shop, default=pipeline(step("autoregressive", model=str(model))))
    _, logged = simulated(settings, tmp_path / "log", users=20)
    write_model(model, score=1)
    with pytest.raises(DeclinedError, match="not reproduced by a replay"):
        estimate(logged, settings)


def test_the_command_prints_text_or_json_and_says_that_the_log_is_simulated(drawn, capsys):
    command(drawn[0].config, drawn[0].config, "wide")
    assert "SIMULATED" in capsys.readouterr().out
    command(drawn[0].config, drawn[0].config, "wide", json=True)
    found = json.loads(capsys.readouterr().out)
    assert list(found["target"]) == ["IPS", "self-normalised", "doubly robust"]
    assert found["target"]["doubly robust"]["difference"]["low"] > 0
