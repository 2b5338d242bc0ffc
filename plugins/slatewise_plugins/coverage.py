"""Lazy greedy on a monotone submodular utility, which reaches at least 1 − 1/e of the optimum.

Both utilities are built on H(S) = Σ_f max_{i ∈ S} h(i)·w(i, f), the best that S offers each f:

    gain(i) = (1 − diversity)·h(i) + diversity·(H(S + i) − H(S))

`clicks` is the chance of at least one click, 1 − exp(−H), where h = −ln(1 − score). Each candidate
f stands for an interest, and an item spreads its chance over them in proportion to max(cosine, 0)⁴.
So unrelated items are independent, and a duplicate adds nothing. It takes O(n·d) time for each
candidate in contention, and keeps at most O(n·(d + k)) weights, or 16 MB.

`topics` is H itself, where f are the values of attributes, h is the scaled score, and w is 1 for
an item's own topics. At most O(n·k) time for each topic that an item has.
"""

from typing import Literal, NamedTuple

import numpy as np

import slatewise
from slatewise.kernels import (
    Selection,
    Space,
    along,
    drive,
    embed,
    expired,
    forget_columns,
    inner,
    jit,
    label_codes,
    row_width,
    scale,
    select,
    space_of,
    summing,
)
from slatewise_plugins._selector import (
    Codes,
    Comparing,
    Diversity,
    Floats,
    Rows,
    Selector,
    Vectors,
    weigh,
)

_KEPT_WEIGHTS = 2**22
_ALMOST_CERTAIN = 1 - 1e-12


class Coverage(Selector):
    """Cover the most: the chance of at least one click, or topics."""

    class Config(Comparing):
        diversity: Diversity = 1.0
        """From 0, which is score order, to 1, which is the utility alone."""
        utility: Literal["clicks", "topics"] = "clicks"
        """`clicks` reads scores as probabilities, unscaled. `topics` covers the values of the
        attributes in `compare`, or of `category`."""

    config: Config

    def needs(self) -> slatewise.Needs:
        if self.config.utility == "clicks":
            return super().needs()
        return slatewise.Needs(self._topics(), vectors=False, history=False)

    def rerank(
        self, candidates: slatewise.Candidates, context: slatewise.Context
    ) -> slatewise.Slate:
        config = self.config
        if config.utility == "topics":
            codes, count = label_codes(self._topics(), candidates, context.shown)
            minmax = config.score_scaling == "minmax"
            return select(_topics, candidates, context, codes, count, config.diversity, minmax)

        scores = candidates.scores
        if (outside := (scores < 0) | (scores > 1)).any():
            first = int(outside.argmax())
            raise ValueError(
                f"coverage of clicks needs probabilities, but item {candidates.ids[first]!r} scores"
                f" {scores[first]}; give scores from 0 to 1, or use utility='topics'"
            )
        hazards = -np.log1p(-np.minimum(scores, _ALMOST_CERTAIN))
        space = space_of(candidates, context.shown, config.compare)
        slate = select(_clicks, candidates, context, space, hazards, config.diversity)
        if slate.gains is not None:
            # From hazards to what each item adds to the chance of a click.
            slate.gains = -np.exp(slate.gains - slate.gains.cumsum()) * np.expm1(-slate.gains)
        return slate

    def _topics(self) -> tuple[str, ...]:
        return self.config.compare or ("category",)


class _Topics(NamedTuple):
    codes: Codes
    worth: Floats
    best: Floats
    """For each topic, the most that an earlier item is worth."""
    diversity: float


@inner
def _topic_gain(state: _Topics, item: int) -> tuple[float, bool]:
    worth, added = state.worth[item], 0.0
    for slot in range(state.codes.shape[1]):
        if state.codes[item, slot] >= 0:
            added += max(worth - state.best[state.codes[item, slot]], 0.0)
    return (1 - state.diversity) * worth + state.diversity * added, True


@inner
def _topic_picked(state: _Topics, item: int) -> bool:
    # The topics of an earlier page count as covered in full.
    worth = state.worth[item] if item < len(state.worth) else np.inf
    for slot in range(state.codes.shape[1]):
        topic = state.codes[item, slot]
        if topic >= 0:
            state.best[topic] = max(state.best[topic], worth)
    return False


@jit
def _topics(selection: Selection, codes: Codes, count: int, diversity: float, minmax: bool) -> bool:
    n = len(selection.scores)
    state = _Topics(codes, np.empty(n), np.zeros(count), diversity)
    weigh(selection.scores, minmax, 1.0, state.worth)
    for shown in range(n, len(codes)):
        _topic_picked(state, shown)
    for item in range(n):
        selection.bounds[item] = _topic_gain(state, item)[0]
    return drive(selection, _topic_gain, _topic_picked, state)


class _Clicks(NamedTuple):
    space: Space
    hazards: Floats
    best: Vectors
    """For each interest, the most hazard that an earlier item brings it."""
    weights: Vectors
    """Rows of w. Row 0 is scratch; the others are kept for the items first asked about."""
    rows: Rows
    """Each item's row, or 0; the last entry counts those kept."""
    unit: Vectors
    diversity: float
    deadline_ns: int


@inner
def _spread(state: _Clicks, item: int) -> int:
    """The row that holds the item's weights, or −1 if time ran out."""
    if state.rows[item]:
        return int(state.rows[item])
    row = state.rows[-1] + 1 if state.rows[-1] + 1 < len(state.weights) else 0
    space, weights, total = state.space, state.weights[row], 0.0
    forget_columns(space)
    embed(space, item, state.unit)
    for other in range(len(weights)):
        if other % 128 == 0 and expired(state.deadline_ns):
            return -1
        cosine = 1.0 if other == item else along(space, other, scale(space, other), state.unit)
        weights[other] = max(cosine, 0.0) ** 4
        total += weights[other]
    # Only a shown item can resemble nothing, and then rounding must not be scaled up.
    factor = np.float32(1 / max(total, 1.0))
    for other in range(len(weights)):
        weights[other] *= factor
    if row:
        state.rows[item] = state.rows[-1] = row
    return int(row)


@summing
def _click_gain(state: _Clicks, item: int) -> tuple[float, bool]:
    hazard = state.hazards[item]
    if state.diversity == 0 or not state.rows[-1]:
        return hazard, True
    row = _spread(state, item)
    if row < 0:
        return hazard, False
    weights, best, shared = state.weights[row], state.best, np.float32(0)
    for other in range(len(best)):
        shared += min(np.float32(hazard) * weights[other], best[other])
    return max(hazard - state.diversity * shared, 0.0), True


@inner
def _cover(state: _Clicks, item: int, hazard: float) -> None:
    row = _spread(state, item) if state.diversity > 0 else -1
    if row >= 0:
        weights, best = state.weights[row], state.best
        for other in range(len(best)):
            best[other] = max(best[other], np.float32(hazard) * weights[other])


@inner
def _click_picked(state: _Clicks, item: int) -> bool:
    _cover(state, item, state.hazards[item])
    return False


@jit
def _clicks(selection: Selection, space: Space, hazards: Floats, diversity: float) -> bool:
    n, d = space.vectors.shape
    items = len(space.scales)
    kept = min(items, max(d + len(selection.gains), _KEPT_WEIGHTS // n))
    state = _Clicks(
        space,
        hazards,
        np.zeros(n, np.float32),
        np.empty((kept + 1, n), np.float32),
        np.zeros(items + 1, np.int64),
        np.empty(row_width(space, 1), np.float32),
        diversity,
        selection.deadline_ns,
    )
    highest = 0.0
    for item in range(n):
        selection.bounds[item] = hazards[item]
        highest = max(highest, hazards[item])
    # A shown item has no score here, so it counts as much as the best candidate.
    for shown in range(n, items):
        if expired(selection.deadline_ns):
            return True
        _cover(state, shown, highest)
    return drive(selection, _click_gain, _click_picked, state)
