"""Merges the sources of candidates."""

from __future__ import annotations

import numpy as np

from slatewise.catalog import Catalog
from slatewise.contract.columns import Mask
from slatewise.contract.settings.retrieve import RetrieveSettings
from slatewise.retrieval.queries import Query, Retrieved


class Retriever:
    """Finds candidates in one version of the catalogue."""

    def __init__(
        self,
        catalog: Catalog,
        settings: RetrieveSettings,
        explores: bool = False,
        search: bool = True,
    ) -> None:
        self._catalog, self._settings, self._explores = catalog, settings, explores

    def retrieve(self, query: Query, allowed: Mask | None, deadline_ns: int) -> Retrieved:
        """The candidates of a query among the `allowed` rows."""
        catalog = self._catalog
        ok = np.ones(len(catalog), np.bool_) if allowed is None else allowed.copy()
        if catalog.blocked is not None:
            ok &= ~catalog.blocked
        ok[query.exclude[query.exclude >= 0]] = False
        if query.vector is None:
            scores = catalog.arrays["popularity"][:-1]
        else:
            scores = (catalog.vectors(np.arange(len(catalog))) @ query.vector).astype(np.float64)
        order = np.argsort(-scores, kind="stable")
        order = order[ok[order]]
        chosen = np.isin(order, query.include)
        chosen[: max(self._settings.candidates, query.k)] = True
        extra = order[~chosen][::-1][: 50 * self._explores]
        rows = np.concatenate((order[chosen], extra))
        return Retrieved(rows, scores[rows], len(extra))

    def fallback(self, query: Query, allowed: Mask | None) -> Retrieved:
        """Popular items."""
        return self.retrieve(query._replace(vector=None), allowed, 0)
