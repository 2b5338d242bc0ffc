"""One call, whichever way it came: its span, its place in the queue, and the pipeline."""

from collections.abc import Callable, Mapping
from time import time_ns
from typing import Any, NamedTuple

from opentelemetry import context as otel_context
from opentelemetry import propagate, trace

from slatewise import Pipeline
from slatewise.contract.errors import RequestError
from slatewise.contract.requests import FeedbackBatch, RecommendRequest, RerankRequest
from slatewise.contract.stopwatch import TRACER
from slatewise_serve.admission import Gate
from slatewise_serve.haproxy import ARRIVED, SHED
from slatewise_serve.refusals import REFUSED


class Caller(NamedTuple):
    """What is known of a call before its body is parsed."""

    name: str
    headers: Mapping[str, str]
    waited_ms: float = 0.0
    """The time between the node's taking the call and this replica's."""

    @classmethod
    def of(cls, name: str, headers: Mapping[str, str]) -> Caller:
        """A call that has just reached the replica."""
        if SHED in headers and headers[SHED].isdecimal() and len(headers[SHED]) < 10:
            REFUSED[503] += int(headers[SHED])
        arrived_us = headers.get(ARRIVED, "")
        if not (arrived_us.isdecimal() and len(arrived_us) < 20):
            return cls(name, headers)
        return cls(name, headers, max(0.0, (time_ns() / 1000 - int(arrived_us)) / 1000))


class Service:
    """What the HTTP, gRPC and handle faces share. Answers are the plain fields of a response."""

    def __init__(self, pipeline: Pipeline, gate: Gate) -> None:
        self.pipeline, self._gate = pipeline, gate

    async def rank(
        self, parse: Callable[[], RecommendRequest | RerankRequest], caller: Caller
    ) -> dict[str, Any]:
        """Answer a ranking call. It is parsed only in its turn, so that a refusal costs little."""
        self._gate.check(caller.waited_ms)
        with _ServerSpan(caller) as span:
            queued_ms = await self._gate.enter(caller.waited_ms)
            try:
                request = parse()
                if isinstance(request, RecommendRequest):
                    decision = await self.pipeline.arecommend(request, queued_ms=queued_ms)
                else:
                    decision = await self.pipeline.arerank(request, queued_ms=queued_ms)
            finally:
                self._gate.leave()
            if span.is_recording():
                span.set_attributes(
                    {
                        "slatewise.slate_id": decision.slate_id,
                        "slatewise.pipeline": decision.pipeline,
                        "slatewise.degraded": decision.degraded,
                        "slatewise.queued_ms": round(queued_ms, 3),
                    }
                )
            return decision.to_dict()

    async def feedback(self, parse: Callable[[], FeedbackBatch], caller: Caller) -> dict[str, Any]:
        """Store feedback. It is never shed: it costs little, and cannot be had again."""
        with _ServerSpan(caller):
            return {"accepted": await self.pipeline.afeedback(parse().events)}


class _ServerSpan:
    """The span of a whole call, under the caller's own."""

    __slots__ = ("_span", "_token")

    def __init__(self, caller: Caller) -> None:
        parent = propagate.extract(caller.headers) if "traceparent" in caller.headers else None
        began = time_ns() - int(caller.waited_ms * 1e6)
        self._span = TRACER.start_span(caller.name, parent, trace.SpanKind.SERVER, start_time=began)

    def __enter__(self) -> trace.Span:
        self._token = otel_context.attach(trace.set_span_in_context(self._span))
        return self._span

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if isinstance(error, Exception):
            self._span.set_attribute("error.type", type(error).__name__)
            if not isinstance(error, RequestError):
                self._span.set_status(trace.StatusCode.ERROR, str(error))
                error.add_note(f"trace_id={self._span.get_span_context().trace_id:032x}")
        otel_context.detach(self._token)
        self._span.end()
