"""Finds the items nearest to a vector, by the index or exactly, whichever is less work."""

from mmap import PAGESIZE
from time import monotonic_ns

import numpy as np

from slatewise.catalog import Catalog
from slatewise.contract.columns import Rows, Vectors, frozen
from slatewise.contract.context import NO_DEADLINE
from slatewise.kernels import packed
from slatewise.retrieval.eligible import Eligible
from slatewise.retrieval.hits import Hits, best, scored, without
from slatewise.retrieval.index import FILE, Index, shortlist


class Search:
    """Nearest-neighbour search over one version of the catalogue."""

    def __init__(self, catalog: Catalog) -> None:
        arrays, vectors = catalog.arrays, catalog.arrays["items.vectors"]
        self._stored = (
            vectors,
            arrays["items.lengths"],
            arrays.get("patch.slots", frozen(np.empty(0, np.int32))),
            arrays.get("patch.vectors", vectors),
        )
        self.index = Index(catalog.folder, arrays) if FILE in catalog.manifest.files else None
        vectors.reshape(-1)[:: PAGESIZE // 4].sum()  # so that no request waits for a page
        if self.index:
            self.index.warm()

    def score(
        self, rows: Rows, unit: Vectors, cosine: bool, deadline_ns: int = NO_DEADLINE
    ) -> Hits:
        """The exact hits of `rows`, or of as many as time allows."""
        return scored(packed(rows, np.int64), unit, cosine, *self._stored, deadline_ns)

    def nearest(
        self,
        unit: Vectors,
        cosine: bool,
        count: int,
        eligible: Eligible,
        taken: Rows,
        deadline_ns: int,
    ) -> tuple[Hits, bool]:
        """The best `count` that are not `taken`, exact and in order; and whether time ran out."""
        index, wanted = eligible.index, shortlist(count)
        searches = index.searches(unit, cosine, count, len(taken), deadline_ns) if index else ()
        for hits, cut_short in searches:
            hits = _best_free(hits, wanted, taken)
            if cut_short or len(hits) >= count:
                if len(eligible.patched):
                    hits = np.concatenate((hits, free(eligible.patched, taken)))
                hits = self.score(hits, unit, cosine)
                break
        else:
            # Choosing among the scores takes up to a third as long again as finding them did.
            deadline_ns -= (deadline_ns - monotonic_ns()) // 4
            hits = self.score(eligible.rows, unit, cosine, deadline_ns)
            cut_short = len(hits) < len(eligible.rows)
            hits = _best_free(hits, count, taken)
        hits.sort()
        return hits[:count], cut_short


def free(rows: Rows, taken: Rows) -> Rows:
    """The rows or hits that are not `taken`, in order."""
    return without(packed(rows, np.int64), packed(taken, np.int64)) if len(taken) else rows


def _best_free(hits: Hits, count: int, taken: Rows) -> Hits:
    return best(free(best(hits, count + len(taken)), taken), count)
