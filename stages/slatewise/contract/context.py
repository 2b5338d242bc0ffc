"""What a plugin knows about the request besides its candidates."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from time import monotonic_ns

import numpy as np

from slatewise.contract.candidates import NO_ITEMS, Candidates
from slatewise.contract.columns import Value, Vectors
from slatewise.contract.rules import Rule

NO_DEADLINE = 2**63 - 1
NS_PER_MS = 1_000_000


@dataclass(slots=True)
class Context:
    """One call of one plugin."""

    k: int
    """How many items the slate should hold. There may be fewer candidates."""
    deadline_ns: int = NO_DEADLINE
    """When the step's time ends, on the clock of `time.monotonic_ns`."""
    seed: int = 0
    rules: tuple[Rule, ...] = ()
    """The rules on the slate's make-up. Filters and boosts have been applied already."""
    shown: Candidates = NO_ITEMS
    """The items of earlier pages, in order."""
    history: Candidates = NO_ITEMS
    """The items that the user interacted with, oldest first, with their weights as `scores`."""
    user_id: str | None = None
    vector: Vectors | None = None
    """The vector that stands for the user or the query, if there is one."""
    features: Mapping[str, Value] = field(default_factory=dict)
    """The user's features, and the request's `context` over them."""
    _rng: np.random.Generator | None = field(default=None, init=False, repr=False)

    @property
    def time_left_ms(self) -> float:
        """The time until the step's deadline; negative once it has passed."""
        return (self.deadline_ns - monotonic_ns()) / NS_PER_MS

    @property
    def rng(self) -> np.random.Generator:
        """The only randomness that a plugin should use: the same seed gives the same slate."""
        if self._rng is None:
            self._rng = np.random.default_rng(self.seed)
        return self._rng

    @property
    def drew(self) -> bool:
        """Whether the plugin asked for `rng`."""
        return self._rng is not None

    def for_step(self, deadline_ns: int, seed: int) -> Context:
        """The same request, with a step's own deadline and random stream."""
        return Context(
            self.k,
            deadline_ns,
            seed,
            self.rules,
            self.shown,
            self.history,
            self.user_id,
            self.vector,
            self.features,
        )
