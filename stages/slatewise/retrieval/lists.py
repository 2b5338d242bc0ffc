"""Chooses the lists of an inverted file that one query should scan.

The scores in list l are taken as normal, with a mean μₗ, the query's product with the list's mean
vector, and a spread σₗ. If the list has nₗ eligible items, the score τ that `count` items exceed
solves Σ nₗ·Q((τ − μₗ)/σₗ) = count, where Q is the normal tail. Lists are left out, the least likely
first, for as long as few of those items are expected in them. So a query between clusters, or a
filter that empties the nearest lists, widens the search by itself, where a fixed number of probes
would lose recall. It costs O(lists · d).
"""

import numpy as np

from slatewise.contract.columns import Rows, Vectors
from slatewise.kernels import inner, jit, summing
from slatewise.retrieval.hits import product

_HALVINGS = 14
_FAR = 6.0
"""No item is expected this many spreads from its list's mean."""


@jit
def chances(
    unit: Vectors, means: Vectors, spreads: Vectors, sizes: Vectors, count: int
) -> tuple[Vectors, float, float]:
    """For each list, the chance that an item of it is among the best `count`. Also τ, and the
    mean σ of those items' lists."""
    centres, chance = np.empty_like(spreads), np.empty_like(spreads)
    low, high = np.inf, -np.inf
    for at in range(len(centres)):
        centres[at] = product(means, at, unit)
        low = min(low, centres[at] - _FAR * spreads[at])
        high = max(high, centres[at] + _FAR * spreads[at])
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        if _expected(np.float32(middle), centres, spreads, sizes, chance) >= count:
            low = middle
        else:
            high = middle
    expected = _expected(np.float32(low), centres, spreads, sizes, chance)
    return chance, low, np.float64(_weighted(spreads, sizes, chance) / expected)


@jit
def likeliest(
    chance: Vectors, sizes: Vectors, missed: float, held: Rows, longest: Vectors
) -> tuple[Rows, int, float]:
    """The fewest lists outside which at most `missed` of the best are expected.

    Also how many items they hold, eligible or not, and the length of their longest vector.
    """
    low, high = -24.0, 0.0  # logarithms of the least chance that is scanned
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        if _expected_below(np.float32(np.exp(middle)), chance, sizes) <= missed:
            low = middle
        else:
            high = middle
    lists, least = np.empty(len(chance), np.int64), np.float32(np.exp(low))
    chosen, items, length = 0, 0, 0.0
    for at in range(len(chance)):
        if chance[at] >= least and sizes[at]:
            lists[chosen] = at
            chosen, items, length = chosen + 1, items + held[at], max(length, longest[at])
    return lists[:chosen], items, length


@summing
def _expected(
    bar: np.float32, centres: Vectors, spreads: Vectors, sizes: Vectors, chance: Vectors
) -> np.float32:
    total = np.float32(0)
    for at in range(len(centres)):
        chance[at] = _tail((bar - centres[at]) / spreads[at])
        total += sizes[at] * chance[at]
    return total


@summing
def _expected_below(least: np.float32, chance: Vectors, sizes: Vectors) -> np.float32:
    total = np.float32(0)
    for at in range(len(chance)):
        total += sizes[at] * (chance[at] if chance[at] < least else np.float32(0))
    return total


@summing
def _weighted(spreads: Vectors, sizes: Vectors, chance: Vectors) -> np.float32:
    total = np.float32(0)
    for at in range(len(chance)):
        total += sizes[at] * chance[at] * spreads[at]
    return total


@inner
def _tail(z: np.float32) -> np.float32:
    """Q(z), after Abramowitz and Stegun 26.2.18. It is held above e⁻²⁴: no list is ruled out."""
    single = np.float32
    x = min(abs(z), single(10))
    root = single(1) + x * (single(0.196854) + x * (single(0.115194) + x * x * single(0.0196)))
    tail = single(0.5) / ((root * root) * (root * root))
    return tail if z > 0 else single(1) - tail
