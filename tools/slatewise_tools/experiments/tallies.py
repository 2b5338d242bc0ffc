"""What each user did in each arm, summed from the log."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

from slatewise.catalog import Catalog
from slatewise.contract.columns import Floats, Labels, Rows, keys_of
from slatewise.contract.errors import InputError, unknown
from slatewise_tools.experiments import intervals
from slatewise_tools.experiments.intervals import Statistic

SESSION_GAP_MINUTES = 30

# A request with no user is a unit of its own.
_SLATES = f"""
CREATE TEMP TABLE slates AS
SELECT slate_id, arm, time, elapsed_ms, degraded, len(items) AS size,
    dense_rank() OVER (ORDER BY coalesce(user_id, slate_id)) - 1 AS owner,
    coalesce(
        time - lag(time) OVER (PARTITION BY coalesce(user_id, slate_id) ORDER BY time)
        > INTERVAL {SESSION_GAP_MINUTES} MINUTES, true
    ) AS opens_session
FROM decisions WHERE arm IS NOT NULL AND list_contains($1, config_version)
"""
_CLICKS = """
CREATE TEMP TABLE clicks AS
SELECT owner, slates.arm, item_id FROM impressions JOIN slates USING (slate_id) WHERE clicked
"""
# An item with several topics is still one interest, so a user has more than one only if no topic
# runs through all the items that they clicked.
_SUMS = """
WITH topical AS (SELECT DISTINCT owner, item_id, topic FROM clicks JOIN topics USING (item_id)),
varied AS (
    SELECT owner, count(DISTINCT item_id) > max(holders) AS varied
    FROM (SELECT *, count(*) OVER (PARTITION BY owner, topic) AS holders FROM topical)
    GROUP BY owner
)
SELECT owner, 1 AS users, count(*) AS slates, sum(size) AS impressions,
    sum(elapsed_ms) AS elapsed_ms, count_if(degraded) AS degraded,
    count_if(opens_session) AS sessions,
    coalesce(any_value(clicks), 0) AS clicks, coalesce(any_value(varied), false) AS varied,
    min(time)::DATE < (SELECT max(time)::DATE FROM slates) AS could_return,
    coalesce(max(time) FILTER (opens_session)::DATE > min(time)::DATE, false) AS returned
FROM slates
LEFT JOIN (SELECT owner, count(*) AS clicks FROM clicks WHERE arm = $1 GROUP BY ALL) USING (owner)
LEFT JOIN varied USING (owner)
WHERE arm = $1 GROUP BY owner
"""


@dataclass(frozen=True)
class Tally:
    """One arm. Each of the `sums` has an entry for every user of the whole experiment."""

    sums: dict[str, Floats]
    latencies: Floats
    owners: Rows
    """The user of each latency."""

    def ratio(self, top: str, bottom: str) -> Statistic:
        """One sum over another."""
        return intervals.ratio(self.sums[top], self.sums[bottom])

    def latency(self, share: float) -> Statistic:
        """A quantile of the time that requests took, in milliseconds."""
        return intervals.quantile(self.latencies, self.owners, len(self.sums["users"]), share)


def tallies(
    db: duckdb.DuckDBPyConnection, versions: list[str], arms: list[str], topics: Topics | None
) -> dict[str, Tally]:
    """Sum the decisions that the config `versions` made in their experiment."""
    db.execute(_SLATES, [versions])
    db.execute(_CLICKS)
    clicked = [item for (item,) in db.sql("SELECT DISTINCT item_id FROM clicks").fetchall()]
    pairs = topics.of(clicked) if topics else []
    schema = pa.schema({"item_id": pa.string(), "topic": pa.string()})
    db.register("topics", pa.Table.from_pylist(pairs, schema))
    [(size,)] = db.sql("SELECT max(owner) + 1 FROM slates").fetchall()

    def tally(arm: str) -> Tally:
        columns: dict[str, Any] = db.execute(_SUMS, [arm]).fetchnumpy()
        owners = columns.pop("owner")
        sums = {name: np.bincount(owners, column, size) for name, column in columns.items()}
        each = db.execute("SELECT elapsed_ms, owner FROM slates WHERE arm = ?", [arm]).fetchnumpy()
        floats = {name: column.astype(np.float64) for name, column in sums.items()}
        return Tally(floats, np.asarray(each["elapsed_ms"]), np.asarray(each["owner"]))

    return {arm: tally(arm) for arm in arms}


class Topics:
    """An attribute of the catalogue, as the topics of its items."""

    def __init__(self, catalog: Catalog, attribute: str) -> None:
        self._catalog, self._attribute = catalog, attribute

    @classmethod
    def find(cls, root: Path | None, attribute: str | None) -> Topics | None:
        """The named attribute, which must exist; or else `category`, if there is one."""
        catalog = Catalog.open(root) if root else None
        columns = catalog.attributes if catalog else {}
        texts = [name for name, column in columns.items() if isinstance(column, Labels)]
        if attribute is not None and attribute not in texts:
            raise InputError(f"topic: {unknown('text attribute', attribute, texts)}")
        attribute = attribute or "category"
        return cls(catalog, attribute) if catalog and attribute in texts else None

    def of(self, items: list[str]) -> list[dict[str, str]]:
        """A record for each topic of each item."""
        held = self._catalog.gather(self._attribute, self._catalog.rows(keys_of(items)))
        return [
            {"item_id": item, "topic": topic}
            for item, topics in zip(items, held, strict=True)
            for topic in topics
        ]
