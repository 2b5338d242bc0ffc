"""Which items may replace those of a finished slate, in any combination, without breaking a rule.

The slate is the first candidates. Its positions are grouped in lanes, of which each will make one
swap at most. An item is offered to one lane only, and claims there what its labels need: room
under a cap, or distance from the other lanes. A rule that the slate breaks is never made worse.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slatewise.contract.candidates import Candidates
from slatewise.contract.columns import Mask, Rows
from slatewise.contract.context import Context
from slatewise.kernels.compiler import expired, inner, jit
from slatewise.kernels.encoding import compile_rules, relaxed
from slatewise.kernels.rules import (
    CAP,
    ITEM,
    KIND,
    LIMIT,
    SHARE,
    SHARE_BITS,
    SPACING,
    START,
    STOP,
    Rules,
    place,
)

# Whether a position may take a label. KEPT is for good: it holds the label, or has claimed it.
_OPEN, _BARRED, _KEPT = range(3)
_CLOCK_EVERY = 64


class _Room(NamedTuple):
    """The labels of all rules, numbered together, and where each may still go."""

    held: NDArray[np.int32]
    """Each candidate's labels, then −1."""
    kinds: Rows
    limits: Rows
    """A spacing's gap, or how many more lanes may bring in a capped label."""
    status: NDArray[np.int8]


def pinned(rules: Rules) -> Rows:
    """The candidates that a pin holds in place, on this page or a later one."""
    return rules.pins[:, ITEM]


def broken_by_slate(candidates: Candidates, context: Context) -> tuple[str, ...]:
    """The names of the rules that the first `context.k` candidates break as they stand."""
    rules = compile_rules(candidates, context)
    _place_all(rules)
    return relaxed(rules, context)


@jit
def _place_all(rules: Rules) -> None:
    for item in range(len(rules.picks)):
        place(rules, item)


@jit
def safe_swaps(rules: Rules, lanes: Rows, offered: Mask, deadline_ns: int) -> tuple[Mask, bool]:
    """Whether each `offered` candidate (row) may take each position, and whether time sufficed.

    `rules` are freshly compiled. `lanes` holds each position's lane, in runs counted from 0, or
    −1 for a position that stays, as a pinned one must.
    """
    size = len(lanes)
    safe = np.zeros((len(offered), size), np.bool_)
    starts = np.zeros(size + 1, np.int64)
    count = 0
    for position in range(size):
        if lanes[position] >= 0:
            count = lanes[position] + 1
            starts[count] = position + 1
    room, earliest = _room(rules, lanes), _after_shown(rules)
    lane = 0
    for item in range(len(offered)):
        if item % _CLOCK_EVERY == 0 and expired(deadline_ns):
            return safe, False
        # Dealt in turn, so that the lanes get items alike in number and in score.
        for _ in range(count if offered[item] else 0):
            start, stop = max(starts[lane], earliest[item]), starts[lane + 1]
            lane = lane + 1 if lane + 1 < count else 0
            if _deal(room, lanes, item, start, stop, safe[item]):
                break
    return safe, True


@inner
def _deal(room: _Room, lanes: Rows, item: int, start: int, stop: int, safe: Mask) -> bool:
    """Mark the positions of one lane that may take the item, and claim its labels there."""
    found = False
    for position in range(start, stop):
        fits = lanes[position] >= 0
        for label in room.held[item]:
            if label < 0:
                break
            fits &= room.status[label, position] != _BARRED
        if not fits:
            continue
        safe[position] = found = True
        for label in room.held[item]:
            if label < 0:
                break
            if room.status[label, position] == _OPEN:
                _claim(room, lanes, label, position)
    return found


@inner
def _claim(room: _Room, lanes: Rows, label: int, position: int) -> None:
    status, lane = room.status[label], lanes[position]
    if room.kinds[label] == SPACING:
        status[position] = _KEPT
        _bar(status, lanes, lane, position, room.limits[label])
        return
    for other in range(len(lanes)):
        if lanes[other] == lane and status[other] == _OPEN:
            status[other] = _KEPT
    room.limits[label] -= 1
    if room.limits[label] == 0:
        _bar(status, lanes, lane, position, len(lanes))


@inner
def _bar(status: NDArray[np.int8], lanes: Rows, spared: int, position: int, reach: int) -> None:
    """Close the open positions within reach, but for those of one lane."""
    for other in range(max(position - reach, 0), min(position + reach + 1, len(lanes))):
        if status[other] == _OPEN and lanes[other] != spared:
            status[other] = _BARRED


@jit
def _room(rules: Rules, lanes: Rows) -> _Room:
    size = len(lanes)
    held, rows = _numbered(rules)
    kinds, limits = np.zeros(len(rows), np.int64), np.zeros(len(rows), np.int64)
    status = np.zeros((len(rows), size), np.int8)
    for position in range(size):
        for label in held[position]:
            if label >= 0:
                status[label, position] = _KEPT
    for label in range(len(rows)):
        kinds[label], limits[label] = (
            rules.table[rows[label], KIND],
            rules.table[rows[label], LIMIT],
        )
        if kinds[label] == SHARE:
            _share_out(status[label], lanes, limits[label])
    for position in range(size):
        for label in held[position]:
            if label >= 0 and kinds[label] == SPACING:
                _bar(status[label], lanes, -1, position, limits[label])
            elif label >= 0 and kinds[label] == CAP:
                limits[label] -= 1
                if limits[label] == 0:
                    _bar(status[label], lanes, -1, position, size)
    return _Room(held, kinds, limits, status)


@jit
def _numbered(rules: Rules) -> tuple[NDArray[np.int32], Rows]:
    """Each candidate's labels, and each label's row of the table. Missing a share is a label."""
    width, n = rules.codes.shape
    held, filled = np.full((n, width), -1, np.int32), np.zeros(n, np.int64)
    rows, count = np.empty(n * width, np.int64), 0
    for row in range(len(rules.table)):
        kind, start, stop = rules.table[row, KIND], rules.table[row, START], rules.table[row, STOP]
        if kind > SHARE:
            continue
        codes = rules.codes[start:stop]
        # A hash table, since the codes may be those of a million values.
        last = 1
        while last < 2 * codes.size:
            last = 2 * last + 1
        known, numbers = np.full(last + 1, -1, np.int32), np.empty(last + 1, np.int32)
        for column in range(len(codes)):
            for item in range(n):
                code = -1 - codes[column, item] if kind == SHARE else codes[column, item]
                if code < 0:
                    continue
                at = (code * 0x9E3779B1) & last
                while known[at] != code and known[at] >= 0:
                    at = (at + 1) & last
                if known[at] < 0:
                    known[at], numbers[at], rows[count] = code, count, row
                    count += 1
                held[item, filled[item]] = numbers[at]
                filled[item] += 1
    return held, rows[:count]


@jit
def _share_out(misses: NDArray[np.int8], lanes: Rows, share: int) -> None:
    """Decide which matching positions may lose their match. The later, the fewer prefixes pay."""
    size = len(lanes)
    spare, matches = np.empty(size, np.int64), 0
    for position in range(size):
        matches += int(misses[position] != _KEPT)
        spare[position] = matches - ((share * (position + 1)) >> SHARE_BITS)
    lane, paid_from = -1, size
    for position in range(size - 1, -1, -1):
        if lanes[position] < 0 or misses[position] == _KEPT:
            continue
        if lanes[position] != lane:
            lane, paid_from = lanes[position], size
        misses[position] = _KEPT
        for prefix in range(position, paid_from):
            if spare[prefix] < 1:
                misses[position] = _BARRED
        if misses[position] == _KEPT:
            for prefix in range(position, paid_from):
                spare[prefix] -= 1
            paid_from = position


@jit
def _after_shown(rules: Rules) -> Rows:
    """The first position at which each candidate is clear of its like on earlier pages."""
    earliest = np.zeros(len(rules.free), np.int64)
    for row in range(len(rules.table)):
        for item in range(len(earliest) if rules.table[row, KIND] == SPACING else 0):
            earliest[item] = max(earliest[item], rules.until[row, item])
    return earliest
