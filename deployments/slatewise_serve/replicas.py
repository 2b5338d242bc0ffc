"""What runs in a replica of each deployment."""

import asyncio
import contextlib
import logging
import os
from collections.abc import Awaitable, Mapping, Sequence
from functools import partial
from importlib import import_module
from time import perf_counter
from typing import Any, Literal

from google.protobuf.message import Message
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from ray.serve.handle import DeploymentHandle

from slatewise import Pipeline
from slatewise.contract.decision import Versions
from slatewise.contract.errors import RequestError
from slatewise.contract.requests import FeedbackBatch, RecommendRequest, RerankRequest
from slatewise.contract.settings import Settings
from slatewise.pipeline.stages import StageHost
from slatewise_serve import haproxy, lanes, web
from slatewise_serve.access import Access
from slatewise_serve.admission import Gate, patience_ms
from slatewise_serve.hops import Answers, Call, RemoteStages
from slatewise_serve.monitoring.meter import Meter
from slatewise_serve.monitoring.totals import Totals
from slatewise_serve.ray_patches import answer_directly, expose_grpc_deadline
from slatewise_serve.refusals import refusal_of
from slatewise_serve.rpc.server import Rpc
from slatewise_serve.scaling import Metered
from slatewise_serve.service import Caller, Service
from slatewise_serve.telemetry import Telemetry

_log = logging.getLogger(__name__)
_STAGE_WAIT_S = 60
_WARM_UP_CALLS = 3


class Stage(Metered):
    """A replica that retrieves, or one that scores."""

    async def __init__(  # type: ignore[misc]
        self, settings: Settings, stage: Literal["retrieve", "score"]
    ) -> None:
        self._telemetry = Telemetry(stage)
        self._host = StageHost(settings, stage)
        self._run = getattr(self._host, stage)
        self._lane = await lanes.listen(self.run)
        self._totals = Totals(Meter(), stage, lambda: self._host.snapshot)

    async def run(self, calls: Sequence[Call]) -> Answers:
        """Answer the calls of one hop."""
        began = perf_counter()
        if len(calls) == 1:  # the usual case, which needs no task
            results = [await self._result(calls[0])]
        else:
            results = await asyncio.gather(*map(self._result, calls))
        return Answers(results, (perf_counter() - began) * 1000, self._lane)

    async def _result(self, call: Call) -> Any:
        try:
            return await self._run(call)
        except Exception as error:
            return error

    async def prepare(self, versions: Versions) -> None:
        """Return once this replica holds a release."""
        await self._host.prepare(versions)

    async def __del__(self) -> None:
        await self._totals.close()
        self._host.close()
        self._telemetry.close()


class Ingress(Metered):
    """A replica that takes calls and re-ranks. Without stage handles it runs every stage itself."""

    async def __init__(  # type: ignore[misc]
        self, settings: Settings, *stages: DeploymentHandle[Any], explorer: bool = False
    ) -> None:
        self._telemetry = Telemetry("rerank")
        expose_grpc_deadline()
        remote = RemoteStages(*stages) if stages else None
        meter = Meter()
        self._pipeline = pipeline = Pipeline(
            settings,
            stages=remote,
            replica=True,
            observers=[meter.served],
            on_shadow=meter.shadowed,
        )
        gate = Gate(settings.serving.concurrency, patience_ms(settings))
        self._service, access = Service(self._pipeline, gate), Access()
        routes = dict(web.api(self._service)) | {"/metrics": web.Route("GET", self._metrics)}
        if explorer:
            routes |= import_module("slatewise_serve.explorer").routes(self._pipeline)
        self._web, self._rpc = web.Web(routes, access), Rpc(self._service, access)
        if haproxy.HOST in os.environ:  # on the launcher's node
            answer_directly(self._web, routes)
        await self._warm_up(remote)
        self._totals = Totals(meter, "rerank", lambda: pipeline.snapshot, pipeline.ledger.stats)

    def __serve_build_asgi_app__(self) -> web.Web:
        return self._web

    async def Recommend(self, body: bytes, grpc_context: Any) -> Message:  # noqa: N802
        return await self._rpc.answer("Recommend", body, grpc_context)

    async def Rerank(self, body: bytes, grpc_context: Any) -> Message:  # noqa: N802
        return await self._rpc.answer("Rerank", body, grpc_context)

    async def Feedback(self, body: bytes, grpc_context: Any) -> Message:  # noqa: N802
        return await self._rpc.answer("Feedback", body, grpc_context)

    async def recommend(self, *, traceparent: str | None = None, **fields: Any) -> dict[str, Any]:
        """`/v1/recommend` by handle, with the body's fields as keywords."""
        parse = partial(RecommendRequest.of, fields)
        return await _counted(self._service.rank(parse, _by_handle("recommend", traceparent)))

    async def rerank(self, *, traceparent: str | None = None, **fields: Any) -> dict[str, Any]:
        """`/v1/rerank` by handle, with the body's fields as keywords."""
        parse = partial(RerankRequest.of, fields)
        return await _counted(self._service.rank(parse, _by_handle("rerank", traceparent)))

    async def feedback(self, events: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
        """`/v1/feedback` by handle."""
        parse = partial(FeedbackBatch.of, {"events": events})
        return await _counted(self._service.feedback(parse, _by_handle("feedback", None)))

    async def metrics(self) -> str:
        """`/metrics` by handle."""
        return (await self._totals.page()).decode()

    async def _metrics(self, _: web.Call) -> web.Reply:
        return web.Reply(await self._totals.page(), CONTENT_TYPE_PLAIN_0_0_4)

    async def __del__(self) -> None:
        # Off the loop, which a release that is being prepared still needs.
        await asyncio.to_thread(self._pipeline.close)
        await self._totals.close()
        self._telemetry.close()

    async def _warm_up(self, remote: RemoteStages | None) -> None:
        """Run every path once, so that the first caller pays for no import or connection."""
        if remote:
            try:
                await asyncio.wait_for(remote.connect(), _STAGE_WAIT_S)
            except TimeoutError:
                _log.warning("a stage has no replica; answers are degraded until it has")
        RerankRequest.of({"candidates": []})
        catalog = self._pipeline.snapshot.catalog
        vector = [1.0] * catalog.dimension if catalog and catalog.dimension else None
        for name in [*self._pipeline.snapshot.routes] * _WARM_UP_CALLS:
            with contextlib.suppress(RequestError):  # a service with no catalogue only re-ranks
                await self._pipeline.arecommend(pipeline=name, record=False, vector=vector)


async def _counted(answer: Awaitable[dict[str, Any]]) -> dict[str, Any]:
    try:
        return await answer
    except Exception as error:
        refusal_of(error)
        raise


def _by_handle(name: str, traceparent: str | None) -> Caller:
    return Caller(name, {"traceparent": traceparent} if traceparent else {})
