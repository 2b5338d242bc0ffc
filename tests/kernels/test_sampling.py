"""`dpp_sample` against determinants enumerated over every set."""

from collections import Counter
from itertools import combinations

import numpy as np
import pytest
from scipy.special import softmax

import slatewise
from tests.support import formulas
from tests.support.formulas import F_SCORES, F_VECTORS, letters
from tests.support.frequencies import assert_frequent_as_stated


def chances(scores, units, size, diversity, given=()):
    """The probability of each set of `size` items, given that it also holds `given`."""
    sets = list(combinations(range(len(scores)), size))
    grams = [units[[*items, *given]] @ units[[*items, *given]].T for items in sets]
    volumes = np.linalg.det(grams)
    logs = (1 - diversity) / diversity * formulas.minmax(scores)[sets].sum(axis=1)
    logs = np.where(volumes > 1e-11, logs + np.log(np.maximum(volumes, 1e-11)), -np.inf)
    return dict(zip(sets, softmax(logs), strict=True))


def assert_exact(stated, scores, vectors, k, times, **params):
    size, seen = len(next(iter(stated))), Counter()
    for seed in range(times):
        slate = slatewise.rerank(scores, vectors, k, "dpp_sample", seed=seed, **params)
        drawn = slate.indices[:size].tolist()
        if tuple(sorted(drawn)) not in seen:
            rest = [item for item in np.argsort(-scores) if item not in drawn]
            assert (
                slate.indices.tolist() == sorted(drawn, key=lambda i: -scores[i]) + rest[: k - size]
            )
            assert slate.slate_propensity == pytest.approx(stated[tuple(sorted(drawn))], rel=1e-4)
        seen[tuple(sorted(drawn))] += 1
    assert_frequent_as_stated({items: seen[items] for items in stated}, stated, times)


@pytest.mark.parametrize(
    ("d", "k", "diversity", "similarity"),
    [
        (4, 3, 0.5, "cosine"),  # through the dual
        (3, 2, 0.2, "shifted"),
        (12, 3, 1, "shifted"),  # more dimensions than items
        (2, 4, 0.5, "cosine"),  # k past the rank
        (1, 1, 0.5, "cosine"),
    ],
)
def test_sets_come_as_often_as_their_determinants_say(d, k, diversity, similarity):
    rng = np.random.default_rng(d)
    scores, vectors = rng.random(6), rng.normal(size=(6, d))
    stated = chances(scores, formulas.unit(vectors, similarity), min(k, d), diversity)
    assert_exact(stated, scores, vectors, k, 2000, diversity=diversity, similarity=similarity)


def test_equal_eigenvalues_are_drawn_from_fairly():
    scores, vectors = np.arange(6.0), np.vstack((np.eye(3), np.eye(3)))
    stated = chances(scores, vectors, 2, 1)
    assert_exact(stated, scores, vectors, 2, 1000, diversity=1, similarity="cosine")


@pytest.mark.parametrize("diversity", [0.02, 1e-4])
def test_qualities_that_span_many_magnitudes_keep_their_odds(diversity):
    scores = np.array([1, 0.5, 0.5 + diversity, 0.5 - diversity, 0.5 + diversity / 2, 0])
    vectors = np.random.default_rng(0).normal(size=(6, 4))
    stated = chances(scores, formulas.unit(vectors, "shifted"), 3, diversity)
    assert_exact(stated, scores, vectors, 3, 600, diversity=diversity)


def test_a_draw_is_conditioned_on_the_items_shown():
    rng = np.random.default_rng(0)
    scores, vectors = rng.random(5), rng.normal(size=(7, 6))
    stated = chances(scores, formulas.unit(vectors, "shifted"), 2, 0.5, given=(5, 6))
    assert_exact(stated, scores, vectors[:5], 2, 1000, diversity=0.5, shown=vectors[5:])


def test_items_are_compared_by_attributes_and_one_with_none_is_unrelated():
    scores, labels = np.arange(6.0), [["a"], ["a", "b"], ["b"], ["c"], [], []]
    stated = chances(scores, formulas.unit(formulas.multi_hot(labels)), 3, 0.5)
    params = {"attributes": {"category": labels}, "similarity": "cosine", "diversity": 0.5}
    assert_exact(stated, scores, None, 3, 1500, **params)


def test_collinear_items_are_never_drawn_together():
    draws = [slatewise.rerank(F_SCORES, F_VECTORS, 3, "dpp_sample", seed=s) for s in range(200)]
    assert set(map(letters, draws)) == {"ACD", "BCD"}


@pytest.mark.parametrize(("n", "d", "k"), [(400, 150, 10), (90, 200, 40), (300, 40, 40)])
def test_the_probability_of_a_large_draw_is_its_determinant_over_the_sum_of_all(n, d, k):
    rng = np.random.default_rng(0)
    scores, vectors = rng.random(n), rng.normal(size=(n, d))
    rows = np.exp(formulas.minmax(scores) / 2)[:, None] * formulas.unit(vectors, "shifted")
    # The coefficients of Π (x + λ) are the sums of the determinants of each size.
    total = np.poly(-(np.linalg.svd(rows, compute_uv=False) ** 2))[k]
    slate = slatewise.rerank(scores, vectors, k, "dpp_sample", diversity=0.5, seed=0)
    drawn = rows[slate.indices]
    assert slate.slate_propensity * total / np.linalg.det(drawn @ drawn.T) == pytest.approx(1, 1e-4)


def test_under_rules_the_probability_is_unknown():
    rules = [{"type": "pin", "item_id": 3, "position": 1}]
    slate = slatewise.rerank(F_SCORES, F_VECTORS, 2, "dpp_sample", rules=rules)
    assert (slate.indices[0], slate.slate_propensity) == (3, None)
