"""The features of items from outside the catalogue, remembered from first sight."""

from concurrent.futures import Future
from functools import partial
from itertools import repeat
from threading import RLock
from time import time

import numpy as np

from slatewise.contract.columns import Column, Rows
from slatewise.contract.settings.features import FeastSettings
from slatewise.features.reader import Reader
from slatewise.features.schema import BATCH, Batch, blank, labels_of, without

_EVICTED_SHARE = 32
"""Room is made for one part in this many at a time, since finding the oldest reads them all."""


class Cache:
    """A fixed number of slots, of which those seen longest ago are reused. Thread-safe."""

    def __init__(self, settings: FeastSettings, reader: Reader) -> None:
        self._settings, self._reader = settings, reader
        self._kinds = reader.schema.result().items
        size = settings.cache_items + 1  # slot −1 stays empty, and stands for an unseen item
        self._values = {name: blank(kind, size) for name, kind in self._kinds.items()}
        self._expires = {name: np.zeros(size, np.uint32) for name in self._kinds}
        self._read_at, self._seen_at = np.zeros(size), np.zeros(size)
        self._keys = np.empty(size, object)
        self._slots: dict[bytes, int] = {}
        self._free = list(range(settings.cache_items))
        self._reading: dict[bytes, Future[Batch]] = {}
        self._lock = RLock()

    def want(self, keys: list[bytes]) -> set[Future[Batch]]:
        """Start to read the items that are new or due, and return the reads worth waiting for."""
        with self._lock:
            slots, now = self._find(keys), time()
            self._seen_at[slots] = now
            ages = now - self._read_at.take(slots)
            due = [keys[at] for at in (ages >= self._settings.refresh_s).nonzero()[0].tolist()]
            if not due:
                return set()
            reads = {key: self._reading.get(key) for key in due}
            new = [key for key, read in reads.items() if read is None]
            for start in range(0, len(new), BATCH):
                batch = new[start : start + BATCH]
                reads.update(zip(batch, repeat(self._read(batch, now))))
            lacking = (ages >= self._settings.staleness_s).nonzero()[0].tolist()
            return {read for at in lacking if (read := reads[keys[at]])}

    def columns(self, keys: list[bytes]) -> dict[str, Column]:
        """The features of `keys` as they stand now. What is unseen or has lapsed is missing."""
        columns = {}
        with self._lock:
            slots, now = self._find(keys), time()
            stale = self._read_at.take(slots) <= now - self._settings.staleness_s
            for name, kind in self._kinds.items():
                values = self._values[name].take(slots, axis=0)
                lapsed = stale | (self._expires[name].take(slots) <= now)
                columns[name] = without(labels_of(values) if kind == "text" else values, lapsed)
        return columns

    def _find(self, keys: list[bytes]) -> Rows:
        return np.fromiter(map(self._slots.get, keys, repeat(-1)), np.int64, len(keys))

    def _read(self, keys: list[bytes], now: float) -> Future[Batch]:
        ids = [key.decode() for key in keys]
        read = self._reader.call("items", ids, then=partial(self._remember, keys, now))
        self._reading.update(zip(keys, repeat(read)))
        read.add_done_callback(lambda _: self._forget_read(keys))
        return read

    def _forget_read(self, keys: list[bytes]) -> None:
        with self._lock:
            for key in keys:
                del self._reading[key]

    def _remember(self, keys: list[bytes], read_at: float, batch: Batch) -> None:
        with self._lock:
            if len(self._free) < len(keys):
                self._evict(max(len(keys), self._settings.cache_items // _EVICTED_SHARE))
            for key in keys:
                if key not in self._slots:
                    self._slots[key] = slot = self._free.pop()
                    self._keys[slot] = key
            slots = self._find(keys)
            self._read_at[slots] = self._seen_at[slots] = read_at
            for name, values in batch.values.items():
                held = self._values[name]
                # The first vectors to arrive set the dimension; any of another are missing.
                if held.shape[1:] == (0,):
                    held = self._values[name] = blank("vector", len(held), values.shape[1])
                held[slots] = values if held.shape[1:] == values.shape[1:] else 0
                self._expires[name][slots] = batch.expires[name]

    def _evict(self, count: int) -> None:
        seen_at = self._seen_at[:-1].copy()
        seen_at[self._free] = np.inf
        oldest = seen_at.argpartition(count)[:count]
        for key in self._keys.take(oldest).tolist():
            del self._slots[key]
        self._free += oldest.tolist()
