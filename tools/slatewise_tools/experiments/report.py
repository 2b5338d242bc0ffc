"""Compares the arms of an experiment."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import duckdb
import numpy as np

from slatewise.contract.errors import InputError, unknown
from slatewise.contract.settings import DEFAULT_PIPELINE, Settings
from slatewise.contract.settings.experiment import ExperimentSettings
from slatewise.pipeline import releases
from slatewise_tools.experiments.intervals import Interval, Statistic, sample_ratio_p_value
from slatewise_tools.experiments.tallies import Tally, Topics, tallies
from slatewise_tools.experiments.text import table
from slatewise_tools.log import connect
from slatewise_tools.simulation.marker import caveats

MISMATCH_P_VALUE = 0.001
FEW_USERS = 100


class Metric(NamedTuple):
    """How one figure is computed and shown."""

    of: Callable[[Tally], Statistic]
    is_share: bool = False
    needs_sticky_arms: bool = False


_TOPICS = "more than one topic"
METRICS = {
    "click rate": Metric(lambda arm: arm.ratio("clicks", "impressions"), True),
    "clicks per user": Metric(lambda arm: arm.ratio("clicks", "users"), False, True),
    "return rate": Metric(lambda arm: arm.ratio("returned", "could_return"), True, True),
    "sessions per user": Metric(lambda arm: arm.ratio("sessions", "users"), False, True),
    "slates per session": Metric(lambda arm: arm.ratio("slates", "sessions"), False, True),
    _TOPICS: Metric(lambda arm: arm.ratio("varied", "users"), True, True),
    "mean latency, ms": Metric(lambda arm: arm.ratio("elapsed_ms", "slates")),
    "p95 latency, ms": Metric(lambda arm: arm.latency(0.95)),
    "fallback rate": Metric(lambda arm: arm.ratio("degraded", "slates"), True),
}


@dataclass(frozen=True)
class Figure:
    """One metric in one arm."""

    level: Interval
    difference: Interval | None
    """This arm less the control; None in the control."""
    p_value: float | None


@dataclass(frozen=True)
class Report:
    """What the log says about one experiment."""

    name: str
    unit: str
    control: str
    start: datetime
    end: datetime
    users: dict[str, int]
    slates: dict[str, int]
    sample_ratio_p_value: float
    figures: dict[str, dict[str, Figure]]
    """By metric, then by arm."""
    notes: list[str]

    def __str__(self) -> str:
        head = ["", self.control]
        others = [arm for arm in self.users if arm != self.control]
        rows = [[*head, *(cell for arm in others for cell in (arm, "difference"))]]
        for label, counts in (("users", self.users), ("slates", self.slates)):
            cells = (cell for arm in others for cell in (f"{counts[arm]:,}", ""))
            rows.append([label, f"{counts[self.control]:,}", *cells])
        for name, arms in self.figures.items():
            form = ".2%" if METRICS[name].is_share else ".2f"
            rows.append([name, arms[self.control].level.show(form)])
            for figure in map(arms.__getitem__, others):
                assert figure.difference is not None
                star = " *" * (figure.difference.low > 0 or figure.difference.high < 0)
                rows[-1] += [figure.level.show(form), figure.difference.show(f"+{form}") + star]
        verdict = "FAILED" if self.sample_ratio_p_value < MISMATCH_P_VALUE else "passed"
        return "\n".join(
            [
                f"Experiment {self.name!r}, by {self.unit},"
                f" {self.start:%Y-%m-%d %H:%M} to {self.end:%Y-%m-%d %H:%M} UTC",
                *self.notes,
                f"Sample-ratio check {verdict} (p = {self.sample_ratio_p_value:.2g}).",
                "",
                table(rows),
                "",
                "95% intervals, computed by user. * marks a difference whose interval excludes 0.",
            ]
        )


def report(
    settings: Settings,
    name: str | None = None,
    *,
    control: str | None = None,
    topic: str | None = None,
) -> Report:
    """Report on the experiment `name` in a config's log: by default its own, or else the latest."""
    if settings.state is None:
        raise InputError("state: without a state folder there is no log")
    name = name or (settings.experiment.name if settings.experiment else None)
    topics = Topics.find(settings.catalog, topic)
    with connect(settings.state) as db:
        experiment, versions, notes = _latest_split(db, settings.state, name)
        arms = tallies(db, versions, list(experiment.arms), topics)
        [(start, end)] = db.sql("SELECT min(time), max(time) FROM slates").fetchall()
    control = control or (DEFAULT_PIPELINE if DEFAULT_PIPELINE in arms else next(iter(arms)))
    if control not in arms:
        raise InputError(f"control: {unknown('arm', control, arms)}")

    sticky = experiment.unit == "user"
    names = [name for name, metric in METRICS.items() if sticky or not metric.needs_sticky_arms]
    if not sticky:
        notes.append("Each user meets every arm, so returns, sessions and topics are left out.")
    elif topics is None:
        names.remove(_TOPICS)
        notes.append("Topics are left out: they need a catalogue with `category`, or --topic.")
    users, slates = (
        {arm: int(tally.sums[what].sum()) for arm, tally in arms.items()}
        for what in ("users", "slates")
    )
    dealt = np.array(list((users if sticky else slates).values()), np.float64)
    p_value = sample_ratio_p_value(dealt, np.array(list(experiment.arms.values())))
    if p_value < MISMATCH_P_VALUE:
        notes.append(
            "Do not trust these figures: the arms' sizes do not match their weights, so some"
            " decisions are missing from the log or were not dealt by chance."
        )
    if min(users.values()) < FEW_USERS:
        notes.append(f"An arm has under {FEW_USERS} users, so its intervals may be too narrow.")
    figures = {name: _compared(METRICS[name], arms, control) for name in names}
    notes = caveats(settings.state) + notes
    return Report(
        experiment.name,
        experiment.unit,
        control,
        start,
        end,
        users,
        slates,
        p_value,
        figures,
        notes,
    )


def _latest_split(
    db: duckdb.DuckDBPyConnection, state: Path, name: str | None
) -> tuple[ExperimentSettings, list[str], list[str]]:
    """The experiment as it last stood, the config versions that split users so, and remarks."""
    logged = db.sql(
        """SELECT experiment, config_version, count(*) FROM decisions WHERE arm IS NOT NULL
        GROUP BY ALL ORDER BY max(time) DESC"""
    ).fetchall()
    if not logged:
        raise InputError(
            "the log holds no decision made in an experiment; a request joins one only if it"
            " names no pipeline, seed or params, and has a user_id"
        )
    name = name or logged[0][0]
    counts = {version: count for experiment, version, count in logged if experiment == name}
    if not counts:
        raise InputError(f"the log has {unknown('experiment', name, {row[0] for row in logged})}")
    configs = {version: releases.settings_of(state, version) for version in counts}
    latest = next(iter(configs.values()))
    assert latest.experiment is not None
    # As text, since the order of the arms decides who is in which.
    split = latest.experiment.model_dump_json()
    kept = {
        version: config
        for version, config in configs.items()
        if config.experiment and config.experiment.model_dump_json() == split
    }
    notes = []
    if earlier := sum(count for version, count in counts.items() if version not in kept):
        notes.append(
            f"Left out {earlier:,} slates served under other arms or weights. Users who changed"
            " arm may carry its effect with them; a new name deals them afresh."
        )
    notes += [
        f"The pipeline {arm!r} changed during the experiment; its figures mix the versions."
        for arm in latest.experiment.arms
        if any(config.pipelines[arm] != latest.pipelines[arm] for config in kept.values())
    ]
    return latest.experiment, list(kept), notes


def _compared(metric: Metric, arms: dict[str, Tally], control: str) -> dict[str, Figure]:
    statistics = {arm: metric.of(tally) for arm, tally in arms.items()}
    figures = {}
    for arm, statistic in statistics.items():
        level = statistic.share_interval() if metric.is_share else statistic.interval()
        if arm == control:
            figures[arm] = Figure(level, None, None)
        else:
            difference = statistic - statistics[control]
            figures[arm] = Figure(level, difference.interval(), difference.p_value)
    return figures
