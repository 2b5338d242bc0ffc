"""Checks stated probabilities against how often things happened."""

import numpy as np
from scipy import stats


def assert_frequent_as_stated(seen, stated, times):
    """An exact binomial test of each outcome, at 10⁻⁴ over all of them."""
    observed, chances = np.array([(seen[key], stated[key]) for key in seen]).T
    tails = np.minimum(
        stats.binom.cdf(observed, times, chances), stats.binom.sf(observed - 1, times, chances)
    )
    assert tails.min() > 1e-4 / len(seen)
