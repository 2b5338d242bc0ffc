"""Steps in sequence: what each is given, what stands in when one fails, and propensities."""

import queue
import time

import numpy as np
import pytest

from slatewise import RequestError
from tests.support.pipelines import FOUR, letters, outcomes, scored, step, textbook_mmr

pytestmark = pytest.mark.usefixtures("unruly")
CAP_OF_ONE = [{"type": "cap", "attribute": "kind", "max": 1}]


def inline(plugin, params=None, **keys):
    return step(plugin, params, isolation="inline", **keys)


def test_with_no_steps_the_slate_is_in_score_order_and_ties_go_to_the_earlier(pipeline_of):
    decision = pipeline_of().rerank(candidates=scored(1, 3, 3, 2), k=3)
    assert letters(decision) == "BCD"
    assert [item.propensity for item in decision.items] == [1, 1, 1]
    assert decision.slate_propensity == 1


def test_a_requests_parameter_is_used_and_then_forgotten(pipeline_of):
    pipeline = pipeline_of(textbook_mmr())
    assert letters(pipeline.rerank(candidates=FOUR, params={"mmr": {"diversity": 0}})) == "ABCD"
    assert letters(pipeline.rerank(candidates=FOUR)) == "ACDB"


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"mrr": {}}, "params: unknown step 'mrr'; did you mean 'mmr'"),
        ({"mmr": {"diversty": 1}}, "params.mmr: unknown parameter 'diversty'; did you mean"),
        ({"mmr": {"diversity": 2}}, "params.mmr.diversity: "),
        ({"mmr": {"budget_ms": 9}}, "params.mmr: unknown parameter 'budget_ms'"),
    ],
)
def test_a_bad_parameter_is_refused_by_its_path(pipeline_of, params, message):
    with pytest.raises(RequestError, match=message):
        pipeline_of(textbook_mmr()).rerank(candidates=FOUR, params=params)


def test_a_step_is_given_the_previous_slate_first_and_the_rest_by_score(pipeline_of):
    # After MMR's A C the order is A C B D, of which `reverse` takes the last two.
    decision = pipeline_of(textbook_mmr(), inline("reverse")).rerank(candidates=FOUR, k=2)
    assert letters(decision) == "DB"


def test_a_pool_limits_a_step_and_the_incoming_order_fills_the_rest(pipeline_of):
    decision = pipeline_of(inline("reverse", pool=2)).rerank(candidates=FOUR)
    assert letters(decision) == "BACD"


@pytest.mark.parametrize(
    ("deed", "outcome"), [("raise", "error"), ("duplicates", "invalid"), ("none", "invalid")]
)
def test_a_failing_step_costs_only_itself(pipeline_of, deed, outcome):
    pipeline = pipeline_of(textbook_mmr(), inline("unruly", {"does": deed}))
    decision = pipeline.rerank(candidates=FOUR)
    assert letters(decision) == "ACDB"
    assert outcomes(decision) == {"mmr": "ok", "unruly": outcome}
    assert decision.degraded


def test_the_fallback_runs_when_a_plugin_hangs_and_only_then(pipeline_of):
    pipeline = pipeline_of(step("unruly", budget_ms=300, fallback=textbook_mmr()))
    healthy = pipeline.rerank(candidates=FOUR)
    assert (letters(healthy), outcomes(healthy)) == ("DCBA", {"unruly": "ok"})
    hung = pipeline.rerank(candidates=FOUR, params={"unruly": {"does": "spin", "seconds": 5}})
    assert letters(hung) == "ACDB"
    assert outcomes(hung) == {"unruly": "timeout", "unruly.fallback": "ok"}


def test_exclusions_and_filters_hold_when_the_scorer_the_step_and_its_fallback_all_fail(
    pipeline_of,
):
    failing = inline("unruly", {"does": "duplicates"}, fallback=inline("unruly", {"does": "raise"}))
    stuck = step("unruly", {"does": "spin", "seconds": 60}, budget_ms=20)
    rules = [{"type": "filter", "attribute": "kind", "equals": "x"}]
    decision = pipeline_of(failing, score=stuck, rules=rules).rerank(
        candidates=scored(6, 5, 4, 3, 2, 1, kind="xxxyxx"),
        exclude=["A"],
        shown=["B"],
        history=["C"],
    )
    assert list(outcomes(decision).values()) == ["timeout", "invalid", "error"]
    assert letters(decision) == "EF"


def test_a_request_with_no_time_left_still_gets_a_slate_within_the_rules(pipeline_of):
    pipeline = pipeline_of(textbook_mmr(), rules=CAP_OF_ONE)
    candidates = scored(4, 3, 2, kind="xxy")
    for late in ({"deadline_ms": 0}, {"queued_ms": 30_000}):
        decision = pipeline.rerank(candidates=candidates, k=2, **late)
        assert (letters(decision), outcomes(decision)) == ("AC", {"mmr": "skipped"})


def test_a_step_gets_the_smaller_of_its_budget_and_the_time_left(pipeline_of):
    pipeline = pipeline_of(textbook_mmr(budget_ms=1500))
    assert pipeline.rerank(candidates=FOUR).steps[0].budget_ms == 1500
    assert 0 < pipeline.rerank(candidates=FOUR, deadline_ms=900).steps[0].budget_ms < 900


@pytest.mark.parametrize("plugin", ["mmr", "dpp", "ssd"])
def test_a_built_in_stops_at_its_deadline_and_fills_the_longest_slate(pipeline_of, plugin):
    rng = np.random.default_rng(0)
    vectors = rng.standard_normal((10_000, 1024), np.float32).tobytes()
    scores = np.linspace(1, 0.999, 10_000).tolist()
    packed = {"ids": list(map(str, range(10_000))), "scores": scores, "vectors": vectors}
    pipeline = pipeline_of(step(plugin, {"diversity": 0.9}, budget_ms=1))
    decision = pipeline.rerank(packed=packed, k=1000)
    ranks = list(map(int, decision.ids))
    assert (outcomes(decision), len(set(ranks))) == ({plugin: "partial"}, 1000)
    assert ranks[500:] == sorted(ranks[500:])


def test_a_strangers_answer_is_repaired_to_the_rules(pipeline_of):
    pipeline = pipeline_of(inline("reverse"), rules=CAP_OF_ONE)
    decision = pipeline.rerank(candidates=scored(4, 3, 2, 1, kind="xyzz"), k=3)
    assert (letters(decision), decision.relaxed) == ("DBA", ())
    crowded = pipeline.rerank(candidates=scored(4, 3, 2, kind="xxx"), k=2)
    assert (len(crowded.items), crowded.relaxed) == (2, ("cap:kind",))


def test_a_boost_changes_the_order_but_not_the_scores_returned(pipeline_of):
    boost = {"type": "boost", "attribute": "kind", "equals": "y", "factor": 1.9}
    decision = pipeline_of(rules=[boost]).rerank(candidates=scored(-1, -4, kind="xy"))
    assert [(item.id, item.score) for item in decision.items] == [("B", -4), ("A", -1)]


def test_a_random_last_step_gives_its_own_propensities(pipeline_of):
    pipeline = pipeline_of(textbook_mmr(), inline("shuffle"))
    decision = pipeline.rerank(candidates=scored(5, 4, 3, 2, 1), k=2)
    assert [item.propensity for item in decision.items] == pytest.approx([0.2, 0.2])
    assert decision.slate_propensity == pytest.approx(0.05)
    slates = {letters(pipeline.rerank(candidates=FOUR, seed=seed // 2)) for seed in range(2)}
    assert len(slates) == 1


@pytest.mark.parametrize(
    ("steps", "rules"),
    [
        ([inline("shuffle"), inline("reverse")], []),
        ([inline("shuffle"), inline("shuffle", name="again")], []),
        ([inline("shuffle", pool=1)], []),
        ([inline("shuffle")], CAP_OF_ONE),
    ],
    ids=["reordered", "drawn twice", "filled", "open to repair"],
)
def test_propensities_are_null_where_they_could_be_wrong(pipeline_of, steps, rules):
    decision = pipeline_of(*steps, rules=rules).rerank(candidates=scored(3, 2, 1, kind="xyz"), k=2)
    assert [item.propensity for item in decision.items] == [None, None]
    assert decision.slate_propensity is None


def test_only_exploration_sees_an_explore_only_candidate(pipeline_of):
    candidates = [*FOUR, {"id": "N", "score": 9, "explore_only": True}]
    assert letters(pipeline_of(inline("reverse")).rerank(candidates=candidates)) == "DCBA"


def test_a_shadow_is_measured_but_neither_changes_nor_delays_the_slate(pipeline_of):
    reports = queue.Queue()
    shadow = step("unruly", {"does": "sleep", "seconds": 1}, shadow=True)
    pipeline = pipeline_of(shadow, options={"on_shadow": reports.put})
    started = time.monotonic()
    decision = pipeline.rerank(candidates=scored(4, 3, 2), k=2)
    assert time.monotonic() - started < 0.5
    assert (letters(decision), decision.steps) == ("AB", [])

    report = reports.get(timeout=10)
    assert (report.step.name, report.step.outcome, report.overlap) == ("unruly", "ok", 0.5)
    # The shadow's C B against the served A B: only the first position differs.
    assert report.relevance_loss == pytest.approx((4 - 2) / (4 + 3 / 1.584962), rel=1e-5)
