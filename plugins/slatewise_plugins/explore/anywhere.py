"""The design when any item may take any open slot.

The number m of slots is the expected count, rounded up or down at random. The m items are a
conditional Poisson sample: a set's probability is proportional to the product of its weights,
which with equal weights is simple random sampling. They take m of the slots in random order.

With eₘ(i) the sum of those products over all m-sets of the items from i on, and r = eₘ / eₘ₋₁,
a scan that still needs m items takes item i with probability wᵢ / (wᵢ + rₘ(i + 1)). The ratios,
unlike the sums, neither overflow nor underflow. O(n·m) time and memory.
"""

import math

import numpy as np

import slatewise
from slatewise.kernels import expired, jit
from slatewise_plugins._selector import Floats, Rows

_CLOCK_EVERY = 128


class Anywhere:
    """Explores up to `wanted` of the `slots`. Raises `TimeoutError` at the deadline."""

    def __init__(
        self,
        scores: Floats,
        weights: Floats,
        slots: Rows,
        wanted: float,
        context: slatewise.Context,
    ) -> None:
        self.most = min(math.ceil(wanted), len(slots), int(np.count_nonzero(weights)))
        """The most slots that one slate can have explored."""
        self._slate, self._weights, self._slots = scores[: context.k], weights, slots
        self._ratios, self._totals = _ratios(scores, weights, self.most, context.deadline_ns)
        if not len(self._totals):
            raise TimeoutError

    def expected_scores(self, count: float) -> Floats:
        """The expected score at each position when `count` slots are explored in expectation."""
        expected, slots = self._slate.copy(), self._slots
        if count:
            drawn = np.interp(count, np.arange(self.most + 1), self._totals)
            expected[slots] += (drawn - count * expected[slots]) / len(slots)
        return expected

    def chances(self, count: float) -> Floats:
        """The probability that each candidate is explored at each position."""
        chances = np.zeros((len(self._slate), len(self._weights)))
        if count:
            inclusion = _inclusion(self._ratios, self._weights, float(count))
            chances[self._slots] = inclusion / len(self._slots)
        return chances

    def draw(self, count: float, rng: np.random.Generator) -> tuple[Rows, Floats, float]:
        """A slate, its items' propensities and its own."""
        luck = rng.random((2, self.most + 1))
        return _draw(self._ratios, self._weights, self._slots, len(self._slate), float(count), luck)


@jit
def _ratios(scores: Floats, weights: Floats, most: int, deadline_ns: int) -> tuple[Floats, Floats]:
    """rₘ(i + 1) by item and m, and the expected total score of m items; empty if time ran out."""
    ratios = np.empty((len(weights), most + 1))
    ratio, totals = np.zeros(most + 1), np.zeros(most + 1)
    ratio[0] = np.inf
    for item in range(len(weights) - 1, -1, -1):
        if item % _CLOCK_EVERY == 0 and expired(deadline_ns):
            return ratios, totals[:0]
        weight = weights[item]
        for m in range(most, 0, -1) if weight else range(0, 0, -1):
            ratios[item, m] = ratio[m]
            taken = weight / (weight + ratio[m])
            totals[m] += taken * (scores[item] + totals[m - 1] - totals[m])
            ratio[m] = (ratio[m] + weight) / (1 + weight / ratio[m - 1])
    return ratios, totals


@jit
def _inclusion(ratios: Floats, weights: Floats, count: float) -> Floats:
    """The probability that each item is drawn."""
    needs = np.zeros(ratios.shape[1] + 1)  # the chance that the scan still needs so many
    fewer = int(count)
    needs[fewer], needs[fewer + 1] = 1 - (count - fewer), count - fewer
    inclusion = np.zeros(len(weights))
    for item in range(len(weights)):
        weight = weights[item]
        for m in range(1, math.ceil(count) + 1 if weight else 0):
            part = needs[m] / (weight + ratios[item, m])
            inclusion[item] += part * weight
            needs[m - 1] += part * weight
            needs[m] = part * ratios[item, m]
    return inclusion


@jit
def _draw(
    ratios: Floats, weights: Floats, slots: Rows, size: int, count: float, luck: Floats
) -> tuple[Rows, Floats, float]:
    indices, propensities = np.arange(size), np.ones(size)
    for slot in slots:
        propensities[slot] = 1 - count / len(slots)
    inclusion, unused = _inclusion(ratios, weights, count), slots.copy()
    m, extra = int(count), count - int(count)
    chance = extra if luck[0, 0] < extra else 1 - extra
    m += luck[0, 0] < extra
    left, passed = len(slots), 1.0
    for item in range(len(weights)):
        if m == 0:
            break
        weight = weights[item]
        if weight == 0:
            continue
        # One number decides how far the scan goes to its next item.
        reached = passed
        passed *= ratios[item, m] / (weight + ratios[item, m])
        if luck[0, m] >= passed:
            chance *= reached * weight / (weight + ratios[item, m]) / left
            at = int(luck[1, m] * left)
            indices[unused[at]] = item
            propensities[unused[at]] = min(inclusion[item] / len(slots), 1.0)
            m, left, passed = m - 1, left - 1, 1.0
            unused[at] = unused[left]
    return indices, propensities, min(chance, 1.0)
