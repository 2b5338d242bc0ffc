"""A compiled hash table of counts, keyed by a 64-bit digest of the item's id.

Digests keep the counts apart from any catalogue, and make 500 look-ups cost a few microseconds.
"""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from slatewise.contract.columns import COUNTS, Floats, Keys
from slatewise.kernels import jit

type Words = NDArray[np.uint64]

IMPRESSION, EXPLORATION = 0, 1
"""An event is a pair: its item's digest, and one of these or else the digest of a click."""
SEPARATOR = "\0"
"""No id holds it."""

_CLICK = 2
_WIDTH = 1 + len(COUNTS)


class Tally:
    """Rows of a digest and its `COUNTS`. A click that was counted has a row of zeros."""

    _table: Words
    _used: int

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
        text = np.frombuffer(keys.tobytes(), np.uint8)
        return _read(self._table, _digests(text, len(keys), keys.itemsize))

    def split(self) -> tuple[Words, Words]:
        """The rows of the items, and the digests of the clicks."""
        rows = self._table[self._table[:, 0] != 0]
        is_item = rows[:, 1:].any(axis=1)
        return rows[is_item], rows[~is_item, 0]

    def _fill(self, rows: Words, used: int) -> None:
        table = np.zeros((1 << (2 * (used or len(rows)) + 1024).bit_length(), _WIDTH), np.uint64)
        self._used = _copy(rows, table)
        self._table = table


def digests(ids: Iterable[str]) -> Words:
    """A digest of each id. An entry may be several ids, joined by `SEPARATOR`."""
    text = SEPARATOR.join([*ids, ""]).encode()
    return _digests(np.frombuffer(text, np.uint8), text.count(0), 0)


def events_of(ids: Iterable[str], what: int | Words) -> Words:
    """One event for each item."""
    items = digests(ids)
    events = np.empty((len(items), 2), np.uint64)
    events[:, 0], events[:, 1] = items, what
    return events


@jit
def _digests(text: NDArray[np.uint8], n: int, width: int) -> Words:
    """Of n ids, each padded with NUL to `width` or, if that is 0, ended by one.

    FNV-1a, then mixed into the low bits that pick the slot. The top bit is always set.
    """
    result, at = np.empty(n, np.uint64), 0
    for row in range(n):
        digest, stop = np.uint64(0xCBF29CE484222325), at + width if width else len(text)
        while at < stop and text[at]:
            digest = (digest ^ np.uint64(text[at])) * np.uint64(0x100000001B3)
            at += 1
        at = stop if width else at + 1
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
