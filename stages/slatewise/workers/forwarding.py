"""Inside a worker: sends the plugin's logs and spans to the service as they happen.

Nothing waits for the call to end, so what a plugin reported before it hung is not lost. `relay`
is the other end.
"""

from __future__ import annotations

import contextlib
import logging
import socket
from collections.abc import Callable

import orjson
from opentelemetry import trace
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF, ParentBased

from slatewise.workers.relay import step_span
from slatewise.workers.requests import Parent
from slatewise.workers.runner import printable

_UNTRACED = contextlib.nullcontext()


def forward_telemetry(channel: socket.socket, log_levels: dict[str, int]) -> None:
    """Install the process's log handler and tracer provider."""
    channel.setblocking(False)

    def send(*message: object) -> None:
        # When the service is behind, a message is dropped rather than the plugin held up.
        with contextlib.suppress(OSError, orjson.JSONEncodeError):
            channel.send(orjson.dumps(message, default=str))

    for name, level in log_levels.items():
        logging.getLogger(name).setLevel(level)
    logging.getLogger().addHandler(_Logs(send))
    provider = TracerProvider(ParentBased(ALWAYS_OFF), shutdown_on_exit=False)
    provider.add_span_processor(_Spans(send))
    trace.set_tracer_provider(provider)


def under_span(parent: Parent) -> contextlib.AbstractContextManager[object]:
    """Make the step's span current."""
    return trace.use_span(step_span(*parent)) if parent else _UNTRACED


class _Logs(logging.Handler):
    def __init__(self, send: Callable[..., None]) -> None:
        super().__init__()
        self._send = send

    def emit(self, record: logging.LogRecord) -> None:
        try:
            self._send("log", record.name, record.levelno, printable(self.format(record)))
        except Exception:
            self.handleError(record)


class _Spans(SpanProcessor):
    def __init__(self, send: Callable[..., None]) -> None:
        self._send = send

    def on_start(self, span: ReadableSpan, parent_context: object = None) -> None:
        if span.parent and span.context:
            ids = (span.context.span_id, hex(span.parent.trace_id), span.parent.span_id)
            self._send("start", *ids, span.name, span.kind.name, span.start_time)

    def on_end(self, span: ReadableSpan) -> None:
        if span.context:
            events = [(e.name, dict(e.attributes or {}), e.timestamp) for e in span.events]
            status = (span.status.status_code.name, span.status.description)
            content = (span.name, dict(span.attributes or {}), events, status, span.end_time)
            self._send("end", span.context.span_id, *content)
