"""Builds the index, and tunes it until its recall, as measured, is high enough."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from slatewise.contract.columns import Rows, Vectors
from slatewise.retrieval.index import COUNTS, FILE, Index, ranked, shortlist
from slatewise_tools.ingest.versions import Draft

RECALL = 0.95
_AIM = 0.965
"""Tuning aims higher, to leave room for compression and for the luck of the sample."""
_EXACT_UP_TO = 1_000_000
"""Numbers in all vectors: up to here exact search is as quick as an index."""
_CHECKED_COUNTS = (100, 500, 2_000)
_QUERIES = 96
_CHUNK = 16_384
_ARRAYS = ("index.lists", "index.sizes", "index.means", "index.spreads", "index.margins")


def lengths_of(vectors: Vectors) -> Vectors:
    """Euclidean lengths, with 1 for a missing vector so that they can always divide."""
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    return np.where(lengths > 0, lengths, 1)


def save_index(
    draft: Draft, vectors: Vectors, user_vectors: Vectors, progress: Callable[[str], object]
) -> None:
    """Add an index to the draft, unless exact search is as quick or no index is accurate enough."""
    rows = np.flatnonzero(vectors.any(axis=1))
    if len(rows) * vectors.shape[1] <= _EXACT_UP_TO or len(rows) < 2 * _CHECKED_COUNTS[-1]:
        return
    progress(f"Clustering {len(rows):,} vectors")
    build = _Build(vectors, rows)
    progress("Tuning the index")
    tuning, checking = build.queries(user_vectors), build.queries(user_vectors)
    margins = np.zeros((2, len(COUNTS)), np.float32)
    for cosine, queries in tuning:
        margins[int(cosine)] = np.maximum(margins[int(cosine)], build.margins(queries, cosine))
    for name, array in zip(
        _ARRAYS, (build.lists, build.sizes, build.means, build.spreads), strict=False
    ):
        draft.save(name, array)
    for codes, widening in (("8bit", 0.0), ("8bit", 0.3), ("fp16", 0.3), ("fp16", 1.0)):
        draft.drop(FILE)
        build.write(str(draft.folder / FILE), codes)
        draft.save("index.margins", margins + widening)
        index = Index(draft.folder, {name: draft.load(name) for name in _ARRAYS})
        recalls = np.min([build.recalls(index, *kind) for kind in checking], axis=0)
        if recalls.min() >= RECALL:
            draft.record(FILE)
            draft.manifest.recall = dict(zip(_CHECKED_COUNTS, recalls.tolist(), strict=True))
            return
    for name in (FILE, *(f"{name}.npy" for name in _ARRAYS)):
        draft.drop(name)


class _Build:
    """The division of the vectors at `rows` into lists. No copy of all vectors is ever made."""

    def __init__(self, vectors: Vectors, rows: Rows) -> None:
        import faiss

        self._vectors, self._rows, self._lengths = vectors, rows, lengths_of(vectors)
        self._rng = np.random.default_rng(0)
        self._typical = np.median(self._lengths[rows])
        count, dimension = int(2 * len(rows) ** 0.5), vectors.shape[1]
        self._sample = np.sort(self._rng.permutation(rows)[: 48 * count])
        kmeans = faiss.Kmeans(dimension + 1, count, niter=12, min_points_per_centroid=1)
        kmeans.train(self._features(self._sample))
        self.lists = np.full(len(vectors), count, np.int32)
        """Each row's list; one past the last for a row with no vector."""
        for chunk in self._chunks():
            self.lists[chunk] = kmeans.assign(self._features(chunk))[1]
        self.sizes = np.bincount(self.lists[rows], minlength=count)
        self.means = np.zeros((2, count, dimension), np.float32)
        self.spreads = np.ones((2, count), np.float32)
        by_list = np.split(np.argsort(self.lists, kind="stable"), self.sizes.cumsum())
        for at in np.flatnonzero(self.sizes):
            for kind, members in enumerate((vectors[by_list[at]], self._units(by_list[at]))):
                self.means[kind, at] = members.mean(axis=0)
                spread = np.sqrt(members.var(axis=0).mean())
                self.spreads[kind, at] = max(spread, 1e-4 * abs(members).max())

    def write(self, path: str, codes: str) -> None:
        """Write the lists as a FAISS index."""
        import faiss

        dimension, kind = self._vectors.shape[1], getattr(faiss.ScalarQuantizer, f"QT_{codes}")
        centres = faiss.IndexFlatIP(dimension)
        centres.add(self.means[1])
        index = faiss.IndexIVFScalarQuantizer(
            centres, dimension, len(self.sizes), kind, faiss.METRIC_INNER_PRODUCT, False
        )
        index.train(self._units(self._sample))
        for chunk in self._chunks():
            arrays = self._units(chunk), chunk, self.lists[chunk].astype(np.int64)
            index.add_core(len(chunk), *map(faiss.swig_ptr, arrays))
        faiss.write_index(index, path)

    def queries(self, user_vectors: Vectors) -> list[tuple[bool, Vectors]]:
        """Unit vectors of each kind that requests bring: items, short histories and users."""
        drawn = self._units(self._rng.choice(self._rows, 4 * _QUERIES)).reshape(4, _QUERIES, -1)
        kinds = [(True, drawn[0]), (False, drawn[0]), (False, drawn[1:].sum(axis=0))]
        if len(known := np.flatnonzero(user_vectors.any(axis=1))):
            kinds.append((False, user_vectors[self._rng.choice(known, _QUERIES)]))
        return [(cosine, queries / lengths_of(queries)[:, None]) for cosine, queries in kinds]

    def margins(self, queries: Vectors, cosine: bool) -> Vectors:
        """For each of `COUNTS`, the margin that reaches the lists of enough true neighbours."""
        needed: list[list[Vectors]] = [[] for _ in COUNTS]
        for unit, _, best in self._exact(queries, cosine, COUNTS[-1]):
            centres = self.means[int(cosine)].dot(unit)
            bars = ranked(centres, self.sizes, COUNTS)[1]
            for each, count, bar in zip(needed, COUNTS, bars, strict=True):
                each.append(((bar - centres) / self.spreads[int(cosine)])[self.lists[best[:count]]])
        margins = [max(np.quantile(np.concatenate(each), _AIM), 0) for each in needed]
        # A count between two that are stored uses the margin of the lower.
        return np.maximum(margins, margins[1:] + margins[-1:])

    def recalls(self, index: Index, cosine: bool, queries: Vectors) -> Any:
        """The share of the exact best that the index finds, for each of `_CHECKED_COUNTS`."""
        shares = []
        for unit, exact, best in self._exact(queries, cosine, _CHECKED_COUNTS[-1]):
            for count in _CHECKED_COUNTS:
                lists, _ = index.lists(unit, cosine, count, self.sizes)
                rows, scores = index.scan(unit, lists, None)
                scores *= 1 if cosine else self._lengths[rows]
                found = exact[rows[scores.argsort()[-shortlist(count) :]]]
                shares.append(min(np.count_nonzero(found >= exact[best[count - 1]]) / count, 1))
        return np.reshape(shares, (len(queries), -1)).mean(axis=0)

    def _exact(
        self, queries: Vectors, cosine: bool, count: int
    ) -> Iterator[tuple[Vectors, Vectors, Rows]]:
        """Each query, its score for every row, and its best rows in order."""
        count, missing = min(count, len(self._rows)), np.flatnonzero(self.lists == len(self.sizes))
        for batch in np.array_split(queries, len(queries) // 8):
            for unit, scores in zip(batch, batch @ self._vectors.T, strict=True):
                if cosine:
                    scores /= self._lengths
                scores[missing] = -np.inf
                best = scores.argpartition(-count)[-count:]
                yield unit, scores, best[scores[best].argsort()[::-1]]

    def _chunks(self) -> list[Rows]:
        return np.array_split(self._rows, -(-len(self._rows) // _CHUNK))

    def _units(self, rows: Rows) -> Vectors:
        return self._vectors[rows] / self._lengths[rows, None]

    def _features(self, rows: Rows) -> Vectors:
        """Direction and length both decide a list, so that it suits cosines and dot products."""
        size = np.log(np.maximum(self._lengths[rows] / self._typical, 0.25))
        return np.column_stack((self._units(rows), size / 2))
