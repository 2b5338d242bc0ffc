"""The design under rules, where one swap may rule out another.

The open slots are cut into as many runs, or lanes, as the most slots that one slate should
explore. Each item is dealt to one lane, and only to the slots there at which it keeps the rules
whatever the other lanes do. So the lanes draw independently: each explores with the same
probability, picks one of its slots evenly, and picks among that slot's items by weight. With one
lane, every single swap that keeps the rules can occur. O(n·k) time and memory.
"""

import math

import numpy as np
from numpy.typing import NDArray

import slatewise
from slatewise.kernels import Rules, jit, safe_swaps
from slatewise_plugins._selector import Floats, Rows


class Lanes:
    """Explores up to `wanted` of the `slots`. Raises `TimeoutError` at the deadline."""

    def __init__(
        self,
        scores: Floats,
        weights: Floats,
        slots: Rows,
        wanted: float,
        context: slatewise.Context,
        rules: Rules,
    ) -> None:
        self._slate, self._weights = scores[: context.k], weights
        self._lanes = _cut(slots, len(self._slate), min(math.ceil(wanted), len(slots)))
        self._safe, in_time = safe_swaps(rules, self._lanes, weights > 0, context.deadline_ns)
        if not in_time:
            raise TimeoutError
        self._totals, self._means, self._shares, self.most = _survey(
            self._safe, self._lanes, scores, weights
        )

    def expected_scores(self, count: float) -> Floats:
        """The expected score at each position when `count` slots are explored in expectation."""
        return self._slate + self._rate(count) * self._shares * (self._means - self._slate)

    def chances(self, count: float) -> Floats:
        """The probability that each candidate is explored at each position."""
        per_weight = self._rate(count) * self._shares / np.where(self._totals, self._totals, 1)
        return np.outer(per_weight, self._weights) * self._safe.T

    def draw(self, count: float, rng: np.random.Generator) -> tuple[Rows, Floats, float]:
        """A slate, its items' propensities and its own."""
        luck, rate = rng.random((self.most, 3)), self._rate(count)
        return _draw(self._safe, self._weights, self._totals, self._shares, rate, luck)

    def _rate(self, count: float) -> float:
        """The probability that a lane explores."""
        return count / (self.most or 1)


@jit
def _cut(slots: Rows, size: int, count: int) -> Rows:
    """The lane of each position, or −1."""
    lanes = np.full(size, -1)
    for at in range(len(slots) if count else 0):
        lanes[slots[at]] = at * count // len(slots)
    return lanes


@jit
def _survey(
    safe: NDArray[np.bool_], lanes: Rows, scores: Floats, weights: Floats
) -> tuple[Floats, Floats, Floats, int]:
    """By slot, its items' weight and mean score and its share of its lane; and the live lanes."""
    size = len(lanes)
    totals, means, shares = np.zeros(size), np.zeros(size), np.zeros(size)
    for item in range(len(weights)):
        for slot in range(size):
            weight = weights[item] if safe[item, slot] else 0.0
            totals[slot] += weight
            means[slot] += weight * scores[item]
    widths = np.zeros(size, np.int64)
    for slot in range(size):
        if totals[slot]:
            widths[lanes[slot]] += 1
    for slot in range(size):
        if totals[slot]:
            means[slot] /= totals[slot]
            shares[slot] = 1 / widths[lanes[slot]]
    return totals, means, shares, int(np.count_nonzero(widths))


@jit
def _draw(
    safe: NDArray[np.bool_],
    weights: Floats,
    totals: Floats,
    shares: Floats,
    rate: float,
    luck: Floats,
) -> tuple[Rows, Floats, float]:
    indices, propensities, chance = np.arange(len(shares)), 1 - rate * shares, 1.0
    slots, start = np.flatnonzero(shares), 0
    for lane in range(len(luck)):
        width = round(1 / shares[slots[start]])
        slot = slots[start + int(luck[lane, 1] * width)]
        start += width
        if luck[lane, 0] >= rate:
            chance *= 1 - rate
            continue
        left = luck[lane, 2] * totals[slot]
        for item in range(len(weights)):
            if safe[item, slot]:
                indices[slot], left = item, left - weights[item]
                if left < 0:
                    break
        propensities[slot] = rate / width * weights[indices[slot]] / totals[slot]
        chance *= propensities[slot]
    return indices, propensities, chance
