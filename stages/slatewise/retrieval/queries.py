"""What is asked of retrieval, what it answers, and the vector that stands for a request."""

from typing import NamedTuple

import numpy as np

from slatewise.catalog import Catalog, User
from slatewise.contract.columns import Floats, Rows, Vectors, frozen

NO_ROWS: Rows = frozen(np.empty(0, np.int64))
_FADING = 0.5 ** (np.arange(64)[::-1] / 5)
"""What the latest items of a history count for: half as much for every five that came after."""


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
    rows, weights = history_rows, np.ones(len(history_rows))
    if user and len(user.history):
        liked = np.log1p(np.maximum(user.weights[-len(_FADING) :], 0))
        rows = np.concatenate((user.history[-len(_FADING) :], rows))
        weights = np.concatenate((liked / (liked.mean() or 1), weights))
    if not len(rows := rows[-len(_FADING) :]):
        return None
    # The mean of directions did as well as folding the history into ALS, and suits any vectors.
    vectors = catalog.vectors(rows)
    shares = weights[-len(rows) :] * _FADING[-len(rows) :] * vectors.any(axis=1)
    if not (whole := shares.sum()):
        return own
    mean = (shares / catalog.arrays["items.lengths"].take(rows)).dot(vectors) / whole
    if own is not None:
        mean = (own + mean * np.linalg.norm(own)) / 2
    return np.asarray(mean, np.float32)
