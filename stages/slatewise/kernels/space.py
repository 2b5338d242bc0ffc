"""Items as unit vectors, made from their embeddings or from their labels.

A kernel keeps a dense row for each pick, and asks for a candidate's dot product with such a row.
Candidates are never copied, and one that is never in contention is never read.

A row holds the embedding, one spare entry, and then a column for each label that a pick has had.
An item with no vector or label gets a column of its own, so its cosine with any other is 0.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slatewise.contract.candidates import Candidates
from slatewise.contract.columns import TITLE, Floats, Labels, Rows, Vectors
from slatewise.kernels.compiler import inner, packed
from slatewise.kernels.encoding import aligned
from slatewise.kernels.simd import dot, dots

_NO_VECTORS = packed(np.empty((0, 0)), np.float32)
_NO_CODES = np.empty((0, 0), np.int32)
# Outside these inverse lengths, products leave the range of float32.
_TINY, _HUGE = 1e-15, 1e15


class Space(NamedTuple):
    """The n candidates, and after them, as items n and up, those already shown."""

    vectors: Vectors
    shown_vectors: Vectors
    codes: NDArray[np.int32]
    """Each item's labels, with −1 for none."""
    scales: Floats
    """One over each item's length: 0 if it has none, −1 until it is needed."""
    columns: Rows
    """Each label's column, or 0 until it has one; the last entry counts the columns in use."""


def label_codes(
    attributes: Sequence[str], candidates: Candidates, *others: Candidates
) -> tuple[NDArray[np.int32], int]:
    """The labels of `candidates` and then of `others`, numbered from 0 and with −1 for none.

    Also returns a number above every label's, which does not grow with the catalogue.
    """
    blocks, count = [], 0
    for name in attributes:
        labels = candidates.labels(name)
        parts = aligned([labels, *(items.labels(name) for items in others if len(items))])
        block = np.full((sum(map(len, parts)), max(part.shape[1] for part in parts)), -1, np.int32)
        start = 0
        for part in parts:
            block[start : start + len(part), : part.shape[1]] = part
            start += len(part)
        if block.max(initial=0) > block.size:
            block = np.unique(np.append(block, -1)).searchsorted(block).astype(np.int32) - 1
        blocks.append(np.where(block >= 0, block + count, -1) if count else block)
        count += int(block.max(initial=-1)) + 1
    return np.concatenate(blocks, axis=1), count


def space_of(candidates: Candidates, shown: Candidates, attributes: Sequence[str] = ()) -> Space:
    """Compare by `attributes` if any are named, else by vectors, else by every text attribute."""
    n, earlier = len(candidates.scores), len(shown.scores)
    vectors = np.empty((n, 0), np.float32) if attributes else candidates.vectors
    shown_vectors, codes, count = _NO_VECTORS, _NO_CODES, 0
    if d := vectors.shape[1]:
        if earlier:
            known = shown.vectors.shape[1] == d
            shown_vectors = packed(shown.vectors if known else np.zeros((earlier, d)), np.float32)
    elif attributes := attributes or [
        name for name in candidates.names if name != TITLE and isinstance(candidates[name], Labels)
    ]:
        codes, count = label_codes(attributes, candidates, shown)
    scales = np.empty(n + earlier)
    scales.fill(-1.0)
    return Space(
        packed(vectors, np.float32), shown_vectors, codes, scales, np.zeros(count + 1, np.int64)
    )


@inner
def row_width(space: Space, picks: int) -> int:
    """How long a row must be for `picks` items to be embedded, in whole cache lines."""
    columns = min(len(space.columns) - 1, picks * space.codes.shape[1]) + picks
    return int(space.vectors.shape[1] + 1 + columns + 15) // 16 * 16


@inner
def used_width(space: Space) -> int:
    """How much of a row is in use so far. The rest is zero."""
    return int(space.vectors.shape[1] + 1 + space.columns[-1])


@inner
def _wide_dot(left: Vectors, right: Vectors) -> float:
    total = 0.0
    for axis in range(len(left)):
        total += np.float64(left[axis]) * right[axis]
    return total


@inner
def _measure(space: Space, item: int) -> None:
    n, d = space.vectors.shape
    square = 0.0
    if d:
        vector = space.vectors[item] if item < n else space.shown_vectors[item - n]
        square = dot(vector, vector, d)
        if not _TINY**2 < square < _HUGE**2:
            square = _wide_dot(vector, vector)
    for slot in range(space.codes.shape[1]):
        square += space.codes[item, slot] >= 0
    space.scales[item] = 1 / math.sqrt(square) if square > 0 else 0.0


@inner
def scale(space: Space, item: int) -> float:
    """One over the item's length, or 0 if it has no vector or label."""
    if space.scales[item] < 0:
        _measure(space, item)
    return float(space.scales[item])


@inner
def along(space: Space, item: int, factor: float, row: Vectors) -> float:
    """The dot product of a candidate, as a unit vector, with `row`. `factor` is its `scale`."""
    d = space.vectors.shape[1]
    if d and _TINY < factor < _HUGE:
        return factor * dot(space.vectors[item], row, d)
    total = _wide_dot(space.vectors[item], row)
    for slot in range(space.codes.shape[1]):
        label = space.codes[item, slot]
        if label >= 0 and space.columns[label]:
            total += row[space.columns[label]]
    return factor * total


@inner
def along_four(
    space: Space, item: int, factor: float, rows: Vectors, first: int, last: int
) -> tuple[float, float, float, float]:
    """`along` for four rows from `first`, reading the item once. None is later than `last`."""
    one, two = rows[np.uint64(min(first, last))], rows[np.uint64(min(first + 1, last))]
    three, four = rows[np.uint64(min(first + 2, last))], rows[np.uint64(min(first + 3, last))]
    d = space.vectors.shape[1]
    if d and _TINY < factor < _HUGE:
        a, b, c, e = dots(space.vectors[item], (one, two, three, four), d)
        return factor * a, factor * b, factor * c, factor * e
    return (
        along(space, item, factor, one),
        along(space, item, factor, two),
        along(space, item, factor, three),
        along(space, item, factor, four),
    )


@inner
def embed(space: Space, item: int, row: Vectors) -> None:
    """Write the item into `row` as a unit vector."""
    n, d = space.vectors.shape
    factor, columns = scale(space, item), space.columns
    for axis in range(len(row)):
        row[axis] = 0
    if factor == 0:
        columns[-1] += 1
        row[d + columns[-1]] = 1
    elif d:
        vector = space.vectors[item] if item < n else space.shown_vectors[item - n]
        for axis in range(d):
            row[axis] = factor * vector[axis]
    for slot in range(space.codes.shape[1]):
        label = space.codes[item, slot]
        if label >= 0:
            if not columns[label]:
                columns[-1] += 1
                columns[label] = d + columns[-1]
            row[columns[label]] = factor


@inner
def forget_columns(space: Space) -> None:
    """Free the columns that `embed` gave out, once no row that it wrote is needed any more."""
    for label in range(len(space.columns)):
        space.columns[label] = 0
