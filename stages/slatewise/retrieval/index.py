"""An inverted file, in which FAISS scans compressed unit vectors."""

from bisect import bisect_right
from collections.abc import Iterator
from copy import copy
from pathlib import Path
from time import monotonic_ns
from typing import Any

import numpy as np

from slatewise.catalog.storage import Arrays
from slatewise.contract.columns import Mask, Rows, Vectors, frozen
from slatewise.retrieval.hits import Hits, above
from slatewise.retrieval.lists import chances, likeliest

FILE = "index.faiss"
COUNTS = (1, 3, 10, 30, 100, 200, 500, 1_000, 2_000, 5_000, 10_000, 20_000, 50_000)
"""The candidate counts for which ingest tunes. One in between is searched as the earlier is."""

_BLOCK_NUMBERS = 4_000_000
"""The clock is read after scanning this many."""
_GATHER_COST = 8
"""Scoring one scattered vector exactly costs about as much as scanning this many."""


class Index:
    """Statistics come in pairs, indexed by `cosine`: of the vectors, and of their directions."""

    def __init__(self, folder: Path, arrays: Arrays) -> None:
        import faiss

        self._faiss, self._arrays = faiss, arrays
        self._file = faiss.read_index(str(folder / FILE), faiss.IO_FLAG_MMAP_IFC)
        self._statistics = list(zip(arrays["index.means"], arrays["index.spreads"], strict=True))
        self._tuning = arrays["index.tuning"].tolist()
        self._held, self._longest = arrays["index.sizes"], arrays["index.longest"]
        self._lengths, self._all = arrays["items.lengths"], int(self._held.sum())
        self._block = _BLOCK_NUMBERS // self._file.d
        self._unused = faiss.swig_ptr(self._longest)  # in place of the distances to the lists
        self._admit(self._held, None)

    def among(self, mask: Mask) -> Index:
        """The same index, finding only the rows of `mask`."""
        narrowed, lists = copy(self), len(self._held)
        sizes = np.bincount(self._arrays["index.lists"][mask], minlength=lists)[:lists]
        narrowed._admit(sizes, self._faiss.IDSelectorBitmap(np.packbits(mask, bitorder="little")))
        return narrowed

    def warm(self) -> None:
        """Touch each page, so that no request waits for one to be mapped."""
        self._scan(np.zeros(self._file.d, np.float32), True, np.arange(len(self._held)), 1.0, 1.0)

    def searches(
        self, unit: Vectors, cosine: bool, count: int, taken: int, deadline_ns: int
    ) -> Iterator[tuple[Hits, bool]]:
        """Ever more approximate hits, each time with whether the deadline cut the search short.

        They should hold the best `count` that are left when any `taken` rows are gone. There are
        none if exact search is less work.
        """
        if (needed := count + taken) * 2 > self._eligible:
            return
        # The best 500 of a tenth of the items lie as far afield as the best 5,000 of them all.
        tuned_as = bisect_right(COUNTS, needed * self._all / self._eligible) - 1
        missed, drop = self._tuning[cosine][tuned_as]
        chance, bar, spread = chances(unit, *self._statistics[cosine], self._sizes, needed)
        lists, held, longest = likeliest(
            chance, self._sizes, missed * count, self._held, self._longest
        )
        if not 0 < held < self._eligible * _GATHER_COST:
            return
        # Collecting a score costs four times as much as finding it, so first ask for good ones.
        for floor in (bar - drop * spread, -np.inf):
            if held <= self._block:
                yield self._scan(unit, cosine, lists, floor, longest), False
                continue
            found, order = [], lists[chance.take(lists).argsort()[::-1]]
            blocks = np.array_split(order, min(held // self._block + 1, len(lists)))
            for block in blocks:
                found.append(self._scan(unit, cosine, block, floor, longest))
                if monotonic_ns() > deadline_ns:
                    break
            yield np.concatenate(found), len(found) < len(blocks)

    def _admit(self, sizes: Rows, selector: Any) -> None:
        self._sizes, self._eligible = frozen(sizes.astype(np.float32)), int(sizes.sum())
        self._selector, self._options = selector, dict[int, Any]()

    def _scan(self, unit: Vectors, cosine: bool, lists: Rows, floor: float, longest: float) -> Hits:
        # A range search and a partition are twice as fast as FAISS's heap of hundreds. It runs
        # on the calling thread, as FAISS divides work by query.
        faiss, pointer, array = self._faiss, self._faiss.swig_ptr, self._faiss.rev_swig_ptr
        if (options := self._options.get(len(lists))) is None:
            options = faiss.SearchParametersIVF(nprobe=len(lists), sel=self._selector)
            self._options[len(lists)] = options
        least = floor if cosine else floor / longest if floor > 0 else -np.inf
        found = faiss.RangeSearchResult(1)
        self._file.range_search_preassigned_c(
            1, pointer(unit), least, pointer(lists), self._unused, found, False, options
        )
        size = array(found.lims, 2).item(1)
        rows, cosines = array(found.labels, size), array(found.distances, size)
        return above(floor, rows, cosines, cosine, self._lengths)


def shortlist(count: int) -> int:
    """How many approximate scores to check exactly, so that compression costs little recall."""
    return count + count // 32 + 16
