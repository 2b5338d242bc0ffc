"""Keeping the table of a catalogue's features fresh, with one sweep for all replicas."""

import fcntl
import hashlib
import logging
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event, Thread
from time import time

from slatewise.contract.columns import Keys
from slatewise.contract.errors import ConfigError
from slatewise.contract.settings.features import FeastSettings
from slatewise.features.reader import Reader, StoreError
from slatewise.features.table import FORMAT, Table

_POLL_S = 0.1
_RETRY_S = 1.0

_log = logging.getLogger("slatewise.features")


class Sweeper:
    """Follows the table's file, and rewrites it when it is due and no other replica is doing so."""

    def __init__(
        self, settings: FeastSettings, reader: Reader, keys: Keys, state: Path | None
    ) -> None:
        """Blocks until there is a table, or until a first attempt has failed."""
        self.table: Table | None = None
        self._settings, self._reader, self._keys = settings, reader, keys
        self._cleanup = ExitStack()
        state = state or Path(self._cleanup.enter_context(TemporaryDirectory(prefix="slatewise-")))
        folder = state / "features"
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise ConfigError(f"state: cannot create {folder}: {error.strerror}") from None
        # Named after what it holds, so a new config, or a catalogue with the same ids, reuses it.
        digest = hashlib.sha256(keys.data)
        digest.update(repr((keys.dtype, settings, reader.schema.result())).encode())
        self._path = folder / f"{digest.hexdigest()[:32]}-v{FORMAT}.table"
        self._mapped: tuple[int, int] | None = None
        self._tried, self._closed = Event(), Event()
        self._thread = Thread(target=self._run, name="feast-sweeper", daemon=True)
        self._thread.start()
        self._tried.wait(settings.staleness_s)

    def close(self) -> None:
        """Stop, and close the reader, which is what ends a sweep in progress."""
        self._closed.set()
        self._reader.close()
        self._thread.join()
        self._cleanup.close()

    def _run(self) -> None:
        pause, failing = 0.0, False
        while not self._closed.wait(pause):
            try:
                self._refresh()
                pause, failing = max(self._settings.refresh_s - self._age(), _POLL_S), False
            except (OSError, StoreError) as error:
                if not (failing or self._closed.is_set()):
                    _log.warning("item features were not refreshed, and will lapse: %s", error)
                pause, failing = min(_RETRY_S, self._settings.refresh_s), True
                self._tried.set()

    def _refresh(self) -> None:
        if not self._is_due():
            return
        with self._path.with_suffix(".lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return
            if self._is_due():
                self._sweep()

    def _sweep(self) -> None:
        staleness_s, began = self._settings.staleness_s, time()
        self._reader.call("sweep", self._keys, self._path, staleness_s).result()
        self._follow()
        self._tried.set()
        if (took := time() - began) > staleness_s / 2:
            _log.warning(
                "reading all item features took %.0f s, so they lapse between readings; "
                "set features.feast.staleness_s above twice that",
                took,
            )
        # What earlier configs and catalogues left behind.
        for old in self._path.parent.iterdir():
            with suppress(FileNotFoundError):
                if old.stat().st_mtime < began - 2 * staleness_s:
                    old.unlink()

    def _is_due(self) -> bool:
        self._follow()
        if self._age() < self._settings.staleness_s / 2:
            self._tried.set()
        return self._age() >= self._settings.refresh_s

    def _follow(self) -> None:
        # The file is only a copy: one that is absent or damaged is simply written again.
        with suppress(FileNotFoundError, ValueError):
            status = self._path.stat()
            if (found := (status.st_ino, status.st_mtime_ns)) != self._mapped:
                self.table, self._mapped = Table(self._path), found

    def _age(self) -> float:
        now = time()
        return now - self.table.read_at if self.table and self.table.is_fresh(now) else float("inf")
