"""The keys of one pipeline."""

from typing import Any, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from slatewise.contract import limits
from slatewise.contract.config import Config
from slatewise.contract.rules import AnyRule, Pin
from slatewise.contract.settings.hosting import HostSettings
from slatewise.contract.settings.retrieve import RetrieveSettings


class PluginSettings(HostSettings):
    """A plugin, its parameters and its time."""

    plugin: str
    params: dict[str, Any] = Field(default_factory=dict)
    budget_ms: PositiveFloat | None = None
    """Overrides the budget that the plugin declares."""

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, given: Any) -> Any:
        return {"plugin": given} if isinstance(given, str) else given


class StepSettings(PluginSettings):
    """One re-ranking step."""

    name: str | None = None
    """What responses, traces and a request's `params` call the step; the plugin's name if unset."""
    pool: PositiveInt | None = None
    """Give the plugin only this many of the incoming candidates."""
    max_relevance_loss: float | None = Field(None, ge=0)
    """Search `diversity` for the most diverse slate that gives up at most this share."""
    fallback: PluginSettings | None = None
    """A cheaper plugin to run when this one fails."""
    shadow: bool = False
    """Run and measure the step after the response, without changing the slate."""

    @property
    def label(self) -> str:
        """The step's name."""
        return self.name or self.plugin


class PipelineSettings(Config):
    """One way to answer a request."""

    deadline_ms: PositiveFloat = Field(100.0, le=limits.DEADLINE_MS)
    retrieve: RetrieveSettings = Field(default_factory=RetrieveSettings)
    score: PluginSettings | None = Field(default_factory=lambda: PluginSettings(plugin="dot"))
    """The scorer; None keeps retrieval's scores. Any but `dot` also scores re-rank calls."""
    exclude_seen: bool = True
    """Never return an item of the user's history."""
    rules: tuple[AnyRule, ...] = ()
    rerank: tuple[StepSettings, ...] = Field(default_factory=lambda: (StepSettings(plugin="mmr"),))

    @model_validator(mode="after")
    def _names_are_distinct(self) -> Self:
        names = ["retrieve", "features", "score", *(step.label for step in self.rerank)]
        for name in names:
            if names.count(name) > 1:
                raise ValueError(f"two steps are called {name!r}; give one another `name`")
        pins = [rule for rule in self.rules if isinstance(rule, Pin)]
        if len(pins) > min(len({p.position for p in pins}), len({p.item_id for p in pins})):
            raise ValueError("two pins name the same position or the same item")
        return self
