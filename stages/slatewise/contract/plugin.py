"""The classes that a plugin's author subclasses."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from numpy.typing import ArrayLike

from slatewise.contract import config as _config
from slatewise.contract.answers import Scores, Slate
from slatewise.contract.candidates import Candidates
from slatewise.contract.context import Context

CONTRACT = 1
"""The version of the plugin contract that this release serves."""

Isolation = Literal["process", "inline"]
Role = Literal["reorder", "select", "rescore", "explore"]


@dataclass(frozen=True, slots=True)
class Needs:
    """What a plugin reads. Names are checked at start, and only this is copied to a worker."""

    columns: tuple[str, ...] | None = None
    """Item attributes, features and counts by name. None means all but the title and counts."""
    features: tuple[str, ...] = ()
    """User and request features by name. All that a request has are sent regardless."""
    vectors: bool = True
    history: bool = True


class Plugin(ABC):
    """What re-rankers and scorers share. An instance keeps no state between requests."""

    budget_ms: ClassVar[float]
    """How long a call may take. Required; the operator's config may override it."""
    contract: ClassVar[int] = 1
    """The version of the contract that the plugin was written for."""
    isolation: ClassVar[Isolation | None] = None
    """Set to "process" if the plugin must not run inline unless the operator says so."""

    Config: ClassVar[type[_config.Config]] = _config.Config
    config: Any

    def __init__(self, config: _config.Config | None = None) -> None:
        self.config = self.Config() if config is None else config

    def setup(self) -> None:  # noqa: B027
        """Load models and warm up. Runs once per process, before any request and off budget."""

    def needs(self) -> Needs:
        """Narrow or extend what the plugin is given. Asked once, after `setup`."""
        return Needs()

    def close(self) -> None:  # noqa: B027
        """Release what `setup` took. Runs once per process, unless the process is killed."""


class Reranker(Plugin):
    """Orders candidates. Register it under the entry-point group `slatewise.rerankers`."""

    role: ClassVar[Role] = "reorder"
    """`reorder` builds on the incoming order; `select` picks by score and ignores that order;
    `rescore` returns `Scores`; `explore` reorders, and also sees `explore_only` candidates."""
    random: ClassVar[bool] = False
    """Whether the answer depends on chance."""
    keeps_rules: ClassVar[bool] = False
    """Whether every answer obeys `context.rules`. Under rules, propensities count only if so."""

    @abstractmethod
    def rerank(self, candidates: Candidates, context: Context) -> Iterable[int] | Slate | Scores:
        """Return up to `context.k` positions in `candidates`, a `Slate`, or new `Scores`."""


class Scorer(Plugin):
    """Scores candidates. Register it under the entry-point group `slatewise.scorers`."""

    @abstractmethod
    def score(self, candidates: Candidates, context: Context) -> ArrayLike:
        """Return one finite score for each candidate; `candidates.scores` are those so far."""
