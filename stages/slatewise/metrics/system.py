"""How impressions spread over the catalogue. Both measures take one count for every item."""

import math

import numpy as np
from numpy.typing import ArrayLike


def coverage(impressions: ArrayLike) -> float:
    """The share of items that were shown at all. NaN with no items."""
    counts = np.asarray(impressions)
    return int(np.count_nonzero(counts)) / len(counts) if len(counts) else math.nan


def gini(impressions: ArrayLike) -> float:
    """Σᵢ Σⱼ |xᵢ − xⱼ| / (2n·Σx): 0 if all n items are shown equally, 1 − 1/n if only one is.

    Items never shown must be there as zeros. NaN if nothing was shown.
    """
    counts = np.sort(np.asarray(impressions, np.float64))
    n, total = len(counts), counts.sum()
    return float((2 * np.arange(n) + 1 - n) @ counts / (n * total)) if total else math.nan
