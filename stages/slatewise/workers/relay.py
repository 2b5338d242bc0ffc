"""In the service: passes a worker's output, logs and spans to this process's own handlers."""

import contextlib
import logging
from typing import Any

import orjson
from opentelemetry import trace

from slatewise.workers.journal import LINES_A_SECOND, Journal
from slatewise.workers.runner import printable

_MOST_OPEN_SPANS = 256
_tracer = trace.get_tracer("slatewise.plugin")


def step_span(trace_id: int, span_id: int, sampled: bool = True) -> trace.Span:
    """A stand-in for a span that lives elsewhere."""
    flags = trace.TraceFlags(trace.TraceFlags.SAMPLED if sampled else trace.TraceFlags.DEFAULT)
    return trace.NonRecordingSpan(trace.SpanContext(trace_id, span_id, False, flags))


class Relay:
    """Replays what one worker reports, under its plugin's name."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._open: dict[int, trace.Span] = {}

    def output(self, data: bytes) -> None:
        """Log what the worker wrote to its standard output and error."""
        for line in data.split(b"\n", LINES_A_SECOND):
            text = line.decode(errors="replace").rstrip()
            if text and not self._journal.write(logging.WARNING, printable(text)):
                break

    def message(self, data: bytes) -> None:
        """Act on one message of `forwarding`. One that makes no sense is dropped."""
        with contextlib.suppress(ValueError, TypeError, KeyError):
            match orjson.loads(data):
                case ["log", int(level), str(text), None, _]:
                    self._journal.write(level, text)
                case ["log", int(level), str(text), [trace_id, span_id, sampled], int(at)]:
                    self._log(level, text, step_span(int(trace_id, 16), span_id, sampled), at)
                case ["start", *fields]:
                    self._start(*fields)
                case ["end", *fields]:
                    self._end(*fields)

    def close(self) -> None:
        """End the spans that the worker died in. They show where the plugin was."""
        for key in list(self._open):
            self._abandon(key)

    def _log(self, level: int, text: str, step: trace.Span, at: int) -> None:
        """The step's span may have ended, so the line shows in the trace as a span of its own."""
        with trace.use_span(step):
            if self._journal.write(level, text) and step.get_span_context().trace_flags.sampled:
                fields = {"level": logging.getLevelName(level), "message": text}
                fields["slatewise.plugin"] = self._journal.plugin
                _tracer.start_span("log", attributes=fields, start_time=at).end(at)

    def _start(self, key: int, trace_id: str, parent: int, name: str, kind: str, at: int) -> None:
        if len(self._open) >= _MOST_OPEN_SPANS:
            self._abandon(next(iter(self._open)))
        above = self._open.get(parent) or step_span(int(trace_id, 16), int(parent))
        self._open[key] = _tracer.start_span(
            str(name),
            trace.set_span_in_context(above),
            trace.SpanKind[kind],
            {"slatewise.plugin": self._journal.plugin},
            start_time=int(at),
        )

    def _end(self, key: int, name: str, attributes: Any, events: Any, status: Any, at: int) -> None:
        span = self._open.pop(key)
        span.update_name(str(name))
        span.set_attributes(dict(attributes))
        for event, fields, time in events:
            span.add_event(str(event), dict(fields), int(time))
        code, description = status
        span.set_status(trace.StatusCode[code], description)
        span.end(int(at))

    def _abandon(self, key: int) -> None:
        span = self._open.pop(key)
        span.set_status(trace.StatusCode.ERROR, "the plugin never ended this span")
        span.end()
