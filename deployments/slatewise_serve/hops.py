"""Calls to the stage deployments. A hop costs more than a stage's work, so calls share hops."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextvars import Context
from time import perf_counter
from typing import Any, NamedTuple, cast

from ray.serve.handle import DeploymentHandle

from slatewise.contract.decision import Versions
from slatewise.pipeline.stages import RetrieveCall, ScoreCall
from slatewise.retrieval import Retrieved
from slatewise.scoring import Scored

# A hop carries about this much of a stage's work: enough to pay for the hop, and little enough
# that calls do not wait long for each other. Calls to a slow stage thus travel alone.
_WORK_MS = 3.0
# The share of its time that a call may spend waiting for company.
_LINGER = 0.2

Call = RetrieveCall | ScoreCall


class Answers(NamedTuple):
    """What a hop brings back."""

    results: Sequence[Any]
    """For each call, its result or the exception that it raised."""
    elapsed_ms: float


async def answered(run: Callable[[Any], Awaitable[Any]], calls: Sequence[Call]) -> Answers:
    """The stage's end of a hop."""
    began = perf_counter()
    if len(calls) == 1:
        results = [await run(calls[0])]
    else:
        results = await asyncio.gather(*map(run, calls), return_exceptions=True)
    return Answers(results, (perf_counter() - began) * 1000)


class _Waiting(NamedTuple):
    call: Call
    deadline: float
    answer: asyncio.Future[Any]


class Link:
    """The caller's end. A call leaves at once, unless a hop is out: then it waits for company."""

    def __init__(self, send: Callable[[list[Call]], Awaitable[Answers]]) -> None:
        self._send = send
        self._loop = asyncio.get_running_loop()
        self._boarding: list[_Waiting] = []
        self._departure: asyncio.Handle | None = None
        self._hops: set[asyncio.Task[None]] = set()
        self._call_ms = 0.0

    async def call(self, call: Call) -> Any:
        """The stage's answer, or `TimeoutError` once the call's time is up."""
        left_s, answer = call.time_left_ms / 1000, self._loop.create_future()
        self._boarding.append(_Waiting(call, perf_counter() + left_s, answer))
        if len(self._boarding) * self._call_ms >= _WORK_MS:
            self._depart()
        elif self._departure is None:
            self._departure = self._loop.call_later(
                left_s * _LINGER if self._hops else 0, self._depart
            )
        async with asyncio.timeout(left_s):
            return await answer

    def _depart(self) -> None:
        if self._departure:
            self._departure.cancel()
        aboard = [each for each in self._boarding if not each.answer.done()]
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
                results, elapsed_ms = await self._send(calls)
        except Exception as error:
            results, elapsed_ms = [error] * len(aboard), (perf_counter() - now) * 1000
        self._call_ms += (elapsed_ms / len(aboard) - self._call_ms) / 4
        for each, result in zip(aboard, results, strict=True):
            if each.answer.done():
                continue
            if isinstance(result, Exception):
                each.answer.set_exception(result)
            else:
                each.answer.set_result(result)


class RemoteStages:
    """The pipeline's `Stages`, over the handles of the two stage deployments."""

    def __init__(self, retrieval: DeploymentHandle[Any], scoring: DeploymentHandle[Any]) -> None:
        self._handles = retrieval, scoring
        self._retrieval, self._scoring = (Link(_sender(handle)) for handle in self._handles)

    async def retrieve(self, call: RetrieveCall) -> Retrieved:
        return cast("Retrieved", await self._retrieval.call(call))

    async def score(self, call: ScoreCall) -> Scored:
        return cast("Scored", await self._scoring.call(call))

    async def prepare(self, versions: Versions) -> None:
        for handle in self._handles:
            await handle.broadcast("prepare", versions).results_async()

    async def reachable(self) -> None:
        """Return once each stage has a replica that answers."""
        for handle in self._handles:
            await _sender(handle)([])


def _sender(handle: DeploymentHandle[Any]) -> Callable[[list[Call]], Awaitable[Answers]]:
    # By value over gRPC and not through the object store, whatever the cluster's default.
    direct = handle.options(
        method_name="run",
        _by_reference=False,
        request_serialization="pickle",
        response_serialization="pickle",
    )
    return cast("Callable[[list[Call]], Awaitable[Answers]]", direct.remote)
