"""How varied one slate is."""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from slatewise.contract.columns import Floats, Labels, Value


def intra_list_diversity(vectors: ArrayLike) -> float:
    """The mean of 1 − cosine over all pairs of items: 0 if alike, 1 if unrelated.

    An item without a vector (all zeros) is left out, so that missing data cannot pass for
    variety. NaN if no pair remains. O(k·d), since the cosines of all pairs sum to (‖Σu‖² − k) / 2.
    """
    rows = np.asarray(vectors, np.float64)
    if len(rows) < 2:
        return math.nan
    squares = np.vecdot(rows, rows)
    k = int(np.count_nonzero(squares))
    if k < 2:
        return math.nan
    if k < len(rows):
        squares[squares == 0] = 1
    total = squares**-0.5 @ rows
    return max(1 - (float(total @ total) - k) / (k * (k - 1)), 0.0)


def category_entropy(categories: Labels | Iterable[Value]) -> float:
    """The Shannon entropy of a slate's categories, in nats: 0 for one, ln n for n in equal shares.

    An item with several categories gives each an equal part of its weight. An item with none is
    left out; NaN if all are.
    """
    codes = labels_of(categories).codes
    held = codes >= 0
    per_item = held.sum(axis=1)
    # Renumbered, so that the cost does not grow with the categories of the whole catalogue.
    seen = codes[held]
    if not len(seen):
        return math.nan
    weights = np.bincount(np.sort(seen).searchsorted(seen), 1 / per_item.repeat(per_item))
    shares = weights[weights > 0] / weights.sum()
    return abs(float(shares @ np.log(shares)))


def labels_of(categories: Labels | Iterable[Value]) -> Labels:
    """A column of categories, from itself or from each item's value, list of values or None."""
    return categories if isinstance(categories, Labels) else Labels.of(categories)


def unit(vectors: ArrayLike) -> Floats:
    """The vectors at length 1. A missing one stays zeros."""
    rows = np.asarray(vectors, np.float64)
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    return np.asarray(rows / np.where(lengths > 0, lengths, 1))
