"""One immutable version of everything that a request depends on."""

from collections.abc import Hashable
from contextlib import ExitStack
from typing import Literal, Self

import numpy as np

from slatewise.catalog import Catalog
from slatewise.contract.candidates import Candidates
from slatewise.contract.columns import Floats, Mask, Rows, keys_of
from slatewise.contract.decision import Versions
from slatewise.contract.errors import ConfigError
from slatewise.contract.plugin import Needs
from slatewise.contract.rules import Filter, Pin, passing
from slatewise.contract.settings import Settings
from slatewise.features import Features
from slatewise.pipeline import releases
from slatewise.reranking.chain import Reranking
from slatewise.retrieval import Retriever
from slatewise.scoring import Scoring

Part = Literal["all", "retrieve", "score", "rerank"]
"""What a process runs: everything, or one deployment of the chained topology."""


class Snapshot:
    """A config and a catalogue version, checked, with every plugin warm. Raises `ConfigError`."""

    def __init__(
        self, settings: Settings, versions: Versions | None = None, part: Part = "all"
    ) -> None:
        """Without `versions`, serve `settings` as they are, over the catalogue's newest version."""
        self.versions = versions or releases.versions_of(settings)
        if settings.state and self.versions.config != releases.config_version(settings):
            settings = releases.settings_of(settings.state, self.versions.config)
        self.settings = settings
        root = settings.catalog
        self.catalog = Catalog.open(root, self.versions.catalog) if root else None
        with ExitStack() as cleanup:
            self.features = Features(
                settings.features, self.catalog, settings.state, users=part in ("all", "rerank")
            )
            cleanup.callback(self.features.close)
            self.routes = {name: Route(self, name, part, cleanup) for name in settings.pipelines}
            if part in ("all", "rerank"):
                self._check_arms_drawn_by_request()
            self._cleanup = cleanup.pop_all()

    def close(self) -> None:
        """End the plugins' workers and the feature store's refresh."""
        self._cleanup.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def items(self, rows: Rows, scores: Floats) -> Candidates:
        """Rows of the catalogue with their attributes and the item features in memory."""
        assert self.catalog is not None
        return self.features.attach(Candidates(scores, ((self.catalog, rows),)), rows)

    def _check_arms_drawn_by_request(self) -> None:
        """A slate's probability over all arms is known only if they differ in nothing else."""
        experiment = self.settings.experiment
        if not experiment or experiment.unit != "request":
            return
        first, *_ = routes = [self.routes[arm] for arm in experiment.arms]
        for route in routes:
            if route.source != first.source:
                raise ConfigError(
                    f"experiment.unit: arms drawn by request must rank the same candidates, but"
                    f" {route.name!r} and {first.name!r} differ in retrieval, filters, pins,"
                    " exploration or scoring"
                )
            for step in route.reranking.serving:
                if step.info.random:
                    raise ConfigError(
                        f"{step.path}: {step.name!r} is random, and arms drawn by request must"
                        " be deterministic"
                    )


class Route:
    """One pipeline of a snapshot. Only what this process's part needs is started."""

    reranking: Reranking

    def __init__(self, snapshot: Snapshot, name: str, part: Part, cleanup: ExitStack) -> None:
        self.name, self.settings = name, snapshot.settings.pipelines[name]
        settings, catalog, base = self.settings, snapshot.catalog, snapshot.settings.base
        path = f"pipelines.{name}"
        self._snapshot = snapshot
        self.filters = [rule for rule in settings.rules if isinstance(rule, Filter)]
        self.filters_on_store = any(f.attribute in snapshot.features.stored for f in self.filters)
        """Whether a filter reads a feature that may change under this snapshot."""
        self._allowed: tuple[Hashable, Mask | None] = (None, None)
        pins = [rule.item_id for rule in settings.rules if isinstance(rule, Pin)]
        self.source = (settings.retrieve, settings.score, settings.exclude_seen, self.filters, pins)
        """Everything that decides which candidates are re-ranked, and their scores."""

        if catalog is not None and part != "score":
            self.pinned = catalog.rows(keys_of(pins))
            self.retriever = Retriever(catalog, settings.retrieve, search=part != "rerank")
            self.retriever.warm(self.allowed())

        self.by_dot = settings.score is not None and settings.score.plugin == "dot"
        """Whether the scorer is the dot product, which yields to a caller's scores or cosines."""
        self.scoring = None
        if settings.score and part != "retrieve" and (catalog is not None or not self.by_dot):
            self.scoring = Scoring(settings.score, base, f"{path}.score")
            cleanup.callback(self.scoring.close)

        if part in ("all", "rerank"):
            self.reranking = Reranking(settings, base, path, cleanup)
            self.explores = any(step.info.role == "explore" for step in self.reranking.serving)
            self.budgets = self._budgets()
            self.reranking_ms = sum(self.reranking.budgets.values())
            self.slack_ms = settings.deadline_ms - sum(self.budgets.values())
            """The part of the deadline that no step's budget claims."""
            self._check_names(path)
            self._check_budgets(path)

    def allowed(self) -> Mask | None:
        """Which rows of the catalogue pass the filters: one object until a feature changes."""
        if not self.filters:
            return None
        snapshot, (generation, mask) = self._snapshot, self._allowed
        now = snapshot.features.generation if self.filters_on_store else 0
        if mask is None or generation != now:
            rows = np.arange(len(snapshot.catalog or ()))
            mask = passing(self.filters, snapshot.items(rows, np.zeros(len(rows))))
            self._allowed = now, mask
        return mask

    def _check_names(self, path: str) -> None:
        features = self._snapshot.features
        for number, rule in enumerate(self.settings.rules):
            if not isinstance(rule, Pin):
                features.check(Needs((rule.attribute,)), f"{path}.rules[{number}].attribute")
        if self.scoring:
            features.check(self.scoring.host.info.needs, f"{path}.score")
        for step in self.reranking.steps:
            for each in step.with_fallback():
                features.check(each.info.needs, each.path)

    def _budgets(self) -> dict[str, float]:
        snapshot, budgets = self._snapshot, {}
        if snapshot.catalog is not None:
            budgets["retrieve"] = self.settings.retrieve.budget_ms
        if snapshot.features.remote:
            budgets["features"] = snapshot.features.budget_ms
        if self.scoring:
            budgets["score"] = self.scoring.budget_ms
        return budgets | self.reranking.budgets

    def _check_budgets(self, path: str) -> None:
        if self.slack_ms < -1e-9:
            terms = " + ".join(f"{name} {budget:g}" for name, budget in self.budgets.items())
            raise ConfigError(
                f"{path}.deadline_ms: the budgets ({terms}) come to {sum(self.budgets.values()):g}"
                f" ms, past the deadline of {self.settings.deadline_ms:g} ms; raise it, or lower a"
                " `budget_ms`"
            )
