"""Calibrated recommendation (Steck 2018): a slate with the user's own mix of categories.

    gain(i) = (1 − diversity)·score(i) − diversity·KL(p ‖ (1 − α)·q + α·p)

p is the mix of the user's history, by its weights, and q that of the earlier items and i. An item
divides itself equally among its categories. α is `smoothing`. Picking by this gain is greedy on
Steck's objective, whose λ is `diversity`. At most O(n·k) time for each category that an item has.
"""

import math
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field

import slatewise
from slatewise.kernels import Selection, drive, inner, jit, label_codes, packed, select
from slatewise_plugins._selector import Codes, Diversity, Floats, Selector, TradeOff, weigh


class Calibrated(Selector):
    """Give each of the user's interests its share of the slate."""

    class Config(TradeOff):
        diversity: Diversity = 0.5
        """From 0, which is score order, to 1, which is calibration alone."""
        attribute: str = "category"
        """The attribute whose mix is matched."""
        smoothing: slatewise.Tunable[Annotated[float, Field(ge=1e-9, lt=1)]] = 0.01
        """Keeps the cost of a category that the slate lacks finite."""

    config: Config

    def needs(self) -> slatewise.Needs:
        return slatewise.Needs((self.config.attribute,), vectors=False)

    def rerank(
        self, candidates: slatewise.Candidates, context: slatewise.Context
    ) -> slatewise.Slate:
        config = self.config
        codes, count = label_codes((config.attribute,), candidates, context.shown, context.history)
        mix = _mix(codes, count, packed(context.history.scores, np.float64))
        known, minmax = mix.any(), config.score_scaling == "minmax"
        diversity = config.diversity if known else 0.0
        shown = len(context.shown)
        slate = select(
            _calibrated, candidates, context, codes, shown, mix, diversity, config.smoothing, minmax
        )
        if not known:
            slate.note = f"no history of {config.attribute} to match, so score order"
        return slate


class _State(NamedTuple):
    bounds: Floats
    relevance: Floats
    codes: Codes
    target: Floats
    held: Floats
    """How much of each category the earlier items hold."""
    totals: Floats
    """The slate's length with one more item, and its divergence if that item matched nothing."""
    diversity: float
    smoothing: float


@inner
def _share(codes: Codes, item: int) -> float:
    count = 0
    for slot in range(codes.shape[1]):
        count += codes[item, slot] >= 0
    return 1 / max(count, 1)


@inner
def _add(codes: Codes, item: int, weight: float, mix: Floats) -> None:
    share = weight * _share(codes, item)
    for slot in range(codes.shape[1]):
        if codes[item, slot] >= 0:
            mix[codes[item, slot]] += share


@jit
def _mix(codes: Codes, count: int, weights: Floats) -> Floats:
    """The mix of the history, whose items are the last of `codes`."""
    mix, total = np.zeros(count), 0.0
    for item in range(len(weights)):
        _add(codes, len(codes) - len(weights) + item, max(weights[item], 0.0), mix)
    for category in range(count):
        total += mix[category]
    for category in range(count if total else 0):
        mix[category] /= total
    return mix


@inner
def _smoothed(state: _State, category: int, more: float) -> float:
    share = (state.held[category] + more) / state.totals[0]
    return float((1 - state.smoothing) * share + state.smoothing * state.target[category])


@inner
def _gain(state: _State, item: int) -> tuple[float, bool]:
    divergence, share = state.totals[1], _share(state.codes, item)
    for slot in range(state.codes.shape[1]):
        category = state.codes[item, slot]
        if category >= 0 and state.target[category] > 0:
            ratio = _smoothed(state, category, share) / _smoothed(state, category, 0.0)
            divergence -= state.target[category] * math.log(ratio)
    return state.relevance[item] - state.diversity * max(divergence, 0.0), True


@inner
def _lengthen(state: _State, by: int) -> None:
    state.totals[0] += by
    divergence = 0.0
    for category in range(len(state.target)):
        wanted = state.target[category]
        if wanted > 0:
            divergence += wanted * math.log(wanted / _smoothed(state, category, 0.0))
    state.totals[1] = divergence
    bounds, relevance = state.bounds, state.relevance
    for item in range(len(bounds)):
        bounds[item] = relevance[item]


@inner
def _picked(state: _State, item: int) -> bool:
    _add(state.codes, item, 1.0, state.held)
    _lengthen(state, 1)
    return True


@jit
def _calibrated(
    selection: Selection,
    codes: Codes,
    shown: int,
    mix: Floats,
    diversity: float,
    smoothing: float,
    minmax: bool,
) -> bool:
    n = len(selection.scores)
    held, totals = np.zeros(len(mix)), np.zeros(2)
    state = _State(selection.bounds, np.empty(n), codes, mix, held, totals, diversity, smoothing)
    weigh(selection.scores, minmax, 1 - diversity, state.relevance)
    for item in range(n, n + shown):
        _add(codes, item, 1.0, held)
    _lengthen(state, shown + 1)
    return drive(selection, _gain, _picked, state)
