"""The candidates that a re-rank call brings, as columns."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from slatewise.contract import limits
from slatewise.contract.candidates import Candidates
from slatewise.contract.columns import (
    COUNTS,
    EXPLORE_ONLY,
    ID,
    VECTOR,
    Column,
    Floats,
    Labels,
    Rows,
    Table,
    Value,
    Vectors,
    column_of,
    missing_vectors,
)
from slatewise.contract.errors import RequestError
from slatewise.contract.requests import Attribute, Candidate, Packed, RerankRequest

_RESERVED = {ID, VECTOR, EXPLORE_ONLY, *COUNTS}


@dataclass(slots=True)
class Offer:
    """Checked as a whole: ids are distinct, and vectors are finite and of one length."""

    ids: Sequence[str]
    scores: Floats
    vectors: Vectors | None
    attributes: Mapping[str, Sequence[Value]]

    @classmethod
    def of(cls, request: RerankRequest) -> Offer:
        """Read either form of the call. Raises `RequestError`, naming the item."""
        packed, listed = request.packed, request.candidates or []
        field = "candidates" if packed is None else "packed"
        ids = [candidate["id"] for candidate in listed] if packed is None else packed.ids
        if len(set(ids)) < len(ids):
            [(repeated, _)] = Counter(ids).most_common(1)
            raise RequestError(f"{field}: the id {repeated!r} is given more than once")

        if packed is None:
            scores = [candidate["score"] for candidate in listed]
            vectors, attributes = _listed_vectors(listed), _listed_attributes(listed)
            held_back = {each["id"] for each in listed if each.get("explore_only")}
        else:
            scores, attributes = packed.scores, dict(packed.attributes)
            lengths = {f"attributes.{name}": len(values) for name, values in attributes.items()}
            for name, length in (lengths | {"scores": len(scores)}).items():
                if length != len(ids):
                    raise RequestError(f"packed.{name}: {length} values for {len(ids)} ids")
            vectors, held_back = _packed_vectors(packed), set(packed.explore_only or ())
        if reserved := _RESERVED & attributes.keys():
            raise RequestError(f"{field}: the attribute name {min(reserved)!r} is reserved")
        if held_back:
            attributes[EXPLORE_ONLY] = [item in held_back for item in ids]
        return cls(ids, np.array(scores, np.float64), vectors, attributes)

    def about(self, ids: Sequence[str]) -> Offer:
        """What the offer says about other `ids`, such as those already shown."""
        position = {item: at for at, item in enumerate(self.ids)}
        found = np.array([position.get(item, -1) for item in ids], np.int64)
        vectors = self.vectors
        if vectors is not None:
            vectors = vectors[found] * (found >= 0)[:, None]
        attributes = {
            name: [values[at] if at >= 0 else None for at in found.tolist()]
            for name, values in self.attributes.items()
        }
        return Offer(ids, np.ones(len(ids)), vectors, attributes)

    def over(self, stored: Candidates) -> Candidates:
        """Lay the offer's columns over what is `stored` about the same items."""
        if self.vectors is None and not self.attributes:
            return stored
        return stored.with_layer(_Overlay(self, stored), np.arange(len(stored)))


class _Overlay:
    """A source of the caller's values, with the gaps among them filled from storage."""

    __slots__ = ("_merged", "_offer", "_stored", "names")

    def __init__(self, offer: Offer, stored: Candidates) -> None:
        self._offer, self._stored = offer, stored
        self._merged: dict[str, Column] = {}
        self.names: Collection[str] = {*offer.attributes, *[VECTOR] * (offer.vectors is not None)}

    def gather(self, name: str, rows: Rows) -> Column:
        if name not in self._merged:
            self._merged[name] = self._vectors() if name == VECTOR else self._attribute(name)
        return Table(self._merged).gather(name, rows)

    def _vectors(self) -> Vectors:
        vectors = cast("Vectors", self._offer.vectors)
        if VECTOR not in self._stored or not len(gaps := missing_vectors(vectors)):
            return vectors
        stored = self._stored.take(gaps).vectors
        if stored.shape[1] != vectors.shape[1]:  # the caller's come from another model
            return vectors
        vectors = vectors.copy()
        vectors[gaps] = stored
        return vectors

    def _attribute(self, name: str) -> Column:
        values = self._offer.attributes[name]
        if name in self._stored and None in values:
            stored = self._stored[name]
            stored = stored if isinstance(stored, Labels) else stored.tolist()
            values = [stored[at] if value is None else value for at, value in enumerate(values)]
        return column_of(values)


def _listed_vectors(listed: Sequence[Candidate]) -> Vectors | None:
    given = {at: vector for at, each in enumerate(listed) if (vector := each.get("vector"))}
    if not given:
        return None
    first, dimension = next((at, len(vector)) for at, vector in given.items())
    for at, vector in given.items():
        if len(vector) != dimension:
            raise RequestError(
                f"candidates[{at}].vector: item {listed[at]['id']!r} has {len(vector)} dimensions,"
                f" but {listed[first]['id']!r} has {dimension}"
            )
    vectors = np.zeros((len(listed), dimension), np.float32)
    vectors[list(given)] = list(given.values())
    return vectors


def _listed_attributes(listed: Sequence[Candidate]) -> dict[str, list[Attribute]]:
    given = [candidate.get("attributes") or {} for candidate in listed]
    names = set().union(*given)
    if len(names) > limits.ATTRIBUTES:
        raise RequestError(f"candidates: more than {limits.ATTRIBUTES} distinct attribute names")
    return {name: [attributes.get(name) for attributes in given] for name in names}


def _packed_vectors(packed: Packed) -> Vectors | None:
    if not packed.vectors:
        return None
    n = len(packed.ids)
    if not n or len(packed.vectors) % (4 * n) or len(packed.vectors) > 4 * n * limits.DIMENSIONS:
        raise RequestError(
            f"packed.vectors: {len(packed.vectors)} bytes are not {n} rows"
            f" of up to {limits.DIMENSIONS} float32"
        )
    vectors = np.frombuffer(packed.vectors, "<f4").reshape(n, -1)
    if not (finite := np.isfinite(vectors)).all():
        item = packed.ids[finite.all(axis=1).argmin()]
        raise RequestError(f"packed.vectors: item {item!r} has a NaN or infinite component")
    return vectors
