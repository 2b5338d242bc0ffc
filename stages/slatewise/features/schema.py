"""What a feature store offers, and the form in which its values travel."""

from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from slatewise.contract.columns import Column, Labels, Mask

Kind = Literal["number", "text", "vector"]

NEVER = 2**32 - 1
"""The expiry of a value with no TTL."""
BATCH = 500
"""How many items one call to the store reads."""


class Schema(NamedTuple):
    """The features that the config selects."""

    items: dict[str, Kind]
    users: dict[str, Kind]
    references: tuple[str, ...]
    """The `view:feature` of each, but for the vector."""
    origin: str
    """A digest of where the values lie and how long they live."""


class Batch(NamedTuple):
    """The features of some items, by name."""

    values: dict[str, NDArray[Any]]
    """Floats, tuples of text, or rows of float32. NaN, () and zeros are missing."""
    expires: dict[str, NDArray[np.uint32]]
    """The second, since the epoch, from which each value is past its TTL."""


def blank(kind: Kind, size: int, dimension: int = 0) -> NDArray[Any]:
    """The values of `size` items that have none."""
    if kind == "vector":
        return np.zeros((size, dimension), np.float32)
    values = np.empty(size, np.float64 if kind == "number" else object)
    values.fill(np.nan if kind == "number" else ())
    return values


def labels_of(values: NDArray[Any]) -> Labels:
    """Encode tuples of text, with Python's work done once for each distinct tuple."""
    held = values.tolist()
    distinct = {each: position for position, each in enumerate(dict.fromkeys(held))}
    return Labels.of(distinct).take(np.fromiter(map(distinct.get, held), np.int64, len(held)))


def without(column: Column, lapsed: Mask) -> Column:
    """Make some values of a newly gathered column missing."""
    if isinstance(column, Labels):
        codes = column.codes.copy()
        codes[lapsed] = -1
        return Labels(codes, column.values)
    column[lapsed] = np.nan if column.ndim == 1 else 0
    return column
