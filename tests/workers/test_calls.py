"""What holds inline and in a worker alike."""

import json
import time

import numpy as np
import pytest

from slatewise import Candidates, Labels, RequestError
from slatewise.contract.columns import Table
from slatewise.contract.rules import Cap, Pin
from slatewise.contract.texts import Texts
from slatewise.workers.waiting import run_blocking
from tests.support.hosts import AMPLE_MS, LAST_THREE, NEVER, SIX, call, hosting, within

pytestmark = pytest.mark.usefixtures("unruly")


@pytest.fixture(scope="module", params=["inline", "process"])
def isolation(request):
    return request.param


@pytest.fixture(scope="module")
def host(unruly, isolation):
    with hosting(isolation=isolation, breaker=NEVER, budget_ms=AMPLE_MS) as host:
        yield host


@pytest.mark.parametrize(
    ("does", "outcome", "detail"),
    [
        ("duplicates", "invalid", "returned the same position twice"),
        ("endless", "invalid", "returned the same position twice"),
        ("floats", "invalid", "returned a float as a position"),
        ("out_of_range", "invalid", "returned position 6 for 6 candidates"),
        ("negative", "invalid", "returned position -1 for 6 candidates"),
        ("none", "invalid", "returned NoneType; return a list of positions, a Slate or Scores"),
        ("nan_scores", "invalid", "returned NaN or infinite scores"),
        ("raise", "error", "raised ValueError"),
        ("sys_exit", "error", "raised SystemExit"),
        ("scribble", "error", "raised ValueError"),
    ],
)
def test_a_bad_answer_costs_only_its_own_call(host, does, outcome, detail):
    assert call(host, does=does)[:3] == (outcome, None, detail)
    assert call(host).value.indices.tolist() == LAST_THREE
    assert SIX.scores.tolist() == [0, 1, 2, 3, 4, 5]


def test_a_plugin_that_stops_at_its_deadline_is_partial(host):
    answer = call(host, 1000, does="partial")
    assert (answer.outcome, answer.value.indices.tolist()) == ("partial", [5])


def test_a_call_with_no_time_left_is_skipped(host):
    assert call(host, -1).outcome == "skipped"


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"seconds": "long"}, r"^params\.seconds: Input should be a valid number"),
        ({"in_setup": "exit"}, "only the config may set"),
        ({"dose": "spin"}, "did you mean 'does'"),
    ],
)
def test_bad_overrides_are_the_callers_error(host, overrides, message):
    with pytest.raises(RequestError, match=message):
        call(host, **overrides)
    assert call(host).outcome == "ok"


def test_requests_of_no_candidates_and_of_the_most_allowed_pass(host):
    for n, k in ((0, 3), (10_000, 1000), (6, 0)):
        candidates = Candidates.of(np.zeros(n), np.ones((n, 256)))
        answer = run_blocking(host.call(candidates, within(AMPLE_MS, k)))
        assert answer.value.indices.tolist() == list(range(n))[::-1][:k]


def test_a_request_that_is_copied_in_pieces_arrives_whole(tmp_path):
    vectors = np.arange(700 * 101, dtype=np.float32).reshape(700, 101)
    with hosting("witness", params={"to": tmp_path / "seen.json"}) as witness:
        run_blocking(witness.call(Candidates.of(np.zeros(700), vectors), within(AMPLE_MS)))
    seen = json.loads((tmp_path / "seen.json").read_text())
    assert seen["candidates"]["vectors"] == vectors.tolist()


def test_a_scorer_answers_with_scores(isolation):
    with hosting(kind="scorer", isolation=isolation, budget_ms=AMPLE_MS) as scorer:
        many = Candidates.of(np.arange(10_000) / 3)
        answer = run_blocking(scorer.call(many, within(AMPLE_MS)))
        assert answer.value.values.tolist() == [-number / 3 for number in range(10_000)]
        assert call(scorer, does="floats").outcome == "invalid"


def test_every_field_of_a_slate_arrives_exactly(isolation):
    with hosting("shuffle", isolation=isolation) as shuffle:
        answer = run_blocking(shuffle.call(SIX, within(AMPLE_MS, seed=7)))
    slate = answer.value
    assert answer.drew
    assert slate.indices.tolist() == np.random.default_rng(7).permutation(6)[:3].tolist()
    assert slate.propensities.tolist() == [1 / 6] * 3
    assert slate.slate_propensity == pytest.approx(1 / 120)
    assert slate.explored.tolist() == [True, False, False]
    np.testing.assert_array_equal(slate.gains, [np.nan, -np.inf, 0.1])


def _witnessed(tmp_path, isolation, **needs):
    brands = [f"é{number:05}" for number in range(50_000)]
    texts = Texts(np.frombuffer("".join(brands).encode(), np.uint8), np.arange(50_001) * 7)
    codes = np.array([[49_999, 3], [-1, -1]], np.int32)
    attributes = {"price": [1.5, None], "tag": ["a", ["b", "a"]], "title": "xy", "clicks": [1, 2]}
    items = Candidates.of([2, 1], [[1, 0], [0, 1]], ids=["007", "ü"], attributes=attributes)
    big = Table({"listed": Labels(codes, brands), "mapped": Labels(codes, texts)})
    items = items.with_layer(big, np.arange(2))
    context = within(
        AMPLE_MS,
        seed=5,
        rules=(Cap(attribute="tag", max=1), Pin(item_id="ü", position=1)),
        shown=items.take(np.array([1])),
        history=items.take(np.array([0])),
        user_id="42",
        vector=np.array([0.5, 2], np.float32),
        features={"age": 30, "likes": ["a"]},
    )
    to = tmp_path / "seen.json"
    with hosting("witness", isolation=isolation, params={"to": to, **needs}) as witness:
        assert run_blocking(witness.call(items, context)).outcome == "ok"
    return json.loads(to.read_text())


def test_a_plugin_sees_the_whole_request_but_no_unused_vocabulary(tmp_path, isolation):
    seen = _witnessed(tmp_path, isolation)
    brands = {"labels": [["é49999", "é00003"], []], "values": 2}
    assert seen.pop("candidates") == {
        "ids": ["007", "ü"],
        "scores": [2, 1],
        "vectors": [[1, 0], [0, 1]],
        "price": ["1.5", "nan"],
        "tag": {"labels": [["a"], ["b", "a"]], "values": 2},
        "listed": brands,
        "mapped": brands,
        "writable": False,
    }
    assert seen.pop("shown")["mapped"] == {"labels": [[]], "values": 0}
    assert seen.pop("history")["vectors"] == [[1, 0]]
    assert [rule["type"] for rule in seen.pop("rules")] == ["cap", "pin"]
    assert seen == {
        "k": 3,
        "draw": np.random.default_rng(5).random(),
        "user_id": "42",
        "vector": [0.5, 2],
        "features": {"age": 30, "likes": ["a"]},
    }


def test_needs_narrow_and_extend_the_columns_but_keep_those_of_the_rules(tmp_path, isolation):
    seen = _witnessed(tmp_path, isolation, columns=["clicks"], vectors=False, history=False)
    assert set(seen["candidates"]) == {"ids", "scores", "vectors", "writable", "clicks", "tag"}
    assert seen["candidates"]["vectors"] == [[], []]
    assert seen["history"]["ids"] == []


def test_close_runs_once(tmp_path, isolation):
    with hosting(isolation=isolation, params={"on_close": tmp_path / "closed"}) as closed:
        closed.close()
    assert (tmp_path / "closed").read_text() == "closed\n"


def test_another_packages_inline_overrun_is_a_timeout():
    with hosting(isolation="inline", budget_ms=100) as inline:
        assert call(inline, 100, does="sleep", seconds=0.2)[:2] == ("timeout", None)


def test_a_built_ins_answer_is_kept_however_late():
    with hosting("dot", "scorer", budget_ms=0.001) as dot:
        context = within(0, vector=np.arange(6, dtype=np.float32))
        time.sleep(0.002)
        assert run_blocking(dot.call(SIX, context)).value.values.tolist() == [0, 1, 2, 3, 4, 5]
