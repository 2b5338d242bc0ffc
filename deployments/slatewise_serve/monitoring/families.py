"""Which metrics there are, and their text in Prometheus's format."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import accumulate
from typing import Literal, NamedTuple

from prometheus_client import Metric, generate_latest
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

type Key = tuple[str | float, ...]
"""A family's name and its labels' values; in a histogram, then a bucket's bound or `SUM`."""
SUM = "sum"


class Family(NamedTuple):
    """One metric, less its prefix `slatewise_` and a counter's suffix `_total`."""

    kind: Literal["counter", "gauge", "histogram"]
    labels: tuple[str, ...]
    help: str
    bounds: tuple[float, ...] = ()
    worst: bool = False
    """Whether the service's value is the largest of its replicas', and not their sum."""


def _histogram(labels: tuple[str, ...], bounds: tuple[float, ...], text: str) -> Family:
    return Family("histogram", labels, text, (*map(float, bounds), math.inf))


_PIPELINE, _STEP = ("pipeline",), ("pipeline", "step")
_SECONDS = (*(float(f"{n}e{power}") for power in range(-4, 0) for n in (1, 2, 3, 5)), 1, 5)
_TENTHS = tuple(n / 10 for n in range(11))

FAMILIES = {
    "requests": Family("counter", ("pipeline", "call", "degraded"), "Slates served."),
    "request_seconds": _histogram(
        ("pipeline", "call"), _SECONDS, "From a call's arrival to its slate, queueing included."
    ),
    "refusals": Family("counter", ("status",), "Calls not served, by their HTTP status."),
    "steps": Family("counter", (*_STEP, "outcome"), "Runs of each stage and plugin."),
    "step_seconds": _histogram(_STEP, _SECONDS, "The time that a stage or plugin took."),
    "step_budget_used": _histogram(
        _STEP, (0.02, 0.05, *_TENTHS[1:], 1.5), "The share of its budget that a step took."
    ),
    "breaker_open": Family("gauge", _STEP, "Replicas that skip a plugin which keeps failing."),
    "items": Family("counter", _PIPELINE, "Items served."),
    "explored_items": Family("counter", _PIPELINE, "Items served to explore."),
    "short_slates": Family("counter", _PIPELINE, "Slates of fewer than k items."),
    "relaxed": Family("counter", ("pipeline", "rule"), "Slates in which a rule gave way."),
    "slate_diversity": _histogram(
        _PIPELINE, (*_TENTHS[1:], 1.2), "Mean cosine distance within a slate, for a sample."
    ),
    "shadow_overlap": _histogram(
        _STEP, _TENTHS, "The share of the served items that a shadow step chose too."
    ),
    "shadow_relevance_loss": _histogram(
        _STEP,
        (0, 0.01, 0.02, 0.05, 0.1, 0.2),
        "The share of the served relevance that a shadow step gave up.",
    ),
    "missing_values": Family("counter", ("pipeline", "feature"), "Values that no source had."),
    "feature_age_seconds": Family(
        "gauge", (), "The age of the oldest item features in memory.", worst=True
    ),
    "feature_age_limit_seconds": Family(
        "gauge", (), "The age at which item features lapse.", worst=True
    ),
    "log_events": Family("counter", ("event",), "What the decision log wrote, dropped or refused."),
    "replicas": Family(
        "gauge", ("deployment", "config", "catalog"), "Replicas, by the versions that they serve."
    ),
}


def exposition(values: Mapping[Key, float]) -> bytes:
    """The page that Prometheus scrapes."""
    return generate_latest(_Page(values))


class _Page(Collector):
    def __init__(self, values: Mapping[Key, float]) -> None:
        self._values = values

    def collect(self) -> Iterator[Metric]:
        series: dict[object, set[Key]] = defaultdict(set)
        for key in self._values:
            if family := FAMILIES.get(str(key[0])):  # replicas may be of two releases
                series[key[0]].add(key[: 1 + len(family.labels)])
        for name, family in FAMILIES.items():
            metric = Metric(f"slatewise_{name}", family.help, family.kind)
            for key in sorted(series[name]):
                labels = dict(zip(family.labels, map(str, key[1:]), strict=True))
                for suffix, more, value in self._samples(family, key):
                    metric.add_sample(metric.name + suffix, labels | more, value)
            yield metric

    def _samples(self, family: Family, key: Key) -> Iterator[tuple[str, dict[str, str], float]]:
        if not family.bounds:
            yield "_total" * (family.kind == "counter"), {}, self._values[key]
            return
        below = list(accumulate(self._values.get((*key, bound), 0) for bound in family.bounds))
        for bound, count in zip(family.bounds, below, strict=True):
            yield "_bucket", {"le": floatToGoString(bound)}, count  # type: ignore[no-untyped-call]
        yield "_count", {}, below[-1]
        yield "_sum", {}, self._values[*key, SUM]
