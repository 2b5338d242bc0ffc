"""What one replica counts. A request only appends numbers, which are folded in batches."""

from collections import defaultdict, deque
from collections.abc import Mapping
from typing import get_args

import numpy as np
from numpy.typing import NDArray

from slatewise.contract.columns import Vectors
from slatewise.contract.decision import Decision, Outcome
from slatewise.contract.requests import RecommendRequest
from slatewise.metrics import intra_list_diversity
from slatewise.pipeline.snapshot import Snapshot
from slatewise.reranking.shadows import ShadowReport
from slatewise_serve.monitoring.families import FAMILIES, SUM, Key
from slatewise_serve.refusals import REFUSED

# Measuring a slate costs several times the rest. A prime, so as not to beat with periodic load.
DIVERSITY_EVERY = 31
_CALLS = {True: "recommend", False: "rerank"}


class Meter:
    """Any thread may count while one folds: a row of plain numbers is appended in one go."""

    def __init__(self) -> None:
        self._requests: dict[tuple[str, bool, bool], list[float]] = defaultdict(list)
        self._steps: dict[tuple[str, str, str], list[float]] = defaultdict(list)
        self._others: dict[Key, list[float]] = defaultdict(list)
        self._slates: deque[tuple[str, Vectors]] = deque()
        self._served: dict[str, int] = defaultdict(int)
        self._folded: dict[Key, int] = {}

    def served(self, decision: Decision) -> None:
        """Count a slate."""
        pipeline, request, items = decision.pipeline, decision.request, decision.items
        degraded, explored = False, 0
        for step in decision.steps:
            self._steps[pipeline, step.name, step.outcome].extend((step.elapsed_ms, step.budget_ms))
            degraded |= step.outcome != "ok"
        for item in items:
            if item.explored:
                explored += 1
        row = decision.elapsed_ms, len(items), explored, request.k
        self._requests[pipeline, type(request) is RecommendRequest, degraded].extend(row)
        for rule in decision.relaxed:
            self._others["relaxed", pipeline, rule].append(1)
        for feature, count in decision.missing.items():
            self._others["missing_values", pipeline, feature].append(count)
        if not self._served[pipeline] % DIVERSITY_EVERY:
            self._slates.append((pipeline, decision.slate.vectors))
        self._served[pipeline] += 1

    def shadowed(self, report: ShadowReport) -> None:
        """Count a run of a shadow step."""
        pipeline, step = report.pipeline, report.step
        self._steps[pipeline, step.name, step.outcome].extend((step.elapsed_ms, step.budget_ms))
        if report.overlap is not None and report.relevance_loss is not None:
            self._others["shadow_overlap", pipeline, step.name].append(report.overlap)
            self._others["shadow_relevance_loss", pipeline, step.name].append(report.relevance_loss)

    def fold(self, counts: dict[Key, float], log: Mapping[str, int]) -> None:
        """Move all that is new into `counts`, a `defaultdict`. `log` holds the log's own totals."""
        for (pipeline, recommends, degraded), rows in list(self._requests.items()):
            elapsed_ms, items, explored, k = _drained(rows).reshape(-1, 4).T
            call = _CALLS[recommends]
            counts["requests", pipeline, call, str(degraded).lower()] += len(items)
            counts["items", pipeline] += float(items.sum())
            counts["explored_items", pipeline] += float(explored.sum())
            counts["short_slates", pipeline] += int((items < k).sum())
            _observe(counts, ("request_seconds", pipeline, call), elapsed_ms / 1000)
        for (pipeline, step, outcome), rows in list(self._steps.items()):
            elapsed_ms, budget_ms = _drained(rows).reshape(-1, 2).T
            counts["steps", pipeline, step, outcome] += len(elapsed_ms)
            if outcome != "skipped":  # or an open breaker would pass for a fast plugin
                used = elapsed_ms[budget_ms > 0] / budget_ms[budget_ms > 0]
                _observe(counts, ("step_seconds", pipeline, step), elapsed_ms / 1000)
                _observe(counts, ("step_budget_used", pipeline, step), used)
        while self._slates:
            pipeline, vectors = self._slates.popleft()
            self._others["slate_diversity", pipeline].append(intra_list_diversity(vectors))
        for key, rows in list(self._others.items()):
            _observe(counts, key, _drained(rows))
        totals: dict[Key, int] = {("log_events", event): n for event, n in log.items()}
        totals |= {("refusals", str(status)): n for status, n in REFUSED.items()}
        for key, total in totals.items():
            counts[key] += total - self._folded.get(key, 0)
        self._folded = totals


def zeros(snapshot: Snapshot) -> list[Key]:
    """The counters to show before they rise: Prometheus misses what a series begins with."""
    keys: list[Key] = []
    for name, route in snapshot.routes.items():
        keys += [(family, name) for family in ("items", "explored_items", "short_slates")]
        keys += [("requests", name, c, d) for c in _CALLS.values() for d in ("true", "false")]
        keys += [
            ("steps", name, s, outcome) for s in route.budgets for outcome in get_args(Outcome)
        ]
    return keys


def gauges(deployment: str, snapshot: Snapshot) -> dict[Key, float]:
    """The state of a replica now."""
    versions, features = snapshot.versions, snapshot.features
    found: dict[Key, float] = {("replicas", deployment, versions.config, versions.catalog or ""): 1}
    for name, route in snapshot.routes.items():
        if route.scoring:
            found["breaker_open", name, "score"] = route.scoring.host.breaker_open
        for step in route.reranking.steps if deployment == "rerank" else ():
            for each in step.with_fallback():
                found["breaker_open", name, each.name] = each.host.breaker_open
    if features.staleness_s and (age_s := features.age_s) is not None:
        found["feature_age_seconds",] = age_s
        found["feature_age_limit_seconds",] = features.staleness_s
    return found


def _drained(rows: list[float]) -> NDArray[np.float64]:
    batch = rows[:]
    del rows[: len(batch)]
    return np.array(batch, np.float64)


def _observe(counts: dict[Key, float], key: Key, values: NDArray[np.float64]) -> None:
    if not len(values := values[np.isfinite(values)]):
        return
    if bounds := FAMILIES[str(key[0])].bounds:
        found = np.bincount(np.searchsorted(bounds, values)).tolist()
        for bound, count in zip(bounds, found, strict=False):
            counts[*key, bound] += count
        key = (*key, SUM)
    counts[key] += float(values.sum())
