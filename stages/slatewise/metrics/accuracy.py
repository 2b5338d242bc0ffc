"""How well a slate foresaw what its user went on to like. Relevance is yes or no."""

import math
from collections.abc import Collection, Hashable, Sequence

from slatewise.metrics.relevance import discounts


def recall(slate: Sequence[Hashable], liked: Collection[Hashable]) -> float:
    """The share of the `liked` items that the slate holds. NaN if there are none."""
    wanted = frozenset(liked)
    return len(wanted.intersection(slate)) / len(wanted) if wanted else math.nan


def ndcg(slate: Sequence[Hashable], liked: Collection[Hashable], k: int | None = None) -> float:
    """The discounted hits among the first k, over the most that any k items could reach.

    k is the slate's length unless given; give it so that a short slate pays for its empty
    positions. A repeated item counts once. NaN if nothing was liked.
    """
    wanted, k = frozenset(liked), len(slate) if k is None else k
    if not wanted or not k:
        return math.nan
    weights, items = discounts(k).tolist(), list(slate)[:k]
    gained = math.fsum(weights[items.index(item)] for item in wanted.intersection(items))
    return gained / math.fsum(weights[: len(wanted)])
