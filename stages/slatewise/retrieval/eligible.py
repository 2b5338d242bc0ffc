"""The rows that a pipeline may serve, in the forms that each source reads."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from slatewise.catalog import Catalog
from slatewise.contract.columns import Mask, Rows

_LITTLE_SEEN = 0.1


class Eligible:
    """Rows that pass the filters and are not blocked. A form is made when it is first needed."""

    def __init__(self, catalog: Catalog, allowed: Mask | None, newest_first: Rows) -> None:
        self._catalog, self._newest_first = catalog, newest_first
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
    def ingested(self) -> Mask | None:
        """Of the rows that the ingest wrote, those whose vector stands as it was; None for all."""
        arrays = self._catalog.arrays
        if "patch.slots" not in arrays:
            return self.mask
        unchanged: Mask = arrays["patch.slots"][: len(arrays["items.vectors"]) - 1] < 0
        return unchanged if self.mask is None else unchanged & self.mask[: len(unchanged)]

    @cached_property
    def ingested_rows(self) -> Rows:
        """The same as rows, for a search that visits each."""
        assert self.ingested is not None
        return np.flatnonzero(self.ingested)

    @cached_property
    def ingested_count(self) -> int:
        """How many they are."""
        if self.ingested is None:
            return len(self._catalog)
        return int(np.count_nonzero(self.ingested))

    @cached_property
    def list_sizes(self) -> Rows:
        """How many of them each list of the index holds."""
        lists, sizes = self._catalog.arrays["index.lists"], self._catalog.arrays["index.sizes"]
        if self.ingested is None:
            return sizes
        return np.bincount(lists[self.ingested], minlength=len(sizes))[: len(sizes)]

    @cached_property
    def bitmap(self) -> NDArray[np.uint8] | None:
        """The same as the bits that FAISS reads."""
        return None if self.ingested is None else np.packbits(self.ingested, bitorder="little")
