"""The rows that a pipeline may serve, in the forms that each source reads."""

from functools import cached_property

import numpy as np

from slatewise.catalog import Catalog
from slatewise.contract.columns import Mask, Rows
from slatewise.retrieval.index import Index
from slatewise.retrieval.queries import NO_ROWS

_LITTLE_SEEN = 0.1


class Eligible:
    """Rows that pass the filters and are not blocked. A form is made when it is first needed."""

    def __init__(
        self, catalog: Catalog, allowed: Mask | None, newest_first: Rows, index: Index | None
    ) -> None:
        self._catalog, self._newest_first, self._index = catalog, newest_first, index
        self.allowed = self.mask = allowed
        if catalog.blocked is not None:
            self.mask = ~catalog.blocked if allowed is None else allowed & ~catalog.blocked

    def among(self, rows: Rows) -> Rows:
        """Those of `rows` that are eligible, in the same order."""
        return rows if self.mask is None else rows[self.mask.take(rows)]

    @cached_property
    def popular(self) -> Rows:
        """The most popular first."""
        return self.among(self._catalog.arrays["order.popular"])

    @cached_property
    def new(self) -> Rows:
        """The newest first."""
        return self.among(self._newest_first)

    @cached_property
    def little_seen(self) -> Rows:
        """The least popular tenth, and every item that ties with the last."""
        popularity, order = self._catalog.arrays["popularity"], self.popular
        if not len(order):
            return order
        tenth = int(len(order) * (1 - _LITTLE_SEEN))
        above_least = np.count_nonzero(popularity.take(order) > popularity[order[-1]])
        return order[min(tenth, above_least) :]

    @cached_property
    def rows(self) -> Rows:
        """In the catalogue's order."""
        return self.among(np.arange(len(self._catalog)))

    @cached_property
    def patched(self) -> Rows:
        """Those whose vector came after the ingest, and so is not in the index."""
        return self.among(self._catalog.arrays.get("patch.rows", NO_ROWS))

    @cached_property
    def index(self) -> Index | None:
        """The index, if there is one, finding the others alone."""
        arrays, mask = self._catalog.arrays, self.mask
        if self._index and "patch.slots" in arrays:
            unchanged = arrays["patch.slots"][: len(arrays["index.lists"])] < 0
            mask = unchanged if mask is None else unchanged & mask[: len(unchanged)]
        return self._index.among(mask) if self._index and mask is not None else self._index
