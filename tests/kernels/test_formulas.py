"""Each greedy plugin picks what its formula picks in plain float64, on generated requests."""

from dataclasses import dataclass

import numpy as np
import pytest

import slatewise
from tests.support import formulas

SEEDS = range(150)


@dataclass
class Request:
    """n candidates, and after them in `vectors` and `labels` the items already shown."""

    scores: np.ndarray
    vectors: np.ndarray
    labels: list
    k: int
    diversity: float
    scaling: str
    by_labels: bool
    rng: np.random.Generator

    @property
    def shown(self):
        return list(range(len(self.scores), len(self.vectors)))

    @property
    def relevance(self):
        return formulas.minmax(self.scores) if self.scaling == "minmax" else self.scores

    def units(self, similarity="cosine"):
        rows = formulas.multi_hot(self.labels) if self.by_labels else self.vectors
        return formulas.unit(rows, similarity)

    def choice(self, *options):
        return options[self.rng.integers(len(options))]

    def rerank(self, plugin, **params):
        n = len(self.scores)
        if self.by_labels:
            params["attributes"] = {"category": self.labels[:n]}
        earlier = slatewise.Candidates.of(
            np.ones(len(self.shown)), self.vectors[n:], attributes={"category": self.labels[n:]}
        )
        vectors = None if self.by_labels else self.vectors[:n]
        params |= {"diversity": self.diversity, "score_scaling": self.scaling, "shown": earlier}
        slate = slatewise.rerank(self.scores, vectors, self.k, plugin, **params)
        assert len(slate.indices) == min(self.k, n)
        return slate

    def assert_follows(self, slate, gains, seeds=None, tolerance=1e-4):
        shown = self.shown if seeds is None else self.shown[len(self.shown) - seeds :]
        assert not formulas.departures(slate, gains, self.scores, shown, tolerance)


def labels_of(rng, count):
    kinds = list("abcdefghijkl")
    return [rng.choice(kinds, rng.integers(4), replace=False).tolist() for _ in range(count)]


def request(seed):
    """Clustered items, among them duplicates, opposites, missing vectors and tied scores."""
    rng = np.random.default_rng(seed)
    n, d, shown = rng.choice([1, 3, 33, 70, 200]), rng.choice([1, 3, 16, 37]), rng.choice([0, 0, 5])
    total = n + shown
    vectors = rng.normal(size=(4, d))[rng.integers(4, size=total)] + rng.normal(size=(total, d))
    for factor in rng.choice([1, -1, 0], rng.integers(5)):
        vectors[rng.integers(total)] = factor * vectors[rng.integers(total)]
    vectors *= 2.0 ** rng.integers(-70, 70, (total, 1)) if seed % 5 == 0 else 1
    return Request(
        rng.normal(size=n).round(rng.choice([0, 8])),
        vectors.astype(np.float32),
        labels_of(rng, total),
        int(rng.choice([1, 6, 25, 45])),
        float(rng.choice([0, 0.1, 0.5, 0.9, 1])),
        str(rng.choice(["minmax", "none"])),
        seed % 4 == 0,
        rng,
    )


def assert_gains(slate, gains, shown):
    picks = slate.indices.tolist()
    expected = [gains(shown + picks[:place])[pick] for place, pick in enumerate(picks)]
    assert slate.gains == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("penalty", ["max", "mean", "sum"])
def test_mmr(penalty):
    for case in map(request, SEEDS):
        similarity = case.choice("cosine", "shifted")
        slate = case.rerank("mmr", penalty=penalty, similarity=similarity)
        terms = case.relevance, case.units(similarity), case.diversity
        if penalty == "sum":
            gains = formulas.max_sum(*terms, len(slate.indices), len(case.shown))
        else:
            gains = formulas.mmr(*terms, penalty)
        case.assert_follows(slate, gains)
        assert_gains(slate, gains, case.shown)


@pytest.mark.parametrize("window", [None, 1, 4, 12])
@pytest.mark.parametrize("plugin", ["dpp", "ssd"])
def test_selection_by_volume(plugin, window):
    for case in map(request, SEEDS):
        similarity = case.choice("cosine", "shifted")
        slate = case.rerank(plugin, window=window, similarity=similarity)
        width = len(set().union(*case.labels)) if case.by_labels else case.vectors.shape[1]
        rank = width + (similarity == "shifted")
        seeds = min(len(case.shown), window or max(rank - case.k, (rank + 1) // 2))
        terms = case.relevance, case.units(similarity), case.diversity, window
        # Near the span, a logarithm or a root magnifies the rounding of r².
        case.assert_follows(slate, getattr(formulas, plugin)(*terms), seeds, tolerance=2e-3)


@pytest.mark.parametrize("theta", [0.1, 0.5, 0.9])
def test_dpp_adds_the_most_to_the_determinant_of_its_kernel(theta):
    rng = np.random.default_rng(0)
    scores, vectors = rng.random(40), rng.normal(size=(40, 12))
    weighted = np.exp(theta / (2 * (1 - theta)) * scores)[:, None] * formulas.unit(vectors)
    kernel, picks = weighted @ weighted.T, []
    for _ in range(10):
        sets = [[*picks, item] for item in range(40) if item not in picks]
        picks = max(sets, key=lambda items: np.linalg.det(kernel[np.ix_(items, items)]))
    params = {"diversity": 1 - theta, "similarity": "cosine", "score_scaling": "none"}
    assert slatewise.rerank(scores, vectors, 10, "dpp", **params).indices.tolist() == picks


def test_coverage_of_clicks():
    for case in map(request, SEEDS):
        case.scores = 1 / (1 + np.exp(2 - case.scores))
        hazards = -np.log1p(-case.scores)
        weights = formulas.interests(case.units(), len(hazards))
        gains = formulas.coverage(hazards, weights, case.diversity, hazards.max())
        case.assert_follows(case.rerank("coverage"), gains)


def test_coverage_of_topics():
    for case in map(request, SEEDS):
        case.by_labels, case.scores = True, abs(case.scores)
        hot = formulas.multi_hot(case.labels)
        gains = formulas.coverage(case.relevance, hot, case.diversity, 1e9)
        case.assert_follows(slate := case.rerank("coverage", utility="topics"), gains)
        assert_gains(slate, gains, case.shown)


def test_calibrated():
    for case in map(request, SEEDS):
        case.by_labels, past, weights = True, [["a"], *labels_of(case.rng, 6)], case.rng.random(7)
        hot = formulas.multi_hot(case.labels + past)
        target = weights @ (hot[-7:] / np.maximum(hot[-7:].sum(axis=1, keepdims=True), 1))
        history = slatewise.Candidates.of(weights, attributes={"category": past})
        gains = formulas.calibrated(case.relevance, hot, target / target.sum(), case.diversity)
        case.assert_follows(slate := case.rerank("calibrated", history=history), gains)
        assert_gains(slate, gains, case.shown)


@pytest.mark.parametrize("diversity", [0.2, 0.9])
@pytest.mark.parametrize("plugin", ["mmr", "dpp", "ssd"])
def test_rounding_does_not_build_up_over_a_long_slate(plugin, diversity):
    rng = np.random.default_rng(1)
    scores = rng.random(600)
    vectors = (
        rng.normal(size=(600, 6)) @ rng.normal(size=(6, 131)) + rng.normal(size=(600, 131)) / 4
    )
    params = {"similarity": "shifted"} | ({"window": None} if plugin == "ssd" else {})
    slate = slatewise.rerank(scores, vectors, 150, plugin, diversity=diversity, **params)
    terms = formulas.minmax(scores), formulas.unit(vectors, "shifted"), diversity
    assert not formulas.departures(slate, getattr(formulas, plugin)(*terms), scores, (), 2e-3)
