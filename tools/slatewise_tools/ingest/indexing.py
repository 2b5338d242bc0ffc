"""Builds the index, and tunes it until its recall, as measured, is high enough."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from slatewise.contract.columns import Rows, Vectors, frozen
from slatewise.contract.context import NO_DEADLINE
from slatewise.retrieval.hits import best, unpacked
from slatewise.retrieval.index import COUNTS, FILE, Index, shortlist
from slatewise.retrieval.lists import chances
from slatewise_tools.ingest.tables import return_memory
from slatewise_tools.ingest.versions import Draft

RECALL = 0.95
_AIM = 0.965
"""Tuning aims higher, to leave room for compression and for the luck of the sample."""
_EXACT_UP_TO = 1_000_000
"""Numbers in all vectors: up to here exact search is as quick as an index."""
_CHECKED_COUNTS = (100, 500, 2_000)
_QUERIES = 96
_BATCH = 2
_CHUNK = 16_384
_ARRAYS = ("lists", "sizes", "means", "spreads", "longest", "tuning")


def lengths_of(vectors: Vectors) -> Vectors:
    """Euclidean lengths, with 1 for a missing vector so that they can always divide."""
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    return np.where(lengths > 0, lengths, 1)


def save_index(draft: Draft, progress: Callable[[str], object]) -> None:
    """Add an index to the draft, unless exact search is as quick or no index is accurate enough."""
    return_memory()
    vectors, user_vectors = (draft.load(f"{table}.vectors")[:-1] for table in ("items", "users"))
    rows = np.flatnonzero(vectors.any(axis=1))
    if len(rows) * vectors.shape[1] <= _EXACT_UP_TO or len(rows) < 2 * _CHECKED_COUNTS[-1]:
        return
    progress(f"Clustering {len(rows):,} vectors")
    build = _Build(vectors, draft.load("items.lengths")[:-1], rows)
    return_memory()
    progress("Tuning the index")
    tuning, checking = build.queries(user_vectors), build.queries(user_vectors)
    tuned = [(cosine, build.tuning(queries, cosine)) for cosine, queries in tuning]
    missed, drops = np.empty((2, 2, len(COUNTS)))
    for cosine in (0, 1):  # for the hardest kind of query
        shares, depths = zip(*(each for kind, each in tuned if kind == cosine), strict=True)
        missed[cosine], drops[cosine] = np.min(shares, axis=0), np.max(depths, axis=0)
    for name in _ARRAYS[:-1]:
        draft.save(f"index.{name}", getattr(build, name))
    for codes, care in (("8bit", 1), ("8bit", 2), ("fp16", 2), ("fp16", 20)):
        draft.drop(FILE)
        build.write(str(draft.folder / FILE), codes)
        return_memory()
        draft.save("index.tuning", np.stack((missed / care, drops), axis=2))
        names = ("items.lengths", *(f"index.{name}" for name in _ARRAYS))
        index = Index(draft.folder, {name: draft.load(name) for name in names})
        recalls = np.min([build.recalls(index, *kind) for kind in checking], axis=0)
        del index
        if recalls.min() >= RECALL:
            draft.record(FILE)
            draft.manifest.recall = dict(zip(_CHECKED_COUNTS, recalls.tolist(), strict=True))
            return
    for name in (FILE, *(f"index.{name}.npy" for name in _ARRAYS)):
        draft.drop(name)


class _Build:
    """The division of the vectors at `rows` into lists. No copy of all vectors is ever made."""

    def __init__(self, vectors: Vectors, lengths: Vectors, rows: Rows) -> None:
        import faiss

        self._vectors, self._rows, self._lengths = vectors, rows, lengths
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
        self.longest = np.zeros(count, np.float32)
        for at, listed in self._by_list():
            self.longest[at] = self._lengths[listed].max()
            for kind, members in enumerate((vectors[listed], self._units(listed))):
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
        for at, listed in self._by_list():  # whole, as a list that grew would hold spare room
            arrays = listed, index.sq.compute_codes(self._units(listed))
            index.invlists.add_entries(at, len(listed), *map(faiss.swig_ptr, arrays))
        index.ntotal = len(self._rows)
        faiss.write_index(index, path)

    def queries(self, user_vectors: Vectors) -> list[tuple[bool, Vectors]]:
        """Unit vectors of each kind that requests bring: items, short histories and users."""
        drawn = self._units(self._rng.choice(self._rows, 4 * _QUERIES)).reshape(4, _QUERIES, -1)
        kinds = [(True, drawn[0]), (False, drawn[0]), (False, drawn[1:].sum(axis=0))]
        if len(known := np.flatnonzero(user_vectors.any(axis=1))):
            kinds.append((False, user_vectors[self._rng.choice(known, _QUERIES)]))
        return [(cosine, queries / lengths_of(queries)[:, None]) for cosine, queries in kinds]

    def tuning(self, queries: Vectors, cosine: bool) -> tuple[Vectors, Vectors]:
        """For each of `COUNTS`: the share of the best that the lists left out may be expected to
        hold, and how many spreads below τ the last of the best may lie."""
        sizes = frozen(self.sizes.astype(np.float32))
        statistics = frozen(self.means[int(cosine)]), frozen(self.spreads[int(cosine)]), sizes
        lost: list[list[Vectors]] = [[] for _ in COUNTS]
        drops = []
        for unit, exact, top in self._exact(queries, cosine, COUNTS[-1]):
            for each, count in zip(lost, COUNTS, strict=True):
                chance, bar, spread = chances(unit, *statistics, len(rows := top[:count]))
                order, beyond = chance.argsort(), np.empty_like(chance)
                beyond[order] = (sizes * chance)[order].cumsum() / len(rows)
                each.append(beyond[self.lists[rows[:: 1 + count // 1_000]]])
                # The lists that are left out hold a few of the best, so others must move up.
                drops.append((bar - exact[top[: count + count // 12][-1]]) / spread)
        missed = np.array([np.quantile(np.concatenate(each), 1 - _AIM) for each in lost])
        deep = np.quantile(np.reshape(drops, (len(queries), -1)), 0.95, axis=0) + 0.05
        # A count between two that are stored is searched as the lower, so that suits both.
        following = np.minimum(np.arange(len(COUNTS)) + 1, len(COUNTS) - 1)
        return np.minimum(missed, missed[following]), np.maximum(deep, deep[following])

    def recalls(self, index: Index, cosine: bool, queries: Vectors) -> Any:
        """The share of the exact best that the index finds, for each of `_CHECKED_COUNTS`."""
        shares = np.ones((len(queries), len(_CHECKED_COUNTS)))
        answers = self._exact(queries, cosine, _CHECKED_COUNTS[-1])
        for each, (unit, exact, top) in zip(shares, answers, strict=True):
            for at, count in enumerate(_CHECKED_COUNTS):
                for hits, _ in index.searches(unit, cosine, count, 0, NO_DEADLINE):
                    if len(hits) >= count:
                        rows, _ = unpacked(best(hits, shortlist(count)), 1.0)
                        each[at] = min((exact[rows] >= exact[top[count - 1]]).sum() / count, 1)
                        break
        return shares.mean(axis=0)

    def _exact(
        self, queries: Vectors, cosine: bool, count: int
    ) -> Iterator[tuple[Vectors, Vectors, Rows]]:
        """Each query, its score for every row, and its best rows in order."""
        count, missing = min(count, len(self._rows)), np.flatnonzero(self.lists == len(self.sizes))
        room = np.empty((_BATCH, len(self._vectors)), np.float32)
        for batch in np.split(queries, len(queries) // _BATCH):
            for unit, scores in zip(batch, np.matmul(batch, self._vectors.T, room), strict=True):
                if cosine:
                    scores /= self._lengths
                scores[missing] = -np.inf
                top = scores.argpartition(-count)[-count:]
                yield unit, scores, top[scores[top].argsort()[::-1]]

    def _by_list(self) -> list[tuple[int, Rows]]:
        """The number and the rows of each list that has any."""
        parts = np.split(np.argsort(self.lists, kind="stable"), self.sizes.cumsum())
        return [(at, rows) for at, rows in enumerate(parts[:-1]) if len(rows)]

    def _chunks(self) -> list[Rows]:
        return np.array_split(self._rows, -(-len(self._rows) // _CHUNK))

    def _units(self, rows: Rows) -> Vectors:
        return self._vectors[rows] / self._lengths[rows, None]

    def _features(self, rows: Rows) -> Vectors:
        """Direction and length both decide a list, so that it suits cosines and dot products."""
        size = np.log(np.maximum(self._lengths[rows] / self._typical, 0.25))
        return np.column_stack((self._units(rows), size / 2))
