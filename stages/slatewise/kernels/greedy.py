"""The one greedy driver. It owns ties, rules, the deadline and the fill; a plugin gives gains.

The driver keeps an upper bound on each candidate's gain, and asks for a better figure only while
that bound could still win (Minoux's lazy greedy). Instead of a heap it keeps the highest bound of
each block of candidates and sweeps the blocks that matter: as lazy when few candidates are in
contention, and a plain pass in memory order when most are. The contenders of a few blocks are
listed first and refined in turn, as a branch on each bound would be mispredicted half of the time.
"""

from collections.abc import Callable
from time import monotonic_ns
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from slatewise.contract.answers import Slate
from slatewise.contract.candidates import Candidates
from slatewise.contract.columns import Floats, Mask, Rows, frozen
from slatewise.contract.context import Context
from slatewise.contract.plugin import Reranker
from slatewise.contract.rules import Cap
from slatewise.kernels.compiler import expired, inner, jit, packed, template
from slatewise.kernels.encoding import compile_rules, relaxed
from slatewise.kernels.rules import COUNT, SIZE, Rules, commit, is_open, place, placed
from slatewise.kernels.simd import BLOCK, highest

_BATCH = 4
"""How many blocks have their contenders listed together."""
_LOWEST = float(np.finfo(np.float64).min)
_CALLS_PER_CLOCK_READING = 32


class Selection(NamedTuple):
    """A slate being built."""

    rules: Rules
    scores: Floats
    """The candidates' scores, which break ties and fill."""
    bounds: Floats
    """For each candidate, at least its gain. The kernel sets them; the driver lowers them."""
    gains: Floats
    """The gain of each pick."""
    tops: Floats
    deadline_ns: int


@inner
def _top(values: Floats, allowed: Mask, block: int) -> float:
    if (block + 1) * BLOCK <= len(values):
        return float(highest(values, allowed, block * BLOCK))
    top = -np.inf
    for item in range(block * BLOCK, len(values)):
        top = max(top, values[item]) if allowed[item] else top
    return top


@inner
def _survey(values: Floats, allowed: Mask, tops: Floats) -> None:
    for block in range(len(tops)):
        tops[block] = _top(values, allowed, block)


@inner
def _leader(values: Floats, allowed: Mask, tops: Floats) -> int:
    """The earliest of the allowed items with the highest value."""
    block, top = 0, tops[0]
    for other in range(len(tops)):
        if tops[other] > top:
            block, top = other, tops[other]
    for item in range(block * BLOCK, len(values)):
        if allowed[item] and not values[item] < top:
            return item
    return -1


@inner
def _contenders(
    selection: Selection, start: int, stop: int, floor: float, out: NDArray[np.uint32]
) -> int:
    """List the allowed items of some blocks whose bounds reach `floor`. Returns their number."""
    bounds, allowed, count = selection.bounds, selection.rules.allowed, np.uint64(0)
    for block in range(start, stop):
        if selection.tops[block] >= floor:
            for offset in range(min(BLOCK, len(bounds) - block * BLOCK)):
                out[count] = item = np.uint64(block * BLOCK + offset)
                count += np.uint64(allowed[item] & (bounds[item] >= floor))
    return int(np.int64(count))


@inner
def _resurvey(selection: Selection, start: int, stop: int, floor: float) -> None:
    """Renew the tops of the blocks that had contenders under `floor`."""
    for block in range(start, stop):
        if selection.tops[block] >= floor:
            selection.tops[block] = _top(selection.bounds, selection.rules.allowed, block)


@inner
def _beats(selection: Selection, item: int, best: int, floor: float) -> bool:
    """Whether the item's bound beats the best gain so far, or ties and wins on score or order."""
    bound, scores = selection.bounds[item], selection.scores
    if bound != floor or best < 0:
        return bool(bound >= floor)
    return bool(scores[item] > scores[best] or (scores[item] == scores[best] and item < best))


@inner
def _settle(selection: Selection, best: int) -> int:
    """Give the next position to `best`, or if it is −1 to the best score. Returns the pick."""
    rules, tops = selection.rules, selection.tops
    selection.gains[rules.progress[COUNT]] = selection.bounds[best] if best >= 0 else np.nan
    if best < 0:
        _survey(selection.scores, rules.allowed, tops)
        best = _leader(selection.scores, rules.allowed, tops)
    place(rules, best)
    tops[best // BLOCK] = _top(selection.bounds, rules.allowed, best // BLOCK)
    return best


@template
def drive[State](
    selection: Selection,
    gain: Callable[[State, int], tuple[float, bool]],
    picked: Callable[[State, int], bool],
    state: State,
) -> bool:
    """Pick the allowed item of highest gain until the slate is full. True if time ran out first.

    `gain(state, item)` returns the item's gain and True; or, to spare work, an upper bound on
    it and False, and is asked again if that still matters. Items whose gain is −∞ or NaN come
    last, by score. `picked(state, item)` learns of each pick but the last. If gains may have risen
    it must raise `selection.bounds` and return True.
    """
    bounds, tops, progress = selection.bounds, selection.tops, selection.rules.progress
    allowed, ruled = selection.rules.allowed, len(selection.rules.table) > 0
    stale, calls, batch = True, 0, np.empty(_BATCH * BLOCK, np.uint32)
    while progress[COUNT] < progress[SIZE]:
        if expired(selection.deadline_ns):
            return True
        if stale or ruled:
            _survey(bounds, allowed, tops)
        best, floor = -1, _LOWEST
        for start in range(-_BATCH, len(tops), _BATCH):
            stop = min(start + _BATCH, len(tops))
            if start >= 0:
                count = _contenders(selection, start, stop, floor, batch)
            else:  # the highest bound goes first, so that the sweep has a gain worth beating
                batch[0] = leader = max(_leader(bounds, allowed, tops), 0)
                count, start = int(allowed[leader]), leader // BLOCK
                stop = start + 1
            reached = floor
            while count:
                kept = 0
                for turn in range(count):
                    item = batch[turn]
                    if not _beats(selection, item, best, floor):
                        continue
                    value, exact = gain(state, item)
                    bounds[item] = value if value == value else -np.inf
                    if exact & (value >= floor) and _beats(selection, item, best, floor):
                        best, floor = int(np.int64(item)), value
                    batch[np.uint64(kept)] = item
                    kept += (not exact) & (value >= floor)
                    calls += 1
                    if calls % _CALLS_PER_CLOCK_READING == 0 and expired(selection.deadline_ns):
                        return True
                count = kept
            _resurvey(selection, start, stop, reached)
        pick = _settle(selection, best)
        stale = (progress[COUNT] < progress[SIZE] and picked(state, pick)) or best < 0
    return False


@inner
def _fill_inner(rules: Rules, values: Floats, tops: Floats) -> None:
    stale = True
    while rules.progress[COUNT] < rules.progress[SIZE]:
        if stale:
            _survey(values, rules.allowed, tops)
        item = _leader(values, rules.allowed, tops)
        place(rules, item)
        tops[item // BLOCK] = _top(values, rules.allowed, item // BLOCK)
        stale = len(rules.table) > 0


@jit
def _fill(rules: Rules, values: Floats, tops: Floats) -> None:
    """The driver for gains that never change and are their own tie-break."""
    _fill_inner(rules, values, tops)


def select(
    kernel: Callable[..., bool], candidates: Candidates, context: Context, *arguments: Any
) -> Slate:
    """Run `kernel(selection, *arguments)`, which returns what `drive` does, and fill by score."""
    rules = compile_rules(candidates, context)
    n, gains = len(rules.free), np.empty(len(rules.picks))
    scores, tops = packed(candidates.scores, np.float64), np.empty(-(-n // BLOCK))
    selection = Selection(rules, scores, np.empty(n), gains, tops, context.deadline_ns)
    late = len(gains) > 0 and kernel(selection, *arguments)
    count, size = rules.progress.tolist()
    if count < size:
        gains[count:] = np.nan
        _fill(rules, scores, tops)
        count = placed(rules)
    return Slate(rules.picks[:count], None, gains[:count], late, relaxed=relaxed(rules, context))


def select_by(
    gains_after: Callable[[Rows], ArrayLike], candidates: Candidates, context: Context
) -> Slate:
    """The driver for plain Python: `gains_after(picks)` gives every candidate's gain."""

    def kernel(selection: Selection) -> bool:
        rules = selection.rules
        while is_open(rules):
            if monotonic_ns() >= selection.deadline_ns:
                return True
            count = placed(rules)
            gains = np.asarray(gains_after(frozen(rules.picks[:count])), np.float64)
            open_gains = np.where(rules.allowed & (gains == gains), gains, -np.inf)
            tied = np.flatnonzero(rules.allowed & (open_gains == open_gains.max()))
            best = int(tied[selection.scores[tied].argmax()])
            selection.gains[count] = gains[best] if gains[best] > -np.inf else np.nan
            commit(rules, best)
        return False

    return select(kernel, candidates, context)


def repair(candidates: Candidates, context: Context, first: Rows | None = None) -> Slate:
    """The slate nearest to an order that obeys the rules, whatever the time.

    The order is the distinct positions `first`, then the other candidates as they come. Each
    position takes the earliest item allowed there, so a slate that `drive` made is unchanged.
    """
    n = len(candidates.scores)
    size = min(context.k, n)
    if not context.rules:
        if first is None:
            return Slate(np.arange(size))
        if len(first) >= size:
            return Slate(first[:size])
    ranks = np.arange(0.0, -n, -1.0)
    if first is not None:
        ranks[first] = np.arange(len(first), 0, -1)
    rules = compile_rules(candidates, context)
    _fill(rules, frozen(ranks), np.empty(-(-n // BLOCK)))
    return Slate(rules.picks[: placed(rules)], relaxed=relaxed(rules, context))


def warm_up(plugin: Reranker | None = None) -> None:
    """Compile, or load from the cache, the rules, `repair` and whatever `plugin` runs."""
    items = Candidates.of([0.3, 0.2, 0.1], np.eye(3), attributes={"category": ["a", "b", "c"]})
    context = Context(2, rules=(Cap(attribute="category", max=1),), history=items)
    repair(items, context)
    if plugin is not None:
        plugin.rerank(items, context)
