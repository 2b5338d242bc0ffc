"""Give a share of the slots to items outside the slate, and say exactly how likely that was.

Explored items replace items of the incoming slate; nothing else moves. A design (`Anywhere`
without rules, `Lanes` under them) fixes the whole distribution before the one draw from it, so the
propensities and the expected loss are computed, not estimated.
"""

import math
import sys
from typing import Literal

import numpy as np
from pydantic import Field

import slatewise
from slatewise.kernels import broken_by_slate, compile_rules, packed, pinned
from slatewise.metrics import relevance_loss
from slatewise_plugins._selector import Floats
from slatewise_plugins.explore.anywhere import Anywhere
from slatewise_plugins.explore.lanes import Lanes
from slatewise_plugins.explore.strategies import by_score, by_uncertainty

Design = Anywhere | Lanes


class Explore(slatewise.Reranker):
    """Spend a budget of slots on items that the ranking would not show."""

    budget_ms = 5.0
    role = "explore"
    random = True
    keeps_rules = True

    class Config(slatewise.Config):
        share: slatewise.Tunable[float] = Field(0.05, ge=0, le=1)
        """Explored slots over served slots, in expectation."""
        max_relevance_loss: float | None = Field(None, ge=0)
        """A ceiling on the share of the incoming slate's relevance given up, in expectation."""
        max_per_item: int | None = Field(None, ge=0)
        """An item that has been explored this many times is not explored again."""
        protect_top: int = Field(0, ge=0)
        """How many of a page's first positions are left alone."""
        strategy: Literal["uniform", "softmax", "uncertainty"] = "uniform"
        """Favour no item, those that score well, or those whose click rate may be high."""
        temperature: float = Field(0.25, gt=0)
        """The higher, the closer `softmax` and `uncertainty` come to `uniform`."""

    config: Config

    def needs(self) -> slatewise.Needs:
        columns = ("impressions", "clicks") if self.config.strategy == "uncertainty" else ()
        capped = () if self.config.max_per_item is None else ("explorations",)
        return slatewise.Needs((*columns, *capped), vectors=False, history=False)

    def setup(self) -> None:
        items = slatewise.Candidates.of([0.3, 0.2, 0.1])
        context = slatewise.Context(1)
        scores, weights, slots = packed(items.scores, float), np.arange(3.0), np.arange(1)
        for design in (
            Anywhere(scores, weights, slots, 0.5, context),
            Lanes(scores, weights, slots, 0.5, context, compile_rules(items, context)),
        ):
            design.draw(0.5, context.rng)
        broken_by_slate(items, context)
        self.rerank(items, context)

    def rerank(
        self, candidates: slatewise.Candidates, context: slatewise.Context
    ) -> slatewise.Slate:
        try:
            design, count, note = self._plan(candidates, context)
        except TimeoutError:
            size = min(context.k, len(candidates))
            return slatewise.Slate(
                np.arange(size), np.ones(size), slate_propensity=1.0, partial=True
            )
        indices, propensities, chance = design.draw(count, context.rng)
        return slatewise.Slate(
            indices,
            propensities,
            # Past some hundred explored slots it is too small for a float to hold.
            slate_propensity=chance if chance >= sys.float_info.min else None,
            explored=indices >= len(indices),
            note=note,
        )

    def chances(self, candidates: slatewise.Candidates, context: slatewise.Context) -> Floats:
        """The probability of each candidate (column) at each position (row) under `rerank`."""
        design, count, _ = self._plan(candidates, context)
        chances = design.chances(count)
        np.fill_diagonal(chances, np.round(1 - chances.sum(axis=1), 14))
        return chances

    def _plan(
        self, candidates: slatewise.Candidates, context: slatewise.Context
    ) -> tuple[Design, float, str]:
        """The design, how many slots it explores in expectation, and why not more."""
        config, scores = self.config, packed(candidates.scores, np.float64)
        size = min(context.k, len(scores))
        wanted = round(config.share * size, 9)  # or 0.07 · 100 would call for an eighth slot
        weights, slots = self._weights(candidates, size), np.arange(config.protect_top, size)
        capped = 0
        if config.max_per_item is not None:
            spent = candidates.numbers("explorations")[size:] >= config.max_per_item
            weights[size:][spent], capped = 0, int(np.count_nonzero(spent))

        design: Design | None = None
        if context.rules:
            rules = compile_rules(candidates, context)
            if len(fixed := pinned(rules)):
                weights[fixed], slots = 0, slots[(slots != fixed[:, None]).all(axis=0)]
            if any(rule.type != "pin" for rule in context.rules):
                design = Lanes(scores, weights, slots, wanted, context, rules)
        design = design or Anywhere(scores, weights, slots, wanted, context)

        count = possible = min(wanted, design.most)
        if config.max_relevance_loss is not None:
            count = _afforded(design, scores[:size], possible, config.max_relevance_loss)
        if count == wanted:
            return design, count, ""
        if count < possible:
            cause = "max_relevance_loss"
        elif count == len(slots):
            cause = "protected and pinned positions"
        elif count < np.count_nonzero(weights):
            cause = "the rules"
        else:
            cause = "max_per_item" if capped else "too few candidates"
        return design, count, f"share {count / size:.3g} of {config.share:g}, limited by {cause}"

    def _weights(self, candidates: slatewise.Candidates, size: int) -> Floats:
        """How much each candidate is favoured; 0 for those of the slate."""
        config, weights = self.config, np.zeros(len(candidates))
        if config.strategy == "uniform" or size == len(weights):
            weights[size:] = 1
        elif config.strategy == "softmax":
            weights[size:] = by_score(candidates.scores[size:], config.temperature)
        else:
            shown, clicks = (candidates.numbers(name)[size:] for name in ("impressions", "clicks"))
            weights[size:] = by_uncertainty(shown, clicks, config.temperature)
        return weights


def _afforded(design: Design, reference: Floats, count: float, ceiling: float) -> float:
    """`count`, or else an expected number of slots at which the expected loss is the ceiling."""

    def loss(count: float) -> float:
        return relevance_loss(design.expected_scores(count), reference)

    low, low_loss, high, high_loss = 0, 0.0, count, loss(count)
    if high_loss <= ceiling:
        return count
    # The loss is linear between whole numbers of slots, so find the two that enclose the ceiling.
    while high - low > 1:
        middle = (low + math.ceil(high)) // 2
        if (middle_loss := loss(middle)) <= ceiling:
            low, low_loss = middle, middle_loss
        else:
            high, high_loss = middle, middle_loss
    return low + (high - low) * (ceiling - low_loss) / (high_loss - low_loss)
