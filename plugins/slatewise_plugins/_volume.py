"""Greedy selection by volume, which `dpp` and `ssd` share.

Both reward the part of an item that earlier items do not span. With an orthonormal basis e of
those, its squared length is r² = 1 − Σ (x·e)². The products x·e are the entries of the incremental
Cholesky factor (Chen et al. 2018), but taken from the basis they need not be stored, and rounding
does not build up from one pick to the next.
"""

import math
from typing import NamedTuple

import numpy as np

import slatewise
from slatewise.kernels import (
    Selection,
    Space,
    along_four,
    dot,
    dots,
    drive,
    embed,
    expired,
    forget_columns,
    inner,
    jit,
    row_width,
    scale,
    select,
    space_of,
    summing,
    used_width,
)
from slatewise_plugins._selector import (
    Comparing,
    Floats,
    Rows,
    Similarity,
    Vectors,
    Window,
    weigh,
)

SPANNED = 1e-5
"""An r² below this is float32's rounding: the item lies in the span."""

# The entries of `_State.counts`: items picked or shown, rows of the basis, and its rank.
_SEEN, _ROWS, _RANK = range(3)


class Volume(Comparing):
    """The parameters of a selector by volume."""

    similarity: Similarity = "shifted"
    """The signed cosine, or `shifted`: (1 + cosine) / 2, under which opposites are not alike."""
    window: Window = None
    """Compare each pick with only this many of the latest items."""


def select_by_volume(
    candidates: slatewise.Candidates, context: slatewise.Context, config: Volume, *, dpp: bool
) -> slatewise.Slate:
    """Select by log r² under a window of items if `dpp`, else by r under one of directions."""
    space = space_of(candidates, context.shown, config.compare)
    shifted = config.similarity == "shifted"
    seeds = len(context.shown.scores)
    if seeds:
        seeds = min(seeds, config.window or room_for_shown(space, shifted, context.k))
    minmax = config.score_scaling == "minmax"
    window = config.window or seeds + len(candidates.scores)
    return select(
        _volume, candidates, context, space, config.diversity, minmax, shifted, dpp, window, seeds
    )


def room_for_shown(space: Space, shifted: bool, k: int) -> int:
    """How many shown items to start from. All those of a long feed would leave no volume."""
    rank = space.vectors.shape[1] + len(space.columns) - 1 + shifted
    return int(max(rank - k, (rank + 1) // 2))


class _State(NamedTuple):
    space: Space
    bounds: Floats
    relevance: Floats
    residuals: Floats
    """Each candidate's r² against the rows that it has been compared with."""
    compared: Rows
    """How many rows that is."""
    basis: Vectors
    """Orthonormal rows, and zeros for items that were spanned already."""
    items: Rows
    """The items picked or shown."""
    counts: Rows
    diversity: float
    shifted: bool
    dpp: bool
    deadline_ns: int


@inner
def _gain(state: _State, item: int) -> tuple[float, bool]:
    space, rows, done = state.space, state.counts[_ROWS], state.compared[item]
    if rows == 0 or state.diversity == 0:
        return state.relevance[item] + (0.0 if state.dpp else state.diversity), True
    d, factor = space.vectors.shape[1], scale(space, item)
    residual, stop = state.residuals[item], min(done + 4, rows)
    if d and state.counts[_RANK] == used_width(space) - (not state.shifted) and factor:
        residual, done, stop = 0.0, rows, rows
    if done < rows:
        parts = along_four(space, item, factor, state.basis, done, rows - 1)
        for ahead in range(4):
            # Shifted, an item is (x, 1) / √2.
            part = parts[ahead] + state.basis[np.uint64(min(done + ahead, rows - 1)), np.uint64(d)]
            residual -= part * part * (0.5 if state.shifted else 1.0) * (done + ahead < rows)
    state.residuals[item], state.compared[item] = residual, stop
    if residual < SPANNED:
        return -np.inf if state.dpp else state.relevance[item], True
    if state.dpp and done < rows:
        return state.relevance[item] + state.diversity * _above_log(residual), False
    novelty = math.log(residual) if state.dpp else math.sqrt(residual)
    return state.relevance[item] + state.diversity * novelty, stop == rows


@inner
def _above_log(value: float) -> float:
    """A little more than the logarithm of a value up to 1, by a series: most need no more."""
    z = (value - 1) / (value + 1)
    return z * (2 + z * z * (2 / 3 + z * z * (2 / 5))) + 1e-12


@summing
def _project_out(new: Vectors, basis: Vectors, count: int, width: int) -> None:
    """Take from `new` its parts along the first `count` rows, four at a time where it can."""
    for row in range(0, count - 3, 4):
        one, two, three, four = basis[row], basis[row + 1], basis[row + 2], basis[row + 3]
        a, b, c, d = dots(new, (one, two, three, four), width)
        for axis in range(width):
            new[axis] -= a * one[axis] + b * two[axis] + c * three[axis] + d * four[axis]
    for row in range(count - count % 4, count):
        old = basis[row]
        part = np.float32(dot(new, old, width))
        for axis in range(width):
            new[axis] -= part * old[axis]


@inner
def _extend(state: _State, item: int, slot: int) -> None:
    """Put in row `slot` the direction of `item` that the rows of the basis do not span."""
    space, new = state.space, state.basis[-1]
    embed(space, item, new)
    new[space.vectors.shape[1]] = state.shifted
    width = -(-used_width(space) // 16) * 16  # whole vector registers; the rest is zero
    whole = square = 2.0 if state.shifted else 1.0
    # When much cancels, a second pass restores what rounding took of the right angles.
    for _ in range(2):
        _project_out(new, state.basis, state.counts[_ROWS], width)
        before, square = square, dot(new, new, width)
        if square > before / 4:
            break
    factor = np.float32(1 / math.sqrt(square) if square >= SPANNED * whole else 0.0)
    target = state.basis[slot]
    if slot < state.counts[_ROWS]:
        state.counts[_RANK] -= dot(target, target, width) > 0
    else:
        state.counts[_ROWS] += 1
    state.counts[_RANK] += factor > 0
    for axis in range(len(new)):
        target[axis] = new[axis] * factor


@inner
def _remember(state: _State, item: int) -> bool:
    """Add an item to the window. True if that pushed another out."""
    window, seen = len(state.basis) - 1, state.counts[_SEEN]
    state.items[seen] = item
    state.counts[_SEEN] += 1
    # A determinant is over the window's items, so their basis is built anew. SSD instead drops
    # the direction that the oldest item brought.
    first = seen
    if seen >= window and state.dpp:
        first = seen + 1 - window
        state.counts[_ROWS] = state.counts[_RANK] = 0
        forget_columns(state.space)
    for place in range(first, seen + 1):
        if place > first and expired(state.deadline_ns):
            break
        slot = state.counts[_ROWS] if state.dpp else place % window
        _extend(state, state.items[place], slot)
    return bool(seen >= window)


@inner
def _reset(state: _State) -> None:
    bounds, relevance, compared = state.bounds, state.relevance, state.compared
    most, residuals = 0.0 if state.dpp else state.diversity, state.residuals
    for item in range(len(bounds)):
        bounds[item], residuals[item], compared[item] = relevance[item] + most, 1.0, 0


@inner
def _picked(state: _State, item: int) -> bool:
    slid = state.diversity > 0 and _remember(state, item)
    if slid:
        _reset(state)
    return slid


@jit
def _volume(
    selection: Selection,
    space: Space,
    diversity: float,
    minmax: bool,
    shifted: bool,
    dpp: bool,
    window: int,
    seeds: int,
) -> bool:
    n, picks = len(selection.scores), seeds + len(selection.gains)
    window = min(window, picks)
    state = _State(
        space,
        selection.bounds,
        np.empty(n),
        np.empty(n),
        np.zeros(n, np.int64),
        np.empty((window + 1, row_width(space, picks)), np.float32),
        np.zeros(picks, np.int64),
        np.zeros(3, np.int64),
        diversity,
        shifted,
        dpp,
        selection.deadline_ns,
    )
    weigh(selection.scores, minmax, 1 - diversity, state.relevance)
    _reset(state)
    for shown in range(len(space.scales) - seeds, len(space.scales)):
        if expired(selection.deadline_ns):
            return True
        _picked(state, shown)
    return drive(selection, _gain, _picked, state)
