"""Merges the sources of candidates."""

import math

import numpy as np

from slatewise.catalog import Catalog
from slatewise.contract.columns import Mask, Rows, Vectors
from slatewise.contract.context import NO_DEADLINE
from slatewise.contract.errors import ConfigError, unknown
from slatewise.contract.settings.retrieve import RetrieveSettings
from slatewise.kernels import packed
from slatewise.retrieval.eligible import Eligible
from slatewise.retrieval.hits import direction, unpacked
from slatewise.retrieval.queries import NO_ROWS, Query, Retrieved
from slatewise.retrieval.search import Search, free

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
        self._eligible = self._eligible_under(None)
        self.warm(None)

    def warm(self, allowed: Mask | None) -> None:
        """Do now what the first request under `allowed` would wait for."""
        vector, first = np.ones(self._catalog.dimension, np.float32), np.zeros(1, np.int64)
        self.retrieve(Query(vector, first, first, explore=True), allowed, NO_DEADLINE)

    def retrieve(self, query: Query, allowed: Mask | None, deadline_ns: int) -> Retrieved:
        """The candidates of a query. `allowed` is over all rows; what follows from it is kept
        for as long as the same object is passed."""
        eligible, search = self._eligible, self._search
        if eligible.allowed is not allowed:
            eligible = self._eligible = self._eligible_under(allowed)
        count = max(self._candidates, query.k)
        if search and query.vector is not None:
            unit, length = direction(packed(query.vector, np.float32))
            if 0 < length < math.inf:
                return self._near(search, query, unit, length, count, eligible, deadline_ns)
        rows = self._others(query, count, eligible, NO_ROWS)
        popularity = self._catalog.arrays["popularity"]
        rows = rows.take(np.lexsort((rows, -popularity.take(rows))))
        drawn = self._drawn(query, eligible, rows)
        rows = np.concatenate((rows, drawn))
        return Retrieved(rows, popularity.take(rows), len(drawn))

    def fallback(self, query: Query, allowed: Mask | None) -> Retrieved:
        """Candidates that cost no search: those of a user who is unknown."""
        return self.retrieve(query._replace(vector=None, explore=False), allowed, NO_DEADLINE)

    def _eligible_under(self, allowed: Mask | None) -> Eligible:
        index = self._search.index if self._search else None
        return Eligible(self._catalog, allowed, self._newest_first, index)

    def _near(
        self,
        search: Search,
        query: Query,
        unit: Vectors,
        length: float,
        count: int,
        eligible: Eligible,
        deadline_ns: int,
    ) -> Retrieved:
        cosine, hits, partial = query.cosine, np.empty(0, np.int64), False
        similar = count - round(count * self._new_share) - round(count * self._popular_share)
        if similar > 0:
            hits, partial = search.nearest(
                unit, cosine, similar, eligible, query.exclude, deadline_ns
            )
        if len(hits) < count or len(query.include):
            others = self._others(query, count, eligible, hits)
            hits = np.sort(np.concatenate((hits, search.score(others, unit, cosine))))
        if len(drawn := self._drawn(query, eligible, hits)):
            hits = np.concatenate((hits, search.score(drawn, unit, cosine)))
        return Retrieved(*unpacked(hits, 1.0 if cosine else length), len(drawn), partial)

    def _others(self, query: Query, count: int, eligible: Eligible, found: Rows) -> Rows:
        """New items, popular ones up to `count` with those `found`, and then the pinned."""
        taken = np.concatenate((query.exclude, found))
        before = len(taken)

        def pick(order: Rows, wanted: int) -> Rows:
            return np.concatenate((taken, free(order[: wanted + len(taken)], taken)[:wanted]))

        if new := round(count * self._new_share):
            taken = pick(eligible.new, new)
        if (lacking := count - (len(taken) - len(query.exclude))) > 0:
            taken = pick(eligible.popular, lacking)
        if len(query.include):
            pinned = eligible.among(np.unique(query.include[query.include >= 0]))
            taken = pick(pinned, len(pinned))
        return taken[before:]

    def _drawn(self, query: Query, eligible: Eligible, found: Rows) -> Rows:
        """Little-seen items for exploration, which differ with the seed."""
        if not query.explore or not (size := len(pool := eligible.little_seen)):
            return NO_ROWS
        drawn = pool.take((self._strides[:size] + query.seed * _STRIDE % size) % size)
        return free(drawn, np.concatenate((query.exclude, found)))


def _newest_first(catalog: Catalog, attribute: str | None) -> Rows:
    if attribute is None:
        return catalog.arrays["order.new"]
    numbers = {n: c for n, c in catalog.attributes.items() if isinstance(c, np.ndarray)}
    if attribute not in numbers:
        raise ConfigError(f"retrieve.new_by: {unknown('date or number', attribute, numbers)}")
    return np.argsort(-numbers[attribute][:-1], kind="stable")  # NaN sorts last
