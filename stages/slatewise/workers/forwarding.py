"""Inside a worker: sends the plugin's logs and spans to the service as they happen.

Nothing waits for the call to end, so what a plugin reported before it hung is not lost. `relay`
is the other end.
"""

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

_MOST_SPANS = 128
"""Of one call. More would crowd other requests' spans out of the exporter's queue."""
_UNTRACED = contextlib.nullcontext()


class Forwarding(logging.Handler):
    """Installs itself as the process's log handler, along with a tracer provider."""

    def __init__(self, channel: socket.socket, log_level: int) -> None:
        super().__init__()
        channel.setblocking(False)
        self._channel = channel
        self._parent: Parent = None
        self._spans = _Spans(self._send)
        logging.root.setLevel(log_level)
        logging.root.addHandler(self)
        provider = TracerProvider(ParentBased(ALWAYS_OFF), shutdown_on_exit=False)
        provider.add_span_processor(self._spans)
        trace.set_tracer_provider(provider)

    def under(self, parent: Parent) -> contextlib.AbstractContextManager[object]:
        """Begin a call: what the plugin reports from now on belongs to this step."""
        self._parent, self._spans.room = parent, _MOST_SPANS
        return trace.use_span(step_span(*parent)) if parent and parent[2] else _UNTRACED

    def emit(self, record: logging.LogRecord) -> None:
        try:
            text = printable(self.format(record))
            parent = self._parent and (hex(self._parent[0]), *self._parent[1:])
            self._send("log", record.levelno, text, parent, int(record.created * 1e9))
        except Exception:
            self.handleError(record)

    def _send(self, *message: object) -> None:
        # When the service is behind, a message is dropped rather than the plugin held up.
        with contextlib.suppress(OSError, orjson.JSONEncodeError):
            self._channel.send(orjson.dumps(message, default=str))


class _Spans(SpanProcessor):
    def __init__(self, send: Callable[..., None]) -> None:
        self._send = send
        self._open: set[int] = set()
        self.room = 0

    def on_start(self, span: ReadableSpan, parent_context: object = None) -> None:
        if span.parent and span.context and self.room > 0:
            self.room -= 1
            self._open.add(span.context.span_id)
            ids = (span.context.span_id, hex(span.parent.trace_id), span.parent.span_id)
            self._send("start", *ids, span.name, span.kind.name, span.start_time)

    def on_end(self, span: ReadableSpan) -> None:
        if span.context and span.context.span_id in self._open:
            self._open.remove(span.context.span_id)
            events = [(e.name, dict(e.attributes or {}), e.timestamp) for e in span.events]
            status = (span.status.status_code.name, span.status.description)
            content = (span.name, dict(span.attributes or {}), events, status, span.end_time)
            self._send("end", span.context.span_id, *content)
