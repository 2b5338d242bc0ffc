"""Columns of item data, and the sources that hold them."""

import math
from bisect import bisect_left
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

type Rows = NDArray[np.int64]
type Mask = NDArray[np.bool_]
type Floats = NDArray[np.float64]
type Vectors = NDArray[np.float32]
type Keys = NDArray[np.bytes_]
"""Item ids in UTF-8, at a fixed width so that they can be gathered, searched and shared."""

Scalar = str | bool | int | float
type Value = Scalar | Sequence[Scalar] | None

ID = "id"
"""The column of `Keys`."""
VECTOR = "vector"
"""The column of `Vectors`; an item without one has zeros."""
TITLE = "title"
"""The column for display. An isolated plugin gets it only if it asks."""
EXPLORE_ONLY = "explore_only"
"""The column that is 1 for a candidate which only exploration may show."""
COUNTS = ("impressions", "explorations", "clicks")
"""The columns that the stage counts for served slates. A plugin gets them only if it asks."""


class Labels:
    """A column of text in which an item has any number of values, such as its categories.

    `codes[i]` holds item i's distinct positions in the sorted `values`, then −1 as padding.
    """

    __slots__ = ("codes", "values")

    def __init__(self, codes: NDArray[np.int32], values: Sequence[str]) -> None:
        self.codes = frozen(codes)
        self.values = values

    @classmethod
    def of(cls, items: Iterable[Value]) -> Labels:
        """Encode each item's value, list of values or None."""
        held = [_labels(item) for item in items]
        values = sorted(set().union(*held))
        code = {value: position for position, value in enumerate(values)}
        width = max(map(len, held), default=0) or 1
        padded = [[code[value] for value in item] + [-1] * (width - len(item)) for item in held]
        return cls(np.array(padded, np.int32).reshape(len(held), width), values)

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, position: int) -> tuple[str, ...]:
        return tuple(self.values[code] for code in self.codes[position].tolist() if code >= 0)

    def __iter__(self) -> Iterator[tuple[str, ...]]:
        return (self[position] for position in range(len(self)))

    def code(self, value: str) -> int | None:
        """The code of `value`, or None if it is not among the values."""
        position = bisect_left(self.values, value)
        return position if position < len(self.values) and self.values[position] == value else None

    def any_of(self, wanted: Iterable[Scalar]) -> Mask:
        """Which items hold at least one of the `wanted` values."""
        chosen = np.zeros(len(self.values) + 1, np.bool_)  # padding reads the spare last entry
        chosen[[code for value in wanted if (code := self.code(label(value))) is not None]] = True
        return np.asarray(chosen[self.codes].any(axis=1))

    def take(self, rows: Rows) -> Labels:
        """The labels of `rows`, over the same values."""
        return Labels(self.codes.take(rows, axis=0), self.values)


type Column = NDArray[Any] | Labels
"""An attribute or feature is `Floats`, with NaN where it is missing, or `Labels`."""


class Source(Protocol):
    """Anything that holds named columns by row: a catalogue, a feature cache, a request."""

    @property
    def names(self) -> Collection[str]:
        """The columns held."""

    def gather(self, name: str, rows: Rows) -> Column:
        """The column `name` at `rows`."""


class Table:
    """A source over columns in memory."""

    __slots__ = ("names",)

    def __init__(self, columns: Mapping[str, Column]) -> None:
        self.names = columns

    def gather(self, name: str, rows: Rows) -> Column:
        column = self.names[name]
        return column.take(rows) if isinstance(column, Labels) else column.take(rows, axis=0)


def column_of(values: Sequence[Value]) -> Column:
    """Numbers and booleans become `Floats`; anything with text or lists becomes `Labels`."""
    if all(value is None or isinstance(value, int | float | np.number) for value in values):
        return np.array(values, np.float64)
    return Labels.of(values)


def missing_vectors(vectors: Vectors) -> Rows:
    """The rows that are all zeros. Reads one component of a row that is plainly not."""
    suspects = np.flatnonzero(vectors[:, 0] == 0) if vectors.shape[1] else np.arange(len(vectors))
    return suspects[~vectors[suspects].any(axis=1)] if len(suspects) else suspects


def keys_of(ids: Iterable[str]) -> Keys:
    """Encode item ids."""
    return np.array([item.encode() for item in ids], np.bytes_)


def label(value: Scalar) -> str:
    """The text of a value, such that 7, 7.0 and "7" are one label."""
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return str(value).lower()
    return str(int(value)) if value == int(value) else repr(float(value))


def frozen(array: NDArray[Any]) -> NDArray[Any]:
    """A read-only view, which leaves the owner's array writable."""
    view = array.view()
    view.setflags(write=False)
    return view


def _labels(item: Value) -> Collection[str]:
    if isinstance(item, str):
        return (item,)
    if item is None or (isinstance(item, float) and math.isnan(item)):
        return ()
    return dict.fromkeys(map(label, item if isinstance(item, Iterable) else (item,)))
