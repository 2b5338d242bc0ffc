"""A pipeline as a policy: what it would show, and how likely, for a sampled request."""

from collections.abc import Collection
from contextlib import ExitStack
from pathlib import Path
from time import monotonic_ns

import numpy as np

from slatewise.contract import limits
from slatewise.contract.candidates import Candidates
from slatewise.contract.columns import Floats, Rows, keys_of
from slatewise.contract.context import NO_DEADLINE, NS_PER_MS
from slatewise.contract.decision import StepReport
from slatewise.contract.requests import RecommendRequest
from slatewise.contract.rules import Pin
from slatewise.contract.settings import Settings
from slatewise.contract.settings.pipeline import PipelineSettings, PluginSettings
from slatewise.pipeline import Snapshot
from slatewise.reranking.chain import Ranked
from slatewise.workers import registry
from slatewise.workers.waiting import run_blocking
from slatewise_plugins.explore import Explore
from slatewise_tools.estimates.evidence import DeclinedError
from slatewise_tools.log import Sample

_BUDGET_MS = 2_000.0


class UnusableError(Exception):
    """One sample cannot be weighed."""


def start(settings: Settings, names: Collection[str], cleanup: ExitStack) -> dict[str, Policy]:
    """Start some of a config's pipelines, with time enough that a busy machine changes nothing."""
    pipelines = {name: _unhurried(settings.pipelines[name]) for name in names}
    offline = settings.model_copy(
        update={"pipelines": pipelines, "experiment": None, "state": None}
    )
    snapshot = cleanup.enter_context(Snapshot(offline, part="rerank"))
    return {name: Policy(snapshot, name) for name in names}


class Policy:
    """Each public attribute is equal where two policies do that part of the work alike."""

    def __init__(self, snapshot: Snapshot, name: str) -> None:
        self._route = route = snapshot.routes[name]
        settings, reranking, base = route.settings, route.reranking, snapshot.settings.base
        self.source = {
            "catalogue": snapshot.versions.catalog,
            "features": snapshot.settings.features,
            "retrieval": settings.retrieve.model_dump(exclude={"budget_ms"}),
            "exclude_seen": settings.exclude_seen,
            "filters": route.filters,
            "pins": {rule.item_id for rule in settings.rules if isinstance(rule, Pin)},
        }
        """What decides the candidates, of which the log holds only its own."""
        self.scorer = None
        """None where scores are retrieval's dot products, or the caller's."""
        if settings.score and route.scoring and not route.by_dot:
            self.scorer = _identity("scorer", settings.score, base, route.scoring.host.info.package)
        steps = [
            (step.info.role, _identity("reranker", step.settings, base, step.info.package))
            for step in reranking.steps
        ]
        self.diversity = reranking.rules, [s for s in steps if s[0] in ("select", "reorder")]
        """What makes one item's place depend on the others."""
        self.whole = self.source, self.scorer, reranking.boosts, reranking.rules, steps

        self._explorer = None
        if reranking.steps and reranking.steps[-1].settings.plugin == "explore":
            step = reranking.steps.pop()  # so that `run` stops at the slate which it would meet
            self._explorer = step, Explore(Explore.Config.model_validate(step.settings.params))
        self.explores = self._explorer is not None
        before = steps[:-1] if self.explores else steps
        self.ordering = self.scorer, reranking.boosts, reranking.rules, before
        """What decides the slate before exploration."""

    def candidates(self, sample: Sample, logged: Policy) -> Candidates:
        """The sample's candidates under this policy's scores."""
        candidates, context = sample.candidates, sample.context
        if self.scorer == logged.scorer:
            return candidates
        if logged.scorer:
            request = sample.request
            by_dot = isinstance(request, RecommendRequest) and request.item_id is None
            if not by_dot or context.vector is None:
                raise UnusableError("scores from before the logged scorer unknown")
            dots = np.asarray(candidates.vectors @ context.vector, np.float64)
            candidates = candidates.with_scores(dots)
        if not self.scorer or not self._route.scoring:
            return candidates
        context = context.for_step(monotonic_ns() + int(_BUDGET_MS * NS_PER_MS), context.seed)
        scored = run_blocking(self._route.scoring.score(candidates, context))
        _require_ok(StepReport("score", 0, 0, scored.outcome, scored.detail))
        return candidates.with_scores(scored.scores)

    def run(self, sample: Sample, candidates: Candidates) -> Ranked:
        """The slate before exploration."""
        ranked = run_blocking(self._route.reranking.run(candidates, sample.context))
        for report in ranked.steps:
            _require_ok(report)
        if ranked.draft.random:
            raise DeclinedError(
                f"the pipeline {self._route.name!r} has a random step other than a final"
                " `explore`, so the chance of what it did not show is unknown; run an A/B test"
            )
        return ranked

    def chances(self, ranked: Ranked) -> Floats:
        """The probability of each candidate (column) at each position (row) of the final slate."""
        slate: Rows = ranked.positions
        chances = np.zeros((len(slate), len(ranked.draft.candidates)))
        if self._explorer and len(slate):
            step, plugin = self._explorer
            _, offered, context = step.offer(ranked.draft, NO_DEADLINE)
            chances[:, offered] = plugin.chances(ranked.draft.candidates.take(offered), context)
        else:
            chances[np.arange(len(slate)), slate] = 1
        return chances


def positions_of(sample: Sample) -> Rows:
    """Where the served items stand among the sample's candidates."""
    served = keys_of(item.id for item in sample.items)
    return np.asarray((served[:, None] == sample.candidates.keys).argmax(axis=1))


def _require_ok(report: StepReport) -> None:
    if report.outcome != "ok":
        raise DeclinedError(
            f"in a replay, {report.name} ended in {report.outcome}: {report.detail}"
        )


def _identity(kind: registry.Kind, settings: PluginSettings, base: Path, package: str) -> object:
    """A plugin and what decides its answers. Another package's is not imported to find out."""
    params: object = settings.params, base
    if package == "slatewise":
        config = registry.load(kind, settings.plugin).Config
        params = config.model_validate(settings.params, context={"base": base}).model_dump()
    return settings.model_dump(include={"plugin", "pool", "max_relevance_loss"}), params


def _unhurried(pipeline: PipelineSettings) -> PipelineSettings:
    def eased[P: PluginSettings](plugin: P, **more: None) -> P:
        return plugin.model_copy(update={"budget_ms": _BUDGET_MS, "workers": 1, "spares": 0} | more)

    steps = tuple(eased(step, fallback=None) for step in pipeline.rerank if not step.shadow)
    score = pipeline.score and eased(pipeline.score)
    return pipeline.model_copy(
        update={"deadline_ms": limits.DEADLINE_MS, "score": score, "rerank": steps}
    )
