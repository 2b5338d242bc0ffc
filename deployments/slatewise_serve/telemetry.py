"""Traces and logs of a replica. Nothing here runs in a process that embeds the library."""

import logging
import os
import sys
from collections.abc import Sequence
from threading import Thread
from time import monotonic
from typing import Any

from opentelemetry import trace
from opentelemetry.sdk.resources import SERVICE_NAME, OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter
from opentelemetry.sdk.trace.sampling import Decision, ParentBased, Sampler, SamplingResult

from slatewise.contract.errors import ConfigError, unknown

TRACES_PER_SECOND = 10.0
TRACES_IN_BURST = 100.0
_FLUSH_S = 1.0
_LOGGERS = ("slatewise", "slatewise_plugins", "slatewise_serve")


class RateLimited(Sampler):
    """Samples every trace of a quiet service, and a fixed number a second of a busy one."""

    def __init__(self, per_second: float, burst: float) -> None:
        self._per_second, self._burst = per_second, burst
        self._credit, self._then = burst, monotonic()
        self._dropped = SamplingResult(Decision.DROP)

    def should_sample(
        self,
        parent_context: Any,
        trace_id: int,
        name: str,
        kind: Any = None,
        attributes: Any = None,
        links: Sequence[Any] | None = None,
        trace_state: Any = None,
    ) -> SamplingResult:
        now = monotonic()
        self._credit = min(self._burst, self._credit + (now - self._then) * self._per_second)
        self._then = now
        if self._credit < 1:
            return self._dropped
        self._credit -= 1
        return SamplingResult(Decision.RECORD_AND_SAMPLE, attributes)

    def get_description(self) -> str:
        return f"RateLimited{{{self._per_second}}}"


class Telemetry:
    """Sends the process's spans where the `OTEL_*` variables say, and its logs to stderr."""

    def __init__(self, deployment: str) -> None:
        _log_with_trace_ids(deployment)
        self._provider: TracerProvider | None = None
        # A provider that the cluster's owner has set up stays in charge.
        unclaimed = isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider)
        if unclaimed and _otlp("ENDPOINT") and os.environ.get("OTEL_TRACES_EXPORTER") != "none":
            self._provider = _provider(deployment)
            trace.set_tracer_provider(self._provider)

    def close(self) -> None:
        """Send the last spans, without waiting long for a collector that is down."""
        if self._provider:
            flush = Thread(target=self._provider.shutdown, daemon=True)
            flush.start()
            flush.join(_FLUSH_S)


def _provider(deployment: str) -> TracerProvider:
    ours = {SERVICE_NAME: "slatewise", "slatewise.deployment": deployment}
    resource = Resource.create(ours).merge(OTELResourceDetector().detect())
    limited = ParentBased(RateLimited(TRACES_PER_SECOND, TRACES_IN_BURST))
    sampler = None if os.environ.get("OTEL_TRACES_SAMPLER") else limited
    provider = TracerProvider(sampler, resource, shutdown_on_exit=False)
    provider.add_span_processor(BatchSpanProcessor(_exporter()))
    return provider


def _exporter() -> SpanExporter:
    protocol = _otlp("PROTOCOL") or "http/protobuf"
    if protocol == "grpc":
        from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as over_grpc

        return over_grpc.OTLPSpanExporter()
    if protocol == "http/protobuf":
        from opentelemetry.exporter.otlp.proto.http import trace_exporter as over_http

        return over_http.OTLPSpanExporter()
    problem = unknown("protocol", protocol, ["grpc", "http/protobuf"])
    raise ConfigError(f"OTEL_EXPORTER_OTLP_PROTOCOL: {problem}")


def _otlp(name: str) -> str | None:
    setting = os.environ.get
    return setting(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or setting(f"OTEL_EXPORTER_OTLP_{name}")


def _add_trace_id(record: logging.LogRecord) -> bool:
    span = trace.get_current_span().get_span_context()
    record.trace_id = trace.format_trace_id(span.trace_id) if span.is_valid else "-"
    return True


def _log_with_trace_ids(deployment: str) -> None:
    handler = logging.StreamHandler(sys.__stderr__)  # Serve may have swapped `sys.stderr` out
    handler.addFilter(_add_trace_id)
    layout = f"%(asctime)s %(levelname)s {deployment} trace_id=%(trace_id)s %(message)s"
    handler.setFormatter(logging.Formatter(layout))
    for logger in map(logging.getLogger, _LOGGERS):
        logger.addHandler(handler)
        logger.setLevel(logging.INFO)
        logger.propagate = False
