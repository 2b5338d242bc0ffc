"""The two innermost loops, in explicit vector instructions that LLVM fits to any processor.

Left to itself the compiler spends most of a short dot product on its prologue and remainder, and
does not vectorise a masked maximum at all. Every product is summed in the same order, so equal
vectors get equal gains and stay tied.
"""

import math
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from slatewise.contract.columns import Vectors
from slatewise.kernels.compiler import inner

BLOCK = 32
_LANES = 16
_INT = ir.IntType(32)
_VECTOR = ir.VectorType(ir.FloatType(), _LANES)
_ZEROS = _VECTOR(None)


@intrinsic  # type: ignore[untyped-decorator]
def dots(_: Any, left: Any, rights: Any, length: Any) -> Any:
    """The products of `left` with each of a tuple of rows, over their first `length` entries."""
    if any(each.dtype != numba.float32 or each.layout != "C" for each in (left, *rights)):
        return None

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = (arguments[0], *cgutils.unpack_tuple(builder, arguments[1]))
        arrays = zip((left, *rights), values, strict=True)
        starts = [context.make_array(kind)(context, builder, each).data for kind, each in arrays]
        sums = [cgutils.alloca_once_value(builder, _ZEROS) for _ in rights]

        def add(at: Any, mask: Any = None) -> None:
            first, *others = [_load(builder, builder.gep(start, [at]), mask) for start in starts]
            for total, other in zip(sums, others, strict=True):
                fused = _call(
                    builder, f"llvm.fmuladd.v{_LANES}f32", first, other, builder.load(total)
                )
                builder.store(fused, total)

        size = arguments[2]
        whole = builder.and_(size, size.type(-_LANES))
        with cgutils.for_range_slice(builder, size.type(0), whole, size.type(_LANES)) as (at, _):
            add(at)
        with builder.if_then(builder.icmp_signed("<", whole, size)):
            add(whole, _first(builder, builder.trunc(builder.sub(size, whole), _INT)))
        totals = [_folded(builder, builder.load(total), builder.fadd) for total in sums]
        return context.make_tuple(builder, signature.return_type, totals)

    return numba.types.UniTuple(numba.float32, len(rights))(left, rights, numba.intp), emit


@inner
def dot(left: Vectors, right: Vectors, length: int) -> float:
    """The dot product of the first `length` entries."""
    return float(dots(left, (right,), length)[0])


@intrinsic  # type: ignore[untyped-decorator]
def highest(_: Any, values: Any, allowed: Any, start: Any) -> Any:
    """The highest of the `BLOCK` values from `start` that are allowed, or −∞. None may be NaN."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def block(place: int, element: Any) -> Any:
            array = context.make_array(signature.args[place])(context, builder, arguments[place])
            pointer = builder.gep(array.data, [arguments[2]])
            kind = ir.VectorType(element, BLOCK)
            return builder.load(builder.bitcast(pointer, kind.as_pointer()), align=1)

        def higher(left: Any, right: Any) -> Any:
            return builder.select(builder.fcmp_ordered(">", left, right), left, right)

        numbers, flags = block(0, ir.DoubleType()), block(1, ir.IntType(8))
        kept = builder.icmp_unsigned("!=", flags, flags.type(None))
        return _folded(builder, builder.select(kept, numbers, numbers.type(-math.inf)), higher)

    return numba.float64(values, allowed, numba.intp), emit


def _call(builder: Any, name: str, *arguments: Any) -> Any:
    kind = ir.FunctionType(_VECTOR, [each.type for each in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _load(builder: Any, pointer: Any, mask: Any) -> Any:
    pointer = builder.bitcast(pointer, _VECTOR.as_pointer())
    if mask is None:
        return builder.load(pointer, align=4)
    return _call(builder, f"llvm.masked.load.v{_LANES}f32.p0", pointer, _INT(4), mask, _ZEROS)


def _first(builder: Any, count: Any) -> Any:
    """A mask of the first `count` lanes."""
    kind = ir.VectorType(_INT, _LANES)
    counts = builder.shuffle_vector(
        builder.insert_element(kind(None), count, _INT(0)), kind(None), kind(None)
    )
    return builder.icmp_signed("<", kind(list(range(_LANES))), counts)


def _folded(builder: Any, vector: Any, combine: Any) -> Any:
    """The lanes combined into one, by halves."""
    while half := vector.type.count // 2:
        places = [ir.VectorType(_INT, half)(list(range(at, at + half))) for at in (0, half)]
        vector = combine(*(builder.shuffle_vector(vector, vector, each) for each in places))
    return builder.extract_element(vector, _INT(0))
