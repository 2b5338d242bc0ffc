"""An installed plugin, hosted as in service, and generated requests to call it with."""

import sys
from collections.abc import Mapping, Sequence
from itertools import cycle, islice
from pathlib import Path
from time import monotonic, monotonic_ns
from typing import Any, NamedTuple, Self

import numpy as np

from slatewise import workers
from slatewise.contract.candidates import Candidates
from slatewise.contract.columns import EXPLORE_ONLY, ID, TITLE, VECTOR, Value
from slatewise.contract.context import NS_PER_MS, Context
from slatewise.contract.settings.hosting import BreakerSettings
from slatewise.contract.settings.pipeline import PluginSettings
from slatewise.workers.registry import Kind
from slatewise.workers.waiting import run_blocking

_PATIENCE_MS = 2000
_CALLS = 200
_ROUNDS = 5
_ROUND_S = 2.0


class Timing(NamedTuple):
    """How long calls take, isolation included."""

    p50_ms: float
    p99_ms: float
    budget_ms: float

    @property
    def within_budget(self) -> bool:
        """Whether 99 calls in 100 would be in time."""
        return self.p99_ms <= self.budget_ms

    def __str__(self) -> str:
        return f"p50 {self.p50_ms:.2f} ms, p99 {self.p99_ms:.2f} ms, budget {self.budget_ms:g} ms"


class Trial:
    """A running plugin. `attributes` gives example values for the columns that it reads."""

    def __init__(
        self,
        plugin: str,
        params: Mapping[str, Any] | None = None,
        *,
        kind: Kind = "reranker",
        attributes: Mapping[str, Sequence[Value]] | None = None,
    ) -> None:
        settings = PluginSettings(
            plugin=plugin,
            params=dict(params or {}),
            workers=1,
            spares=0,
            breaker=BreakerSettings(failures=sys.maxsize),
        )
        self._host = workers.start(kind, settings, Path(), plugin)
        self._examples = attributes or {}
        self.info = self._host.info

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """End the plugin's worker."""
        self._host.close()

    def attributes(self, n: int, seed: int = 0) -> dict[str, Sequence[Value]]:
        """Columns for n items: the examples, a `category`, and digits for any other it needs."""
        rng = np.random.default_rng(seed)
        named = set(self.info.needs.columns or ()) - {ID, VECTOR, EXPLORE_ONLY}
        columns = {name: rng.integers(10, size=n).tolist() for name in sorted(named)}
        columns["category"] = [f"category {code}" for code in rng.integers(8, size=n)]
        columns[TITLE] = [f"item {number}" for number in range(n)]
        return columns | {
            name: list(islice(cycle(values), n)) for name, values in self._examples.items()
        }

    def candidates(self, n: int, dimensions: int = 8, seed: int = 0) -> Candidates:
        """Generated items, best first, with scores in (0, 1)."""
        rng = np.random.default_rng(seed)
        return Candidates.of(
            np.sort(rng.uniform(0.01, 0.99, n))[::-1].copy(),
            rng.normal(size=(n, dimensions)),
            ids=[f"{seed}-{number}" for number in range(n)],
            attributes=self.attributes(n, seed),
        )

    def context(self, k: int, dimensions: int = 8, seed: int = 0) -> Context:
        """A generated user, with a history, a vector and each feature that the plugin needs."""
        history = self.candidates(20, dimensions, seed=2**32)
        vector = history.vectors.mean(axis=0)
        features = dict.fromkeys(self.info.needs.features, 1.0)
        return Context(k, seed=seed, history=history, user_id="1", vector=vector, features=features)

    def call(self, candidates: Candidates, context: Context) -> workers.Answer:
        """The plugin's answer, given ample time. Raises `AssertionError` unless it is sound."""
        patience = int((_PATIENCE_MS + 10 * self.info.budget_ms) * NS_PER_MS)
        context = context.for_step(monotonic_ns() + patience, context.seed)
        answer = run_blocking(self._host.call(candidates, context))
        if answer.value is None:
            said = f": {answer.raised.message}" if answer.raised else ""
            raise AssertionError(f"{answer.outcome}: {answer.detail}{said}")
        return answer

    def measure(self, n: int = 500, dimensions: int = 64, k: int = 10) -> Timing:
        """Time calls for k of n candidates.

        Other work on the machine only adds time, so a round that misses the budget is repeated,
        and the best of five counts.
        """
        candidates, context = self.candidates(n, dimensions), self.context(k, dimensions)
        rounds = [self._round(candidates, context)]
        while len(rounds) < _ROUNDS and not rounds[-1].within_budget:
            rounds.append(self._round(candidates, context))
        return min(rounds, key=lambda timing: timing.p99_ms)

    def _round(self, candidates: Candidates, context: Context) -> Timing:
        times: list[float] = []
        until = monotonic() + _ROUND_S
        while len(times) < _CALLS and monotonic() < until:
            began = monotonic_ns()
            self.call(candidates, context)
            times.append((monotonic_ns() - began) / NS_PER_MS)
        p50, p99 = np.percentile(times, (50, 99)).tolist()
        return Timing(p50, p99, self.info.budget_ms)
