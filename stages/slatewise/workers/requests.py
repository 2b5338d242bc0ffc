"""How a call reaches a worker: named arrays and a small header, in shared memory.

Only the service writes here, so the header may be a pickle.
"""

import ctypes
import io
import mmap
import os
import pickle
import struct
import sys
import tempfile
from collections.abc import Sequence
from functools import cached_property, lru_cache
from time import monotonic_ns
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slatewise.contract.candidates import NO_ITEMS, Candidates
from slatewise.contract.columns import Column, Labels
from slatewise.contract.context import NO_DEADLINE, Context
from slatewise.contract.rules import Rule
from slatewise.workers.portion import Portion
from slatewise.workers.runner import Overrides

NOTICE = struct.Struct("<QQQ")
"""What the socket carries: a request's number, where its header starts, and where it ends."""

_ALIGNMENT = 64
_FIRST_SIZE = 2**20
_PIECE = 2**18
"""How many bytes are copied between looks at the clock."""
_MFD_CLOEXEC = 1
_NO_RULES = pickle.dumps(())

type _Place = tuple[tuple[int, ...], str, int]
"""An array's shape, type and offset."""
type Parent = tuple[int, int, bool] | None
"""The trace id and span id of the step, and whether it is being recorded."""
type Request = tuple[Candidates, Context, Overrides, str, Parent]
"""A call as the worker reads it. The text is the path of the overrides in the request."""


class Segment:
    """The memory through which one worker gets its requests. It has no name to leave behind."""

    def __init__(self) -> None:
        self.file = _nameless_file()
        self._map = self._mapped(_FIRST_SIZE)
        self._end, self._deadline_ns = 0, NO_DEADLINE
        self._rules: tuple[tuple[Rule, ...], bytes] = ((), _NO_RULES)

    def write_request(
        self,
        portions: list[Portion],
        context: Context,
        deadline_ns: int,
        overrides: Overrides,
        under: str,
        parent: Parent,
    ) -> tuple[int, int]:
        """Replace what the segment holds. Returns where the header starts and ends.

        Raises `TimeoutError` if the deadline passes while a large request is being copied.
        """
        self._end, self._deadline_ns = 0, context.deadline_ns
        if context.rules is not self._rules[0]:
            self._rules = (context.rules, pickle.dumps(context.rules))
        return self.write_header(
            (
                [self._put_items(*portion) for portion in portions],
                (context.k, deadline_ns, context.seed, self._rules[1], context.user_id),
                None if context.vector is None else self._put_array(context.vector),
                dict(context.features),
                (overrides and dict(overrides), under, parent),
            )
        )

    def write_header(self, header: object) -> tuple[int, int]:
        """Append a header, and return where it starts and ends."""
        data = pickle.dumps(header, pickle.HIGHEST_PROTOCOL)
        return self._put(data, len(data)), self._end

    def close(self) -> None:
        self._map.close()
        self.file.close()

    def _put_items(self, items: Candidates, columns: dict[str, Column]) -> object:
        if items is NO_ITEMS:
            return None
        places = {
            name: (self._put_array(column.codes), pickle.dumps(column.values))
            if isinstance(column, Labels)
            else (self._put_array(column), None)
            for name, column in columns.items()
        }
        return self._put_array(items.scores), places

    def _put_array(self, array: NDArray[Any]) -> _Place:
        data = np.ascontiguousarray(array)
        return array.shape, _code(array.dtype), self._put(data, data.nbytes)

    def _put(self, data: Any, size: int) -> int:
        start = self._end + -self._end % _ALIGNMENT
        self._end = end = start + size
        if end > len(self._map):
            self._map.close()
            self._map = self._mapped(2 * end)
        if size <= _PIECE:
            self._map[start:end] = data
            return start
        flat = np.frombuffer(data, np.uint8).data
        for at in range(0, size, _PIECE):
            if monotonic_ns() >= self._deadline_ns:
                raise TimeoutError
            self._map[start + at : min(start + at + _PIECE, end)] = flat[at : at + _PIECE]
        return start

    def _mapped(self, size: int) -> mmap.mmap:
        self.file.truncate(size)
        return mmap.mmap(self.file.fileno(), size)


def read_request(data: bytes, header: int) -> Request:
    """Rebuild a call over a copy of the segment, which no later request can change."""
    lists, fields, vector, features, rest = pickle.loads(data[header:])
    k, deadline_ns, seed, rules, user_id = fields
    candidates, shown, history = [_items(data, *each) if each else NO_ITEMS for each in lists]
    vector = vector and _array(data, vector)
    context = Context(
        k, deadline_ns, seed, _rules(rules), shown, history, user_id, vector, features
    )
    overrides, under, parent = rest
    return candidates, context, overrides, under, parent


@lru_cache(maxsize=1024)
def _code(dtype: np.dtype[Any]) -> str:
    return dtype.str


def _array(data: bytes, place: _Place) -> NDArray[Any]:
    return np.ndarray(place[0], place[1], data, place[2])


def _items(data: bytes, scores: _Place, places: dict[str, tuple[_Place, bytes]]) -> Candidates:
    columns: dict[str, Column] = {
        name: Labels(_array(data, place), _Values(values)) if values else _array(data, place)
        for name, (place, values) in places.items()
    }
    return Candidates(_array(data, scores), (), columns)


@lru_cache(maxsize=8)
def _rules(pickled: bytes) -> tuple[Rule, ...]:
    return tuple(pickle.loads(pickled))


class _Values(Sequence[str]):
    """The values of a text column, decoded only if the plugin reads them."""

    def __init__(self, pickled: bytes) -> None:
        self._pickled = pickled

    @cached_property
    def _values(self) -> Any:
        return pickle.loads(self._pickled)

    def __len__(self) -> int:
        return len(self._values)

    def __getitem__(self, position: Any) -> Any:
        return self._values[position]


def _nameless_file() -> io.FileIO:
    if sys.platform != "linux":
        return tempfile.TemporaryFile(buffering=0)
    # The standalone builds of Python, which uv installs, have no `os.memfd_create`.
    descriptor = ctypes.CDLL(None, use_errno=True).memfd_create(b"slatewise", _MFD_CLOEXEC)
    if descriptor < 0:
        raise OSError(code := ctypes.get_errno(), os.strerror(code))
    return io.FileIO(descriptor, "r+")
