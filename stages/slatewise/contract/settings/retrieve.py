"""The keys of a pipeline's retrieval."""

from typing import Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from slatewise.contract import limits
from slatewise.contract.config import Config


class Sources(Config):
    """Each source's part of the candidates. Only the ratios matter."""

    similar: NonNegativeFloat = 0.0
    """Items near the query's vector; popular ones when the request has none."""
    popular: NonNegativeFloat = 0.0
    new: NonNegativeFloat = 0.0

    @model_validator(mode="after")
    def _has_a_source(self) -> Self:
        if not self.similar + self.popular + self.new:
            raise ValueError("give at least one of similar, popular and new a part above 0")
        return self


class RetrieveSettings(Config):
    """How candidates are found."""

    candidates: int = Field(500, ge=1, le=limits.CANDIDATES)
    """How many to find; a request for a longer slate gets its `k`."""
    budget_ms: PositiveFloat = 20.0
    sources: Sources = Field(default_factory=lambda: Sources(similar=1))
    new_by: str | None = None
    """The date or number that is highest for the newest item; unset, its first interaction."""
    explore_candidates: int = Field(32, ge=0, le=limits.CANDIDATES)
    """How many little-seen items to add for an exploring step."""
