"""The totals of all replicas, kept in the key-value store of the cluster's head.

Serve gives each replica a rank that no other of its deployment holds, and passes the rank on when
the replica goes. Each second a replica adds what it has counted to the record of its rank. So a
record has one writer, outlives it, and never falls; and there are no more records than ranks.
"""

import asyncio
import logging
import pickle
from collections import defaultdict
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from time import time
from typing import NamedTuple

from ray import serve

from slatewise.contract.errors import UnavailableError
from slatewise.pipeline.snapshot import Snapshot
from slatewise_serve.monitoring.families import FAMILIES, Key, exposition
from slatewise_serve.monitoring.meter import Meter, gauges, zeros
from slatewise_serve.ray_patches import ClusterStore

FORMAT = 1
_PERIOD_S = 1.0
_PATIENCE_S = 5.0
_SILENCE_S = 10.0
"""A replica that has not reported for this long is gone, and its gauges with it."""


class _Record(NamedTuple):
    time: float
    counts: dict[Key, float]
    gauges: dict[Key, float]


class Totals:
    """Reports for the replica that makes it, from a thread of its own, until it is closed."""

    def __init__(
        self,
        meter: Meter,
        deployment: str,
        snapshot: Callable[[], Snapshot],
        log: Callable[[], Mapping[str, int]] = dict,
    ) -> None:
        self._meter, self._deployment, self._snapshot, self._log = meter, deployment, snapshot, log
        self._store = ClusterStore(f"slatewise-metrics-{FORMAT}")
        self._prefix = f"{serve.get_replica_context().app_name!r}/"
        self._unreported: dict[Key, float] = defaultdict(float)
        self._thread = ThreadPoolExecutor(1, "slatewise-metrics")
        self._reporting = asyncio.create_task(self._keep_reporting())

    async def page(self) -> bytes:
        """The metrics of the whole service."""
        return await self._aside(self._page)

    async def close(self) -> None:
        """Report for the last time."""
        self._reporting.cancel()
        with suppress(UnavailableError):
            await self._aside(lambda: self._report(leaving=True))
        self._thread.shutdown(wait=False)

    async def _keep_reporting(self) -> None:
        while True:
            try:
                await self._aside(self._report)
            except Exception as error:
                logging.getLogger(__name__).warning("metrics were not reported: %r", error)
            await asyncio.sleep(_PERIOD_S)

    async def _aside[T](self, work: Callable[[], T]) -> T:
        try:
            return await asyncio.wait_for(
                asyncio.wrap_future(self._thread.submit(work)), _PATIENCE_S
            )
        except TimeoutError, ConnectionError:
            raise UnavailableError("the cluster's head does not answer") from None

    def _report(self, *, leaving: bool = False) -> None:
        self._meter.fold(self._unreported, self._log())
        replica = serve.get_replica_context()  # afresh: ranks close up when replicas leave
        name = f"{self._prefix}{replica.deployment}/{replica.rank.rank}"
        counts, snapshot = self._read(name).counts, self._snapshot()
        if self._deployment == "rerank":
            counts = dict.fromkeys(zeros(snapshot), 0.0) | counts
        for key, value in self._unreported.items():
            counts[key] = counts.get(key, 0) + value
        state = {} if leaving else gauges(self._deployment, snapshot)
        self._store.put(name, pickle.dumps((time(), counts, state)))
        self._unreported.clear()

    def _page(self) -> bytes:
        self._report()
        values: dict[Key, float] = defaultdict(float)
        # In one order everywhere, or rounding could make a sum fall between two scrapes.
        for record in map(self._read, sorted(self._store.names(self._prefix))):
            current = record.gauges if time() - record.time < _SILENCE_S else {}
            for key, value in (record.counts | current).items():
                worst = key[0] in FAMILIES and FAMILIES[key[0]].worst
                values[key] = max(values[key], value) if worst else values[key] + value
        return exposition(values)

    def _read(self, name: str) -> _Record:
        stored = self._store.get(name)
        return _Record(*pickle.loads(stored)) if stored else _Record(0, {}, {})
