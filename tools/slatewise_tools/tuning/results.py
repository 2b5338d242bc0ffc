"""What a sweep found: the contents of `results.json`."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, Literal, Self

import numpy as np
from pydantic import BaseModel

from slatewise import metrics
from slatewise.contract.columns import Floats, Rows
from slatewise_tools.experiments.intervals import ratio
from slatewise_tools.tuning.sweep import Setting

Axis = Literal["intra_list_diversity", "category_entropy"]

MEANS = ("relevance_lost", "intra_list_diversity", "category_entropy", "ndcg", "recall")
NEARLY_FREE = 5
"""Diversity is nearly free while 1% of relevance buys this many percent of all there is to gain."""


class Estimate(BaseModel):
    """A mean over requests and its 95% interval."""

    mean: float
    low: float
    high: float

    @classmethod
    def of(cls, values: Floats, users: Rows) -> Self | None:
        """Student's interval, with errors clustered by user. None with fewer than two users."""
        known = np.isfinite(values)
        counts = np.bincount(users, known).astype(np.float64)
        statistic = ratio(np.bincount(users, np.where(known, values, 0)).astype(np.float64), counts)
        mean, low, high = statistic.interval()
        return cls(mean=mean, low=low, high=high) if statistic.users > 1 else None


class Point(BaseModel):
    """One setting over all requests. A measure that the data leave undefined is None."""

    name: str
    diversity: float | None
    means: dict[str, Estimate | None]
    relevance_lost_p95: float | None
    coverage: float | None
    gini: float | None
    latency_ms_p50: float
    latency_ms_p99: float
    failed: float
    """The share of requests in which a step did not end `ok`."""

    @classmethod
    def of(cls, name: str, setting: Setting, users: Rows, items: int | None) -> Self:
        """Sum up a swept setting. `items` is the size of the catalogue, if there is one."""
        losses, spread = setting.column("relevance_lost"), None
        losses = losses[np.isfinite(losses)]
        if items and setting.served:
            counts = list(Counter(setting.served).values())
            spread = np.pad(counts, (0, max(items - len(counts), 0)))
        median, slow = np.percentile(setting.column("elapsed_ms"), [50, 99])
        return cls(
            name=name,
            diversity=setting.diversity,
            means={measure: Estimate.of(setting.column(measure), users) for measure in MEANS},
            relevance_lost_p95=np.percentile(losses, 95) if len(losses) else None,
            coverage=None if spread is None else metrics.coverage(spread),
            gini=None if spread is None else metrics.gini(spread),
            latency_ms_p50=median,
            latency_ms_p99=slow,
            failed=setting.column("failed").mean(),
        )

    @property
    def label(self) -> str:
        """Such as `dpp at 0.15`."""
        if self.diversity is None:
            return self.name
        return f"{self.name} at {self.diversity:g}" if self.diversity else "score order"

    def place(self, axis: Axis) -> tuple[Estimate, Estimate] | None:
        """Relevance lost and diversity, if both are defined."""
        lost, varied = self.means["relevance_lost"], self.means[axis]
        return (lost, varied) if lost and varied else None


class Curve(BaseModel):
    """One plugin at each value of its `diversity`."""

    name: str
    plugin: str
    params: dict[str, Any]
    budget_ms: float
    points: list[Point]


class Results(BaseModel):
    """All that the report shows."""

    format: int = 1
    config: str
    pipeline: str
    source: str
    requests: int
    judged: int
    """How many of the requests have held-out items, and so an NDCG and a recall."""
    axis: Axis
    notes: list[str]
    current: Point
    knee: Point
    challenger: Point
    """The experiment's second arm: the knee, unless that is the current setting."""
    change: dict[str, Estimate | None]
    """The challenger less the current setting, request by request."""
    curves: list[Curve]


def knee_of(points: Sequence[tuple[float, float]]) -> int:
    """Which (relevance lost, diversity) is where diversity stops being nearly free.

    That is where the best of all curves climbs no faster than `NEARLY_FREE`: the point that is
    highest once its loss is charged at that rate. Unlike the point of greatest curvature, it does
    not move to a ruinous loss when a curve is close to straight. Of equals, the first.
    """
    lost, varied = np.array(points).T
    to_gain = varied.max() - varied[lost.argmin()]
    return int((varied - NEARLY_FREE * (to_gain or 1) * lost).argmax())
