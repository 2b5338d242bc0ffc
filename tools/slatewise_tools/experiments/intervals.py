"""95% intervals in which the user, not the request, is the unit of evidence.

A statistic is kept as its value and each user's first-order share of its error (the delta method).
Sums and differences of statistics over the same list of users then get the right variance, whether
a user counts towards one of them or towards both.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from slatewise.contract.columns import Floats, Rows

LEVEL = 0.95


class Interval(NamedTuple):
    """An estimate and its bounds, which are NaN where the data give none."""

    value: float
    low: float
    high: float

    def show(self, form: str) -> str:
        """As `value [low, high]`, each under the format `form`."""
        value, low, high = ("n/a" if math.isnan(each) else format(each, form) for each in self)
        return value if math.isnan(self.low) else f"{value} [{low}, {high}]"


@dataclass(frozen=True)
class Statistic:
    """An estimate with what it takes to bound it."""

    value: float
    errors: Floats
    """One term for each user. Their squares sum to the variance."""
    users: int
    """How many users it rests on."""

    def __add__(self, other: Statistic) -> Statistic:
        users = min(self.users, other.users)
        return Statistic(self.value + other.value, self.errors + other.errors, users)

    def __sub__(self, other: Statistic) -> Statistic:
        return self + Statistic(-other.value, -other.errors, other.users)

    @property
    def variance(self) -> float:
        """The square of the standard error."""
        return float(np.square(self.errors).sum())

    @property
    def p_value(self) -> float:
        """The chance of a value at least this far from zero if zero is the truth."""
        if not self.variance:
            return 1.0 if self.value == 0 else math.nan
        return float(2 * special.stdtr(self.users - 1, -abs(self.value) / self.variance**0.5))

    def interval(self) -> Interval:
        """Student's interval."""
        margin = _critical(self.users) * self.variance**0.5
        return Interval(self.value, self.value - margin, self.value + margin)

    def share_interval(self) -> Interval:
        """Wilson's interval for a share: it stays within 0 to 1, and is not empty at either end."""
        share, z = self.value, _critical(self.users)
        trials = share * (1 - share) / self.variance if self.variance else max(self.users, 1)
        pull = z * z / trials
        centre = share + pull / 2
        margin = math.sqrt(pull * share * (1 - share) + pull * pull / 4)
        return Interval(share, max(centre - margin, 0) / (1 + pull), (centre + margin) / (1 + pull))


def ratio(tops: Floats, bottoms: Floats) -> Statistic:
    """Σ tops / Σ bottoms, from each user's own sums. A user whose bottom is 0 has no part in it."""
    users, total = int(np.count_nonzero(bottoms)), float(bottoms.sum())
    value = float(tops.sum()) / total if total else math.nan
    scale = math.sqrt(users / (users - 1)) / total if users > 1 else math.nan
    return Statistic(value, (tops - value * bottoms) * scale, users)


def quantile(values: Floats, owners: Rows, size: int, share: float) -> Statistic:
    """The `share` quantile of `values`, whose `owners` are among `size` users.

    Its error is that of the share below it, times the slope of the quantiles there (Woodruff).
    """
    if not len(values):
        return ratio(np.zeros(size), np.zeros(size))
    value = float(np.quantile(values, share))
    counts = np.bincount(owners, minlength=size).astype(np.float64)
    below = ratio(np.bincount(owners, values <= value, size).astype(np.float64), counts)
    margin = _critical(below.users) * below.variance**0.5
    if not margin > 0:
        return Statistic(value, below.errors, below.users)
    low, high = np.clip([share - margin, share + margin], 0, 1)
    slope = np.ptp(np.quantile(values, [low, high])) / (high - low)
    return Statistic(value, -slope * below.errors, below.users)


def sample_ratio_p_value(counts: Floats, weights: Floats) -> float:
    """The chance of counts at least this far from the weights, by Pearson's χ²."""
    expected = weights / weights.sum() * counts.sum()
    return float(special.chdtrc(len(counts) - 1, ((counts - expected) ** 2 / expected).sum()))


def _critical(users: int) -> float:
    return float(special.stdtrit(users - 1, (1 + LEVEL) / 2))
