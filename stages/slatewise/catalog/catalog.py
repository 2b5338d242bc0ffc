"""One version of the catalogue."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from slatewise.catalog import storage
from slatewise.catalog.tables import Ids, mapped_columns
from slatewise.contract.columns import (
    ID,
    VECTOR,
    Column,
    Floats,
    Keys,
    Labels,
    Mask,
    Rows,
    Value,
    Vectors,
    keys_of,
)

_FEW_IDS = 4


class User(NamedTuple):
    """What is on record about one user."""

    vector: Vectors | None
    history: Rows
    """The rows of the items, oldest first. An item stands once for each interaction."""
    weights: Floats
    features: dict[str, Value]
    """None stands for a missing value."""


class Interactions(NamedTuple):
    """Who did something with which item: four columns of one length."""

    users: Rows
    """Positions in the list of user ids."""
    items: Rows
    weights: Floats
    timestamps: Floats
    """Seconds since the epoch; NaN where unknown."""

    def take(self, which: Rows | Mask) -> Interactions:
        """Some of the interactions, such as those before a date."""
        return Interactions(
            self.users[which], self.items[which], self.weights[which], self.timestamps[which]
        )


class Catalog:
    """A `Source` of ids, vectors and attributes, in which row −1 gathers as missing."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.version = folder, folder.name
        self.manifest, self.arrays = manifest, arrays = storage.load(folder)
        try:
            self._items, self._users = Ids(arrays, "items"), Ids(arrays, "users")
            self._vectors, self._user_vectors = arrays["items.vectors"], arrays["users.vectors"]
            self.attributes = mapped_columns(arrays, "items", manifest.items)
            """Whole columns by name, each with its spare last row."""
            self._features = mapped_columns(arrays, "users", manifest.users)
            self._starts = arrays["history.offsets"]
            self._seen, self._weights = arrays["history.items"], arrays["history.weights"]
        except KeyError as error:
            raise storage.damaged(folder, f"{error} is missing") from None
        self._columns: dict[str, Column] = {ID: self._items.keys, **self.attributes}
        self._patch_slots = arrays.get("patch.slots")
        self.dimension: int = self._vectors.shape[1]
        self.names = frozenset((*self._columns, VECTOR))
        self.user_names = tuple(self._features)
        self.blocked: Mask | None = arrays.get("blocked.mask")

    @classmethod
    def open(cls, root: str | Path, version: str | None = None) -> Catalog:
        """Check and map a version, by default the current one. Raises `ConfigError`."""
        return cls(storage.folder_of(root, version or storage.current_version(root)))

    def __len__(self) -> int:
        return len(self._items.keys) - 1

    def rows(self, keys: Keys) -> Rows:
        """The row of each item; −1 for one that is unknown."""
        return self._items.rows(keys)

    def rows_of(self, ids: Sequence[str]) -> Rows:
        """The same for ids as text."""
        if len(ids) > _FEW_IDS:
            return self._items.rows(keys_of(ids))
        return np.array([self._items.row(each.encode()) for each in ids], np.int64)

    def gather(self, name: str, rows: Rows) -> Column:
        if name == VECTOR:
            return self.vectors(rows)
        return self._columns[name].take(rows)

    def vectors(self, rows: Rows) -> Vectors:
        """The vectors at `rows`; zeros for an item that has none."""
        if self._patch_slots is None:
            return self._vectors.take(rows, axis=0)
        # Vectors changed since the ingest lie in a small patch, as do the zeros of row −1.
        vectors, slots = self._vectors.take(rows, axis=0, mode="clip"), self._patch_slots.take(rows)
        if len(patched := (slots >= 0).nonzero()[0]):
            vectors[patched] = self.arrays["patch.vectors"].take(slots.take(patched), axis=0)
        return vectors

    def user(self, user_id: str) -> User | None:
        """The record of a user, or None for one who is unknown."""
        row = self._users.row(user_id.encode())
        if row < 0:
            return None
        start, end = self._starts.item(row), self._starts.item(row + 1)
        vector = self._user_vectors[row]
        return User(
            vector if np.count_nonzero(vector) else None,
            self._seen[start:end],
            self._weights[start:end],
            {name: _value(column, row) for name, column in self._features.items()},
        )

    def user_ids(self, most: int | None = None) -> list[str]:
        """The ids of all users, or the first `most`, in the order of `Interactions.users`."""
        return [key.decode() for key in self._users.keys[:-1][:most].tolist()]

    def interactions(self) -> Interactions:
        """All interactions, by user and then oldest first."""
        users = np.repeat(np.arange(len(self._starts) - 1), np.diff(self._starts))
        return Interactions(users, self._seen, self._weights, self.arrays["history.timestamps"])


def _value(column: Column, row: int) -> Value:
    if isinstance(column, Labels):
        values = column[row]
        return None if not values else values[0] if column.codes.shape[1] == 1 else list(values)
    number: float = column.item(row)
    return None if math.isnan(number) else number
