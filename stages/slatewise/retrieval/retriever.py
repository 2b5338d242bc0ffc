"""Merges the sources of candidates."""

from __future__ import annotations

import math

import numpy as np

from slatewise.catalog import Catalog
from slatewise.contract.columns import Floats, Mask, Rows, Vectors
from slatewise.contract.context import NO_DEADLINE
from slatewise.contract.errors import ConfigError, unknown
from slatewise.contract.settings.retrieve import RetrieveSettings
from slatewise.retrieval.eligible import Eligible
from slatewise.retrieval.queries import NO_ROWS, Query, Retrieved
from slatewise.retrieval.search import Search

# A prime above any catalogue's size: stepping by it visits distinct, well-spread positions.
_STRIDE = 2_654_435_761


class Retriever:
    """Finds candidates in one version of the catalogue. Threads may share it."""

    def __init__(self, catalog: Catalog, settings: RetrieveSettings, search: bool = True) -> None:
        """Without `search` no index is opened, and every answer is of popular items."""
        self._catalog, self._candidates = catalog, settings.candidates
        sources = settings.sources
        whole = sources.similar + sources.popular + sources.new
        self._popular_share, self._new_share = sources.popular / whole, sources.new / whole
        self._newest_first = _newest_first(catalog, settings.new_by)
        self._strides = np.arange(settings.explore_candidates) * _STRIDE
        self._search = Search(catalog) if search else None
        self._eligible = Eligible(catalog, None, self._newest_first)
        warm = Query(np.ones(catalog.dimension, np.float32), explore=True)
        self.retrieve(warm, None, NO_DEADLINE)

    def retrieve(self, query: Query, allowed: Mask | None, deadline_ns: int) -> Retrieved:
        """The candidates of a query. `allowed` is over all rows; what follows from it is kept
        for as long as the same object is passed."""
        eligible = self._eligible
        if eligible.allowed is not allowed:
            eligible = self._eligible = Eligible(self._catalog, allowed, self._newest_first)
        count, picks = max(self._candidates, query.k), _Picks(len(self._catalog), query.exclude)
        scorer = _Scorer(self._catalog, query if self._search else Query(None))
        new, popular = round(count * self._new_share), round(count * self._popular_share)
        rows, scores, partial = NO_ROWS, np.empty(0), False
        if self._search and scorer.unit is not None and (similar := count - new - popular) > 0:
            rows, partial = self._search.nearest(
                scorer.unit, query.cosine, similar, eligible, picks.taken, picks.count, deadline_ns
            )
            rows, scores = scorer.best_first(rows)
            rows, scores = rows[:similar], scores[:similar]
            if len(rows) == count and not len(query.include) and not query.explore:
                return Retrieved(rows, scores, 0, partial)
            picks.mark(rows)
        # Popular items also make up for whatever the other sources lacked.
        others = [picks.first(eligible.new, new)] if new else []
        if (lacking := count - len(rows) - sum(map(len, others))) > 0:
            others.append(picks.first(eligible.popular, lacking))
        if len(query.include):
            pinned = eligible.among(np.unique(query.include[query.include >= 0]))
            others.append(picks.first(pinned, len(pinned)))
        if others:
            rows, scores = scorer.best_first(np.concatenate((rows, *others)))
        if not query.explore or not len(pool := eligible.little_seen):
            return Retrieved(rows, scores, 0, partial)
        drawn = pool.take(
            (self._strides[: len(pool)] + query.seed * _STRIDE % len(pool)) % len(pool)
        )
        drawn = drawn[~picks.taken.take(drawn)]
        rows, scores = np.concatenate((rows, drawn)), np.concatenate((scores, scorer.scores(drawn)))
        return Retrieved(rows, scores, len(drawn), partial)

    def fallback(self, query: Query, allowed: Mask | None) -> Retrieved:
        """Candidates that cost no search: those of a user who is unknown."""
        return self.retrieve(query._replace(vector=None, explore=False), allowed, NO_DEADLINE)


class _Picks:
    """The rows that one query may not pick, because they are excluded or picked already."""

    __slots__ = ("count", "taken")

    def __init__(self, size: int, exclude: Rows) -> None:
        self.taken, self.count = np.zeros(size + 1, np.bool_), 0  # row −1 marks the spare entry
        self.mark(exclude)

    def mark(self, rows: Rows) -> None:
        self.taken[rows] = True
        self.count += len(rows)

    def first(self, order: Rows, count: int) -> Rows:
        """Pick the first `count` rows of `order` that are free."""
        rows = order[: count + self.count]
        rows = rows[~self.taken.take(rows)][:count]
        self.mark(rows)
        return rows


class _Scorer:
    """Exact scores for one query."""

    __slots__ = ("_catalog", "_cosine", "_scale", "unit")

    def __init__(self, catalog: Catalog, query: Query) -> None:
        self._catalog, self._cosine, self._scale = catalog, query.cosine, 1.0
        self.unit: Vectors | None = None
        if query.vector is not None:
            # With its length set apart, in float64, no query can overflow a product.
            wide = query.vector.astype(np.float64)
            if 0 < (length := math.sqrt(wide.dot(wide))) < math.inf:
                self.unit = (wide / length).astype(np.float32)
                self._scale = 1.0 if query.cosine else length

    def scores(self, rows: Rows) -> Floats:
        return np.multiply(self._unscaled(rows), self._scale, dtype=np.float64)

    def best_first(self, rows: Rows) -> tuple[Rows, Floats]:
        """The rows with their scores; ties go to the earlier row."""
        scores = self._unscaled(rows)
        order = scores.argsort()[::-1]
        ordered = scores.take(order)
        if np.count_nonzero(ordered[1:] == ordered[:-1]):  # a stable sort is several times slower
            order = np.lexsort((rows, -scores))
        return rows.take(order), np.multiply(ordered, self._scale, dtype=np.float64)

    def _unscaled(self, rows: Rows) -> Vectors | Floats:
        if self.unit is None:
            return self._catalog.arrays["popularity"].take(rows)
        scores: Vectors = self._catalog.vectors(rows).dot(self.unit)
        return scores / self._catalog.arrays["items.lengths"].take(rows) if self._cosine else scores


def _newest_first(catalog: Catalog, attribute: str | None) -> Rows:
    if attribute is None:
        return catalog.arrays["order.new"]
    numbers = {n: c for n, c in catalog.attributes.items() if isinstance(c, np.ndarray)}
    if attribute not in numbers:
        raise ConfigError(f"retrieve.new_by: {unknown('date or number', attribute, numbers)}")
    return np.argsort(-numbers[attribute][:-1], kind="stable")  # NaN sorts last
