"""Impressions, explorations and clicks by item, shared between processes through files.

The counts are a checkpoint plus the events in every process's journal. Each process follows the
others' journals in the background, so a request reads memory only.
"""

from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from threading import Lock

import numpy as np

from slatewise.contract.candidates import Candidates
from slatewise.contract.columns import COUNTS, Floats, Keys, Rows, keys_of
from slatewise.contract.decision import Item
from slatewise.contract.errors import ConfigError
from slatewise.contract.requests import Feedback
from slatewise.decisions.files import Folder, Journal, replacing
from slatewise.decisions.tally import (
    EXPLORATION,
    IMPRESSION,
    SEPARATOR,
    Tally,
    Words,
    digests,
    events_of,
)

CLICK = "click"

_EVENT_BYTES = 16
_NO_EVENTS = np.empty((0, 2), np.uint64)
_MOST_UNCOUNTED = 1_000
"""Slates that may wait to be counted before the request that serves one more counts them."""
_MOST_UNSAVED = 100_000


class Counts:
    """One process's view. `served` and `read` are for any thread; the rest for one alone."""

    def __init__(self, folder: Folder | None) -> None:
        self._journal = Journal(folder, "counts") if folder else None
        self._view = _View(folder)
        self._lock = Lock()
        self._served: deque[str] = deque()
        self._explored: deque[str] = deque()
        self._unsaved: deque[Words] = deque(maxlen=_MOST_UNSAVED if folder else 0)
        # Compiles the kernels now rather than in a request.
        Tally().add(events_of(["warm"], IMPRESSION))
        self.read(keys_of(()))
        self.follow()

    def served(self, items: list[Item]) -> None:
        """Count a slate. The work waits until somebody looks."""
        for item in items:
            if item.explored:
                self._explored.append(item.id)
        if items:
            self._served.append(SEPARATOR.join([item.id for item in items]))
        if len(self._served) > _MOST_UNCOUNTED:
            with self._lock:
                self._catch_up()

    def read(self, keys: Keys) -> Floats:
        """A row for each of `COUNTS`, in which all that this process has served is counted."""
        with self._lock:
            self._catch_up()
            return self._view.tally.read(keys)

    def clicked(self, feedback: Iterable[Feedback]) -> None:
        """Count and save clicks, each once however often and wherever it is sent."""
        clicks = [event for event in feedback if event.event == CLICK and event.value > 0]
        identities = digests(click.slate_id + click.item_id for click in clicks)
        events = events_of([click.item_id for click in clicks], identities)
        self._write(events)
        events = self._view.checkpoint.without_known_clicks(events)
        with self._lock:
            self._view.tally.add(events)

    def save(self) -> None:
        """Tell the other processes what this one has served. On `OSError` they never learn."""
        with self._lock:
            self._catch_up()
            unsaved = list(self._unsaved)
            self._unsaved.clear()
        self._write(np.concatenate([_NO_EVENTS, *unsaved]))

    def follow(self) -> None:
        """Learn what the other processes have counted."""
        if not self._view.is_outdated():
            events = self._view.news()
            with self._lock:
                self._view.tally.add(events)
            return
        # Journals vanish when a checkpoint lands, so a view is whole only if none did meanwhile.
        view = self._view
        while view.is_outdated():
            view = _View(view.folder)
            view.tally.add(view.news())
        with self._lock:
            view.tally.add(np.concatenate([_NO_EVENTS, *self._unsaved]))
            self._view = view

    def _catch_up(self) -> None:
        for waiting, what in ((self._served, IMPRESSION), (self._explored, EXPLORATION)):
            if waiting:
                events = events_of([waiting.popleft() for _ in range(len(waiting))], what)
                self._view.tally.add(events)
                self._unsaved.append(events)

    def _write(self, events: Words) -> None:
        if self._journal is None or not len(events):
            return
        self._journal.append(events.astype("<u8").tobytes())
        if (path := self._journal.path) is not None:
            offsets = self._view.offsets
            offsets[path] = offsets.get(path, 0) + events.nbytes


class CountColumns:
    """The counts of one request's candidates: read when first wanted, and then fixed."""

    __slots__ = ("_candidates", "_counts", "_values")
    names = COUNTS

    def __init__(self, counts: Counts, candidates: Candidates) -> None:
        self._counts, self._candidates = counts, candidates
        self._values: Floats | None = None

    def gather(self, name: str, rows: Rows) -> Floats:
        if self._values is None:
            self._values = self._counts.read(self._candidates.keys)
        column: Floats = self._values[COUNTS.index(name)]
        return column.take(rows)


def fold(folder: Folder) -> None:
    """Move the journals of counts into the checkpoint. The caller holds the lock."""
    if not (journals := folder.seal("counts")):
        return
    view = _View(folder)
    view.tally.add(view.news(journals))
    items, clicks = view.tally.split()
    with replacing(folder.checkpoint) as draft, draft.open("wb") as file:
        np.save(file, keys_of(path.name for path in journals))
        np.save(file, items)
        file.write(np.sort(np.concatenate([view.checkpoint.clicks, clicks])).astype("<u8").data)
    folder.discard(journals)


class _Checkpoint:
    """The journals that were last folded in, the counts, and every counted click, sorted."""

    def __init__(self, path: Path | None) -> None:
        self.path, self.stamp = path, _stamp(path)
        self.folded: list[bytes] = []
        self.clicks = np.empty(0, np.uint64)

    def load(self) -> Tally:
        if self.path is None or self.stamp is None:
            return Tally()
        try:
            with self.path.open("rb") as file:
                self.folded, items, start = np.load(file).tolist(), np.load(file), file.tell()
                if file.read(1):
                    self.clicks = np.memmap(file, "<u8", "r", start)
        except ValueError, EOFError:
            raise ConfigError(
                f"{self.path} is damaged; restore it, or delete it to count afresh"
            ) from None
        return Tally(items)

    def without_known_clicks(self, events: Words) -> Words:
        if not len(self.clicks):
            return events
        what = events[:, 1]
        kept: Words = events[self.clicks.take(self.clicks.searchsorted(what), mode="clip") != what]
        return kept


class _View:
    """A checkpoint, and how far each journal has been added to it."""

    def __init__(self, folder: Folder | None) -> None:
        self.folder = folder
        self.checkpoint = _Checkpoint(folder.checkpoint if folder else None)
        self.tally = self.checkpoint.load()
        self.offsets: dict[Path, int] = {}

    def is_outdated(self) -> bool:
        return _stamp(self.checkpoint.path) != self.checkpoint.stamp

    def news(self, journals: list[Path] | None = None) -> Words:
        """The events that journals have gained since the last call."""
        if journals is None:
            journals = self.folder.journals("counts") if self.folder else []
        parts = [_NO_EVENTS]
        for path in journals:
            if path.name.encode() in self.checkpoint.folded:
                continue
            offset = self.offsets.get(path, 0)
            with suppress(FileNotFoundError):
                if whole := max(path.stat().st_size - offset, 0) // _EVENT_BYTES:
                    words = np.fromfile(path, "<u8", 2 * whole, offset=offset)
                    parts.append(words[: len(words) // 2 * 2].reshape(-1, 2))
                    self.offsets[path] = offset + parts[-1].nbytes
        events = np.concatenate(parts)
        # A loss of power can leave zeros at the end of a file.
        return self.checkpoint.without_known_clicks(events[events[:, 0] != 0])


def _stamp(path: Path | None) -> tuple[int, int] | None:
    with suppress(FileNotFoundError, NotADirectoryError):
        if path is not None:
            status = path.stat()
            return status.st_ino, status.st_mtime_ns
    return None
