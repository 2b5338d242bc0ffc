"""How much each item is favoured. No weight is 0, so every item keeps some chance."""

import numpy as np

from slatewise.kernels import jit, packed
from slatewise_plugins._selector import Floats

_LOWEST_EXPONENT = -30.0


def by_score(scores: Floats, temperature: float) -> Floats:
    """exp(score / temperature), over scores scaled to run from 0 to 1."""
    halves = scores / 2  # whose range cannot overflow
    spread = float(halves.max() - halves.min())
    return _softmax(halves / (spread or 1.0), temperature)


def by_uncertainty(impressions: Floats, clicks: Floats, temperature: float) -> Floats:
    """bound^(1 / temperature), where the bound is an optimistic click rate.

    It is the mean plus two standard deviations of a Beta posterior, whose prior is worth one
    click at the rate of all these items together. An item never shown stands near three times
    that rate, and evidence moves it towards its own.
    """
    return _softmax(_log_bounds(packed(impressions, float), packed(clicks, float)), temperature)


def _softmax(values: Floats, temperature: float) -> Floats:
    exponents: Floats = np.maximum(values - values.max(), _LOWEST_EXPONENT * temperature)
    return np.exp(exponents / temperature)


@jit
def _log_bounds(impressions: Floats, clicks: Floats) -> Floats:
    # Counts are NaN where there is no stage to keep them. A click may outrun its impression.
    hits = np.fmax(clicks, 0.0)
    trials = np.fmax(impressions, hits)
    prior = (trials.sum() + 2) / (hits.sum() + 1)
    mean = (hits + 1) / (trials + prior)
    bounds: Floats = mean + 2 * np.sqrt(mean * (1 - mean) / (trials + prior + 1))
    return np.log(bounds)
