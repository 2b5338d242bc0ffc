"""Maximal marginal relevance (Carbonell and Goldstein 1998).

    gain(i) = (1 − diversity)·score(i) − diversity·penalty(i)

The penalty is the similarity to the nearest item already picked or shown, or with
`penalty="mean"` the mean similarity to them all. It is 0 while there is none.

`penalty="sum"` is max-sum diversification, with wₜ = 1 / log₂(t + 1) at position t: greedy on

    (1 − diversity)·Σ wₜ·scoreₜ / Σ wₜ − diversity·(the mean similarity of all P pairs)

So its penalty is the sum of similarities times Σ w / (P·wₜ), which spends relevance low in the
slate, where it is cheap.

At most O(n·k·d) time, and O(n + k·(d + k)) memory.
"""

import math
from typing import Literal, NamedTuple

import numpy as np

import slatewise
from slatewise.kernels import (
    Selection,
    Space,
    along,
    along_four,
    dot,
    drive,
    embed,
    expired,
    inner,
    jit,
    row_width,
    scale,
    select,
    space_of,
    used_width,
)
from slatewise_plugins._selector import (
    Comparing,
    Diversity,
    Floats,
    Rows,
    Selector,
    Similarity,
    Vectors,
    weigh,
)


class Mmr(Selector):
    """Trade each item's score against its similarity to the items before it."""

    class Config(Comparing):
        diversity: Diversity = 0.5
        """From 0, which is score order, to 1."""
        similarity: Similarity = "cosine"
        """The signed cosine, or `shifted`: (1 + cosine) / 2."""
        penalty: slatewise.Tunable[Literal["max", "mean", "sum"]] = "max"
        """Similarity to the nearest earlier item, or the mean or the sum over all of them."""

    config: Config

    def rerank(
        self, candidates: slatewise.Candidates, context: slatewise.Context
    ) -> slatewise.Slate:
        config = self.config
        return select(
            _mmr,
            candidates,
            context,
            space_of(candidates, context.shown, config.compare),
            config.diversity,
            config.score_scaling == "minmax",
            config.similarity == "shifted",
            config.penalty != "max",
            config.penalty == "sum",
        )


class _State(NamedTuple):
    space: Space
    bounds: Floats
    relevance: Floats
    nearest: Floats
    """Each candidate's highest cosine with the rows that it has been compared with."""
    compared: Rows
    """How many rows that is; the last entry counts the items picked or shown."""
    rows: Vectors
    """Those items. Under the mean penalty, row 0 is their sum and row 1 the latest."""
    offset: float
    slope: float
    mean: bool
    weights: Floats
    """What the penalty is multiplied by, for each count of earlier items."""


@inner
def _gain(state: _State, item: int) -> tuple[float, bool]:
    count, done = state.compared[-1], state.compared[item]
    if count == 0 or state.slope == 0:
        return state.relevance[item], True
    factor = scale(state.space, item)
    if state.mean:
        cosine, stop = along(state.space, item, factor, state.rows[0]) / count, count
    else:
        a, b, c, d = along_four(state.space, item, factor, state.rows, done, count - 1)
        cosine, stop = max(a, b, c, d, state.nearest[item]), min(done + 4, count)
        state.nearest[item], state.compared[item] = cosine, stop
    cosine = min(max(cosine, -1.0), 1.0)
    penalty = state.weights[count] * (state.offset + state.slope * cosine)
    return state.relevance[item] - penalty, stop == count


@inner
def _remember(state: _State, item: int) -> None:
    count = state.compared[-1]
    embed(state.space, item, state.rows[min(count, 1) if state.mean else count])
    if state.mean and count:
        total, latest = state.rows[0], state.rows[1]
        for axis in range(len(total)):
            total[axis] += latest[axis]
    state.compared[-1] += 1


@inner
def _reset_bounds(state: _State) -> None:
    # A cosine may be negative, though no mean of them is below minus the centroid's length.
    count, reach = state.compared[-1], 1.0
    if state.mean and count:
        square = dot(state.rows[0], state.rows[0], used_width(state.space))
        reach = min(math.sqrt(square) / count + 1e-5, 1.0)
    least = state.weights[count] * (state.offset - state.slope * reach) if count else 0.0
    bounds, relevance = state.bounds, state.relevance
    for item in range(len(bounds)):
        bounds[item] = relevance[item] - least


@inner
def _picked(state: _State, item: int) -> bool:
    _remember(state, item)
    may_rise = state.mean or state.compared[-1] == 1
    if may_rise:
        _reset_bounds(state)
    return bool(may_rise)


@inner
def _weigh_as_sum(weights: Floats, k: int) -> None:
    shown, whole = len(weights) - 1 - k, 0.0
    for place in range(k):
        whole += 1 / math.log2(place + 2)
    pairs = max(k * (k - 1) / 2 + k * shown, 1)
    for place in range(k):
        weights[shown + place] = (shown + place) * math.log2(place + 2) * whole / pairs


@jit
def _mmr(
    selection: Selection,
    space: Space,
    diversity: float,
    minmax: bool,
    shifted: bool,
    mean: bool,
    summed: bool,
) -> bool:
    n = len(selection.scores)
    picks = len(space.scales) - n + len(selection.gains)
    state = _State(
        space,
        selection.bounds,
        np.empty(n),
        np.full(n, -1.0),
        np.zeros(n + 1, np.int64),
        np.empty((2 if mean else picks, row_width(space, picks)), np.float32),
        diversity / 2 if shifted else 0.0,
        diversity / 2 if shifted else diversity,
        mean,
        np.ones(picks + 1),
    )
    if summed:
        _weigh_as_sum(state.weights, len(selection.gains))
    weigh(selection.scores, minmax, 1 - diversity, state.relevance)
    for shown in range(n, len(space.scales)):
        if expired(selection.deadline_ns):
            return True
        _remember(state, shown)
    _reset_bounds(state)
    return drive(selection, _gain, _picked, state)
