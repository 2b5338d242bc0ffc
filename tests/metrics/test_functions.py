import math
from itertools import combinations

import numpy as np
import pytest
from scipy.spatial.distance import cosine

from slatewise import metrics
from tests.support import rectools_case as case
from tests.support.formulas import F_VECTORS

SECOND = 1 / math.log2(3)


def test_pairs_are_counted_once():
    assert metrics.intra_list_diversity(F_VECTORS[:3]) == pytest.approx(2 / 3)


def test_diversity_is_the_mean_distance_of_pairs_whatever_their_lengths():
    vectors = np.random.default_rng(0).normal(size=(9, 4)) * np.logspace(-6, 6, 9)[:, None]
    pairs = [cosine(*pair) for pair in combinations(vectors, 2)]
    assert metrics.intra_list_diversity(vectors) == pytest.approx(np.mean(pairs))


def test_a_missing_vector_does_not_pass_for_variety():
    assert metrics.intra_list_diversity([[1, 0], [0, 0], [2, 0]]) == 0


@pytest.mark.parametrize(
    ("categories", "nats"),
    [
        ("aaaaaaaabc", 0.639),
        ("aaaabbbccc", 1.089),
        ("aaa", 0),
        ([["a", "b"], "a", None], 0.562),  # shares of 3/4 and 1/4
    ],
)
def test_category_entropy(categories, nats):
    assert metrics.category_entropy(list(categories)) == pytest.approx(nats, abs=5e-4)


def test_new_categories_count_once_however_often_they_are_shown():
    shown, known = ["a", "b", "b", ["c", "d"]], [["a", "z"], None]
    assert metrics.new_category_share(shown, known) == 3 / 4


def test_serendipity_needs_an_item_to_be_both_liked_and_unexpected():
    shown = [[1, 0, 0], [0, 1, 0], [0, 0, 1], [3, 0, 4], [-1, 0, 0], [0, 0, 0]]
    liked = [True, True, False, True, True, True]
    assert metrics.serendipity(shown, liked, [[2, 0, 0]]) == pytest.approx((1 + 0.4 + 1) / 5)


def test_items_never_shown_count_against_coverage_and_gini():
    assert (metrics.coverage([5, 5]), metrics.gini([5, 5])) == (1, 0)
    assert (metrics.coverage([5, 0, 5, 0]), metrics.gini([5, 0, 5, 0])) == (0.5, 0.5)


def test_gini_is_half_the_relative_mean_difference():
    counts = np.random.default_rng(0).geometric(0.2, 60) - 1
    differences = np.abs(counts[:, None] - counts)
    assert metrics.gini(counts) == pytest.approx(differences.mean() / counts.mean() / 2)


@pytest.mark.parametrize(
    ("scores", "reference", "loss"),
    [
        ([4, 1], [4, 2], SECOND / (4 + 2 * SECOND)),
        ([2, 4], [4, 2], 2 * (1 - SECOND) / (4 + 2 * SECOND)),
        ([-1, -3], [-1, -2], SECOND / (1 + 2 * SECOND)),
        ([4], [4, 2], 2 * SECOND / (4 + 2 * SECOND)),
        ([0, 0], [0, 0], 0),
    ],
)
def test_relevance_loss(scores, reference, loss):
    assert metrics.relevance_loss(scores, reference) == pytest.approx(loss)


def test_ndcg_charges_for_empty_positions_and_gives_nothing_for_a_repeat():
    assert metrics.ndcg(["a"], {"a", "b"}, k=2) == pytest.approx(1 / (1 + SECOND))
    assert metrics.ndcg(["x", "a", "a"], {"a"}) == pytest.approx(SECOND)
    assert metrics.ndcg(["x", "a"], {"a"}, k=1) == 0


def test_the_figures_of_rectools_are_reproduced():
    pairs = list(zip(case.SLATES, case.LIKED, strict=True))
    ours = {
        "ndcg": np.mean([metrics.ndcg(*pair) for pair in pairs]),
        "recall": np.mean([metrics.recall(*pair) for pair in pairs]),
        "intra_list_diversity": np.mean(
            [metrics.intra_list_diversity(case.VECTORS[slate]) for slate in case.SLATES]
        ),
        "coverage": metrics.coverage(np.bincount(np.ravel(case.SLATES), minlength=case.ITEMS)),
    }
    assert ours == pytest.approx(case.FIGURES, rel=1e-9)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("intra_list_diversity", [[]]),
        ("intra_list_diversity", [[[1, 0], [0, 0]]]),
        ("category_entropy", [[]]),
        ("category_entropy", [[None, []]]),
        ("new_category_share", [[], ["a"]]),
        ("serendipity", [[[1, 0]], [True], []]),
        ("coverage", [[]]),
        ("gini", [[0, 0]]),
        ("ndcg", [["a"], []]),
        ("recall", [["a"], []]),
    ],
)
def test_an_undefined_measure_is_nan(name, arguments):
    assert math.isnan(getattr(metrics, name)(*arguments))
