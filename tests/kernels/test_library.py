"""`slatewise.rerank`: the forms that its arguments take, its errors, and its ceiling."""

import numpy as np
import pytest

import slatewise
from slatewise.metrics import intra_list_diversity, relevance_loss
from tests.support.formulas import F_SCORES, F_VECTORS, letters

RNG = np.random.default_rng(0)
SCORES, VECTORS = RNG.permutation(70), RNG.integers(-9, 9, (70, 21))


def read_only(array):
    array = array.astype(np.float32)
    array.setflags(write=False)
    return array


@pytest.mark.parametrize(
    "form",
    [
        np.ndarray.tolist,
        np.int8,
        np.float16,
        np.float64,
        read_only,
        lambda array: array.astype(">f4"),
        lambda array: np.asfortranarray(array, np.float32),
        lambda array: np.float32(array).repeat(2, axis=-1)[..., ::2],
        lambda array: np.float32(array[::-1])[::-1],
    ],
)
def test_any_layout_of_the_same_numbers_gives_the_same_slate(form):
    scores, vectors = np.float32(SCORES), np.float32(VECTORS)
    for plugin in ("mmr", "dpp", "dpp_sample"):
        expected = slatewise.rerank(scores, vectors, 9, plugin, seed=0).indices
        slate = slatewise.rerank(form(SCORES), form(VECTORS), 9, plugin, seed=0)
        assert slate.indices.tolist() == expected.tolist()
    assert vectors.flags.writeable
    assert (vectors == VECTORS).all()


@pytest.mark.parametrize("plugin", ["mmr", "dpp", "ssd", "coverage", "calibrated", "dpp_sample"])
def test_there_may_be_nothing_to_pick_or_nothing_to_compare(plugin):
    assert letters(slatewise.rerank([], [], 3, plugin)) == ""
    assert letters(slatewise.rerank(F_SCORES, F_VECTORS, 0, plugin)) == ""
    assert letters(slatewise.rerank(F_SCORES, F_VECTORS, 2, plugin, shown=range(4))) == ""
    assert letters(slatewise.rerank([0.1, 0.3, 0.2], None, 10**12, plugin)) == "BCA"


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"scores": [1, np.nan, 1, 1]}, "score of item 1 is nan"),
        ({"scores": [1, 1, -np.inf, 1], "ids": "ABCD"}, "score of item 'C' is -inf"),
        ({"scores": "high"}, "scores must be a list or array of numbers"),
        ({"scores": [F_SCORES]}, r"one dimension, not the shape \(1, 4\)"),
        ({"vectors": [[1], [1], [1], [np.nan]]}, "vector of item 3 holds NaN"),
        ({"vectors": [[1], [1e39], [1], [1]]}, "item 1 .* infinite as float32"),
        ({"vectors": [[1], [1], [1], [1, 2]]}, "all of one length"),
        ({"vectors": np.eye(3)}, "a row for each of 4 scores"),
        ({"k": -1}, "k must be a whole number"),
        ({"k": 2.5}, "k must be a whole number"),
        ({"plugin": "mmmr"}, "did you mean 'mmr'"),
        ({"diversty": 0.3}, "did you mean 'diversity'"),
        ({"diversity": 1.5}, "mmr.diversity"),
        ({"diversity": np.nan}, "mmr.diversity"),
        ({"ids": "ABCA"}, "'A' is given twice"),
        ({"attributes": {"brand": ["x"]}}, "'brand' must have a value for each of 4"),
        ({"attributes": {"brand": list("xxyz")}, "compare": ["brnad"]}, "did you mean 'brand'"),
        ({"rules": [{"type": "cap", "attribute": "brand", "max": 1}]}, "unknown attribute 'brand'"),
        ({"rules": [{"type": "cap", "attribute": "brand"}]}, r"rules\[0\].*max"),
        ({"rules": [{"type": "filter", "attribute": "id"}]}, "at least one of equals"),
        ({"shown": ["Z"]}, "shown: 'Z' is not among the ids"),
        ({"shown": [[1, 0]]}, "shown: vectors have 2 dimensions"),
        ({"max_relevance_loss": -0.1}, "must be a number from 0"),
        ({"max_relevance_loss": 0.1, "plugin": "dpp_sample"}, "needs a deterministic plugin"),
    ],
)
def test_bad_input_is_refused_with_its_cause(fields, message):
    with pytest.raises(ValueError, match=message):
        slatewise.rerank(**{"scores": F_SCORES, "vectors": F_VECTORS} | fields)


def test_a_boost_cannot_make_a_score_infinite():
    boost = {"type": "boost", "attribute": "id", "equals": 1, "factor": 10}
    assert letters(slatewise.rerank([1e308, 1e308, -1e308], rules=[boost])) == "BAC"


def test_earlier_pages_may_be_ids_vectors_or_candidates():
    def page(shown):
        return letters(
            slatewise.rerank(F_SCORES, F_VECTORS, ids="ABCD", shown=shown, diversity=0.9)
        )

    assert page(["A"]) == page(slatewise.Candidates.of([1], [[1, 0, 0]], ids=["A"])) == "CDB"
    assert page([[1, 0, 0]]) == "CDAB"


@pytest.mark.usefixtures("unruly")
def test_the_answer_of_another_package_is_repaired_to_the_rules():
    rules = [{"type": "spacing", "attribute": "kind"}]
    fields = {"attributes": {"kind": list("xxyy")}, "plugin": "reverse"}
    assert letters(slatewise.rerank(F_SCORES, **fields)) == "DCBA"
    assert letters(slatewise.rerank(F_SCORES, rules=rules, **fields)) == "DBCA"


@pytest.mark.parametrize("plugin", ["mmr", "dpp", "ssd"])
@pytest.mark.parametrize("shift", [1, -4], ids=["positive", "logits"])
def test_the_ceiling_holds_under_rules_and_buys_diversity(plugin, shift):
    rules, gained = [{"type": "cap", "attribute": "brand", "max": 2}], []
    for rng in map(np.random.default_rng, range(25)):
        scores, vectors = rng.normal(size=120) / 3 + shift, rng.normal(size=(120, 12))
        fields = {"rules": rules, "attributes": {"brand": rng.integers(8, size=120)}}
        plain = slatewise.rerank(scores, vectors, 10, diversity=0, **fields).indices
        slate = slatewise.rerank(scores, vectors, 10, plugin, max_relevance_loss=0.02, **fields)
        assert relevance_loss(scores[slate.indices], scores[plain]) <= 0.02
        assert np.bincount(fields["attributes"]["brand"][slate.indices]).max() <= 2
        gained.append(
            intra_list_diversity(vectors[slate.indices]) - intra_list_diversity(vectors[plain])
        )
    assert np.mean(gained) > 0.01


def test_the_search_ends_at_the_diversity_given():
    def note(**params):
        return slatewise.rerank(F_SCORES, F_VECTORS, 2, max_relevance_loss=0.5, **params).note

    assert (note(), note(diversity=0.2)) == ("diversity 1", "diversity 0.2")
