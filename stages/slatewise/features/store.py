"""A Feast repo as a source of item and user features."""

from concurrent.futures import Future
from contextlib import ExitStack
from importlib.util import find_spec
from pathlib import Path
from time import time
from typing import Any, NamedTuple

import numpy as np

from slatewise.contract.candidates import Candidates
from slatewise.contract.columns import Column, Keys, Labels, Rows, Value
from slatewise.contract.columns import Table as Columns
from slatewise.contract.decision import Outcome
from slatewise.contract.errors import ConfigError
from slatewise.contract.settings.features import FeastSettings
from slatewise.features.cache import Cache
from slatewise.features.defaults import filled
from slatewise.features.reader import Reader
from slatewise.features.schema import Kind
from slatewise.features.sweeper import Sweeper
from slatewise.features.table import Table
from slatewise.workers.waiting import finished


class Fetched(NamedTuple):
    """What the store had for one request. Whatever it did not give in time is missing."""

    candidates: Candidates
    user: dict[str, Value]
    outcome: Outcome = "ok"
    detail: str = ""


class Store:
    """Item features from memory, and user features read for each request."""

    def __init__(
        self, settings: FeastSettings, keys: Keys | None, state: Path | None, users: bool
    ) -> None:
        """`keys` are the ids of the catalogue, if there is one. Raises `ConfigError`."""
        _check(settings, keys)
        self._sweeper: Sweeper | None = None
        self._readers: list[Reader] = []
        with ExitStack() as undo:
            undo.callback(self.close)
            # Two processes, so that a user's read never queues behind a sweep for the GIL.
            # Both start at once, because importing Feast takes seconds.
            self._readers += [Reader(settings) for _ in range(1 + users)]
            self.schema = self._readers[0].schema.result()
            for_items, *for_users = self._readers
            self._users = for_users[0] if users and self.schema.users else None
            if self._users:
                self._users.schema.result()
            elif users:
                for_users[0].close()
            self._cache = Cache(settings, for_items)
            if not self.schema.items:
                for_items.close()
            elif keys is not None:
                self._sweeper = Sweeper(settings, for_items, keys, state)
            undo.pop_all()

    @property
    def generation(self) -> tuple[float, int] | None:
        """Changes whenever the features of the catalogue's items may have."""
        now = time()
        table = self._table(now)
        return (table.read_at, table.period(now)) if table else None

    @property
    def age_s(self) -> float | None:
        """The time since the catalogue's features were read: infinite if they never were."""
        if self._sweeper is None:
            return None
        return time() - table.read_at if (table := self._sweeper.table) else float("inf")

    def attach(self, candidates: Candidates, rows: Rows | None) -> Candidates:
        """Add the item features that are in memory, and start to read any that are not."""
        strangers = self._strangers(candidates, rows)
        if strangers:
            self._cache.want(strangers)
        return self._layered(candidates, rows, bool(strangers), time())

    async def fetch(
        self, user_id: str | None, candidates: Candidates, rows: Rows | None, deadline_ns: int
    ) -> Fetched:
        """Read the user and any items not seen before, by the deadline."""
        user: dict[str, Value] = dict.fromkeys(self.schema.users)
        problems: list[tuple[Outcome, str]] = []
        asked = self._users.call("user", user_id) if self._users and user_id is not None else None
        strangers = self._strangers(candidates, rows)
        reads = self._cache.want(strangers) if strangers else ()
        if asked:
            if problem := await _problem(asked, "the user's", deadline_ns):
                asked.cancel()
                problems.append(problem)
            else:
                user = asked.result()
        for read in reads:
            if problem := await _problem(read, "new items'", deadline_ns):
                problems.append(problem)
                break
        now = time()
        if self._sweeper and not self._table(now):
            problems.append(("error", "no item features: none were read within staleness_s"))
        candidates = self._layered(candidates, rows, bool(strangers), now)
        if problems:
            return Fetched(candidates, user, problems[0][0], "; ".join(why for _, why in problems))
        return Fetched(candidates, user)

    def close(self) -> None:
        """End the processes and threads."""
        if self._sweeper:
            self._sweeper.close()
        for reader in self._readers:
            reader.close()

    def _table(self, now: float) -> Table | None:
        table = self._sweeper.table if self._sweeper else None
        return table if table and table.is_fresh(now) else None

    def _strangers(self, candidates: Candidates, rows: Rows | None) -> list[bytes]:
        """The keys of the candidates that the catalogue does not hold."""
        if not self.schema.items or (rows is not None and rows.min(initial=0) >= 0):
            return []
        return list((candidates.keys if rows is None else candidates.keys[rows < 0]).tolist())

    def _layered(
        self, candidates: Candidates, rows: Rows | None, strangers: bool, now: float
    ) -> Candidates:
        reading = _Reading(self.schema.items, self._table(now), now)
        if rows is not None and not strangers:
            return candidates.with_layer(reading, rows)
        columns = self._cache.columns(candidates.keys.tolist())
        if rows is not None:
            columns = {
                name: filled(reading.gather(name, rows), cached) for name, cached in columns.items()
            }
        return candidates.with_layer(Columns(columns), np.arange(len(candidates)))


class _Reading:
    """A source over the table as of one moment, so that a request's values hold still."""

    __slots__ = ("_now", "_table", "names")

    def __init__(self, kinds: dict[str, Kind], table: Table | None, now: float) -> None:
        self.names, self._table, self._now = kinds, table, now

    def gather(self, name: str, rows: Rows) -> Column:
        if self._table:
            return self._table.gather(name, rows, self._now)
        if self.names[name] == "text":
            return Labels(np.full((len(rows), 1), -1, np.int32), ())
        return np.full(len(rows), np.nan)


async def _problem(read: Future[Any], whose: str, deadline_ns: int) -> tuple[Outcome, str] | None:
    if not await finished(read, deadline_ns):
        return "timeout", f"{whose} features did not arrive in time"
    error = read.exception()
    return ("error", f"{whose} features are missing: {error}") if error else None


def _check(settings: FeastSettings, keys: Keys | None) -> None:
    if find_spec("feast") is None:
        raise ConfigError("features.feast: Feast is not installed; install slatewise[feast]")
    if not settings.repo.is_dir():
        raise ConfigError(f"features.feast.repo: there is no folder {settings.repo}")
    if settings.vector and keys is not None:
        raise ConfigError("features.feast.vector: the catalogue holds the vectors; remove this key")
