"""The log as SQL views, and its samples as the inputs of re-ranking."""

import logging
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import orjson

from slatewise.catalog import Catalog
from slatewise.contract.candidates import Candidates
from slatewise.contract.context import Context
from slatewise.contract.decision import Item, Versions
from slatewise.contract.errors import ConfigError, InputError
from slatewise.contract.requests import Request
from slatewise.decisions import archive
from slatewise.decisions.files import Folder, Kind
from slatewise.decisions.samples import rebuilt

_DECISIONS = """
CREATE VIEW decisions AS
SELECT *, len([1 FOR step IN steps IF step.outcome <> 'ok']) > 0 AS degraded FROM stored_decisions
"""
_WITH_FEEDBACK = """
CREATE VIEW feedback AS
SELECT slate_id, item_id, event, max(value) AS value, min(time) AS time
FROM stored_feedback GROUP BY ALL;

CREATE VIEW impressions AS
SELECT shown.* EXCLUDE (item), item.id AS item_id, item.score, item.propensity, item.explored,
    clicks.slate_id IS NOT NULL AS clicked
FROM (
    SELECT * EXCLUDE (items, steps), generate_subscripts(items, 1) AS position,
        unnest(items) AS item
    FROM decisions
) AS shown
LEFT JOIN (
    SELECT DISTINCT slate_id, item_id FROM stored_feedback WHERE event = 'click' AND value > 0
) AS clicks ON clicks.slate_id = shown.slate_id AND clicks.item_id = item.id;
"""

_logger = logging.getLogger("slatewise.log")


class Sample(NamedTuple):
    """A decision with the inputs of its re-ranking."""

    slate_id: str
    time: float
    """Seconds since the epoch."""
    user_id: str | None
    pipeline: str
    arm: str | None
    versions: Versions
    request: Request
    """Without the candidates of a re-rank call."""
    candidates: Candidates
    context: Context
    """It has the decision's seed and no deadline."""
    items: list[Item]
    decision: dict[str, Any]
    """Its row of the `decisions` view."""


def folder_of(state: str | Path) -> Folder:
    """The log in a state folder, which must have one."""
    folder = Folder(state)
    if not folder.exists():
        raise InputError(f"{state} holds no decision log; serve some requests first")
    return folder


def connect(state: str | Path) -> duckdb.DuckDBPyConnection:
    """A DuckDB database with the views `decisions`, `impressions` and `feedback`.

    It holds all that was logged before this call, and is safe to use while the service runs.
    """
    return _opened(folder_of(state), "feedback").execute(_WITH_FEEDBACK)


def samples(
    state: str | Path,
    *,
    slate_id: str | None = None,
    newest: int | None = None,
    catalog: str | Path | None = None,
) -> Iterator[Sample]:
    """The sampled decisions, oldest first: all of them, one, or only the `newest` so many.

    `catalog` stands in for the folder that the logged config names. Samples of a version that
    it no longer holds are left out, with a warning.
    """

    @lru_cache(maxsize=4)
    def open_catalog(config_version: str, version: str) -> Catalog:
        from slatewise.pipeline import releases  # loads numba, which the views do not need

        root = catalog or releases.settings_of(Path(state), config_version).catalog
        assert root is not None
        return Catalog.open(root, version)

    lost, why = 0, ""
    with _opened(folder_of(state), "samples") as db:
        rows = db.execute(
            """SELECT chosen.*, inputs FROM (
                SELECT * FROM decisions
                WHERE sampled AND ($1::VARCHAR IS NULL OR slate_id = $1)
                ORDER BY time DESC LIMIT $2
            ) AS chosen JOIN stored_samples USING (slate_id) ORDER BY chosen.time, slate_id""",
            [slate_id, newest],
        )
        names = [column[0] for column in rows.description]
        for row in iter(rows.fetchone, None):
            decision = dict(zip(names, row, strict=True))
            opener = partial(open_catalog, decision["config_version"])
            try:
                inputs = rebuilt(orjson.loads(decision.pop("inputs")), decision, opener)
            except ConfigError as error:
                lost, why = lost + 1, str(error)
            else:
                yield _sample(decision, *inputs)
    if lost:
        _logger.warning("left out %d samples whose catalogue cannot be read: %s", lost, why)


def attach(db: duckdb.DuckDBPyConnection, folder: Folder, kind: Kind, name: str) -> None:
    """Make `name` a view of all rows of a kind. The caller holds the lock."""
    # The journals are copied, because they will be gone once they are archived.
    journals = archive.journal_rows(kind, folder.journals(kind))
    db.execute(
        f"""CREATE OR REPLACE TABLE {name}_journals AS {journals};
        CREATE OR REPLACE VIEW {name} AS SELECT * EXCLUDE (journal) FROM (
            FROM ({archive.archive_rows(kind, folder.archives(kind))})
            WHERE journal NOT IN (SELECT DISTINCT journal FROM {name}_journals)
            UNION ALL FROM {name}_journals
        )"""
    )


def _opened(folder: Folder, also: Kind) -> duckdb.DuckDBPyConnection:
    db = archive.database()
    with folder.locked(shared=True):
        attach(db, folder, "decisions", "stored_decisions")
        attach(db, folder, also, f"stored_{also}")
    return db.execute(_DECISIONS)


def _sample(
    decision: dict[str, Any], request: Request, candidates: Candidates, context: Context
) -> Sample:
    when: datetime = decision["time"]
    return Sample(
        decision["slate_id"],
        when.replace(tzinfo=UTC).timestamp(),
        decision["user_id"],
        decision["pipeline"],
        decision["arm"],
        Versions(decision["config_version"], decision["catalog_version"]),
        request,
        candidates,
        context,
        [Item(**item) for item in decision["items"]],
        decision,
    )
