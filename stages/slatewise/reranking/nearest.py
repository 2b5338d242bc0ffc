"""Finds the earlier item that each item of a slate is most like."""

import numpy as np

from slatewise.contract.candidates import Candidates
from slatewise.contract.columns import Floats, Rows
from slatewise.kernels import Space, along, embed, forget_columns, jit, row_width, scale, space_of


def nearest(shown: Candidates, served: Candidates) -> list[tuple[str | None, float | None]]:
    """For each served item, the id of the earlier one with the highest cosine, and that cosine."""
    ids = served.ids + shown.ids
    items, cosines = _nearest(space_of(served, shown))
    return [
        (None, None) if item < 0 else (ids[item], cosine)
        for item, cosine in zip(items.tolist(), cosines.tolist(), strict=True)
    ]


@jit
def _nearest(space: Space) -> tuple[Rows, Floats]:
    n, everything = len(space.vectors), len(space.scales)
    items, cosines = np.full(n, -1), np.full(n, -np.inf)
    row = np.empty(row_width(space, 1), np.float32)
    for turn in range(everything):
        earlier = (n + turn) % everything  # those shown come first
        if not scale(space, earlier):
            continue
        forget_columns(space)
        embed(space, earlier, row)
        for item in range(earlier + 1 if earlier < n else 0, n):
            factor = scale(space, item)
            cosine = min(max(along(space, item, factor, row), -1.0), 1.0)
            if factor and cosine > cosines[item]:
                items[item], cosines[item] = earlier, cosine
    return items, cosines
