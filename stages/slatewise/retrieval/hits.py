"""Hits: a row and its float32 score in one int64, such that the best hit is the least.

NumPy sorts and partitions integers with vector instructions, several times faster than it orders
rows by their scores, and ties go to the earlier row by themselves. The row is the low half, so a
function that reads only rows takes hits too.
"""

import math
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from slatewise.contract.columns import Floats, Rows, Vectors
from slatewise.kernels import expired, inner, jit, summing

type Hits = NDArray[np.int64]

_ROW = 0xFFFF_FFFF
_LINE = 16
"""Floats in a line of the processor's cache."""
_AHEAD = 8
"""How many rows before it is scored a vector is asked for from memory."""


def best(hits: Hits, count: int) -> Hits:
    """The best `count`, in no order. Shuffles `hits`."""
    if len(hits) > count:
        hits.partition(count)
    return hits[:count]


@jit
def direction(vector: Vectors) -> tuple[Vectors, float]:
    """The unit vector and the length, which is found in float64 so that it cannot overflow."""
    wide = vector.astype(np.float64)
    length = math.sqrt((wide * wide).sum())
    return (wide / length).astype(np.float32), length


@jit
def scored(
    rows: Rows,
    unit: Vectors,
    cosine: bool,
    vectors: Vectors,
    lengths: Vectors,
    slots: NDArray[np.int32],
    patch: Vectors,
    deadline_ns: int,
) -> Hits:
    """The exact hits of the first rows: of all, unless time runs out.

    A row's vector is `patch[slots[row]]` if there are slots and that one is not −1.
    """
    hits = np.empty(len(rows), np.int64)
    for at in range(len(rows)):
        if at % 1024 == 1023 and expired(deadline_ns):
            return hits[:at]
        coming = (rows[min(at + _AHEAD, len(rows) - 1)] & _ROW) * len(unit)
        for column in range(0, len(unit), _LINE):
            _prefetch(vectors, coming + column)
        row = rows[at] & _ROW
        if len(slots) and slots[row] >= 0:
            score = product(patch, slots[row], unit)
        else:
            score = product(vectors, row, unit)
        hits[at] = _hit(row, score / lengths[row] if cosine else score)
    return hits


@jit
def above(floor: float, rows: Rows, cosines: Vectors, cosine: bool, lengths: Vectors) -> Hits:
    """The hits that score over `floor`, by their cosines or else by their dot products."""
    hits, kept = np.empty(len(rows), np.int64), 0
    for at in range(len(rows)):
        score = cosines[at] if cosine else cosines[at] * lengths[rows[at]]
        hits[kept] = _hit(rows[at], score)
        kept += score > floor
    return hits[:kept]


@jit
def without(rows: Rows, taken: Rows) -> Rows:
    """The rows that are not `taken`, in order, by a hash table of at least four slots to each."""
    bits = int(math.log2(len(taken) + 1)) + 3
    table = np.full(1 << bits, _ROW, np.int64)
    for row in taken:
        table[_slot(table, bits, row & _ROW)] = row & _ROW
    free, kept = np.empty(len(rows), np.int64), 0
    for row in rows:
        free[kept] = row
        kept += table[_slot(table, bits, row & _ROW)] == _ROW
    return free[:kept]


@jit
def unpacked(hits: Hits, scale: float) -> tuple[Rows, Floats]:
    """The rows, and the scores times `scale`."""
    rows, scores = np.empty(len(hits), np.int64), np.empty(len(hits))
    for at in range(len(hits)):
        rows[at] = hits[at] & _ROW
        scores[at] = np.int32(_ordered(~(hits[at] >> 32))).view(np.float32) * scale
    return rows, scores


@summing
def product(matrix: Vectors, row: int, unit: Vectors) -> np.float32:
    """One row's dot product with `unit`."""
    total = np.float32(0)
    for column in range(len(unit)):
        total += matrix[row, column] * unit[column]
    return total


@inner
def _hit(row: int, score: np.float32) -> int:
    bits = np.float32(score + np.float32(0)).view(np.int32)  # the sum turns −0 into 0
    return ~_ordered(np.int64(bits)) << 32 | row  # type: ignore[arg-type]


@inner
def _ordered(bits: int) -> int:
    """A float's bits as an integer that sorts as the float does, and back again."""
    return bits ^ (bits >> 31 & 0x7FFF_FFFF)


@inner
def _slot(table: Rows, bits: int, row: int) -> int:
    slot = (row * 0x9E37_79B1 & _ROW) >> (32 - bits)
    while table[slot] != row and table[slot] != _ROW:
        slot = (slot + 1) & (len(table) - 1)
    return slot


@intrinsic  # type: ignore[untyped-decorator]
def _prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start to load an element, counted from the array's start. One past its end does no harm."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        data, word = context.make_array(array)(context, builder, arguments[0]).data, ir.IntType(32)
        address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        prefetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(prefetch, [address, word(0), word(3), word(1)])  # to read, to keep, data

    return numba.void(array, offset), emit
