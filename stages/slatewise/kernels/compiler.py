"""Compiling with numba: the decorators, their cache, and the clock that kernels read."""

import hashlib
import logging
import time
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic, is_jitted
from numpy.typing import DTypeLike, NDArray

from slatewise.contract.columns import frozen

_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}
# The clock behind `time.monotonic_ns`, on macOS and on Linux.
_CLOCK = getattr(time, "CLOCK_UPTIME_RAW", time.CLOCK_MONOTONIC)


def jit[F: Callable[..., Any]](function: F) -> F:
    """Compile a kernel, for Python or other kernels to call, and cache it on disk."""
    kernel = _compile(function, nogil=True, fastmath=False, forceinline=False, _nrt=True)
    try:
        kernel.enable_caching()
    except RuntimeError:
        _warn_of_no_cache()
    return cast("F", kernel)


def inner[F: Callable[..., Any]](function: F, fastmath: Iterable[str] = ()) -> F:
    """Compile a piece of an inner loop, which only compiled code may call.

    It counts no references, so passing it arrays is free. In return it may neither make an
    array nor return one.
    """
    options = {"no_cpython_wrapper": True, "forceinline": True, "_nrt": False}
    return cast("F", _compile(function, fastmath=set(fastmath), **options))


def summing[F: Callable[..., Any]](function: F) -> F:
    """`inner`, with sums reordered so that they vectorise. NaN and infinity keep their meaning."""
    return inner(function, ("reassoc", "contract"))


def template[F: Callable[..., Any]](function: F) -> F:
    """Paste a function into each kernel that calls it, so that it can take functions as arguments.

    Passed to an ordinary kernel, a function is an address, and addresses cannot be cached.
    """
    return cast("F", _compile(function, inline="always"))


def packed(array: NDArray[Any], dtype: DTypeLike) -> NDArray[Any]:
    """The array, contiguous and read-only: any other layout would compile a kernel again."""
    array = np.ascontiguousarray(array, dtype)
    return frozen(array) if array.flags.writeable else array


def _compile(function: Callable[..., Any], **options: Any) -> Any:
    # numba names a cache entry after the function, and drops it only when that one file changes.
    function.__qualname__ += f"_{_stamp(function)}"
    return numba.njit(**_OPTIONS, **options)(function)


def _stamp(function: Callable[..., Any]) -> str:
    """A digest of this package, the function's file, and what that file imports to compile in."""
    files = [*sorted(Path(__file__).parent.glob("*.py")), Path(function.__code__.co_filename)]
    parts = list(map(_digest, files))
    for name, value in function.__globals__.items():
        members = vars(value).values() if isinstance(value, ModuleType) else ()
        if isinstance(value, int | float):
            parts.append(f"{name}={value}")
        parts += [
            member.py_func.__qualname__ + _digest(Path(member.py_func.__code__.co_filename))
            for member in (value, *(members if name not in {"np", "numba"} else ()))
            if is_jitted(member)
        ]
    return hashlib.sha256(" ".join(parts).encode()).hexdigest()[:12]


@cache
def _digest(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest() if file.is_file() else ""


@cache
def _warn_of_no_cache() -> None:
    logging.getLogger(__name__).warning(
        "kernels cannot be cached, so each process compiles them; "
        "set NUMBA_CACHE_DIR to a writable folder"
    )


@intrinsic  # type: ignore[untyped-decorator]
def _now_ns(_: Any) -> Any:
    def emit(_context: Any, builder: Any, *_: Any) -> Any:
        small, large = ir.IntType(32), ir.IntType(64)
        spec = cgutils.alloca_once(builder, ir.LiteralStructType([large, large]))
        read = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(small, [small, spec.type]), "clock_gettime"
        )
        builder.call(read, [small(_CLOCK), spec])
        seconds, nanoseconds = cgutils.unpack_tuple(builder, builder.load(spec), 2)
        return builder.add(builder.mul(seconds, large(10**9)), nanoseconds)

    return numba.int64(), emit


@inner
def expired(deadline_ns: int) -> bool:
    """Whether `time.monotonic_ns()` has reached the deadline. For compiled code; about 25 ns."""
    return bool(_now_ns() >= deadline_ns)
