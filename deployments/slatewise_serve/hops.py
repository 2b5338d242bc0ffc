"""Calls to the stage deployments.

A hop by Serve's handle costs several times a stage's own work. So a call takes a lane to a
replica on this machine if one is free enough, and otherwise shares a hop with other calls.
"""

import asyncio
import math
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from contextvars import Context
from time import perf_counter
from typing import Any, NamedTuple, cast

from ray.serve.handle import DeploymentHandle

from slatewise.contract.decision import Versions
from slatewise.pipeline.stages import RetrieveCall, ScoreCall
from slatewise.retrieval import Retrieved
from slatewise.scoring import Scored
from slatewise_serve.lanes import Lane

# Past this wait in a lane, a hop to whichever replica Serve picks is likely to be quicker.
_BACKLOG_MS = 15.0
# A hop carries about this much of a stage's work: enough to pay for the hop, and little enough
# that calls do not wait long for each other. Calls to a slow stage thus travel alone.
_WORK_MS = 4.0
# The share of its time that a call may spend waiting for company.
_LINGER = 0.1

type Call = RetrieveCall | ScoreCall


class Answers(NamedTuple):
    """What a stage's replica says to some calls."""

    results: Sequence[Any]
    """For each call, its result or the exception that it raised."""
    elapsed_ms: float
    lane: str | None
    """Where the replica can be reached from its own machine."""


class _Waiting(NamedTuple):
    call: Call
    deadline: float
    result: asyncio.Future[Any]


class Link:
    """The way to one stage."""

    def __init__(self, hop: Callable[[list[Call]], Awaitable[Answers]]) -> None:
        self._by_handle = hop
        self._loop = asyncio.get_running_loop()
        self._lanes: dict[str, Lane] = {}
        self._boarding: list[_Waiting] = []
        self._departure: asyncio.Handle | None = None
        self._hops: set[asyncio.Task[None]] = set()
        self._call_ms = 0.0

    async def call(self, call: Call) -> Any:
        """The stage's answer, or `TimeoutError` once the call's time is up."""
        deadline = perf_counter() + call.time_left_ms / 1000
        async with asyncio.timeout(call.time_left_ms / 1000):
            while lane := self._free_lane():
                with suppress(ConnectionError):  # stages keep no state, so another may answer
                    [result] = self._results(await lane.ask([call]))
                    break
            else:
                result = await self._board(call, deadline)
        if isinstance(result, Exception):
            raise result
        return result

    async def meet(self, answers: Answers) -> None:
        """Open a lane to the replica that answered, if it is on this machine."""
        address = answers.lane
        if address and address not in self._lanes and (lane := await Lane.to(address)):
            self._lanes = {
                a: old for a, old in self._lanes.items() if not old.transport.is_closing()
            }
            if self._lanes.setdefault(address, lane) is not lane:
                lane.transport.close()

    def _free_lane(self) -> Lane | None:
        lane = min(self._lanes.values(), key=self._backlog_ms, default=None)
        return lane if lane and self._backlog_ms(lane) < _BACKLOG_MS else None

    def _backlog_ms(self, lane: Lane) -> float:
        if lane.transport.is_closing():
            return math.inf
        for oldest, _ in lane.unanswered.values():
            return max(len(lane.unanswered) * self._call_ms, (perf_counter() - oldest) * 1000)
        return 0.0

    def _results(self, answers: Answers) -> Sequence[Any]:
        self._call_ms += (answers.elapsed_ms / len(answers.results) - self._call_ms) / 8
        return answers.results

    def _board(self, call: Call, deadline: float) -> asyncio.Future[Any]:
        """Leave at once, unless a hop is out: then wait a little for company."""
        self._boarding.append(waiting := _Waiting(call, deadline, self._loop.create_future()))
        if len(self._boarding) * self._call_ms >= _WORK_MS:
            self._depart()
        elif self._departure is None:
            linger_s = call.time_left_ms / 1000 * _LINGER if self._hops else 0
            self._departure = self._loop.call_later(linger_s, self._depart)
        return waiting.result

    def _depart(self) -> None:
        if self._departure:
            self._departure.cancel()
        aboard = [each for each in self._boarding if not each.result.done()]
        self._boarding, self._departure = [], None
        if aboard:
            # In a context of its own, or Serve would cancel the hop along with its first caller.
            hop = self._loop.create_task(self._hop(aboard), context=Context())
            self._hops.add(hop)
            hop.add_done_callback(self._returned)

    def _returned(self, hop: asyncio.Task[None]) -> None:
        self._hops.discard(hop)
        if not self._hops:
            self._depart()

    async def _hop(self, aboard: list[_Waiting]) -> None:
        now = perf_counter()
        calls = [each.call._replace(time_left_ms=(each.deadline - now) * 1000) for each in aboard]
        try:
            async with asyncio.timeout(max(each.deadline for each in aboard) - now):
                answers = await self._by_handle(calls)
            await self.meet(answers)
            results = self._results(answers)
        except Exception as error:
            results = [error] * len(aboard)
        for each, result in zip(aboard, results, strict=True):
            if not each.result.done():
                each.result.set_result(result)


class RemoteStages:
    """The pipeline's `Stages`, over the handles of the two stage deployments."""

    def __init__(self, *handles: DeploymentHandle[Any]) -> None:
        # By value over gRPC and not through the object store, whatever the cluster's default.
        plain = {"request_serialization": "pickle", "response_serialization": "pickle"}
        self._handles: list[Any] = [h.options(_by_reference=False, **plain) for h in handles]  # type: ignore[arg-type]
        self._links = self._retrieval, self._scoring = [Link(h.run.remote) for h in self._handles]

    async def retrieve(self, call: RetrieveCall) -> Retrieved:
        return cast("Retrieved", await self._retrieval.call(call))

    async def score(self, call: ScoreCall) -> Scored:
        return cast("Scored", await self._scoring.call(call))

    async def prepare(self, versions: Versions) -> None:
        for handle in self._handles:
            await handle.broadcast("prepare", versions).results_async()

    async def connect(self) -> None:
        """Return once each stage has a replica that answers."""
        for handle, link in zip(self._handles, self._links, strict=True):
            await link.meet(await handle.run.remote([]))
