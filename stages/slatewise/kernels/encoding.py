"""From the rules and labels of a request to the arrays that kernels read."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slatewise.contract.candidates import Candidates
from slatewise.contract.columns import Labels, Rows, keys_of
from slatewise.contract.context import Context
from slatewise.contract.rules import Cap, MinShare, Pin, Rule, Spacing, name_of
from slatewise.kernels import rules as kinds
from slatewise.kernels.rules import NEVER, SHARE_BITS, Rules, advance

_NO_ROWS = np.empty((0, 6), np.int64)
_NO_CODES = np.empty((0, 0), np.int32)
_NO_MASK, _NO_COUNTS = np.empty(0, np.bool_), np.empty(0, np.int64)
_KINDS = {Cap: kinds.CAP, Spacing: kinds.SPACING, MinShare: kinds.SHARE}
_AHEAD = {kinds.CAP: kinds.CAP_AHEAD, kinds.SPACING: kinds.SPACING_AHEAD}


def compile_rules(candidates: Candidates, context: Context) -> Rules:
    """An empty slate under `context.rules`, with `allowed` set for its first position."""
    n = len(candidates.scores)
    size = min(context.k, n)
    free = np.empty(n, np.bool_)
    free.fill(True)
    slate = (free, np.empty(size, np.int64), np.array((0, size), np.int64))
    if not (context.rules and size):
        return Rules(free, *slate, _NO_MASK, _NO_ROWS, _NO_ROWS, _NO_CODES, _NO_CODES, _NO_COUNTS)

    pins = _pins(candidates, context)
    table, codes = _table(candidates, context.rules, len(pins) > 0)
    until = np.zeros((len(table), n), np.int32)
    for row, (kind, _, gap, _, _, index) in enumerate(table if len(context.shown) else ()):
        if kind == kinds.SPACING and isinstance(rule := context.rules[index], Spacing):
            until[row] = _after_shown(candidates, context.shown, rule.attribute, gap)
    rules = Rules(
        free.copy(),
        *slate,
        np.zeros(len(context.rules), np.bool_),
        np.array(table, np.int64).reshape(-1, 6),
        pins,
        codes,
        until,
        np.zeros(len(table), np.int64),
    )
    advance(rules, -1)
    return rules


def relaxed(rules: Rules, context: Context) -> tuple[str, ...]:
    """The names of the rules that the slate so far breaks, in the order of `context.rules`."""
    if not len(rules.broken):
        return ()
    pairs = zip(context.rules, rules.broken.tolist(), strict=True)
    return tuple(dict.fromkeys(name_of(rule) for rule, broken in pairs if broken))


def aligned(columns: Sequence[Labels]) -> list[NDArray[np.int32]]:
    """The codes of each column, such that equal values have equal codes in all of them."""
    first = columns[0]
    lacking: dict[str, int] = {}

    def code(value: str) -> int:
        known = first.code(value)
        return (
            lacking.setdefault(value, len(first.values) + len(lacking)) if known is None else known
        )

    def recoded(labels: Labels) -> NDArray[np.int32]:
        used = np.unique(labels.codes)
        codes = [code(labels.values[old]) if old >= 0 else -1 for old in used.tolist()]
        return np.array(codes, np.int32)[used.searchsorted(labels.codes)]

    return [each.codes if each.values is first.values else recoded(each) for each in columns]


def _pins(candidates: Candidates, context: Context) -> Rows:
    """The pins that are still to come and whose item is a candidate, hard and late ones first."""
    shown = len(context.shown)
    pins = [
        (index, rule)
        for index, rule in enumerate(context.rules)
        if isinstance(rule, Pin) and rule.position > shown
    ]
    if not pins:
        return _NO_ROWS
    found = np.flatnonzero(np.isin(candidates.keys, keys_of(pin.item_id for _, pin in pins)))
    items = dict(zip(candidates.keys[found].tolist(), found.tolist(), strict=True))
    rows = [
        (items[key], pin.hard, min(pin.position - 1 - shown, NEVER), 0, 0, index)
        for index, pin in sorted(pins, key=lambda pair: (not pair[1].hard, -pair[1].position))
        if (key := pin.item_id.encode()) in items
    ]
    return np.array(rows, np.int64).reshape(-1, 6)


def _table(
    candidates: Candidates, rules: tuple[Rule, ...], pinned: bool
) -> tuple[list[tuple[int, ...]], NDArray[np.int32]]:
    """The rows in the order in which they narrow, and the codes that they read."""
    ranked: list[tuple[tuple[int, ...], tuple[int, ...]]] = []
    columns: list[NDArray[Any]] = []
    stop = 0
    for index, rule in enumerate(rules):
        if isinstance(rule, Pin):
            continue
        if isinstance(rule, MinShare):
            # Rounded up, so that a share of 1/3 asks for one item in three.
            limit = int(rule.share * 2**SHARE_BITS) + 1
            columns.append(rule.matches(candidates)[None] - 1)
        else:
            limit = min(rule.max if isinstance(rule, Cap) else rule.gap, NEVER)
            columns.append(candidates.labels(rule.attribute).codes.T)
        kind, start, stop = _KINDS[type(rule)], stop, stop + len(columns[-1])
        reads = (limit, start, stop, index)
        ranked.append(((0 if rule.hard else 3, kind, index), (kind, rule.hard, *reads)))
        if pinned and kind in _AHEAD:
            ranked.append(((2 if rule.hard else 3, kind, index, 1), (_AHEAD[kind], 0, *reads)))
    if pinned:
        ranked.append(((1,), (kinds.PINS, 1, 0, 0, 0, 0)))
    shares = [rule.hard for rule in rules if isinstance(rule, MinShare)]
    if len(shares) + pinned > 1 and shares:
        ranked.append(((2 if all(shares) else 4, kinds.PINS), (kinds.SHARES_AHEAD, 0, 0, 0, 0, 0)))
    codes = np.empty((stop, len(candidates)), np.int32)
    if columns:
        np.concatenate(columns, out=codes)
    return [row for _, row in sorted(ranked)], codes


def _after_shown(candidates: Candidates, shown: Candidates, attribute: str, gap: int) -> Rows:
    """For each candidate, the first position that is `gap` clear of its like on earlier pages."""
    labels = candidates.labels(attribute)
    latest = aligned([labels, shown.labels(attribute)])[1][::-1][:gap]
    # The first occurrence of a label is its latest showing. The sentinel ends every search.
    codes, first = np.unique(np.append(latest, NEVER), return_index=True)
    clear = np.where(codes >= 0, gap - first // latest.shape[1], 0)
    places = np.searchsorted(codes, labels.codes)
    return np.asarray(np.where(codes[places] == labels.codes, clear[places], 0).max(axis=1))
