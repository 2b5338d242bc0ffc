"""A slatewise plugin that gives new items a head start."""

import time

import numpy as np
from opentelemetry import trace
from pydantic import Field

import slatewise

_DAY_S = 86_400

tracer = trace.get_tracer(__name__)


class Freshness(slatewise.Reranker):
    """Raises each score by a bonus that halves as the item ages.

    score′ = score + strength · (highest score − lowest score) · 2^(−age / half-life)

    An item with no date gains nothing, and one dated in the future counts as new.
    """

    contract = 1
    budget_ms = 5.0
    role = "rescore"

    class Config(slatewise.Config):
        attribute: str = "added"
        """When the item appeared, in seconds since the epoch, which is how ingest stores dates."""
        half_life_days: slatewise.Tunable[float] = Field(7.0, gt=0)
        strength: slatewise.Tunable[float] = Field(0.3, ge=0, le=1)
        """The bonus of a new item, as a share of the range of this request's scores."""

    config: Config

    def needs(self) -> slatewise.Needs:
        return slatewise.Needs(columns=(self.config.attribute,), vectors=False, history=False)

    def rerank(
        self, candidates: slatewise.Candidates, context: slatewise.Context
    ) -> slatewise.Scores:
        scores = candidates.scores
        # A request that gives the time can be replayed later with the same result.
        given = context.features.get("now")
        now = given if isinstance(given, int | float) else time.time()
        with tracer.start_as_current_span("decay") as span:
            age_days = np.maximum(now - candidates.numbers(self.config.attribute), 0) / _DAY_S
            freshness = np.nan_to_num(np.exp2(-age_days / self.config.half_life_days))
            span.set_attribute("freshness.undated", int(np.isnan(age_days).sum()))
        spread = np.ptp(scores) if len(scores) else 0.0
        return slatewise.Scores(scores + self.config.strength * (spread or 1.0) * freshness)
