"""The one door through which a serving process logs, counts and takes feedback."""

import atexit
import logging
import math
import shutil
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from random import Random
from threading import Event, Lock, Thread

import numpy as np

from slatewise.contract.candidates import Candidates
from slatewise.contract.columns import Rows, frozen
from slatewise.contract.decision import Decision
from slatewise.contract.errors import UnavailableError
from slatewise.contract.requests import Feedback
from slatewise.contract.settings.log import LogSettings
from slatewise.decisions import samples
from slatewise.decisions.counts import CountColumns, Counts
from slatewise.decisions.files import Folder, Journal
from slatewise.decisions.records import decision_line, feedback_line
from slatewise.decisions.upkeep import Upkeep

INTERVAL_S = 0.25
"""How often decisions and counts are written, and other processes' counts are read."""
QUEUE_BYTES = 64 * 2**20
"""How much may wait for the disk, of decisions and of samples each."""
QUEUE_EVENTS = 100_000
RESERVE_BYTES, RESERVE_SHARE = 2**30, 0.05
"""Decisions leave the smaller of these free on the disk, for feedback and for everyone else."""

_PATIENCE_S = 10.0
_WARN_EVERY_S = 60.0
_STATS = (
    "decisions_written",
    "decisions_dropped",
    "samples_written",
    "samples_dropped",
    "feedback_written",
    "feedback_refused",
    "write_errors",
)

_logger = logging.getLogger("slatewise.log")
type _Batch = tuple[Sequence[Feedback], Future[int]]


class Ledger:
    """Safe to call from any thread. Only `flush` and `close` ever wait for the disk."""

    def __init__(self, settings: LogSettings, state: Path | None) -> None:
        """Without a `state` folder nothing is stored, and the counts last as long as this does."""
        self.settings = settings
        """May be replaced at any time."""
        self._folder = folder = None if state is None else Folder(state)
        self._counts = Counts(folder)
        self._stats, self._stats_lock = Counter(dict.fromkeys(_STATS, 0)), Lock()
        self._warned = -math.inf
        self._chance = Random().random
        self._wake = Event()
        self._decisions: _Queue[bytes] = _Queue(QUEUE_BYTES, self._wake)
        self._samples: _Queue[samples.Unwritten] = _Queue(QUEUE_BYTES, self._wake)
        self._feedback: _Queue[_Batch] = _Queue(QUEUE_EVENTS, self._wake)
        self._flushes: _Queue[Event] = _Queue(math.inf, self._wake)
        self._closing = False
        if folder is not None:
            self._journals = {kind: Journal(folder, kind) for kind in ("decisions", "samples")}
            self._feedback_journal = Journal(folder, "feedback")
            self._upkeep = Upkeep(folder)
            self._attempt(folder.create)
        self._thread = Thread(target=self._run, name="slatewise-log", daemon=True)
        self._thread.start()
        atexit.register(self.close)

    def with_counts(self, candidates: Candidates) -> Candidates:
        """The candidates with the `COUNTS` columns, which cost nothing until they are read."""
        rows = _first_rows(len(candidates.scores))
        return candidates.with_layer(CountColumns(self._counts, candidates), rows)

    def record(self, decision: Decision) -> None:
        """Count a served slate and queue it for the log. Never waits and never raises."""
        settings = self.settings
        if settings.enabled and self._folder is not None:
            try:
                sampled = self._chance() < settings.sample and self._queue_sample(decision)
                # Encoded now: in the writer's thread, a batch would hold up some request.
                line = decision_line(decision, sampled)
                if not self._decisions.put(line, len(line)):
                    raise OSError("its queue is full or closed")
            except Exception as error:
                self._count("decisions_dropped")
                self._warn(error)
        self._counts.served(decision.items)

    def feedback(self, events: Sequence[Feedback]) -> Future[int]:
        """Store all of the events or none. Resolves to their number once they are on disk."""
        future: Future[int] = Future()
        if self._feedback.put((events, future), len(events) or 1):
            self._wake.set()
        else:
            self._refuse((events, future), "the service is stopping, or its disk is too slow")
        return future

    def flush(self) -> None:
        """Wait until all so far is written, and the other processes' counts have been read."""
        done = Event()
        if self._flushes.put(done, 0):
            self._wake.set()
            done.wait()

    def stats(self) -> dict[str, int]:
        """How much has been written, dropped and refused since the start."""
        with self._stats_lock:
            return dict(self._stats)

    def close(self) -> None:
        """Write what is queued, and stop."""
        atexit.unregister(self.close)
        self._closing = True
        self._wake.set()
        self._thread.join(_PATIENCE_S)

    def _queue_sample(self, decision: Decision) -> bool:
        sample = samples.Unwritten(decision)
        queued = sample.size <= samples.MOST_BYTES and self._samples.put(sample, sample.size)
        self._count("samples_dropped", not queued)
        return queued

    def _run(self) -> None:
        due, last = 0.0, False
        while not last:
            self._wake.wait(due - time.monotonic())
            self._wake.clear()
            last = self._closing
            flushes = self._flushes.take(last)
            self._store_feedback(self._feedback.take(last))
            pressing = self._decisions.is_filling or self._samples.is_filling
            if last or flushes or pressing or time.monotonic() >= due:
                due = time.monotonic() + INTERVAL_S
                self._store_served(last)
            for flush in flushes:
                flush.set()

    def _store_served(self, last: bool) -> None:
        self._store("decisions", self._decisions.take(last), bytes)
        self._store("samples", self._samples.take(last), _line_of)
        self._attempt(self._counts.save)
        if self._folder is None:
            return
        if last:
            self._upkeep.close()
        else:
            self._attempt(self._counts.follow)
            self._attempt(lambda: self._upkeep.tend(self.settings))

    def _store[T](self, kind: str, queued: list[T], encode: Callable[[T], bytes]) -> None:
        def append() -> None:
            assert self._folder is not None
            with suppress(FileNotFoundError):
                disk = shutil.disk_usage(self._folder.live)
                if disk.free < min(RESERVE_BYTES, RESERVE_SHARE * disk.total):
                    raise OSError("the disk is nearly full")
            self._journals[kind].append(b"".join(map(encode, queued)))

        if queued:
            failed = self._attempt(append)
            self._count(f"{kind}_dropped" if failed else f"{kind}_written", len(queued))

    def _store_feedback(self, batches: list[_Batch]) -> None:
        def append() -> None:
            if self._folder is not None and self.settings.enabled:
                lines = [feedback_line(events) for events, _ in batches]
                self._feedback_journal.append(b"".join(lines))
            self._counts.clicked(event for events, _ in batches for event in events)

        if not (batches := [batch for batch in batches if batch[1].set_running_or_notify_cancel()]):
            return
        error = self._attempt(append)
        for events, future in batches:
            if error:
                self._refuse((events, future), getattr(error, "strerror", None) or "a write failed")
            else:
                self._count("feedback_written", len(events))
                future.set_result(len(events))

    def _refuse(self, batch: _Batch, why: str) -> None:
        events, future = batch
        self._count("feedback_refused", len(events))
        future.set_exception(UnavailableError(f"cannot store feedback ({why}); send it again"))

    def _attempt(self, work: Callable[[], None]) -> Exception | None:
        """Whatever the disk does, the thread lives on."""
        try:
            work()
        except Exception as error:
            self._count("write_errors")
            self._warn(error)
            return error
        return None

    def _count(self, stat: str, more: int = 1) -> None:
        with self._stats_lock:
            self._stats[stat] += more

    def _warn(self, error: Exception) -> None:
        if time.monotonic() > self._warned + _WARN_EVERY_S:
            self._warned = time.monotonic()
            where = self._folder and self._folder.path
            _logger.warning("cannot write to the log in %s: %s; serving goes on", where, error)


class _Queue[T]:
    """Entries up to a total size. One that is filling up wakes the thread that empties it."""

    def __init__(self, room: float, wake: Event) -> None:
        self._room, self._wake, self._lock = room, wake, Lock()
        self._entries: list[T] = []
        self._size = 0
        self.is_filling = False

    def put(self, entry: T, size: int) -> bool:
        with self._lock:
            if self._size + size > self._room:
                return False
            self._entries.append(entry)
            self._size += size
            if not self.is_filling and self._size > self._room / 8:
                self.is_filling = True
                self._wake.set()
        return True

    def take(self, last: bool) -> list[T]:
        """Empty the queue; if this is the `last` time, it takes no more."""
        with self._lock:
            entries, self._entries, self._size, self.is_filling = self._entries, [], 0, False
            if last:
                self._room = -1
        return entries


@lru_cache(maxsize=64)
def _first_rows(count: int) -> Rows:
    return frozen(np.arange(count))


def _line_of(sample: samples.Unwritten) -> bytes:
    # Lets a request that waits for the interpreter go first.
    time.sleep(0)
    return sample.line()
