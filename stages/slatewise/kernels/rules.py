"""Rules enforced while a slate is built, one position at a time.

For each position the free items are narrowed by one rule after another, strongest first. A rule
that would leave nothing gives way, or ends the slate if it is hard. What is allowed depends only
on the picks so far, never on gains, so every plugin and `repair` agree about it.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slatewise.contract.columns import Mask, Rows
from slatewise.kernels.compiler import inner, jit

# The kinds of row in `Rules.table`. Those that look ahead keep room for what is due later. They
# are preferences: they never end a slate, and are not reported when they give way.
CAP, SPACING, SHARE, PINS, CAP_AHEAD, SPACING_AHEAD, SHARES_AHEAD = range(7)
# Its columns. A row reads `codes[START:STOP]`, and RULE is its place in `context.rules`.
KIND, HARD, LIMIT, START, STOP, RULE = range(6)
# A row of `Rules.pins` has HARD and RULE in the same columns, and these.
ITEM, POSITION = 0, 2
# The entries of `Rules.progress`.
COUNT, SIZE = range(2)

SHARE_BITS = 40
"""A share is held as a whole number of 2⁻⁴⁰."""
NEVER = 2**30
_HORIZON = 64


class Rules(NamedTuple):
    """The rules of one request as arrays, with the slate built under them so far."""

    allowed: Mask
    """Which candidates may take the next position."""
    free: Mask
    """Which candidates are not in the slate."""
    picks: Rows
    """The slate, of which `placed(rules)` entries are filled."""
    progress: Rows
    broken: Mask
    """Which of `context.rules` the slate breaks."""
    table: Rows
    pins: Rows
    codes: NDArray[np.int32]
    """Labels, one column a candidate, padded with −1. A share has one row: 0 if it matches."""
    until: NDArray[np.int32]
    """For each row of the table and each candidate, the first position that the row allows."""
    matched: Rows
    """For each row of the table that is a share, how many picks match it."""


@inner
def _bar(rules: Rules, row: int, label: int, position: int) -> None:
    """Keep the items with `label` out until `position`."""
    until, first = rules.until[row], np.int32(min(position, NEVER))
    for slot in range(rules.table[row, START], rules.table[row, STOP]):
        codes = rules.codes[slot]
        for item in range(len(codes)):
            until[item] = max(until[item], first if codes[item] == np.int32(label) else np.int32(0))


@inner
def _holds(rules: Rules, row: int, item: int, label: int) -> bool:
    for slot in range(rules.table[row, START], rules.table[row, STOP]):
        if rules.codes[slot, item] == label:
            return True
        if rules.codes[slot, item] < 0:
            break
    return False


@inner
def _is_full(rules: Rules, row: int, label: int) -> bool:
    """Whether a cap has no room for another item with `label`."""
    count = rules.progress[COUNT]
    held = 0
    for position in range(count):
        held += _holds(rules, row, rules.picks[position], label)
    if rules.table[row, KIND] == CAP_AHEAD:
        for pin in range(len(rules.pins)):
            item = rules.pins[pin, ITEM]
            if rules.free[item] and count <= rules.pins[pin, POSITION] < len(rules.picks):
                held += _holds(rules, row, item, label)
    return bool(held >= rules.table[row, LIMIT])


@inner
def _spread(rules: Rules, row: int, item: int, position: int) -> None:
    """Bar what shares a label with `item` until `position`; under a cap, if the label is full."""
    capped = rules.table[row, KIND] == CAP or rules.table[row, KIND] == CAP_AHEAD
    for slot in range(rules.table[row, START], rules.table[row, STOP]):
        label = rules.codes[slot, item]
        if label >= 0 and (not capped or _is_full(rules, row, label)):
            _bar(rules, row, label, position)


@inner
def _owed(rules: Rules, row: int, length: int) -> int:
    """How many more matches a share needs among the first `length` items."""
    return int(((rules.table[row, LIMIT] * length) >> SHARE_BITS) - rules.matched[row])


@inner
def _note_pins(rules: Rules, item: int) -> None:
    position = rules.progress[COUNT] - 1
    for pin in range(len(rules.pins)):
        due = rules.pins[pin, POSITION]
        if due >= position and (due == position) != (rules.pins[pin, ITEM] == item):
            rules.broken[rules.pins[pin, RULE]] = True


@inner
def _note(rules: Rules, row: int, item: int) -> None:
    """Count the latest pick, `item`, against one row."""
    kind, count = rules.table[row, KIND], rules.progress[COUNT]
    if kind == SHARE:
        rules.matched[row] += rules.codes[rules.table[row, START], item] == 0
        rules.broken[rules.table[row, RULE]] |= _owed(rules, row, count) > 0
    elif kind == PINS:
        _note_pins(rules, item)
    elif kind <= CAP_AHEAD:
        if kind != CAP_AHEAD and rules.until[row, item] >= count:
            rules.broken[rules.table[row, RULE]] = True
        _spread(rules, row, item, count + rules.table[row, LIMIT] if kind == SPACING else NEVER)


@inner
def _make_room_for_pins(rules: Rules, row: int) -> None:
    count, reach = rules.progress[COUNT], rules.table[row, LIMIT]
    for pin in range(len(rules.pins)):
        item, due = rules.pins[pin, ITEM], rules.pins[pin, POSITION]
        if rules.table[row, KIND] == CAP_AHEAD:
            comes_in_sight, due = count == 0 and due < len(rules.picks), NEVER
        else:
            comes_in_sight = count == max(due - reach, 0)
        if comes_in_sight and rules.free[item]:
            _spread(rules, row, item, due)


@inner
def _owed_beyond_pins(rules: Rules, row: int, length: int) -> int:
    if rules.table[row, KIND] != SHARE:
        return 0
    owed = _owed(rules, row, length)
    for pin in range(len(rules.pins)):
        if rules.progress[COUNT] <= rules.pins[pin, POSITION] < length:
            owed -= rules.codes[rules.table[row, START], rules.pins[pin, ITEM]] == 0
    return max(owed, 0)


@inner
def _tight_prefix(rules: Rules) -> int:
    """The shortest prefix whose open positions are all needed to meet the shares, or 0."""
    count = rules.progress[COUNT]
    spare = 0
    for length in range(count + 1, min(len(rules.picks), count + _HORIZON) + 1):
        spare += 1
        for pin in range(len(rules.pins)):
            spare -= rules.pins[pin, POSITION] == length - 1
        owed = 0
        for row in range(len(rules.table)):
            owed += _owed_beyond_pins(rules, row, length)
        if owed >= max(spare, 1):
            return length
    return 0


@inner
def _demand_shares(rules: Rules, row: int) -> None:
    """Allow only the items that a share needs now, or everything if none does."""
    ahead, until = rules.table[row, KIND] == SHARES_AHEAD, rules.until[row]
    length = _tight_prefix(rules) if ahead else rules.progress[COUNT] + 1
    due = length > 0 if ahead else _owed(rules, row, length) > 0
    for item in range(len(until)):
        until[item] = NEVER if due else 0
    for share in range(len(rules.table) if due else 0):
        if _owed_beyond_pins(rules, share, length) > 0 if ahead else share == row:
            codes = rules.codes[rules.table[share, START]]
            for item in range(len(until)):
                until[item] &= codes[item]


@inner
def _narrow(rules: Rules, row: int) -> bool:
    """Keep the allowed items that the row allows too, unless there is none."""
    allowed, until, position = rules.allowed, rules.until[row], np.int32(rules.progress[COUNT])
    found = False
    for item in range(len(allowed)):
        if allowed[item] and until[item] <= position:
            found = True
            break
    for item in range(len(allowed) if found else 0):
        allowed[item] &= until[item] <= position
    return found


@inner
def _narrow_to_pins(rules: Rules) -> bool:
    """Give a pinned item its position and keep it from others. False if a hard pin cannot be."""
    allowed, position = rules.allowed, rules.progress[COUNT]
    left = 0
    for item in range(len(allowed)):
        left += allowed[item]
    for pin in range(len(rules.pins)):
        pinned, due, hard = rules.pins[pin, ITEM], rules.pins[pin, POSITION], rules.pins[pin, HARD]
        if due == position and allowed[pinned]:
            for item in range(len(allowed)):
                allowed[item] = item == pinned
            left = 1
        elif due > position and allowed[pinned] and left > 1:
            allowed[pinned] = False
            left -= 1
        elif hard and (due == position or (due > position and allowed[pinned])):
            return False
    return True


@inner
def _advance(rules: Rules, latest: int) -> None:
    for row in range(len(rules.table) if latest >= 0 else 0):
        _note(rules, row, latest)
    if rules.progress[COUNT] == rules.progress[SIZE]:
        return
    allowed, free = rules.allowed, rules.free
    for item in range(len(free)):
        allowed[item] = free[item]
    for row in range(len(rules.table)):
        kind = rules.table[row, KIND]
        if kind in (CAP_AHEAD, SPACING_AHEAD):
            _make_room_for_pins(rules, row)
        elif kind in (SHARE, SHARES_AHEAD):
            _demand_shares(rules, row)
        met = _narrow_to_pins(rules) if kind == PINS else _narrow(rules, row)
        if not met and rules.table[row, HARD]:
            rules.progress[SIZE] = rules.progress[COUNT]
            return


@jit
def advance(rules: Rules, latest: int) -> None:
    """Count the `latest` pick, if it is not −1, and work out what may take the next position."""
    _advance(rules, latest)


@jit
def placed(rules: Rules) -> int:
    """How many items the slate holds."""
    return int(rules.progress[COUNT])


@jit
def is_open(rules: Rules) -> bool:
    """Whether the slate takes another item, in which case at least one is allowed."""
    return bool(rules.progress[COUNT] < rules.progress[SIZE])


@jit
def commit(rules: Rules, item: int) -> None:
    """Give a free `item` the next position of an open slate, and bring `allowed` up to date."""
    place(rules, item)


@inner
def place(rules: Rules, item: int) -> None:
    """`commit`, for inner loops."""
    rules.picks[rules.progress[COUNT]] = item
    rules.progress[COUNT] += 1
    rules.free[item] = rules.allowed[item] = False
    if len(rules.table):
        advance(rules, item)
