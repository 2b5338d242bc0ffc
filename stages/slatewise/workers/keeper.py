"""The thread that does a plugin's slow work off the request's path: start, wait out, kill."""

import contextlib
import logging
import select
import socket
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from time import monotonic, monotonic_ns, sleep
from typing import NamedTuple

from pydantic import TypeAdapter, ValidationError

from slatewise.contract.errors import ConfigError
from slatewise.contract.settings.hosting import HostSettings
from slatewise.workers.journal import Journal
from slatewise.workers.nursery import Nursery
from slatewise.workers.pool import Pool
from slatewise.workers.relay import Relay
from slatewise.workers.runner import PluginInfo, Spec, log
from slatewise.workers.worker import DIED, Worker

_TICK_S = 0.01
_LONGEST_STEP_S = 0.05
_STALLED_S = 0.1
_CLOSE_S = 2.0
_REST_S = 0.05
_LONGEST_BACKOFF_S = 30.0
_GREETING: TypeAdapter[PluginInfo | str] = TypeAdapter(PluginInfo | str)
"""A worker's first message: what its plugin is, or why it cannot be served."""


class _Late(NamedTuple):
    due: float
    """When the plugin's whole budget is spent, on the keeper's clock."""
    settle: Callable[[], None]


class Keeper:
    """Keeps a pool full. Its methods may be called from any thread."""

    def __init__(self, spec: Spec, settings: HostSettings, pool: Pool) -> None:
        self.ready: Future[PluginInfo] = Future()
        """Resolves when all the first workers are warm."""
        self.stalled = False
        """Whether every worker in service is dead or long overdue."""
        self.closing = False
        self._spec, self._settings, self._pool = spec, settings, pool
        # Two journals, so that a plugin's chatter cannot crowd out the news of its death.
        self._journal, self._chatter = Journal(spec.entry.name), Journal(spec.entry.name)
        self._nursery = Nursery()
        self._workers: list[Worker] = []
        self._starting: dict[Worker, float] = {}
        self._late: dict[Worker, _Late] = {}
        self._inbox: deque[tuple[Worker, int, Callable[[], None]]] = deque()
        self._clock = self._listen_at = self._start_at = self._backoff = 0.0
        self._woken, self._waker = socket.socketpair()
        self._waker.setblocking(False)
        self._stopped = threading.Event()
        threading.Thread(target=self._run, name=f"keeper-{spec.entry.name}", daemon=True).start()

    def adopt(self, worker: Worker, due_ns: int, settle: Callable[[], None]) -> None:
        """Take over a lent worker that is late or faulty, and whose budget ends at `due_ns`.

        `settle` is called when it has answered, died or run out of grace. Then the worker is
        lent again, unless it has no `message` or has a `fault`.
        """
        self._inbox.append((worker, due_ns, settle))
        self._wake()

    def stop(self) -> None:
        """Begin to end all workers."""
        self.closing = True
        self._wake()

    def join(self) -> None:
        """Wait until no worker is left running."""
        self._stopped.wait()

    def _wake(self) -> None:
        with contextlib.suppress(OSError):
            self._waker.send(b"!")

    def _run(self) -> None:
        while not self.closing:
            try:
                self._replenish()
                self._wait()
                self._review()
            except Exception as error:  # such as from a log handler; workers still need keeping
                if not self.ready.done():
                    self._failed_to_start(f"could not start its workers: {error!r}")
                log.exception("the keeper of plugin %r failed", self._spec.entry.name)
                sleep(_LONGEST_STEP_S)
        try:
            self._end_all()
        finally:
            self._nursery.close()
            self._stopped.set()

    def _missing(self) -> int:
        return self._settings.workers + self._settings.spares - len(self._workers)

    def _replenish(self) -> None:
        while self._missing() and self._clock >= self._start_at and not self.closing:
            # One replacement at a time, and a rest after it, leave the cores to other pipelines.
            if self._starting and self.ready.done():
                return
            try:
                worker = Worker(self._nursery, Relay(self._chatter))
            except OSError as error:
                self._failed_to_start(f"could not start a worker: {error}")
                return
            self._workers.append(worker)
            self._starting[worker] = self._clock + self._settings.start_timeout_s
            start = (self._spec, self._settings.memory_mb, self._chatter.level)
            worker.send(worker.segment.write_header(start))

    def _wait(self) -> None:
        """Sleep until there is work, advance the clock, and relay what workers have reported."""
        poll = select.poll()
        poll.register(self._woken, select.POLLIN)
        # Listening once a tick bounds what a flood of output can cost this process.
        listening = self._clock >= self._listen_at
        for worker in self._workers:
            if worker in self._starting or worker in self._late:
                poll.register(worker.channel, select.POLLIN)
            elif listening:
                poll.register(worker.channel, select.POLLHUP)
            if listening:
                poll.register(worker.output, select.POLLIN)
                poll.register(worker.telemetry, select.POLLIN)
        timed = self._starting or self._late or self._missing() or not listening
        began = monotonic()
        ready = dict(poll.poll(_TICK_S * 1000 if timed else None))
        # The clock leaves out pauses of the host, during which no worker could run either.
        self._clock += min(monotonic() - began, _LONGEST_STEP_S)
        if self._woken.fileno() in ready:
            self._woken.recv(4096)
        for worker in list(self._workers):
            hung_up = ready.get(worker.channel.fileno(), 0) & select.POLLHUP
            if hung_up or worker.output.fileno() in ready or worker.telemetry.fileno() in ready:
                self._listen_at = self._clock + _TICK_S
                worker.relay()
            if hung_up and self._pool.withdraw(worker):
                self._journal.write(logging.ERROR, f"an idle worker ended: {self._end(worker)}")

    def _review(self) -> None:
        while self._inbox:
            worker, due_ns, settle = self._inbox.popleft()
            self._late[worker] = _Late(self._clock + max(due_ns - monotonic_ns(), 0) / 1e9, settle)
        for worker, late in list(self._late.items()):
            if worker.receive() or self._clock > late.due + self._settings.grace_ms / 1000:
                del self._late[worker]
                self._settle(worker, late)
        for worker, due in list(self._starting.items()):
            if worker.receive() or self._clock > due:
                del self._starting[worker]
                self._greet(worker)
        overdue = sum(self._clock > late.due + _STALLED_S for late in self._late.values())
        self.stalled = overdue >= self._pool.serving

    def _settle(self, worker: Worker, late: _Late) -> None:
        try:
            late.settle()
        finally:
            if worker.message and not worker.fault:
                self._pool.give(worker)
            else:
                self._pool.lose()
                ending = self._end(worker)
                why = f"ended: {ending}" if worker.fault is DIED else "has been killed"
                self._journal.write(logging.ERROR, f"worker {worker.pid} {why}")

    def _greet(self, worker: Worker) -> None:
        greeting = None
        with contextlib.suppress(ValidationError):
            greeting = worker.message and _GREETING.validate_json(worker.message[0])
        if isinstance(greeting, PluginInfo):
            self._backoff, self._start_at = 0.0, self._clock + _REST_S
            self._pool.add(worker)
            if not self._starting and not self.ready.done():
                self.ready.set_result(greeting)
            return
        ending = self._end(worker)
        if greeting:
            self._refuse(greeting)
        elif worker.message or worker.fault:
            self._failed_to_start(f"ended its worker while starting ({ending})")
        else:
            seconds = self._settings.start_timeout_s
            self._failed_to_start(f"did not import and set up in {seconds:g} s (start_timeout_s)")

    def _failed_to_start(self, why: str) -> None:
        self._refuse(f"{self._spec.path}: {self._spec.entry} {why}")

    def _refuse(self, message: str) -> None:
        if not self.ready.done():
            self.closing = True
            self.ready.set_exception(ConfigError(message))
        elif not self.closing:
            self._backoff = min(2 * self._backoff or 0.5, _LONGEST_BACKOFF_S)
            self._start_at = self._clock + self._backoff
            self._journal.write(logging.ERROR, f"cannot replace a worker: {message}")

    def _end(self, worker: Worker) -> str:
        self._workers.remove(worker)
        try:
            return worker.kill()
        finally:
            worker.close()

    def _end_all(self) -> None:
        unsound = {*self._starting, *self._late, *(worker for worker, *_ in self._inbox.copy())}
        sound = [worker for worker in self._workers if worker not in unsound]
        unlent = {*unsound, *self._pool.close()}
        for worker in sound:
            worker.dismiss()
        until = monotonic() + _CLOSE_S
        for worker in [*unsound, *sound]:
            if worker not in unsound:
                poll = select.poll()
                poll.register(worker.channel, select.POLLHUP)
                poll.poll(max(until - monotonic(), 0) * 1000)
            worker.kill()
            # A call in flight keeps its worker's descriptors, which close when it lets go.
            if worker in unlent:
                worker.close()
        self._workers.clear()
        self._woken.close()
        self._waker.close()
