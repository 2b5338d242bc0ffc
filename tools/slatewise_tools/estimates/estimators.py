"""The estimators, over clicks r, importance weights w and a model's predictions q.

    IPS              mean of w·r
    self-normalised  Σ w·r / Σ w                 (Swaminathan and Joachims 2015)
    doubly robust    mean of E[w·q] + w·(r − q)  (Dudík, Langford and Li 2011)

E[w·q] is over all that the log might have shown, and so is the model's value for the target.
"""

from typing import NamedTuple

import numpy as np

from slatewise.contract.columns import Floats, Rows
from slatewise_tools.experiments.intervals import Statistic, ratio


class Terms(NamedTuple):
    """What slates add to each sum: one entry for each slate."""

    clicks: Floats
    weighted: Floats
    normaliser: Floats
    robust: Floats
    units: Floats
    """How many weights the slate has. The next two are their sum and their sum of squares."""
    weights: Floats
    squares: Floats

    @classmethod
    def of(
        cls,
        clicks: Floats,
        weights: Floats,
        predicted: Floats,
        expected: Floats | float,
        mean_weight: float = 1.0,
    ) -> Terms:
        """The first three have a row for each slate, and a column for each part that is weighed.

        `expected` is E[w·q] for the whole slate, and `mean_weight` is E[w] for one part of it.
        """
        return cls(
            clicks.sum(axis=1),
            (weights * clicks).sum(axis=1),
            weights.mean(axis=1) + (1 - mean_weight),
            expected + (weights * (clicks - predicted)).sum(axis=1),
            np.full(len(clicks), float(clicks.shape[1])),
            weights.sum(axis=1),
            np.square(weights).sum(axis=1),
        )

    @property
    def effective_sample_size(self) -> float:
        """(Σ w)² / Σ w²: how many unweighted observations would be as precise."""
        return float(self.weights.sum() ** 2 / (self.squares.sum() or 1))


def values(terms: Terms, owners: Rows) -> tuple[Statistic, dict[str, Statistic]]:
    """Clicks per slate in the log, and for the target by each estimator. `owners` are users."""

    def by_user(tops: Floats, bottoms: Floats) -> Statistic:
        sums = (np.bincount(owners, each).astype(np.float64) for each in (tops, bottoms))
        return ratio(*sums)

    slates = np.ones(len(owners))
    return by_user(terms.clicks, slates), {
        "IPS": by_user(terms.weighted, slates),
        "self-normalised": by_user(terms.weighted, terms.normaliser),
        "doubly robust": by_user(terms.robust, slates),
    }
