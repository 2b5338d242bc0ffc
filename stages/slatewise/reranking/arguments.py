"""From the plain values that `slatewise.rerank` takes to the contract's types."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from pydantic import TypeAdapter, ValidationError

from slatewise.contract.candidates import Candidates
from slatewise.contract.columns import (
    ID,
    VECTOR,
    Column,
    Floats,
    Labels,
    Rows,
    Table,
    Vectors,
    column_of,
    keys_of,
)
from slatewise.contract.errors import InputError, describe
from slatewise.contract.rules import AnyRule
from slatewise.kernels import inner, jit, packed

type Items = Candidates | Sequence[str | int] | ArrayLike
"""Ids among the input, an array of vectors, or `Candidates`."""

_NO_VECTORS = packed(np.empty((0, 0)), np.float32)


class _Numbered(Table):
    """A table whose ids are its row numbers, spelt out only if they are read."""

    __slots__ = ()

    def gather(self, name: str, rows: Rows) -> Column:
        return rows.astype(np.bytes_) if name == ID else super().gather(name, rows)


def candidates_of(
    scores: ArrayLike,
    vectors: ArrayLike | None,
    ids: Iterable[str | int] | None = None,
    attributes: Mapping[str, Any] | None = None,
) -> Candidates:
    """Check the caller's columns, copying none that is contiguous and of the right type."""
    try:
        values = np.asarray(scores, np.float64)
    except TypeError, ValueError, OverflowError:
        raise InputError("scores must be a list or array of numbers") from None
    if values.ndim != 1:
        raise InputError(f"scores must have one dimension, not the shape {values.shape}")
    values, n = packed(values, np.float64), len(values)
    read: dict[str, Any] = {} if vectors is None else {VECTOR: _matrix(vectors, n)}
    columns = {ID: None if ids is None else _keys(ids, n), **read}
    for name, column in attributes.items() if attributes is not None else ():
        columns[name] = _column(name, column, n)
    source = _Numbered(columns) if ids is None else Table(columns)
    candidates = Candidates(values, ((source, np.arange(n)),), read)
    if (bad := _first_not_finite(values, read.get(VECTOR, _NO_VECTORS))) >= 0:
        item = bad if ids is None else repr(candidates.ids[bad])
        if np.isfinite(values[bad]):
            raise InputError(f"the vector of item {item} holds NaN, or is infinite as float32")
        raise InputError(f"the score of item {item} is {values[bad]}")
    return candidates


def items_of(given: Items, candidates: Candidates, what: str) -> tuple[Candidates, Rows]:
    """The items that `shown` or `history` describes, and the positions of any named by id."""
    unnamed = np.empty(0, np.int64)
    try:
        if isinstance(given, Candidates):
            candidates_of(given.scores, given.vectors)
            items, named = given, unnamed
        elif np.ndim(given) == 2:
            items, named = candidates_of(np.ones(np.shape(given)[0]), given), unnamed
        else:
            named = _positions(np.asarray(given, object).tolist(), candidates)
            return candidates.take(named).with_scores(np.ones(len(named))), named
    except ValueError as error:
        raise InputError(f"{what}: {error}") from None
    theirs, ours = items.vectors.shape[1], candidates.vectors.shape[1]
    if theirs and ours and theirs != ours:
        raise InputError(f"{what}: vectors have {theirs} dimensions, and the candidates' {ours}")
    return items, named


def rules_of(rules: Iterable[AnyRule | Mapping[str, Any]]) -> tuple[AnyRule, ...]:
    """Validate rules, given as objects or as a config states them."""
    try:
        return _rules_adapter().validate_python(rules)
    except ValidationError as error:
        raise InputError(describe(error, "rules")) from None


@cache
def _rules_adapter() -> TypeAdapter[tuple[AnyRule, ...]]:
    return TypeAdapter(tuple[AnyRule, ...])


def _matrix(vectors: Any, n: int) -> Vectors:
    if not (type(vectors) is np.ndarray and vectors.dtype == np.float32):
        try:
            if isinstance(vectors, list | tuple) and any(row is None for row in vectors):
                zeros = np.zeros(next((len(row) for row in vectors if row is not None), 0))
                vectors = [zeros if row is None else row for row in vectors]
            with np.errstate(over="ignore"):
                vectors = np.asarray(vectors, np.float32, order="C")
        except TypeError, ValueError, OverflowError:
            raise InputError("vectors must be rows of numbers, all of one length") from None
    if vectors.ndim != 2 or len(vectors) != n:
        if n == vectors.size == 0:
            return _NO_VECTORS
        raise InputError(f"vectors must have a row for each of {n} scores, not {vectors.shape}")
    return packed(vectors, np.float32)


def _keys(ids: Iterable[str | int], n: int) -> Column:
    texts = list(map(str, ids))
    if len(texts) != n:
        raise InputError(f"there are {len(texts)} ids for {n} scores")
    if len(last := {text: position for position, text in enumerate(texts)}) < n:
        twice = next(text for position, text in enumerate(texts) if last[text] != position)
        raise InputError(f"the id {twice!r} is given twice")
    return keys_of(texts)


def _column(name: str, given: Any, n: int) -> Column:
    if name in (ID, VECTOR):
        raise InputError(f"an attribute cannot be called {name!r}; pass `{name}s` instead")
    if isinstance(given, str) or not hasattr(given, "__len__") or len(given) != n:
        raise InputError(f"attribute {name!r} must have a value for each of {n} scores")
    if isinstance(given, Labels):
        return given
    column = column_of(given.tolist() if hasattr(given, "tolist") else given)
    if isinstance(column, np.ndarray) and (infinite := np.isinf(column)).any():
        raise InputError(f"attribute {name!r} of item {infinite.argmax()} is infinite")
    return column


def _positions(ids: Any, candidates: Candidates) -> Rows:
    if not isinstance(ids, list):
        raise InputError("give a list of ids, an array of vectors, or Candidates")
    position = {item: place for place, item in enumerate(candidates.ids)} if ids else {}
    try:
        return np.array([position[str(item)] for item in ids], np.int64)
    except KeyError as error:
        raise InputError(
            f"{error} is not among the ids; describe other items with slatewise.Candidates.of"
        ) from None


@inner
def _is_finite(vectors: Vectors) -> bool:
    # No early exit, so that the loop vectorises.
    values, finite = vectors.flat, True
    for place in range(vectors.size):
        finite &= bool(abs(values[place]) < np.float32(np.inf))
    return finite


@jit
def _first_not_finite(scores: Floats, vectors: Vectors) -> int:
    """The position of the first item with NaN or infinity, or −1."""
    clean = _is_finite(vectors)
    for item in range(len(scores)):
        if not (np.isfinite(scores[item]) and (clean or _is_finite(vectors[item : item + 1]))):
            return item
    return -1
