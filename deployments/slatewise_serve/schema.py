"""The answers of the service as types: what the client returns and the OpenAPI document states."""

from pydantic import BaseModel, ConfigDict, Field

from slatewise.contract.decision import Outcome


class _Answer(BaseModel):
    # gRPC leaves out whatever is zero or empty, so nearly every field has that default.
    model_config = ConfigDict(frozen=True, defer_build=True, use_attribute_docstrings=True)


class Explanation(_Answer):
    """Why an item stands where it does."""

    rank_before: int
    moved_by: str | None = None
    nearest: str | None = None
    similarity: float | None = None
    gain: float | None = None


class Item(_Answer):
    """One entry of a slate."""

    id: str
    score: float = 0.0
    propensity: float | None = None
    """The probability of this item at this position for this request: exact, or null."""
    explored: bool = False
    explanation: Explanation | None = None


class Step(_Answer):
    """How one stage or plugin used its time."""

    name: str
    budget_ms: float = 0.0
    elapsed_ms: float = 0.0
    outcome: Outcome
    detail: str = ""


class Versions(_Answer):
    """The config and catalogue that served a request."""

    config: str
    catalog: str | None = None


class Ranking(_Answer):
    """A slate, and how it came about."""

    slate_id: str
    """What feedback refers to."""
    items: list[Item] = Field(default_factory=list)
    slate_propensity: float | None = None
    """The probability of the whole list: exact, or null."""
    degraded: bool = False
    """Whether any step's outcome was not `ok`."""
    relaxed: list[str] = Field(default_factory=list)
    """The rules that had to give way."""
    steps: list[Step] = Field(default_factory=list)
    missing: dict[str, int] = Field(default_factory=dict)
    """How many values were missing, by feature."""
    pipeline: str
    arm: str | None = None
    versions: Versions
    trace_id: str | None = None

    @property
    def ids(self) -> list[str]:
        """The ids of the slate, in order."""
        return [item.id for item in self.items]


class Receipt(_Answer):
    """The answer to feedback, once it is stored."""

    accepted: int = 0


class Problem(_Answer):
    """Why a call was refused."""

    error: str
