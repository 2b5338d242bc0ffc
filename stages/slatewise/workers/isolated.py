"""The host that runs a plugin in worker processes, and so can hold it to any deadline."""

import os
import weakref
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from time import monotonic_ns

from opentelemetry import trace

from slatewise.contract.candidates import Candidates
from slatewise.contract.context import NO_DEADLINE, NS_PER_MS, Context
from slatewise.contract.errors import RequestError
from slatewise.contract.settings.hosting import HostSettings
from slatewise.workers import replies
from slatewise.workers.host import BREAKER_OPEN, NO_TIME, Host
from slatewise.workers.keeper import Keeper
from slatewise.workers.pool import Pool
from slatewise.workers.portion import portions
from slatewise.workers.requests import Parent
from slatewise.workers.runner import Answer, Overrides, Spec
from slatewise.workers.waiting import Watch
from slatewise.workers.worker import Worker

_LATE = Answer("timeout", None, "did not answer in time")
_NO_WORKER = Answer("timeout", None, "no worker came free in time")
_UNSENT = Answer("timeout", None, "time ran out before its worker had the request")
_CLOSED = Answer("skipped", None, "the pipeline is closed")
_FORKED = Answer("error", None, "its workers belong to another process; start it after forking")

_LEAST_RETURN_NS = 250_000
_PROMPT_NS = 150_000
"""An answer this near costs about as much to poll for as to sleep and be woken for."""


@dataclass(slots=True)
class _Flight:
    """A request that a worker has."""

    sent: int
    watch: Watch
    reply: replies.Reply | None = None


class IsolatedHost(Host):
    """Lends each call a warm worker, and stops waiting for it at the deadline."""

    def __init__(self, spec: Spec, settings: HostSettings) -> None:
        super().__init__(spec.entry.name, settings)
        self._scorer = spec.entry.kind == "scorer"
        self._pid = os.getpid()
        self._prompt = False
        """Whether the last answer came promptly, as on a busy machine or loop it does not."""
        self._watches: dict[Worker, Watch] = {}
        self._pool = Pool(settings.workers)
        self._keeper = Keeper(spec, settings, self._pool)
        weakref.finalize(self, self._keeper.stop).atexit = False
        try:
            self.info = self._keeper.ready.result()
        except BaseException:
            self.close()
            raise
        self._budget_ns = int(self.info.budget_ms * NS_PER_MS)

    async def call(
        self,
        candidates: Candidates,
        context: Context,
        overrides: Overrides = None,
        under: str = "params",
    ) -> Answer:
        began, deadline = monotonic_ns(), context.deadline_ns
        if refusal := self._refusal(began, deadline):
            return refusal
        given, parent = portions(self.info.needs, candidates, context), _parent()
        flight: _Flight | None = None

        def send(worker: Worker) -> None:
            nonlocal flight
            header = worker.segment.write_request(
                given, context, _workers_deadline(deadline), overrides, under, parent
            )
            if monotonic_ns() >= deadline:
                raise TimeoutError
            flight = self._watch(worker, len(candidates), context.k)
            worker.send(header)

        def send_early(worker: Worker) -> bool:
            with suppress(Exception):  # it is met again in the call's own turn
                send(worker)
            return flight is not None

        try:
            worker = self._pool.take() or await self._next_free(deadline, send_early)
            if worker and not flight:
                try:
                    send(worker)
                except BaseException as error:
                    if not flight:
                        self._pool.give(worker)
                    if isinstance(error, TimeoutError):
                        return _UNSENT
                    raise
            if flight:
                return await self._answer(flight, deadline)
        finally:
            if flight:
                flight.watch.end()
        if self._keeper.stalled:
            self._breaker.failed(began)
        return _NO_WORKER

    def close(self) -> None:
        if os.getpid() == self._pid:
            self._keeper.stop()
            self._keeper.join()

    def _refusal(self, now: int, deadline: int) -> Answer | None:
        if os.getpid() != self._pid:
            return _FORKED
        if self._keeper.closing:
            return _CLOSED
        if now >= deadline:
            return NO_TIME
        return None if self._breaker.admits() else BREAKER_OPEN

    async def _next_free(self, deadline: int, use: Callable[[Worker], bool]) -> Worker | None:
        # In a burst, workers that have long answered are held by calls that await their turn on
        # this very loop. Collecting those answers now frees them.
        for watch in self._watches.copy().values():
            watch.hurry()
        return await self._pool.wait(deadline, use)

    def _watch(self, worker: Worker, n: int, k: int) -> _Flight:
        """Expect an answer. However the watch ends, the worker goes to the pool or the keeper."""
        sent = monotonic_ns()

        def read() -> replies.Reply | None:
            if worker.fault or not worker.message:
                return worker.fault and replies.Reply(worker.fault)
            found = replies.decode(*worker.message, n, k, self._scorer)
            if found.spent and isinstance(found.answer, Answer):
                worker.fault = found.answer
            return found

        def hand_over() -> None:
            del self._watches[worker]
            self._prompt = monotonic_ns() - sent < _PROMPT_NS
            flight.reply = reply = read()
            if reply is None:
                self._keeper.adopt(worker, sent + self._budget_ns, lambda: self._late(read(), sent))
            elif worker.fault:
                self._keeper.adopt(worker, sent, lambda: None)
            else:
                self._pool.usual_ns = reply.took_ns
                self._pool.give(worker)

        self._watches[worker] = watch = Watch(worker.channel.fileno(), worker.receive, hand_over)
        flight = _Flight(sent, watch)
        return flight

    async def _answer(self, flight: _Flight, deadline: int) -> Answer:
        awake = min(flight.sent + _PROMPT_NS, deadline) if self._prompt else 0
        await flight.watch.wait(deadline, awake)
        if (reply := flight.reply) is None:
            return _LATE
        if isinstance(reply.answer, RequestError):
            raise reply.answer
        return self._judge(reply.answer, flight.sent)

    def _late(self, reply: replies.Reply | None, sent: int) -> None:
        """Judge a call that its caller gave up on, by the plugin's own time and its whole budget.

        So neither a caller's short deadline nor a wait for a worker is held against the plugin.
        """
        if reply is None:
            self._breaker.failed(sent)
        elif isinstance(answer := reply.answer, Answer):
            if answer.value is not None and reply.took_ns > self._budget_ns:
                took = f"took {reply.took_ns / NS_PER_MS:.1f} ms of {self.info.budget_ms:g}"
                answer = Answer("timeout", None, took)
            self._judge(answer, sent)


def _workers_deadline(deadline: int) -> int:
    """A little sooner, so that a plugin which stops itself on the dot is still heard in time."""
    if deadline == NO_DEADLINE:
        return deadline
    return deadline - max((deadline - monotonic_ns()) // 10, _LEAST_RETURN_NS)


def _parent() -> Parent:
    span = trace.get_current_span()
    ids = span.get_span_context()
    return (ids.trace_id, ids.span_id, span.is_recording()) if ids.is_valid else None
