"""A compiled hash table of counts, keyed by a 64-bit digest of the item's id.

Digests keep the counts apart from any catalogue, and make 500 look-ups cost a few microseconds.
"""

from __future__ import annotations

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from slatewise.contract.columns import COUNTS, Floats, Keys
from slatewise.kernels import jit

Words: TypeAlias = NDArray[np.uint64]

IMPRESSION, EXPLORATION = 0, 1
"""An event is a pair: its item's digest, and one of these or else the digest of a click."""

_CLICK = 2
_WIDTH = 1 + len(COUNTS)


class Tally:
    """Rows of a digest and its `COUNTS`. A click that was counted has a row of zeros."""

    def __init__(self, rows: Words | None = None) -> None:
        self._fill(np.empty((0, _WIDTH), np.uint64) if rows is None else rows, 0)

    def add(self, events: Words) -> None:
        """Count events. A click that has been counted already is passed over."""
        while len(events):
            done, self._used = _add(self._table, self._used, events)
            events = events[done:]
            if len(events):
                self._fill(self._table, self._used)

    def read(self, keys: Keys) -> Floats:
        """One row for each of `COUNTS`, with an entry for each id."""
        return _read(self._table, digests(keys))

    def split(self) -> tuple[Words, Words]:
        """The rows of the items, and the digests of the clicks."""
        rows = self._table[self._table[:, 0] != 0]
        is_item = rows[:, 1:].any(axis=1)
        return rows[is_item], rows[~is_item, 0]

    def _fill(self, rows: Words, used: int) -> None:
        table = np.zeros((1 << (2 * (used or len(rows)) + 1024).bit_length(), _WIDTH), np.uint64)
        self._used = _copy(rows, table)
        self._table = table


def digests(keys: Keys) -> Words:
    """A digest of each key, whatever the array's width. The top bit is always set."""
    return _digests(np.frombuffer(keys.tobytes(), np.uint8), len(keys))


def events_of(keys: Keys, what: int | Words) -> Words:
    """One event for each item."""
    events = np.empty((len(keys), 2), np.uint64)
    events[:, 0], events[:, 1] = digests(keys), what
    return events


@jit
def _digests(text: NDArray[np.uint8], n: int) -> Words:
    """FNV-1a, then a multiply and shifts to spread it over the low bits that pick the slot."""
    result = np.empty(n, np.uint64)
    width = len(text) // max(n, 1)
    for row in range(n):
        digest = np.uint64(0xCBF29CE484222325)
        for at in range(row * width, (row + 1) * width):
            if text[at] == 0:
                break
            digest = (digest ^ np.uint64(text[at])) * np.uint64(0x100000001B3)
        digest = (digest ^ (digest >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
        result[row] = (digest ^ (digest >> np.uint64(29))) | np.uint64(1 << 63)
    return result


@jit
def _slot(table: Words, digest: np.uint64) -> int:
    """Where the digest is, or the empty row where it would go."""
    last = len(table) - 1
    slot = np.int64(digest & np.uint64(last))
    while table[slot, 0] != digest and table[slot, 0] != 0:
        slot = (slot + 1) & last
    return slot  # type: ignore[return-value]


@jit
def _add(table: Words, used: int, events: Words) -> tuple[int, int]:
    """Count events until the table is half full. Returns how many, and the rows now in use."""
    for done in range(len(events)):
        if 2 * used > len(table):
            return done, used
        item, what = events[done, 0], events[done, 1]
        if what > EXPLORATION:
            slot = _slot(table, what)
            if table[slot, 0] != 0:
                continue
            table[slot, 0] = what
            used += 1
        slot = _slot(table, item)
        used += int(table[slot, 0] == 0)
        table[slot, 0] = item
        table[slot, 1 + (_CLICK if what > EXPLORATION else np.int64(what))] += np.uint64(1)
    return len(events), used


@jit
def _read(table: Words, items: Words) -> Floats:
    counts = np.empty((_WIDTH - 1, len(items)))
    for at in range(len(items)):
        slot = _slot(table, items[at])
        for column in range(_WIDTH - 1):
            counts[column, at] = table[slot, 1 + column]
    return counts


@jit
def _copy(rows: Words, table: Words) -> int:
    used = 0
    for row in range(len(rows)):
        if rows[row, 0] != 0:
            slot = _slot(table, rows[row, 0])
            for column in range(_WIDTH):
                table[slot, column] = rows[row, column]
            used += 1
    return used
