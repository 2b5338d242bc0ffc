"""Mapped tables of items and users.

Every column ends in one spare row of missing values, so that row −1 needs no special case.
"""

import struct
from bisect import bisect_left
from operator import mul

import numpy as np
from numpy.typing import NDArray

from slatewise.catalog.storage import Arrays, Kinds
from slatewise.contract.columns import Column, Keys, Labels, Rows
from slatewise.contract.texts import Texts

_FEW_VALUES = 1024


class Ids:
    """The ids of a table, and the way from an id to its row: a search among sorted hashes."""

    PARTS = ("ids", "ids.factors", "ids.hashes", "ids.rows")

    def __init__(self, arrays: Arrays, table: str) -> None:
        self.keys: Keys
        self.keys, self._factors, self._hashes, self._rows = (
            arrays[f"{table}.{part}"] for part in self.PARTS
        )
        self._words = struct.Struct(f"<{len(self._factors)}I")
        self._plain = self._factors.tolist(), self._hashes.data, self._rows.data

    def row(self, key: bytes) -> int:
        """The same as `rows` for one key, in the time of a single NumPy call."""
        if len(key) > self._words.size:
            return -1
        factors, hashed, rows = self._plain
        words = self._words.unpack(key.ljust(self._words.size, b"\0"))
        row: int = rows[bisect_left(hashed, sum(map(mul, words, factors, strict=True)) % 2**64)]
        return row if self.keys.item(row) == key else -1

    def rows(self, keys: Keys) -> Rows:
        """The row of each key; −1 for one that is unknown."""
        found: Rows = self._rows.take(self._hashes.searchsorted(hashes(keys, self._factors)))
        found[self.keys.take(found) != keys] = -1
        return found


def hashes(keys: Keys, factors: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Σ factor · word over a key's 32-bit words. The writer draws factors until no two collide."""
    words = keys.astype(f"S{4 * len(factors)}").view(np.dtype(("<u4", (len(factors),))))
    return np.asarray(words.dot(factors))


def mapped_columns(arrays: Arrays, table: str, kinds: Kinds) -> dict[str, Column]:
    """A table's attributes by name. Files are numbered, since a name may be any text."""
    columns: dict[str, Column] = {}
    for number, (name, kind) in enumerate(kinds.items()):
        stem = f"{table}.{number}"
        if kind == "number":
            columns[name] = arrays[stem]
        else:
            values = Texts(arrays[f"{stem}.text"], arrays[f"{stem}.offsets"])
            columns[name] = Labels(
                arrays[stem], list(values) if len(values) <= _FEW_VALUES else values
            )
    return columns
