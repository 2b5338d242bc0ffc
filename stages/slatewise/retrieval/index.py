"""An inverted file, in which FAISS scans compressed unit vectors.

The lists to scan are chosen for each query. The scores of list l lie around μₗ, the query's
product with the list's mean, with a spread σₗ. Let τ be the μ of the list at which the best lists
first hold `count` eligible items. Every list with μₗ + z·σₗ ≥ τ is scanned, for a margin z that
ingest measures. So a query between clusters, or a filter that empties the nearest lists, widens
the search by itself, where a fixed number of probes would lose recall.
"""

from __future__ import annotations

from bisect import bisect_right
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slatewise.catalog.storage import Arrays
from slatewise.contract.columns import Rows, Vectors

FILE = "index.faiss"
COUNTS = (1, 3, 10, 30, 100, 200, 500, 1_000, 2_000, 5_000, 10_000)
"""The candidate counts for which a margin is stored. One in between takes the wider, earlier."""


class Index:
    """Statistics come in pairs, indexed by `cosine`: of the vectors, and of their directions."""

    def __init__(self, folder: Path, arrays: Arrays) -> None:
        import faiss

        self._faiss = faiss
        self._file = faiss.read_index(str(folder / FILE), faiss.IO_FLAG_MMAP_IFC)
        self._means, self._spreads = list(arrays["index.means"]), list(arrays["index.spreads"])
        self._margins = arrays["index.margins"].tolist()
        self.sizes: Rows = arrays["index.sizes"]
        self._unused = np.zeros(len(self.sizes), np.float32)

    def lists(self, unit: Vectors, cosine: bool, count: int, sizes: Rows) -> Rows:
        """The lists to scan, best first, given how many eligible items each holds."""
        centres = self._means[cosine].dot(unit)
        order, bar = ranked(centres, sizes, count)
        margin = self._margins[cosine][bisect_right(COUNTS, count) - 1]
        reaches = centres + self._spreads[cosine] * margin >= bar
        return order[np.logical_and(reaches, sizes).take(order)]

    def scan(
        self, unit: Vectors, lists: Rows, bitmap: NDArray[np.uint8] | None
    ) -> tuple[Rows, Vectors]:
        """All rows of the lists that the bitmap admits, with their approximate cosines."""
        # Taking every score and partitioning is twice as fast as FAISS's heap of hundreds. It runs
        # on the calling thread, as FAISS divides work by query.
        faiss, pointer = self._faiss, self._faiss.swig_ptr
        found, options = faiss.RangeSearchResult(1), faiss.SearchParametersIVF()
        options.nprobe = len(lists)
        if bitmap is not None:
            options.sel = faiss.IDSelectorBitmap(len(bitmap), pointer(bitmap))
        self._file.range_search_preassigned_c(
            1, pointer(unit), -np.inf, pointer(lists), pointer(self._unused), found, False, options
        )
        size = faiss.rev_swig_ptr(found.lims, 2).item(1)
        rows, cosines = (faiss.rev_swig_ptr(p, size) for p in (found.labels, found.distances))
        return rows.copy(), cosines.copy()


def ranked(centres: Vectors, sizes: Rows, count: int) -> tuple[Rows, Any]:
    """The lists, best first, and τ: the centre of the one at which they hold `count` items."""
    order = centres.argsort()[::-1]
    last = sizes.take(order).cumsum().searchsorted(count)
    return order, centres[order[min(last, len(order) - 1)]]


def shortlist(count: int) -> int:
    """How many approximate scores to check exactly, so that compression costs little recall."""
    return count + count // 16 + 16
