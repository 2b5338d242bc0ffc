"""The metrics of `slatewise.metrics` over a period of the decision log, for each pipeline."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from slatewise import Candidates, metrics
from slatewise.catalog import Catalog
from slatewise.contract.columns import Rows, keys_of
from slatewise.contract.errors import InputError, unknown
from slatewise.contract.settings import Settings
from slatewise.reranking.draft import Draft
from slatewise_tools import log
from slatewise_tools.experiments.intervals import Interval, ratio
from slatewise_tools.experiments.text import table
from slatewise_tools.simulation.marker import caveats

MEANS = {
    "intra_list_diversity": ".3f",
    "category_entropy": ".3f",
    "relevance_kept": ".1%",
    "ndcg": ".3f",
    "recall": ".3f",
    "new_category_share": ".1%",
    "serendipity": ".4f",
}
"""The measures that are means, and how each is shown."""

_NEEDS = {
    "intra_list_diversity": "items with vectors",
    "category_entropy": "items with categories; --category names their attribute",
    "relevance_kept": "slates logged with their candidates; see `log.sample`",
    "ndcg": "interactions in the catalogue that are later than the slates, as does recall",
    "serendipity": "users with a history in the catalogue, or with clicks before --since",
}

_SLATES = """
WITH earlier AS (
    SELECT user_id, list(DISTINCT item_id) AS clicks FROM impressions
    WHERE clicked AND epoch(time) < $since GROUP BY user_id
)
SELECT pipeline, user_id, slate_id, epoch(time), k, list(item_id ORDER BY position),
    list(clicked ORDER BY position), coalesce(any_value(clicks), [])
FROM impressions LEFT JOIN earlier USING (user_id)
WHERE epoch(time) >= $since AND epoch(time) < $until
GROUP BY pipeline, user_id, slate_id, time, k ORDER BY pipeline, user_id, time
"""


@dataclass
class Measured:
    """What one pipeline served. A measure that the log cannot give is NaN."""

    slates: int
    users: int
    means: dict[str, Interval]
    coverage: float
    gini: float


@dataclass
class Report:
    """The measures of each pipeline that served in the period."""

    pipelines: dict[str, Measured]
    notes: list[str]

    def __str__(self) -> str:
        each = self.pipelines.values()
        rows = [["", *self.pipelines]]
        rows += [[name, *(f"{getattr(m, name):,}" for m in each)] for name in ("slates", "users")]
        rows += [[name, *(m.means[name].show(form) for m in each)] for name, form in MEANS.items()]
        for name, form in {"coverage": ".1%", "gini": ".3f"}.items():
            values = [Interval(getattr(m, name), math.nan, math.nan) for m in each]
            rows.append([name, *(value.show(form) for value in values)])
        return "\n".join((table(rows), *self.notes))


class _Slate(NamedTuple):
    pipeline: str
    user_id: str | None
    slate_id: str
    time: float
    k: int
    ids: list[str]
    clicked: list[bool]
    earlier_clicks: list[str]


def measure(
    settings: Settings,
    *,
    since: datetime | None = None,
    until: datetime | None = None,
    category: str | None = None,
) -> Report:
    """Measure the slates from `since` to just before `until`. A naive time is in UTC.

    Vectors and categories are those of the newest catalogue, so that all periods share one scale.
    """
    assert settings.state is not None
    period = {"since": _seconds(since, -math.inf), "until": _seconds(until, math.inf)}
    catalog = Catalog.open(settings.catalog) if settings.catalog else None
    if catalog and category and category not in catalog.attributes:
        raise InputError(f"--category: {unknown('attribute', category, catalog.attributes)}")
    category = category or "category"
    judge = _Judge(catalog, category) if catalog else None
    tallies: dict[str, _Tally] = defaultdict(_Tally)
    for (pipeline, unit), group in groupby(_slates(settings.state, period), _pipeline_and_unit):
        slates, tally = list(group), tallies[pipeline]
        tally.count(slates)
        for name, value in judge.of_user(slates) if judge else ():
            tally.add(unit, name, value)
    if not tallies:
        raise InputError("the log holds no slates from that period")
    for sample in log.samples(settings.state):
        if period["since"] <= sample.time < period["until"] and sample.pipeline in tallies:
            for name, value in _of_sample(sample, None if catalog else category):
                tallies[sample.pipeline].add(sample.user_id or sample.slate_id, name, value)
    measured = {pipeline: tally.measured(catalog) for pipeline, tally in tallies.items()}
    missing = [
        f"{name}: n/a, as it needs {need}."
        for name, need in _NEEDS.items()
        if all(math.isnan(each.means[name].value) for each in measured.values())
    ]
    return Report(measured, missing + caveats(settings.state))


class _Tally:
    """Sums for one pipeline, by user: intervals must not count one user's slates as many users."""

    def __init__(self) -> None:
        self._slates = self._users = 0
        self._impressions: Counter[str] = Counter()
        self._sums: dict[str, dict[str, tuple[float, int]]] = {name: {} for name in MEANS}

    def count(self, of_user: Sequence[_Slate]) -> None:
        self._slates += len(of_user)
        self._users += of_user[0].user_id is not None
        self._impressions.update(item for slate in of_user for item in slate.ids)

    def add(self, unit: str, name: str, value: float) -> None:
        if math.isfinite(value):
            total, count = self._sums[name].get(unit, (0.0, 0))
            self._sums[name][unit] = total + value, count + 1

    def measured(self, catalog: Catalog | None) -> Measured:
        means = {
            name: ratio(*np.array(list(sums.values())).reshape(-1, 2).T).interval()
            for name, sums in self._sums.items()
        }
        counts = np.zeros(len(catalog or ()))
        if catalog:
            rows = catalog.rows(keys_of(self._impressions))
            counts[rows[rows >= 0]] = np.array(list(self._impressions.values()))[rows >= 0]
        spread = metrics.coverage(counts), metrics.gini(counts)
        return Measured(self._slates, self._users, means, *spread)


class _Judge:
    """Measures one user's slates against what the catalogue knows of the items and the user."""

    def __init__(self, catalog: Catalog, category: str) -> None:
        self._catalog, self._category = catalog, category
        self._events = catalog.interactions()
        self._users = {user_id: row for row, user_id in enumerate(catalog.user_ids())}

    def of_user(self, slates: Sequence[_Slate]) -> Iterator[tuple[str, float]]:
        catalog, first = self._catalog, slates[0]
        user = self._users.get(first.user_id or "", -1)
        events = self._events.take(np.arange(*self._events.users.searchsorted([user, user + 1])))
        served = [catalog.rows(keys_of(slate.ids)) for slate in slates]
        for slate, rows in zip(slates, served, strict=True):
            yield from _variety(self._items(rows), self._category)
            later = events.items[(events.timestamps > slate.time) & (events.weights > 0)].tolist()
            yield "ndcg", metrics.ndcg(rows.tolist(), later, slate.k)
            yield "recall", metrics.recall(rows.tolist(), later)

        before = events.items[~(events.timestamps > first.time)]  # an unknown time is the oldest
        known = self._items(np.concatenate((before, catalog.rows(keys_of(first.earlier_clicks)))))
        if len(known):
            impressions = np.concatenate(served)
            distinct = np.unique(impressions)
            clicked = impressions[np.concatenate([slate.clicked for slate in slates])]
            shown, liked = self._items(distinct), np.isin(distinct, clicked)
            categories = shown.labels(self._category), known.labels(self._category)
            yield "new_category_share", metrics.new_category_share(*categories)
            yield "serendipity", metrics.serendipity(shown.vectors, liked, known.vectors)

    def _items(self, rows: Rows) -> Candidates:
        return Candidates(np.zeros(len(rows)), ((self._catalog, rows),))


def _of_sample(sample: log.Sample, category: str | None) -> Iterator[tuple[str, float]]:
    """What only a sample can tell. With a `category`, that includes the slate's variety."""
    candidates = sample.candidates
    reference = candidates.scores.take(Draft(candidates, sample.context).valid_slate().indices)
    scores = [item.score for item in sample.items]
    yield "relevance_kept", 1 - metrics.relevance_loss(scores, reference)
    if category:
        served = np.isin(candidates.keys, keys_of(item.id for item in sample.items))
        yield from _variety(candidates.take(np.flatnonzero(served)), category)


def _variety(slate: Candidates, category: str) -> Iterator[tuple[str, float]]:
    yield "intra_list_diversity", metrics.intra_list_diversity(slate.vectors)
    yield "category_entropy", metrics.category_entropy(slate.labels(category))


def _slates(state: Path, period: dict[str, float]) -> Iterator[_Slate]:
    with log.connect(state) as db:
        rows = db.execute(_SLATES, period)
        while batch := rows.fetchmany(1024):
            yield from map(_Slate._make, batch)


def _pipeline_and_unit(slate: _Slate) -> tuple[str, str]:
    return slate.pipeline, slate.user_id or slate.slate_id


def _seconds(time: datetime | None, otherwise: float) -> float:
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp() if time else otherwise
