"""Calls to Feast, made in a process of their own.

Feast's client is Python that holds the GIL for tens of milliseconds, and it has no timeout. Out
of process it cannot delay the event loop, and it can be killed when it hangs.
"""

import logging
import os
import pickle
import socket
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from threading import Event, Lock, Thread
from typing import Any

from slatewise.contract.errors import ConfigError
from slatewise.contract.settings.features import FeastSettings
from slatewise.features.schema import Schema

LANES = 8
"""How many calls may be at the store at once."""
BACKLOG = 256
"""How many calls may wait for a lane. Any more fail at once."""
STUCK_S = 10.0
"""A process that is silent on a call for this long is replaced."""
_START_S = 120.0
_RESTART_S = 1.0

_log = logging.getLogger("slatewise.features")

type _Job = tuple[Future[Any], tuple[Any, ...], Callable[[Any], None] | None]


class StoreError(Exception):
    """A read failed. The message is safe to show to a caller; the cause is in the log."""


class Reader:
    """Keeps one process running, and hands it calls without ever blocking the caller."""

    def __init__(self, settings: FeastSettings) -> None:
        self.schema: Future[Schema] = Future()
        """Resolves once the process is ready, or fails with `ConfigError`."""
        self._settings = settings
        self._jobs: SimpleQueue[_Job | None] = SimpleQueue()
        self._process = _Process(settings.repo)
        self._replacing, self._queueing, self._closed = Lock(), Lock(), Event()
        self._ready = self._failing = False
        self._keeper = Thread(target=self._keep, name="feast-keeper", daemon=True)
        self._keeper.start()
        for lane in range(LANES):
            Thread(target=self._work, args=(lane,), name="feast-lane", daemon=True).start()

    def call(self, *call: Any, then: Callable[[Any], None] | None = None) -> Future[Any]:
        """Queue `("user", id)`, `("items", ids)` or `("sweep", keys, path, staleness_s)`.

        `then` is given the result before the future is. A failure is a `StoreError`.
        """
        future: Future[Any] = Future()
        with self._queueing:
            if self._closed.is_set() or self._jobs.qsize() >= BACKLOG:
                future.set_exception(StoreError("the feature store is not keeping up"))
            else:
                self._jobs.put((future, call, then))
        return future

    def close(self) -> None:
        """End the process and the threads."""
        with self._replacing, self._queueing:
            self._closed.set()
            self._process.kill()
        for _ in range(LANES):
            self._jobs.put(None)
        self._keeper.join()

    def _keep(self) -> None:
        while True:
            try:
                self._greet()
                self._ready = True
                self._process.wait()
            except (OSError, ConfigError) as error:
                if not self.schema.done():
                    self.schema.set_exception(ConfigError(f"features.feast: {error}"))
                    self._closed.set()
                self._report(error)
            self._ready = False
            self._process.close()
            self._closed.wait(_RESTART_S)
            with self._replacing:
                if self._closed.is_set():
                    return
                try:
                    self._process = _Process(self._settings.repo)
                except OSError as error:
                    self._report(error)

    def _greet(self) -> None:
        status, found = self._process.call(0, self._settings, _START_S)
        if status != "done":
            raise ConfigError(found)
        if not self.schema.done():
            # A replacement reads the same features, even if the service has been redefined.
            same = {"service": None, "features": found.references}
            self._settings = self._settings.model_copy(update=same)
            self.schema.set_result(found)
        elif (found.items, found.users) != self.schema.result()[:2]:
            raise ConfigError("the features' types have changed; publish the config again")

    def _work(self, lane: int) -> None:
        while job := self._jobs.get():
            future, call, then = job
            if future.set_running_or_notify_cancel():
                try:
                    value = self._ask(lane, call)
                    if then:
                        then(value)
                    future.set_result(value)
                except Exception as error:
                    self._report(error)
                    future.set_exception(StoreError("the feature store could not be read"))

    def _ask(self, lane: int, call: tuple[Any, ...]) -> Any:
        process = self._process
        if not self._ready:
            raise StoreError("its process is restarting")
        status, value = process.call(lane, call, STUCK_S)
        if status != "done":
            raise StoreError(value)
        self._failing = False
        return value

    def _report(self, error: Exception) -> None:
        # One line for an outage, not one for each request.
        if not (self._failing or self._closed.is_set()):
            self._failing = True
            _log.warning("cannot read from Feast: %s", error)


class _Process:
    """One life of the process, with a socket for each lane."""

    def __init__(self, repo: Path) -> None:
        self._sockets, theirs = zip(*(socket.socketpair() for _ in range(LANES)), strict=True)
        self._lines = [each.makefile("rwb") for each in self._sockets]
        descriptors = [each.fileno() for each in theirs]
        path = os.pathsep.join(map(os.path.abspath, sys.path))
        try:
            self._child = subprocess.Popen(
                [sys.executable, "-Pm", f"{__name__}_process", *map(str, descriptors)],
                stdin=subprocess.PIPE,
                pass_fds=descriptors,
                cwd=repo,
                env=os.environ | {"PYTHONPATH": path, "OPENBLAS_NUM_THREADS": "1"},
                start_new_session=True,
            )
        finally:
            for each in theirs:
                each.close()
        self.kill, self.wait = self._child.kill, self._child.wait

    def call(self, lane: int, message: object, patience_s: float) -> tuple[str, Any]:
        """Send `message` and wait for the answer. Raises `OSError`, having killed the process."""
        line = self._lines[lane]
        try:
            self._sockets[lane].settimeout(patience_s)
            pickle.dump(message, line, pickle.HIGHEST_PROTOCOL)
            line.flush()
            while (answer := pickle.load(line))[0] == "alive":
                pass
        except (OSError, EOFError, ValueError, pickle.UnpicklingError) as error:
            self.kill()
            stuck = isinstance(error, TimeoutError)
            raise OSError(
                f"no answer in {patience_s:g} s" if stuck else "its process ended"
            ) from None
        return answer[0], answer[1]

    def close(self) -> None:
        self.kill()
        self._child.communicate()
        for each in (*self._lines, *self._sockets):
            with suppress(OSError):
                each.close()
