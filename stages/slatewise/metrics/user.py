"""What one user was shown over a period, set against what they knew before it."""

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from slatewise.contract.columns import Labels, Value
from slatewise.metrics.slate import labels_of, unit


def new_category_share(shown: Labels | Iterable[Value], known: Labels | Iterable[Value]) -> float:
    """Of the distinct categories `shown`, the share that no `known` item has. NaN if none shown."""
    offered = _distinct(shown)
    return len(offered - _distinct(known)) / len(offered) if offered else math.nan


def serendipity(shown: ArrayLike, liked: ArrayLike, known: ArrayLike) -> float:
    """The mean over the items `shown` of (whether it was `liked`) × (how unexpected it was).

    `shown` and `known` are vectors. Unexpectedness is 1 − the cosine with the nearest known item,
    within 0 to 1. Items without a vector are left out; NaN if either side then has none.
    """
    if not np.size(shown) or not np.size(known):
        return math.nan
    offered, before = unit(shown), unit(known)
    placed = offered.any(axis=1)
    if not placed.any() or not before.any():
        return math.nan
    nearest = offered[placed & np.asarray(liked, np.bool_)] @ before.T
    return float((1 - nearest.max(axis=1).clip(0, 1)).sum() / placed.sum())


def _distinct(categories: Labels | Iterable[Value]) -> set[str]:
    labels = labels_of(categories)
    return {labels.values[code] for code in np.unique(labels.codes).tolist() if code >= 0}
