"""The part of the log that one policy served, and what its clicks say without any replay."""

import math
from pathlib import Path
from typing import NamedTuple

import duckdb
import numpy as np
from scipy import optimize, special

from slatewise.contract.columns import Floats
from slatewise.contract.errors import InputError, unknown
from slatewise.contract.settings import DEFAULT_PIPELINE, Settings
from slatewise.pipeline import releases
from slatewise_tools.estimates.evidence import FEWEST_CLICKS, DeclinedError

_SCORE_BINS = 32
_FITTING_ROUNDS = 20
_STEEPEST = 5.0


class Logged(NamedTuple):
    """A logging policy: one pipeline, or several of which each request drew one."""

    settings: Settings
    version: str
    shares: dict[str, float]
    """The probability of each pipeline."""

    @property
    def by_request(self) -> bool:
        """Whether each request drew its pipeline."""
        return len(self.shares) > 1


def select(
    db: duckdb.DuckDBPyConnection, state: Path, version: str | None, pipeline: str | None
) -> Logged:
    """Choose a policy, and make the table `served` of its decisions.

    It is that of config `version`, by default the latest, and takes in every other version in
    which the policy is the same.
    """
    db.execute("CREATE TEMP VIEW usable AS FROM decisions WHERE NOT (set_seed OR set_params)")
    found = db.sql(
        """SELECT config_version, list(DISTINCT pipeline), count(arm) > 0 FROM usable
        GROUP BY ALL ORDER BY max(time) DESC"""
    ).fetchall()
    if not found:
        raise DeclinedError("the log holds no request that left seed and params alone")
    seen = {row[0]: row[1:] for row in found}
    version = version or next(iter(seen))
    if version not in seen:
        raise InputError(f"the log has {unknown('config version', version, seen)}")
    configs = {each: releases.settings_of(state, each) for each in seen}
    settings, (names, has_arms) = configs[version], seen[version]
    if pipeline is not None and pipeline not in names:
        raise InputError(f"the log of config {version} has {unknown('pipeline', pipeline, names)}")

    shares = _drawn(settings) if has_arms and pipeline is None else None
    if not shares:
        shares = {pipeline or min([DEFAULT_PIPELINE] * (DEFAULT_PIPELINE in names) or names): 1.0}
    logged = Logged(settings, version, shares)
    same = [
        each
        for each, config in configs.items()
        if (config.features, config.base) == (settings.features, settings.base)
        and all(config.pipelines.get(name) == settings.pipelines[name] for name in shares)
        and (not logged.by_request or _drawn(config) == shares)
    ]
    db.execute(
        """CREATE TEMP TABLE served AS
        SELECT slate_id, time, arm, sampled, mixture_propensity,
            dense_rank() OVER (ORDER BY coalesce(user_id, slate_id)) - 1 AS owner,
            coalesce(clicked, []) AS clicked
        FROM usable LEFT JOIN (
            SELECT slate_id, list(position - 1) AS clicked FROM impressions WHERE clicked
            GROUP BY ALL
        ) USING (slate_id)
        WHERE list_contains($1, config_version) AND list_contains($2, pipeline)
            AND (arm IS NOT NULL OR NOT $3) AND len(items) > 0""",
        [same, list(shares), logged.by_request],
    )
    db.execute("CREATE TEMP VIEW seen AS FROM impressions SEMI JOIN served USING (slate_id)")
    if db.sql("SELECT count_if(len(clicked) > 0) > 0 FROM served").fetchall() != [(True,)]:
        raise DeclinedError(f"the log of config {version} holds no click; send feedback first")
    return logged


def _drawn(settings: Settings) -> dict[str, float] | None:
    experiment = settings.experiment
    if not experiment or experiment.unit != "request":
        return None
    total = sum(experiment.arms.values())
    return {arm: weight / total for arm, weight in experiment.arms.items()}


class ClickModel:
    """A factor for the position times a factor for the score, fitted to every served slate.

    It only steadies the doubly robust estimate, which stays unbiased however wrong this is.
    """

    def __init__(self, db: duckdb.DuckDBPyConnection) -> None:
        [(edges,)] = db.execute(
            "SELECT approx_quantile(score, $1::FLOAT[]) FROM seen",
            [(np.arange(1, _SCORE_BINS) / _SCORE_BINS).tolist()],
        ).fetchall()
        self._edges = np.sort(edges)
        cells = db.execute(
            """SELECT position - 1, len([edge FOR edge IN $1 IF edge < score]), count(*),
                count_if(clicked)::BIGINT FROM seen GROUP BY ALL""",
            [edges],
        ).fetchall()
        positions, bins, *counts = np.array(cells).T
        shown, clicks = np.zeros((2, positions.max() + 1, _SCORE_BINS))
        shown[positions, bins], clicks[positions, bins] = counts
        rate = clicks.sum() / shown.sum()
        by_position, by_score = np.ones(len(shown)), np.ones(_SCORE_BINS)
        # Each factor starts with one click's worth of belief that it is 1.
        for _ in range(_FITTING_ROUNDS):
            by_position = (clicks.sum(axis=1) + 1) / (rate * shown @ by_score + 1)
            by_score = (clicks.sum(axis=0) + 1) / (rate * by_position @ shown + 1)
        self._by_position, self._by_score = rate * by_position, by_score

    def predict(self, scores: Floats, size: int) -> Floats:
        """The chance of a click on each candidate (column) at each of `size` positions (row)."""
        by_position = self._by_position.take(np.arange(size), mode="clip")
        return np.outer(by_position, self._by_score[self._edges.searchsorted(scores)])


class PositionBias(NamedTuple):
    """Attention falls as position^−exponent."""

    exponent: float
    error: float
    """The exponent's standard error."""

    @classmethod
    def fit(cls, db: duckdb.DuckDBPyConnection) -> PositionBias | None:
        """From explored items, whose positions were random. None if too few were clicked."""
        cells = db.sql(
            """SELECT ln(position), count(*), count_if(clicked)::BIGINT FROM seen WHERE explored
            GROUP BY ALL"""
        ).fetchall()
        logs, shown, clicks = np.array(cells, np.float64).reshape(-1, 3).T
        if clicks.sum() < FEWEST_CLICKS or np.count_nonzero(clicks) < 2:
            return None

        def spread(exponent: float) -> Floats:
            return np.asarray(special.softmax(np.log(shown) - exponent * logs))

        likeliest = optimize.minimize_scalar(
            lambda exponent: -clicks @ np.log(spread(exponent)), bounds=(-_STEEPEST, _STEEPEST)
        )
        shares = spread(likeliest.x)
        information = clicks.sum() * (shares @ np.square(logs - shares @ logs))
        return cls(float(likeliest.x), 1 / math.sqrt(information))
