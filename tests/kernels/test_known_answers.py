"""Small cases whose answers follow from the theory, and faults that re-rankers are prone to."""

from itertools import combinations

import numpy as np
import pytest

import slatewise
from slatewise import kernels
from tests.support import formulas
from tests.support.formulas import F_SCORES, F_VECTORS, letters

TEXTBOOK = {"diversity": 0.5, "score_scaling": "none"}
GREEDY = ["mmr", "dpp", "ssd", "coverage", "calibrated"]
COMPARING = ["mmr", "dpp", "ssd", "coverage"]


def test_every_earlier_pick_is_penalised_and_picks_come_in_their_own_order():
    assert letters(slatewise.rerank(F_SCORES, F_VECTORS, 3, **TEXTBOOK)) == "ACD"
    slate = slatewise.rerank(F_SCORES, F_VECTORS, 4, **TEXTBOOK)
    assert (letters(slate), slate.gains) == ("ACDB", pytest.approx([0.45, 0.3, 0.25, -0.1]))


def test_a_parameter_holds_for_its_own_call_only():
    assert letters(slatewise.rerank(F_SCORES, F_VECTORS, diversity=0)) == "ABCD"
    assert letters(slatewise.rerank(F_SCORES, F_VECTORS, **TEXTBOOK)) == "ACDB"


def test_negative_gains_still_fill_the_slate():
    assert letters(slatewise.rerank(np.subtract(F_SCORES, 5), F_VECTORS, **TEXTBOOK)) == "ACDB"


@pytest.mark.parametrize("diversity", [1e-12, 0.5, 1])
@pytest.mark.parametrize("similarity", ["cosine", "shifted"])
def test_dpp_fills_by_score_once_the_rank_runs_out(similarity, diversity):
    slate = slatewise.rerank(
        F_SCORES, F_VECTORS, 4, "dpp", diversity=diversity, similarity=similarity
    )
    assert letters(slate) == "ACDB"
    assert np.isnan(slate.gains).tolist() == [False, False, False, True]


@pytest.mark.parametrize(("degrees", "determinant"), [(0, 0), (60, 0.75), (90, 1)])
def test_two_unit_vectors_span_the_square_of_their_sine(degrees, determinant):
    vectors = [[1, 0], [np.cos(np.radians(degrees)), np.sin(np.radians(degrees))]]

    def volume(qualities):
        # At diversity ½, q = exp(score / 2) and the gains sum to ½·log det L.
        slate = slatewise.rerank(
            2 * np.log(qualities), vectors, 2, "dpp", similarity="cosine", **TEXTBOOK
        )
        return np.nan_to_num(np.exp(2 * slate.gains.sum()))

    assert (volume([1, 1]), volume([2, 1])) == pytest.approx((determinant, 4 * determinant))


@pytest.mark.parametrize(
    ("chances", "vectors", "slate", "click"),
    [
        ([0.2, 0.2], [[1, 0], [0, 1]], "AB", 0.36),
        ([0.2, 0.2], [[1, 0], [1, 0]], "AB", 0.2),
        ([0.2, 0.2, 0.12], [[1, 0], [1, 0], [0, 1]], "AC", 0.296),
    ],
)
def test_similar_items_share_their_chance_of_a_click(chances, vectors, slate, click):
    answer = slatewise.rerank(chances, vectors, 2, "coverage")
    assert (letters(answer), answer.gains.sum()) == (slate, pytest.approx(click))


def test_coverage_of_clicks_names_a_score_that_is_no_probability():
    with pytest.raises(ValueError, match=r"item 'b' scores 1\.5"):
        slatewise.rerank([0.5, 1.5], np.eye(2), 2, "coverage", ids="ab")


@pytest.mark.parametrize("utility", ["clicks", "topics"])
def test_coverage_reaches_its_share_of_the_optimum(utility):
    for rng in map(np.random.default_rng, range(20)):
        scores, hot = rng.random(10) / 2, rng.random((10, 8)) < 0.35
        topics = {"category": [np.flatnonzero(row).tolist() for row in hot]}
        params = {"attributes": topics, "utility": utility, "score_scaling": "none"}
        slate = slatewise.rerank(scores, hot, 3, "coverage", **params)
        offers = scores[:, None] * hot
        if utility == "clicks":
            offers = -np.log1p(-scores)[:, None] * formulas.interests(formulas.unit(hot), 10)
        best = offers[list(combinations(range(10), 3))].max(axis=1).sum(axis=1).max()
        assert offers[slate.indices].max(axis=0).sum() >= (1 - 1 / np.e) * best


def test_a_history_of_seventy_to_thirty_gives_a_slate_of_seven_to_three():
    history = slatewise.Candidates.of(np.ones(10), attributes={"category": list("aaaaaaabbb")})
    fields = {"attributes": {"category": list("a" * 20 + "b" * 20)}, "diversity": 0.99}
    slate = slatewise.rerank(-np.arange(40), None, 10, "calibrated", history=history, **fields)
    assert sorted(slate.indices) == [*range(7), 20, 21, 22]
    slate = slatewise.rerank(-np.arange(40), None, 10, "calibrated", **fields)
    assert (slate.indices.tolist(), slate.note[:10]) == (list(range(10)), "no history")


@pytest.mark.parametrize("plugin", [*GREEDY, "dpp_sample"])
def test_no_diversity_is_score_order_with_ties_to_the_earlier(plugin):
    rng = np.random.default_rng(0)
    scores, vectors = rng.random(90).round(1), rng.integers(2, size=(90, 3))
    slate = slatewise.rerank(scores, vectors, 40, plugin, diversity=0)
    assert slate.indices.tolist() == np.argsort(-scores, kind="stable")[:40].tolist()


@pytest.mark.parametrize("plugin", COMPARING)
def test_equal_gains_go_to_the_higher_score_and_then_the_earlier(plugin):
    scores = np.tile([0.1, 0.3, 0.2], 30)
    params = {} if plugin == "coverage" else {"similarity": "cosine"}
    slate = slatewise.rerank(scores, np.eye(90), 70, plugin, diversity=1, **params)
    assert slate.indices.tolist() == np.argsort(-scores, kind="stable")[:70].tolist()


@pytest.mark.parametrize("plugin", ["mmr", "dpp", "ssd", "dpp_sample"])
@pytest.mark.parametrize(("factor", "shift"), [(1e-30, 0), (1.7e308, 0), (3, -1000)])
def test_the_knob_ignores_the_scale_and_shift_of_scores(plugin, factor, shift):
    rng = np.random.default_rng(0)
    scores, vectors = rng.uniform(-1, 1, 50), rng.normal(size=(50, 12))
    plain, moved = (
        slatewise.rerank(each, vectors, 8, plugin, seed=1).indices.tolist()
        for each in (scores, factor * scores + shift)
    )
    assert plain == moved


@pytest.mark.parametrize("plugin", COMPARING)
def test_an_item_without_a_vector_is_served_and_resembles_nothing(plugin):
    vectors = [F_VECTORS[0], F_VECTORS[1], None, None]
    assert letters(slatewise.rerank(F_SCORES, vectors, 4, plugin, diversity=0.9)) == "ACDB"


@pytest.mark.parametrize("plugin", COMPARING)
def test_attributes_stand_in_for_vectors(plugin):
    attributes = {"brand": list("xxyz"), "colour": list("rrgb"), "price": [1, 2, 3, 4]}
    slate = slatewise.rerank(F_SCORES, None, 4, plugin, attributes=attributes, diversity=0.9)
    assert letters(slate) == "ACDB"


@pytest.mark.parametrize("plugin", COMPARING)
def test_named_attributes_are_compared_instead_of_vectors(plugin):
    attributes = {"brand": list("xyxz"), "colour": list("rrrr")}
    fields = {"attributes": attributes, "compare": ["brand"], "diversity": 0.9}
    assert letters(slatewise.rerank(F_SCORES, F_VECTORS, 4, plugin, **fields)) == "ABDC"


@pytest.mark.parametrize("plugin", COMPARING)
def test_page_two_neither_repeats_nor_resembles_page_one(plugin):
    fields = {"ids": "ABCD", "diversity": 0.9}
    assert letters(slatewise.rerank(F_SCORES, F_VECTORS, 4, plugin, shown=["A"], **fields)) == "CDB"


@pytest.mark.parametrize(("plugin", "params"), [("mmr", {}), ("dpp", {"window": 5})])
def test_pages_make_the_feed_that_one_long_slate_would(plugin, params):
    rng = np.random.default_rng(0)
    scores, vectors, feed = rng.random(80), rng.normal(size=(80, 8)), []
    params = params | TEXTBOOK
    for _ in range(4):
        feed += slatewise.rerank(scores, vectors, 6, plugin, shown=feed, **params).indices.tolist()
    assert feed == slatewise.rerank(scores, vectors, 24, plugin, **params).indices.tolist()


def test_the_driver_for_plain_python_picks_as_the_compiled_one_does():
    gains = formulas.mmr(np.array(F_SCORES), formulas.unit(F_VECTORS), 0.5)
    items, context = slatewise.Candidates.of(F_SCORES), slatewise.Context(4)
    assert letters(kernels.select_by(lambda picks: gains(list(picks)), items, context)) == "ACDB"
