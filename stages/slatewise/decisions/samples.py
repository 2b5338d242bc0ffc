"""All that re-ranking read for one request, stored so that it can be run again.

What came from the catalogue is stored as row numbers in its version; the rest is stored by value.
"""

from base64 import b64decode, b64encode
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter

from slatewise.catalog import Catalog
from slatewise.contract.candidates import NO_ITEMS, Candidates
from slatewise.contract.columns import COUNTS, VECTOR, Column, Labels, Rows, Source, Table
from slatewise.contract.context import Context
from slatewise.contract.decision import Decision
from slatewise.contract.requests import RecommendRequest, Request, RerankRequest
from slatewise.contract.rules import Rule
from slatewise.decisions.records import line

MOST_BYTES = 16 * 2**20
"""A sample that is larger than this is dropped."""

type Json = dict[str, Any]
type OpenCatalog = Callable[[str], Catalog]


class Unwritten:
    """A sampled decision on its way to the log. It holds the inputs but copies none."""

    __slots__ = ("_candidates", "_context", "_head", "_request", "size")

    def __init__(self, decision: Decision) -> None:
        request, candidates = decision.request, decision.candidates
        self._head = {
            "slate_id": decision.slate_id,
            "time": decision.time,
            "user_id": request.user_id,
        }
        self._request = {
            name: value
            for name, value in vars(request).items()
            if value is not None and name not in ("candidates", "packed")
        }
        # Fixes the counts now, if no step has read them, for a replay under other steps.
        if COUNTS[0] in candidates:
            candidates[COUNTS[0]]
        # Without the columns that were gathered, which would stay in memory with it.
        self._candidates = Candidates(candidates.scores, _layers(candidates))
        self._context = decision.context
        lists = (candidates, decision.context.history, decision.context.shown)
        self.size = 1_000 + sum(map(_size, lists))
        """About how many bytes the sample takes."""

    def line(self) -> bytes:
        """The sample as its journal holds it."""
        context = self._context
        inputs = {
            "request": self._request,
            "candidates": _stored(self._candidates),
            "history": _stored(context.history),
            "shown": _stored(context.shown),
            "k": context.k,
            "rules": [rule.model_dump(exclude_none=True) for rule in context.rules],
            "vector": None if context.vector is None else _stored_array(context.vector),
            "features": dict(context.features),
        }
        return line({**self._head, "inputs": inputs})


def rebuilt(
    inputs: Json, decision: Json, open_catalog: OpenCatalog
) -> tuple[Request, Candidates, Context]:
    """What a sample stands for. A re-rank request comes back without its own candidates."""
    kind = RerankRequest if decision["call"] == "rerank" else RecommendRequest
    context = Context(
        k=inputs["k"],
        seed=decision["seed"],
        rules=_rules().validate_python(inputs["rules"]),
        shown=_candidates(inputs["shown"], open_catalog),
        history=_candidates(inputs["history"], open_catalog),
        user_id=decision["user_id"],
        vector=None if inputs["vector"] is None else _array(inputs["vector"]),
        features=inputs["features"],
    )
    candidates = _candidates(inputs["candidates"], open_catalog)
    return kind.model_construct(**inputs["request"]), candidates, context


@cache
def _rules() -> TypeAdapter[tuple[Rule, ...]]:
    return TypeAdapter(tuple[Rule, ...])


def _layers(candidates: Candidates) -> tuple[tuple[Source, Rows], ...]:
    return candidates.layers or candidates.take(np.arange(len(candidates))).layers


def _size(candidates: Candidates) -> int:
    each = 16
    for source, rows in _layers(candidates):
        if not isinstance(source, Catalog):
            each += 8 * len(source.names)
            if VECTOR in source.names and len(rows):
                each += np.asarray(source.gather(VECTOR, rows[:1])).nbytes
    return each * len(candidates)


def _stored(candidates: Candidates) -> Json | None:
    if candidates is NO_ITEMS:
        return None
    layers: list[Json] = []
    for source, rows in _layers(candidates):
        if isinstance(source, Catalog):
            layers.append({"catalog": source.version, "rows": _stored_array(rows.astype(np.int32))})
        else:
            columns = {name: _stored_column(source.gather(name, rows)) for name in source.names}
            layers.append({"columns": columns})
    return {"scores": _stored_array(candidates.scores), "layers": layers}


def _candidates(stored: Json | None, open_catalog: OpenCatalog) -> Candidates:
    if stored is None:
        return NO_ITEMS
    scores = _array(stored["scores"])
    layers: list[tuple[Source, Rows]] = []
    for layer in stored["layers"]:
        if "catalog" in layer:
            rows = _array(layer["rows"]).astype(np.int64)
            layers.append((open_catalog(layer["catalog"]), rows))
        else:
            columns = {name: _column(column) for name, column in layer["columns"].items()}
            layers.append((Table(columns), np.arange(len(scores))))
    return Candidates(scores, tuple(layers))


def _stored_column(column: Column) -> Json:
    if isinstance(column, Labels):
        # Only the values in use, as a column of titles may know millions.
        used = np.unique(column.codes[column.codes >= 0])
        codes = np.where(column.codes < 0, -1, used.searchsorted(column.codes)).astype(np.int32)
        return {**_stored_array(codes), "values": [column.values[code] for code in used.tolist()]}
    if column.dtype == np.float64 and len(column) and 0 <= column.min() <= column.max() < 2**32:
        # Counts and flags are whole and mostly small.
        narrow = column.astype(np.min_scalar_type(int(column.max())))
        if (narrow == column).all():
            return _stored_array(narrow)
    return _stored_array(column)


def _column(stored: Json) -> Column:
    array = _array(stored)
    if "values" in stored:
        return Labels(array, stored["values"])
    return array.astype(np.float64) if array.dtype.kind == "u" else array


def _stored_array(array: NDArray[Any]) -> Json:
    data = b64encode(array.tobytes()).decode()
    return {"type": array.dtype.str, "shape": array.shape, "data": data}


def _array(stored: Json) -> NDArray[Any]:
    return np.frombuffer(b64decode(stored["data"]), stored["type"]).reshape(stored["shape"])
