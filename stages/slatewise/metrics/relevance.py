"""The one definition of relevance given up."""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from slatewise.contract.columns import Floats, frozen


@lru_cache(maxsize=256)
def discounts(k: int) -> Floats:
    """The weight of each of k positions: 1 / log₂(position + 1), from position 1."""
    return frozen(1 / np.log2(np.arange(k) + 2.0))


def relevance_loss(scores: ArrayLike, reference: ArrayLike) -> float:
    """The share of the `reference` slate's relevance that a slate with these `scores` gives up.

    loss = Σ wᵢ·(rᵢ − sᵢ) / Σ wᵢ·|rᵢ|, with the position weights w of `discounts`.

    Only the two slates enter, so no other candidate can change it. Dividing by magnitudes keeps
    a worse slate's loss positive for logits and negative scores. It is linear in `scores`, so the
    loss of expected scores is the expected loss. A position left empty loses |rᵢ|.
    """
    best = np.asarray(reference, np.float64)
    kept = np.asarray(scores, np.float64)[: len(best)]
    weights, size = discounts(len(best)), np.abs(best)
    gaps = size.copy()
    gaps[: len(kept)] = best[: len(kept)] - kept
    lost, whole = float(weights @ gaps), float(weights @ size)
    if whole == 0:
        return math.inf if lost > 0 else 0.0
    return lost / whole
