"""An inverted file, in which FAISS scans compressed unit vectors.

The lists to scan are chosen for each query. The scores of list l lie around μₗ, the query's
product with the list's mean, with a spread σₗ. Let τ be the μ of the list at which the best lists
first hold `count` eligible items. Every list with μₗ + z·σₗ ≥ τ is scanned, for a margin z that
ingest measures. So a query between clusters, or a filter that empties the nearest lists, widens
the search by itself, where a fixed number of probes would lose recall.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from slatewise.catalog.storage import Arrays
from slatewise.contract.columns import Rows, Vectors

FILE = "index.faiss"
COUNTS = (1, 3, 10, 30, 100, 200, 500, 1_000, 2_000, 5_000, 10_000, 20_000, 50_000)
"""The candidate counts for which a margin is stored. One in between takes the wider, earlier."""


class Index:
    """Statistics come in pairs, indexed by `cosine`: of the vectors, and of their directions."""

    def __init__(self, folder: Path, arrays: Arrays) -> None:
        import faiss

        self._faiss = faiss
        self._file = faiss.read_index(str(folder / FILE), faiss.IO_FLAG_MMAP_IFC)
        self._means = list(arrays["index.means"])
        self._reach = list(arrays["index.margins"][:, :, None] * arrays["index.spreads"][:, None])
        self.sizes: Rows = arrays["index.sizes"]
        self._unused = np.zeros(len(self.sizes), np.float32)

    def lists(self, unit: Vectors, cosine: bool, count: int, sizes: Rows) -> tuple[Rows, float]:
        """The lists to scan, best first, given how many eligible items each holds; and a score
        that `count` of their items probably exceed."""
        centres = self._means[cosine].dot(unit)
        order, (bar, floor) = ranked(centres, sizes, (count, 3 * count))
        reaches = centres + self._reach[cosine][bisect_right(COUNTS, count) - 1] >= bar
        return order[np.logical_and(reaches, sizes).take(order)], float(floor)

    def scan(
        self, unit: Vectors, lists: Rows, bitmap: NDArray[np.uint8] | None, above: float = -np.inf
    ) -> tuple[Rows, Vectors]:
        """The rows of the lists that the bitmap admits, with their approximate cosines."""
        # A range search and a partition are twice as fast as FAISS's heap of hundreds. It runs
        # on the calling thread, as FAISS divides work by query.
        faiss, pointer = self._faiss, self._faiss.swig_ptr
        found, options = faiss.RangeSearchResult(1), faiss.SearchParametersIVF()
        options.nprobe = len(lists)
        if bitmap is not None:
            options.sel = faiss.IDSelectorBitmap(len(bitmap), pointer(bitmap))
        self._file.range_search_preassigned_c(
            1, pointer(unit), above, pointer(lists), pointer(self._unused), found, False, options
        )
        size = faiss.rev_swig_ptr(found.lims, 2).item(1)
        rows, cosines = (faiss.rev_swig_ptr(p, size) for p in (found.labels, found.distances))
        return rows.copy(), cosines.copy()


def ranked(centres: Vectors, sizes: Rows, counts: Sequence[int]) -> tuple[Rows, Vectors]:
    """The lists, best first, and for each count τ: the centre at which they hold that many."""
    order = centres.argsort()[::-1]
    last = sizes.take(order).cumsum().searchsorted(counts)
    return order, centres.take(order.take(last, mode="clip"))


def shortlist(count: int) -> int:
    """How many approximate scores to check exactly, so that compression costs little recall."""
    return count + count // 16 + 16
