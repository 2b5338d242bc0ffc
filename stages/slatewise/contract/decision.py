"""The record of one request, from which the response, metrics and log all derive."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal, NamedTuple

from slatewise.contract.candidates import Candidates
from slatewise.contract.context import Context
from slatewise.contract.requests import Request

Outcome = Literal["ok", "partial", "timeout", "error", "invalid", "skipped"]


class Versions(NamedTuple):
    """Names one immutable snapshot."""

    config: str
    catalog: str | None


@dataclass(slots=True)
class StepReport:
    """How one stage or plugin used its time."""

    name: str
    budget_ms: float
    elapsed_ms: float
    outcome: Outcome
    detail: str = ""
    """What went wrong, or the step's own remark. Safe to show to a caller."""

    def to_dict(self) -> dict[str, Any]:
        """The step as a response shows it."""
        step = {
            "name": self.name,
            "budget_ms": self.budget_ms,
            "elapsed_ms": self.elapsed_ms,
            "outcome": self.outcome,
        }
        if self.detail:
            step["detail"] = self.detail
        return step


@dataclass(slots=True)
class Explanation:
    """Why an item stands where it does."""

    rank_before: int
    """Its rank by score among the eligible candidates, from 1."""
    moved_by: str | None
    """The step or rule that last moved it; None if it stands at its rank by score."""
    nearest: str | None
    """The most similar item before it, on this page or an earlier one."""
    similarity: float | None
    """The cosine between the two."""
    gain: float | None
    """What it added to the objective of the plugin that picked it."""


@dataclass(slots=True)
class Item:
    """One entry of a served slate."""

    id: str
    score: float
    """The score as the caller or the scorer gave it."""
    propensity: float | None
    """The probability of this item at this position for this request: exact, or None."""
    explored: bool = False
    explanation: Explanation | None = None

    def to_dict(self) -> dict[str, Any]:
        """The item as a response shows it."""
        item: dict[str, Any] = {"id": self.id, "score": self.score, "propensity": self.propensity}
        if self.explored:
            item["explored"] = True
        if self.explanation:
            item["explanation"] = asdict(self.explanation)
        return item


@dataclass(slots=True)
class Decision:
    """A served slate and all that led to it."""

    slate_id: str
    """32 hexadecimal digits, of which the first 12 are the time in milliseconds."""
    items: list[Item]
    slate_propensity: float | None
    relaxed: tuple[str, ...]
    steps: list[StepReport]
    missing: dict[str, int]
    """How many values were missing, by feature or `vector`."""
    pipeline: str
    experiment: str | None
    arm: str | None
    versions: Versions
    trace_id: str | None
    time: float
    """Seconds since the epoch."""
    elapsed_ms: float
    seed: int
    mixture_propensity: float | None
    """If the arm was drawn for this request alone, the probability of this slate over all arms."""
    request: Request = field(repr=False)
    candidates: Candidates = field(repr=False)
    """The eligible, scored candidates that re-ranking began with, and the counts that it read."""
    slate: Candidates = field(repr=False)
    """The served items with all their columns."""
    context: Context = field(repr=False)

    @property
    def ids(self) -> list[str]:
        """The ids of the slate, in order."""
        return [item.id for item in self.items]

    @property
    def degraded(self) -> bool:
        """Whether any step's outcome was not `ok`."""
        return any(step.outcome != "ok" for step in self.steps)

    def span_attributes(self) -> dict[str, str | int | bool]:
        """What the request's span says. Traces travel further than logs, so no user is named."""
        attributes: dict[str, str | int | bool | None] = {
            "slate_id": self.slate_id,
            "pipeline": self.pipeline,
            "arm": self.arm,
            "config_version": self.versions.config,
            "catalog_version": self.versions.catalog,
            "k": self.request.k,
            "candidates": len(self.candidates),
            "degraded": self.degraded,
            "relaxed": ", ".join(self.relaxed) or None,
        }
        return {f"slatewise.{key}": value for key, value in attributes.items() if value is not None}

    def to_dict(self) -> dict[str, Any]:
        """The response to the caller."""
        return {
            "slate_id": self.slate_id,
            "items": [item.to_dict() for item in self.items],
            "slate_propensity": self.slate_propensity,
            "degraded": self.degraded,
            "relaxed": list(self.relaxed),
            "steps": [step.to_dict() for step in self.steps],
            "missing": self.missing,
            "pipeline": self.pipeline,
            "arm": self.arm,
            "versions": {"config": self.versions.config, "catalog": self.versions.catalog},
            "trace_id": self.trace_id,
        }
