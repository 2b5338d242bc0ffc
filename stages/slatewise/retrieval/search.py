"""Finds the items nearest to a vector, by the index or exactly, whichever is less work."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from mmap import PAGESIZE
from time import monotonic_ns
from typing import NamedTuple, TypeAlias, TypeVar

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


_Block = TypeVar("_Block")
Scored: TypeAlias = tuple[Rows, Vectors]


class _Found(NamedTuple):
    rows: Rows
    scores: Vectors
    partial: bool


class Search:
    """Nearest-neighbour search over one version of the catalogue."""

    def __init__(self, catalog: Catalog) -> None:
        self._arrays = arrays = catalog.arrays
        self._vectors, self._lengths = arrays["items.vectors"][:-1], arrays["items.lengths"]
        self._longest = float(self._lengths[:-1].max())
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
        needed, index, found = count + taken_count, self._index, None
        if index and eligible.ingested_count > needed:
            lists, floor = index.lists(unit, cosine, needed, eligible.list_sizes)
            passed = int(index.sizes.take(lists).sum())
            if passed < eligible.ingested_count * _GATHER_COST:
                step = max(len(lists) * self._block * _SCAN_BLOCK // passed, 1)
                blocks = [lists[start : start + step] for start in range(0, len(lists), step)]
                # Most of a scan's cost is in collecting scores, so first ask only for good ones.
                for above in (floor, -np.inf):
                    scan = partial(self._scan, index, unit, cosine, eligible, above)
                    found = _until(deadline_ns, scan, blocks)
                    if found.partial or np.count_nonzero(found.scores > above) >= needed:
                        break
        rows, scores, cut_short = found or self._exactly(unit, cosine, eligible, deadline_ns)
        if "patch.rows" in self._arrays:
            patched_rows, patched_scores = self._patched(unit, cosine, eligible)
            rows = np.concatenate((rows, patched_rows))
            scores = np.concatenate((scores, patched_scores))
        if taken_count:
            scores[taken.take(rows)] = -np.inf
        if len(rows) > (wanted := shortlist(count)):
            rows = rows.take(scores.argpartition(-wanted)[-wanted:])
        return rows[~taken.take(rows)] if taken_count else rows, cut_short

    def _scan(
        self,
        index: Index,
        unit: Vectors,
        cosine: bool,
        eligible: Eligible,
        above: float,
        lists: Rows,
    ) -> Scored:
        if cosine:
            return index.scan(unit, lists, eligible.bitmap, above)
        least = above / self._longest if above > 0 else -np.inf
        rows, cosines = index.scan(unit, lists, eligible.bitmap, least)
        return rows, cosines * self._lengths.take(rows)

    def _exactly(self, unit: Vectors, cosine: bool, eligible: Eligible, deadline_ns: int) -> _Found:
        few, mask = eligible.ingested_count * _GATHER_COST < len(self._vectors), eligible.ingested

        def score(start: int) -> Scored:
            block = slice(start, start + self._block)
            if few:
                rows = eligible.ingested_rows[block]
                scores = self._vectors.take(rows, axis=0).dot(unit)
            else:
                scores = self._vectors[block].dot(unit)
                rows = np.arange(start, start + len(scores))
                if mask is not None:
                    rows, scores = rows[mask[block]], scores[mask[block]]
            return rows, scores / self._lengths.take(rows) if cosine else scores

        total = eligible.ingested_count if few else len(self._vectors)
        return _until(deadline_ns, score, range(0, total or 1, self._block))

    def _patched(self, unit: Vectors, cosine: bool, eligible: Eligible) -> Scored:
        rows, scores = self._arrays["patch.rows"], self._arrays["patch.vectors"][:-1].dot(unit)
        if cosine:
            scores /= self._lengths.take(rows)
        if eligible.mask is None:
            return rows, scores
        kept = eligible.mask.take(rows)
        return rows[kept], scores[kept]


def _until(deadline_ns: int, score: Callable[[_Block], Scored], blocks: Sequence[_Block]) -> _Found:
    """Score the first block, and as many more as time allows."""
    if len(blocks) == 1:
        return _Found(*score(blocks[0]), partial=False)
    scored, started = [], monotonic_ns()
    for block in blocks:
        scored.append(score(block))
        # Choosing among the scores takes about as long again as finding them did.
        if 2 * monotonic_ns() - started > deadline_ns:
            break
    rows, scores = map(np.concatenate, zip(*scored, strict=True))
    return _Found(rows, scores, partial=len(scored) < len(blocks))
