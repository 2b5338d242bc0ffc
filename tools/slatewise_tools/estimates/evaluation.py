"""Chooses how the log can speak for a target, and says what it finds or why it cannot."""

import textwrap
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import duckdb
import numpy as np

from slatewise.contract.columns import Rows
from slatewise.contract.errors import InputError
from slatewise.contract.requests import Request
from slatewise.contract.settings import Settings
from slatewise.pipeline.arms import pipeline_of
from slatewise_tools.estimates import policy
from slatewise_tools.estimates.estimators import values
from slatewise_tools.estimates.evidence import DeclinedError
from slatewise_tools.estimates.logged import ClickModel, Logged, PositionBias, select
from slatewise_tools.estimates.policy import Policy, UnusableError
from slatewise_tools.estimates.weighing import ByItem, BySlate, Weighed, by_arm
from slatewise_tools.experiments.intervals import Interval, Statistic
from slatewise_tools.experiments.report import FEW_USERS
from slatewise_tools.experiments.text import table
from slatewise_tools.log import connect, samples
from slatewise_tools.simulation.marker import caveats

MOST_LEFT_OUT = 0.05


@dataclass(frozen=True)
class Value:
    """The target's clicks per slate by one estimator."""

    level: Interval
    difference: Interval
    """The target less the log."""


@dataclass(frozen=True)
class Estimate:
    """What a target would have earned on the logged requests."""

    pipelines: list[str]
    config_version: str
    slates: int
    users: int
    logged: Interval
    """The clicks per slate that the log got."""
    target: dict[str, Value]
    effective_sample_size: float
    sample_size: int
    unit: str
    """What the two sizes count."""
    assumption: str
    notes: list[str]

    def __str__(self) -> str:
        rows = [["", "clicks per slate", "difference"], ["logged", self.logged.show(".4f"), ""]]
        for name, value in self.target.items():
            rows.append([name, value.level.show(".4f"), value.difference.show("+.4f")])
        remarks = [
            f"95% intervals, computed by user. Effective sample size"
            f" {self.effective_sample_size:,.0f} of {self.sample_size:,} {self.unit}.",
            self.assumption,
            *self.notes,
        ]
        return (
            f"From {self.slates:,} slates for {self.users:,} users, logged by"
            f" {' and '.join(self.pipelines)} of config {self.config_version}\n\n{table(rows)}\n\n"
        ) + "\n".join(textwrap.fill(remark, 100) for remark in remarks)


class Replay(NamedTuple):
    """Weighed slates, the user of each, and remarks on those that are missing."""

    weighed: Weighed
    owners: Rows
    notes: list[str]


def estimate(
    settings: Settings,
    target: Settings,
    pipeline: str | None = None,
    *,
    logged: str | None = None,
    version: str | None = None,
) -> Estimate:
    """Estimate `pipeline` of `target` from the log of `settings`, or raise `DeclinedError`.

    The log's part is that of its pipeline `logged` and config `version`; by default the latest.
    """
    if settings.state is None:
        raise InputError("state: without a state folder there is no log")
    name = pipeline_of(target, Request(pipeline=pipeline))
    with ExitStack() as cleanup:
        db = cleanup.enter_context(connect(settings.state))
        source = select(db, settings.state, version, logged)
        policies = policy.start(source.settings, source.shares, cleanup)
        wanted = policy.start(target, [name], cleanup)[name]
        weighed, owners, notes = _weigh(db, settings.state, source, policies, wanted)

    terms = weighed.evidence.terms
    observed, estimates = values(terms, owners)
    if weighed.shifted:
        _, shifted = values(weighed.shifted.terms, owners)
        observed = _with_error(observed, 0.0)
        estimates = {
            name: _with_error(each, shifted[name].value - each.value)
            for name, each in estimates.items()
        }
    if share := weighed.evidence.unsupported_share:
        notes.append(f"{share:.2%} of what the target changes has no support in the log.")
    if not weighed.evidence.changed:
        notes.append("The target does just what the logged pipeline did on all of these requests.")
    if observed.users < FEW_USERS:
        notes.append(f"With under {FEW_USERS} users, the intervals may be too narrow.")
    return Estimate(
        list(source.shares),
        source.version,
        len(owners),
        observed.users,
        observed.interval(),
        {
            name: Value(each.interval(), (each - observed).interval())
            for name, each in estimates.items()
        },
        terms.effective_sample_size,
        int(terms.units.sum()),
        weighed.unit,
        weighed.assumption,
        notes + caveats(settings.state),
    )


def _with_error(statistic: Statistic, error: float) -> Statistic:
    return replace(statistic, errors=np.append(statistic.errors, error))


def _weigh(
    db: duckdb.DuckDBPyConnection,
    state: Path,
    source: Logged,
    policies: dict[str, Policy],
    target: Policy,
) -> Replay:
    first = next(iter(policies.values()))
    if parts := [part for part, value in target.source.items() if value != first.source[part]]:
        raise DeclinedError(
            f"the target differs in its {' and '.join(parts)}, so it would rank candidates that"
            " the log does not hold; run an A/B test"
        )
    if source.by_request:
        for name, arm in policies.items():
            if arm.whole == target.whole:
                return Replay(*by_arm(db, name, source.shares[name]), [])
        arms = {arm: source.shares[name] for name, arm in policies.items()}
        return _replay(db, state, BySlate(arms, target, ClickModel(db)))
    if target.diversity != first.diversity:
        raise DeclinedError(
            "the log lacks support: the target changes how a slate is put together (a re-ranking"
            " step or a rule), and the log never shows its slates. Weighing items one by one would"
            " assume that they do not interact, which is what diversity is about. Run an A/B test,"
            " or log both pipelines as arms of an experiment with `unit: request`"
        )
    return _replay(db, state, ByItem(first, target, ClickModel(db), PositionBias.fit(db)))


def _replay(db: duckdb.DuckDBPyConnection, state: Path, weigher: BySlate | ByItem) -> Replay:
    [(served,)] = db.sql("SELECT count(*) FROM served").fetchall()
    rows = db.sql("SELECT slate_id, owner, clicked FROM served WHERE sampled").fetchall()
    waiting = {slate_id: rest for slate_id, *rest in rows}
    sampling = (
        f"Only {len(rows):,} of {served:,} slates were logged with their candidates;"
        " raise `log.sample` to use more."
    )
    if not rows:
        raise DeclinedError(f"nothing can be replayed. {sampling}")
    owners, left_out = [], Counter[str]()
    for sample in samples(state):
        if sample.slate_id in waiting:
            owner, clicked = waiting.pop(sample.slate_id)
            try:
                if sample.decision["degraded"]:
                    raise UnusableError("degraded")
                weigher.add(sample, clicked)
                owners.append(owner)
            except UnusableError as error:
                left_out[str(error)] += 1
    left_out += Counter({"candidates or catalogue lost": len(waiting)})

    notes = []
    if left_out:
        reasons = "; ".join(f"{why}: {count:,}" for why, count in left_out.most_common())
        summary = (
            f"{left_out.total():,} of {len(rows):,} sampled slates cannot be weighed ({reasons})"
        )
        if left_out.total() > MOST_LEFT_OUT * len(rows):
            raise DeclinedError(f"{summary}, and the rest may be unlike them")
        notes.append(f"{summary}. Both the logged figure and the estimates are for the rest.")
    if len(rows) == served:
        return Replay(weigher.result(), np.array(owners), notes)
    try:
        return Replay(weigher.result(), np.array(owners), [*notes, sampling])
    except DeclinedError as error:
        raise DeclinedError(f"{error.reason.rstrip('.')}. {sampling}") from None
