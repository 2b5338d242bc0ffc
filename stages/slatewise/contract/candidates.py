"""The one columnar type that passes between stages and into plugins."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from slatewise.contract.columns import (
    ID,
    VECTOR,
    Column,
    Floats,
    Keys,
    Labels,
    Rows,
    Source,
    Table,
    Value,
    Vectors,
    column_of,
    frozen,
    keys_of,
)
from slatewise.contract.errors import unknown

Layers = tuple[tuple[Source, Rows], ...]


class Candidates:
    """Read-only columns over a list of items.

    Each layer is a source and this list's rows in it. A column is gathered when first read, from
    the first layer that has it, so reordering is cheap and unread columns cost nothing.
    """

    __slots__ = ("_read", "layers", "scores")

    def __init__(
        self, scores: Floats, layers: Layers = (), read: dict[str, Column] | None = None
    ) -> None:
        """`read` holds columns that are at hand already, read-only and in this list's order."""
        self.scores: Floats = frozen(scores) if scores.flags.writeable else scores
        self.layers = layers
        self._read = {} if read is None else read

    @classmethod
    def of(
        cls,
        scores: ArrayLike,
        vectors: ArrayLike | None = None,
        *,
        ids: Sequence[str] | None = None,
        attributes: Mapping[str, Sequence[Value]] | None = None,
    ) -> Candidates:
        """Build candidates from plain values, as a test would. Ids default to positions."""
        scores = np.asarray(scores, np.float64)
        columns = {name: column_of(values) for name, values in (attributes or {}).items()}
        columns[ID] = keys_of(map(str, range(len(scores))) if ids is None else ids)
        if vectors is not None:
            columns[VECTOR] = np.asarray(vectors, np.float32)
        return cls(scores, ((Table(columns), np.arange(len(scores))),))

    def __len__(self) -> int:
        return len(self.scores)

    def __contains__(self, name: str) -> bool:
        for source, _ in self.layers:
            if name in source.names:
                return True
        return name in self._read

    def __getitem__(self, name: str) -> Any:
        """An attribute or feature: floats, with NaN where missing, or `Labels` if it is text."""
        if (column := self._read.get(name)) is not None:
            return column
        for source, rows in self.layers:
            if name in source.names:
                column = source.gather(name, rows)
                self._read[name] = column = column if isinstance(column, Labels) else frozen(column)
                return column
        raise KeyError(unknown("column", name, self.names))

    @property
    def names(self) -> list[str]:
        """The names of the attributes and features."""
        return sorted(self.held() - {ID, VECTOR})

    def held(self) -> set[str]:
        """The names of all columns, the ids and the vectors included."""
        held = set(self._read)
        for source, _ in self.layers:
            held.update(source.names)
        return held

    @property
    def keys(self) -> Keys:
        """The ids as an array of UTF-8 bytes."""
        return cast("Keys", self[ID] if len(self) else keys_of(()))

    @property
    def ids(self) -> list[str]:
        """The ids as text."""
        return [key.decode() for key in self.keys.tolist()]

    @property
    def vectors(self) -> Vectors:
        """An n × d float32 array. A missing vector is zeros; with none at all, d is 0."""
        if VECTOR in self:
            return cast("Vectors", self[VECTOR])
        return frozen(np.zeros((len(self), 0), np.float32))

    def labels(self, name: str) -> Labels:
        """A column as text, whatever it holds. An absent column has no values."""
        if name not in self:
            return Labels(np.full((len(self), 1), -1, np.int32), ())
        column = self[name]
        if isinstance(column, Labels):
            return column
        if name == ID:
            return Labels.of(self.ids)
        distinct, inverse = np.unique(column, return_inverse=True)
        return Labels.of(distinct.tolist()).take(inverse)

    def numbers(self, name: str) -> Floats:
        """A column as floats. An absent column, or one of text, is NaN throughout."""
        column = self[name] if name in self and name != ID else None
        return column if isinstance(column, np.ndarray) else np.full(len(self), np.nan)

    def take(self, positions: Rows) -> Candidates:
        """The candidates at `positions`, in that order."""
        layers = tuple([(source, rows.take(positions)) for source, rows in self.layers])
        return Candidates(self.scores.take(positions), layers or ((Table(self._read), positions),))

    def with_scores(self, scores: Floats) -> Candidates:
        """The same items under other scores."""
        return Candidates(scores, self.layers, self._read)

    def with_layer(self, source: Source, rows: Rows) -> Candidates:
        """The same items with the columns of `source`, which hide any of the same name."""
        layers = self.layers or ((Table(self._read), np.arange(len(self))),)
        return Candidates(self.scores, ((source, rows), *layers))


NO_ITEMS = Candidates(np.empty(0))
