"""The selectors' textbook formulas in plain float64, and a check of a slate against one."""

import numpy as np
from scipy.special import rel_entr

F_SCORES = [0.9, 0.8, 0.6, 0.5]
F_VECTORS = [[1, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1]]
"""Items A to D, of which B duplicates A."""


def letters(slate):
    return "".join("ABCDEFGH"[index] for index in slate.indices)


def minmax(scores):
    scores = np.asarray(scores, np.float64)
    return (scores - scores.min()) / np.ptp(scores) if np.ptp(scores) else np.ones(len(scores))


def unit(vectors, similarity="cosine"):
    """Rows whose dot products are the similarities. A zero row gets an axis of its own."""
    vectors = np.asarray(vectors, np.float32).astype(np.float64)
    missing = np.flatnonzero(~vectors.any(axis=1))
    own = np.arange(len(vectors))[:, None] == missing
    units = np.hstack((vectors, own))
    units /= np.linalg.norm(units, axis=1, keepdims=True)
    if similarity == "shifted":
        return np.hstack((units, np.ones((len(units), 1)))) / np.sqrt(2)
    return units


def multi_hot(labels):
    values = sorted({value for item in labels for value in item}) or [None]
    return np.array([[value in item for value in values] for item in labels], np.float64)


# Each formula maps the earlier items, as rows of `units`, to the gain of every candidate.


def mmr(relevance, units, diversity, penalty="max"):
    def gains(earlier):
        similar = units[: len(relevance)] @ units[earlier].T
        cost = getattr(similar, penalty)(axis=1) if earlier else 0
        return (1 - diversity) * relevance - diversity * cost

    return gains


def max_sum(relevance, units, diversity, k, shown):
    weights = 1 / np.log2(np.arange(k) + 2)
    pairs = max(k * (k - 1) / 2 + k * shown, 1)

    def gains(earlier):
        # What the item adds to the objective, over its position's share of the weights.
        share = weights[len(earlier) - shown] / weights.sum()
        similar = (units[: len(relevance)] @ units[earlier].T).sum(axis=1)
        return ((1 - diversity) * share * relevance - diversity * similar / pairs) / share

    return gains


def dpp(relevance, units, diversity, window=None):
    def gains(earlier):
        # det S[Y + i] / det S[Y] is the Schur complement, 1 − S[i, Y]·S[Y]⁻¹·S[Y, i].
        chosen = units[earlier[-window:] if window else earlier]
        between = units[: len(relevance)] @ chosen.T
        inverse = np.linalg.pinv(chosen @ chosen.T, 1e-12, hermitian=True)
        ratio = 1 - (between @ inverse * between).sum(axis=1)
        spanned = (ratio < 1e-5) & (diversity > 0)
        volume = diversity * np.log(np.maximum(ratio, 1e-5))
        return np.where(spanned, -np.inf, (1 - diversity) * relevance + volume)

    return gains


def ssd(relevance, units, diversity, window=None):
    directions = []

    def residual(rows):
        basis = np.reshape(directions[-window:] if window else directions, (-1, units.shape[1]))
        return rows - rows @ basis.T @ basis

    def gains(earlier):
        for item in earlier[len(directions) :]:
            new = residual(units[item])
            directions.append(new / np.linalg.norm(new) if new @ new >= 1e-5 else 0 * new)
        lengths = np.linalg.norm(residual(units[: len(relevance)]), axis=1)
        return (1 - diversity) * relevance + diversity * np.where(lengths**2 < 1e-5, 0, lengths)

    return gains


def coverage(worth, weights, diversity, shown_worth):
    """`weights` has a row for each candidate and shown item, and a column for each feature."""
    n = len(worth)
    offers = np.append(worth, np.full(len(weights) - n, shown_worth))[:, None] * weights

    def gains(earlier):
        best = offers[earlier].max(axis=0, initial=0)
        return (1 - diversity) * worth + diversity * np.maximum(offers[:n] - best, 0).sum(axis=1)

    return gains


def interests(units, n):
    """How each item spreads its chance of a click over the n candidates."""
    weights = np.maximum(units @ units[:n].T, 0) ** 4
    return weights / np.maximum(weights.sum(axis=1, keepdims=True), 1)


def calibrated(relevance, hot, target, diversity, smoothing=0.01):
    shares = hot / np.maximum(hot.sum(axis=1, keepdims=True), 1)

    def gains(earlier):
        mixes = (shares[earlier].sum(axis=0) + shares[: len(relevance)]) / (len(earlier) + 1)
        divergence = rel_entr(target, (1 - smoothing) * mixes + smoothing * target).sum(axis=1)
        return (1 - diversity) * relevance - diversity * divergence

    return gains


def departures(slate, gains, scores, shown=(), tolerance=1e-4, allowed=None):
    """The positions at which the slate's pick is not the formula's, beyond float32 rounding.

    `allowed(picks)` narrows the candidates for the position after `picks`.
    """
    picks, free, found = [], np.ones(len(scores), bool), []
    for position, pick in enumerate(slate.indices.tolist()):
        offered, open_ = gains([*shown, *picks]), allowed(picks) if allowed else free
        best = offered[open_].max()
        if best == -np.inf:
            right = scores[pick] == np.max(scores, where=open_, initial=-np.inf)
        else:
            right = offered[pick] >= best - tolerance
        if not (right and open_[pick]):
            found.append(position)
        picks.append(pick)
        free[pick] = False
    return found
