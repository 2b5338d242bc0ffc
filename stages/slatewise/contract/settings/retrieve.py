"""The keys of a pipeline's retrieval."""

from pydantic import Field, PositiveFloat

from slatewise.contract import limits
from slatewise.contract.config import Config


class RetrieveSettings(Config):
    """How candidates are found."""

    candidates: int = Field(500, ge=1, le=limits.CANDIDATES)
    budget_ms: PositiveFloat = 20.0
