"""What is asked of retrieval, what it answers, and the vector that stands for a request."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from slatewise.catalog import Catalog, User
from slatewise.catalog.storage import Model
from slatewise.contract.columns import Floats, Rows, Vectors, frozen

NO_ROWS: Rows = frozen(np.empty(0, np.int64))
_LATEST = 256
"""How much of a history shapes the vector. All of it is still excluded."""


class Query(NamedTuple):
    """One search. Row −1, an unknown item, is ignored wherever it stands."""

    vector: Vectors | None
    """None asks for popular items."""
    exclude: Rows = NO_ROWS
    include: Rows = NO_ROWS
    """Pinned rows, which join the candidates if they are eligible."""
    k: int = 10
    seed: int = 0
    cosine: bool = False
    """Rank by angle, as "like this one" should: long vectors win every dot product."""
    explore: bool = False
    """Also offer items that only exploration may show."""


class Retrieved(NamedTuple):
    """Distinct eligible rows, best first, and after them those that are for exploration only."""

    rows: Rows
    scores: Floats
    """Dot products or cosines with the query's vector; without one, popularity in (0, 1]."""
    explore_only: int = 0
    partial: bool = False
    """Whether the deadline cut the search short."""


def query_vector(
    catalog: Catalog, user: User | None, history_rows: Rows, item_row: int | None
) -> Vectors | None:
    """The vector of the item, or else of the user with the request's own history, if any."""
    if item_row is not None and item_row >= 0:
        vector: Vectors = catalog.vectors(np.array([item_row]))[0]
        if np.count_nonzero(vector):
            return vector
    own = user.vector if user else None
    if own is not None and not len(history_rows):
        return own
    model = catalog.manifest.model
    rows, weights = history_rows, np.full(len(history_rows), model.typical_weight if model else 1.0)
    if user:
        if not model and len(user.weights):
            weights *= max(user.weights.mean(), 0) or 1
        rows, weights = (
            np.concatenate((user.history, rows)),
            np.concatenate((user.weights, weights)),
        )
    if not len(rows):
        return None
    vectors, weights = catalog.vectors(rows[-_LATEST:]), weights[-_LATEST:]
    if model:
        vector = _folded_in(vectors, weights, model, catalog.arrays["gram"])
    else:
        vector = _mean_direction(vectors, weights, own)
    return vector.astype(np.float32) if np.count_nonzero(vector) else own


def _folded_in(vectors: Vectors, weights: Floats, model: Model, gram: Floats) -> Vectors:
    """The user step of ALS: (YᵀY + λI + Σ cᵢyᵢyᵢᵀ)⁻¹ Σ (1 + cᵢ)yᵢ (Hu, Koren and Volinsky 2008)."""
    extra = model.confidence(weights).astype(np.float32)
    target = (extra + (extra > 0)) @ vectors
    return np.linalg.solve(gram + (vectors.T * extra) @ vectors, target)


def _mean_direction(vectors: Vectors, weights: Floats, own: Vectors | None) -> Vectors:
    """The weighted mean of unit vectors; a user's own vector counts as much as all of them."""
    norms = np.linalg.norm(vectors, axis=1)
    shares = np.maximum(weights, 0) * (norms > 0)
    mean = (shares / np.where(norms > 0, norms, 1)) @ vectors / (shares.sum() or 1)
    if own is not None and shares.any():
        mean = (own + mean * np.linalg.norm(own)) / 2
    return np.asarray(mean, np.float32)
