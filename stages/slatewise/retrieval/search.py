"""Finds the items nearest to a vector, by the index or exactly, whichever is less work."""

from __future__ import annotations

from collections.abc import Iterator
from mmap import PAGESIZE
from time import monotonic_ns

import numpy as np

from slatewise.catalog import Catalog
from slatewise.contract.columns import Mask, Rows, Vectors
from slatewise.retrieval.eligible import Eligible
from slatewise.retrieval.index import FILE, Index, shortlist

# The clock is read after each block. Past this size BLAS would also wake its other threads.
_BLOCK_NUMBERS = 400_000
_SCAN_BLOCK = 8
"""A scan's block in those of exact search: codes are small, and FAISS is dearer to call."""
_GATHER_COST = 4
"""Fetching one scattered vector costs about as much as passing over this many."""


class Search:
    """Nearest-neighbour search over one version of the catalogue."""

    def __init__(self, catalog: Catalog) -> None:
        self._arrays = arrays = catalog.arrays
        self._vectors, self._lengths = arrays["items.vectors"][:-1], arrays["items.lengths"]
        self._block = _BLOCK_NUMBERS // max(catalog.dimension, 1)
        self._index = Index(catalog.folder, arrays) if FILE in catalog.manifest.files else None
        # Touch each page now, so that no request waits for it to be mapped.
        self._vectors.reshape(-1)[:: PAGESIZE // 4].sum()
        if self._index:
            for lists in np.array_split(np.arange(len(self._index.sizes)), 16):
                self._index.scan(self._vectors[0], lists, None)

    def nearest(
        self,
        unit: Vectors,
        cosine: bool,
        count: int,
        eligible: Eligible,
        taken: Mask,
        taken_count: int,
        deadline_ns: int,
    ) -> tuple[Rows, bool]:
        """A shortlist that holds the best `count` rows not `taken`, and whether time ran out."""
        blocks = self._blocks(unit, cosine, count + taken_count, eligible)
        found, partial, started = [], False, monotonic_ns()
        if "patch.rows" in self._arrays:
            found.append(self._patched(unit, cosine, eligible))
        for last, block in blocks:
            found.append(block)
            now = monotonic_ns()
            # Choosing among the scores takes about as long again as finding them did.
            if not last and now + (now - started) > deadline_ns:
                partial = True
                break
        if not found:
            return np.empty(0, np.int64), False
        rows, scores = (
            found[0] if len(found) == 1 else map(np.concatenate, zip(*found, strict=True))
        )
        wanted = shortlist(count)
        if taken_count:
            scores[taken.take(rows)] = -np.inf
        if len(rows) > wanted:
            rows = rows.take(scores.argpartition(-wanted)[-wanted:])
        return rows[~taken.take(rows)] if taken_count else rows, partial

    def _blocks(
        self, unit: Vectors, cosine: bool, count: int, eligible: Eligible
    ) -> Iterator[tuple[bool, tuple[Rows, Vectors]]]:
        """Rows with their scores, a block at a time; True comes with the last."""
        size, few = len(self._vectors), eligible.ingested_count * _GATHER_COST
        if (index := self._index) and eligible.ingested_count > count:
            lists = index.lists(unit, cosine, count, eligible.list_sizes)
            if (passed := int(index.sizes.take(lists).sum())) < few:
                step = max(len(lists) * self._block * _SCAN_BLOCK // max(passed, 1), 1)
                for start in range(0, len(lists), step):
                    rows, scores = index.scan(unit, lists[start : start + step], eligible.bitmap)
                    if not cosine:
                        scores *= self._lengths.take(rows)
                    yield start + step >= len(lists), (rows, scores)
                return
        total = eligible.ingested_count if few < size else size
        for start in range(0, total, self._block):
            end = min(start + self._block, total)
            if few < size:
                rows = eligible.ingested_rows[start:end]
                scores = self._vectors.take(rows, axis=0).dot(unit)
            else:
                rows, scores = np.arange(start, end), self._vectors[start:end].dot(unit)
                if eligible.ingested is not None:
                    rows, scores = (each[eligible.ingested[start:end]] for each in (rows, scores))
            yield end == total, (rows, scores / self._lengths.take(rows) if cosine else scores)

    def _patched(self, unit: Vectors, cosine: bool, eligible: Eligible) -> tuple[Rows, Vectors]:
        rows, scores = self._arrays["patch.rows"], self._arrays["patch.vectors"][:-1].dot(unit)
        if cosine:
            scores /= self._lengths.take(rows)
        if eligible.mask is None:
            return rows, scores
        kept = eligible.mask.take(rows)
        return rows[kept], scores[kept]
