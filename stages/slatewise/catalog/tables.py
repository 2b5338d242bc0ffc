"""Mapped tables of items and users.

Every column ends in one spare row of missing values, so that row −1 needs no special case.
"""

from __future__ import annotations

from slatewise.catalog.storage import Arrays, Kinds
from slatewise.contract.columns import Column, Keys, Labels, Rows
from slatewise.contract.texts import Texts

_FEW_VALUES = 1024


class Ids:
    """The ids of a table, and the way from an id to its row."""

    def __init__(self, arrays: Arrays, table: str) -> None:
        self.keys: Keys = arrays[f"{table}.ids"]
        self._sorted: Keys = arrays[f"{table}.ids.sorted"]
        self._rows: Rows = arrays[f"{table}.ids.rows"]

    def rows(self, keys: Keys) -> Rows:
        """The row of each key; −1 for one that is unknown."""
        # Given wider keys, NumPy would first widen a copy of the whole table.
        found = self._rows.take(self._sorted.searchsorted(keys.astype(self._sorted.dtype)))
        found[self.keys.take(found) != keys] = -1
        return found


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
