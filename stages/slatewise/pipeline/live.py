"""Keeps a process on the newest release, with no pause in serving."""

import logging
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from threading import Event, Lock, Thread
from time import monotonic

from slatewise.contract.decision import Versions
from slatewise.contract.errors import ConfigError
from slatewise.contract.settings import Settings
from slatewise.pipeline import releases
from slatewise.pipeline.snapshot import Part, Snapshot

_log = logging.getLogger("slatewise")
_POLL_S = 0.2
_GRACE_S = 10.0
"""How long an old snapshot outlasts its last request's deadline, for replicas that lag."""


def release(settings: Settings) -> None:
    """What a service does once as it starts: check the user's files, and publish them."""
    _start(settings, "all")[0].close()


class Live:
    """The current snapshot, and older ones for as long as requests may still pin them.

    A new release is built in the background. If it cannot be, the old one goes on.
    """

    def __init__(
        self,
        settings: Settings,
        part: Part,
        *,
        replica: bool,
        before_switch: Callable[[Snapshot], None] = lambda _: None,
    ) -> None:
        """A `replica` joins a service that has started, and so publishes nothing."""
        self._settings, self._part, self._before_switch = settings, part, before_switch
        self.current, self._number = (_join if replica else _start)(settings, part)
        ready: Future[Snapshot] = Future()
        ready.set_result(self.current)
        self._held = {self.current.versions: ready}
        self._used = {self.current.versions: monotonic()}
        self._lock = Lock()
        self._builder = ThreadPoolExecutor(1, "slatewise-build")
        self._closing = Event()
        self._follower = Thread(target=self._follow, name="slatewise-releases", daemon=True)
        self._follower.start()

    def load(self, versions: Versions) -> Future[Snapshot]:
        """The snapshot of `versions`, which is built if this process does not hold it."""
        with self._lock:
            self._used[versions] = monotonic()
            if versions not in self._held:
                arguments = self._settings, versions, self._part
                self._held[versions] = self._builder.submit(Snapshot, *arguments)
            return self._held[versions]

    def close(self) -> None:
        """Stop following, and close every snapshot."""
        self._closing.set()
        self._follower.join()
        self._builder.shutdown()
        for built in self._held.values():
            if not built.exception():
                built.result().close()

    def _follow(self) -> None:
        state, complaint = self._settings.state, ""
        while state and not self._closing.wait(_POLL_S):
            try:
                if newest := releases.newest(state, self._number):
                    self._number = newest.number
                    self._switch(newest.versions)
                    _log.info("%s", newest)
                self._retire()
            except Exception as error:
                if complaint != (complaint := f"release {self._number}: {error}"):
                    _log.error("refused %s; the old one goes on", complaint)

    def _switch(self, versions: Versions) -> None:
        snapshot = self.load(versions).result()
        self._before_switch(snapshot)
        self._used[self.current.versions] = monotonic()
        self.current = snapshot

    def _retire(self) -> None:
        for versions, built in list(self._held.items()):
            if versions == self.current.versions or not built.done():
                continue
            snapshot = None if built.exception() else built.result()
            with self._lock:
                if snapshot and monotonic() < self._used[versions] + _lifetime_s(snapshot):
                    continue
                del self._held[versions], self._used[versions]
            if snapshot:
                snapshot.close()


def _lifetime_s(snapshot: Snapshot) -> float:
    return max(route.settings.deadline_ms for route in snapshot.routes.values()) / 1000 + _GRACE_S


def _start(settings: Settings, part: Part) -> tuple[Snapshot, int]:
    snapshot = Snapshot(settings, releases.upcoming(settings), part)
    if not settings.state:
        return snapshot, 0
    try:
        return snapshot, releases.publish(settings, snapshot.versions).number
    except ConfigError:
        snapshot.close()
        raise


def _join(settings: Settings, part: Part) -> tuple[Snapshot, int]:
    """Serve the newest release that can be built here, as the replicas already running do."""
    state = settings.state
    if not state or not (newest := releases.newest(state)):
        return Snapshot(settings, None, part), 0
    tried = newest
    while True:
        try:
            return Snapshot(settings, tried.versions, part), newest.number
        except ConfigError as error:
            if tried.previous is None:
                raise
            _log.error("refused release %d: %s", tried.number, error)
            tried = releases.get(state, tried.previous)
