import json
import logging
import subprocess
import sys

import pytest

from tests.support.hosts import call, eventually, hosting

pytestmark = pytest.mark.usefixtures("unruly")

# In a process of its own, since the global tracer provider can be set only once.
_TRACED = """
import json, logging
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from tests.support.hosts import call, hosting

provider, exporter = TracerProvider(), InMemorySpanExporter()
provider.add_span_processor(SimpleSpanProcessor(exporter))
trace.set_tracer_provider(provider)
step = trace.get_tracer("test").start_as_current_span
class Lines(logging.Handler):
    def emit(self, record):
        if record.getMessage().endswith("a remark"):
            traces.append(hex(trace.get_current_span().get_span_context().trace_id))

traces = []
logging.root.addHandler(Lines())
with hosting() as host:
    call(host, does="report", seconds=0)
    with trace.use_span(trace.NonRecordingSpan(trace.SpanContext(0xABC, 1, True))):
        call(host, does="report", seconds=0)
    with step("chatty"):
        call(host, does="trace")
    with step("healthy"):
        call(host, does="report", seconds=0)
    with step("raising"):
        call(host, does="raise")
    with step("hanging"):
        call(host, 500, does="report", seconds=99)
print(json.dumps([traces, [json.loads(span.to_json()) for span in exporter.get_finished_spans()]]))
"""


@pytest.fixture(scope="module")
def traced(unruly):
    """The trace id that was current at each log line, and all spans."""
    return json.loads(subprocess.check_output([sys.executable, "-c", _TRACED]))


@pytest.fixture(scope="module")
def spans(traced):
    """Each span by its path from the root of its trace."""
    _, found = traced
    by_id = {(span["context"]["trace_id"], span["context"]["span_id"]): span for span in found}

    def path(span):
        parent = span["parent_id"] and by_id[span["context"]["trace_id"], span["parent_id"]]
        return f"{path(parent)}/{span['name']}" if parent else span["name"]

    return {path(span): span for span in found}


def test_a_plugins_spans_nest_under_its_step_and_an_untraced_call_makes_none(spans):
    tails = ("", "/log", "/outer", "/outer/inner")
    nested = [f"{top}{tail}" for top in ("healthy", "hanging") for tail in tails]
    assert set(spans) == {"raising", "chatty", "chatty/one of many", *nested}
    outer, inner = spans["healthy/outer"], spans["healthy/outer/inner"]
    assert outer["attributes"] == {"size": 3, "slatewise.plugin": "unruly"}
    assert [event["name"] for event in inner["events"]] == ["half way"]
    assert spans["healthy"]["start_time"] <= outer["start_time"] <= inner["start_time"]
    assert inner["end_time"] <= outer["end_time"] <= spans["healthy"]["end_time"]


def test_a_log_line_has_its_requests_trace_id_and_shows_in_a_sampled_trace(traced, spans):
    sampled = [int(spans[top]["context"]["trace_id"], 16) for top in ("healthy", "hanging")]
    assert [int(each, 16) for each in traced[0]] == [0, 0xABC, *sampled]
    said = {"level": "WARNING", "message": "a remark", "slatewise.plugin": "unruly"}
    assert spans["healthy/log"]["attributes"] == said


def test_a_flood_of_spans_is_cut(traced):
    assert 0 < [span["name"] for span in traced[1]].count("one of many") <= 128


def test_the_span_that_a_plugin_hung_in_is_marked(spans):
    assert spans["hanging/outer"]["status"]["status_code"] == "ERROR"
    assert spans["hanging/outer/inner"]["status"]["status_code"] == "UNSET"


def test_an_exception_is_an_event_of_the_steps_span(spans):
    [event] = spans["raising"]["events"]
    assert event["attributes"]["exception.message"] == "password=hunter2"
    assert "in _raise" in event["attributes"]["exception.stacktrace"]


@pytest.mark.parametrize("isolation", ["inline", "process"])
def test_an_exceptions_text_reaches_the_log_but_not_the_caller(isolation, caplog):
    with hosting(isolation=isolation) as host:
        assert "hunter2" not in call(host, does="raise").detail
    [record] = caplog.records
    assert record.message.startswith("plugin 'unruly': raised ValueError\nTraceback")
    assert record.message.endswith("password=hunter2")


def test_logs_prints_and_a_crashs_stack_arrive_under_the_plugins_name(caplog):
    with hosting() as host:
        call(host, does="report", seconds=0)
        call(host, does="segfault")
        eventually(lambda: "ended: Segmentation fault" in caplog.text)
    remark = ("slatewise.workers.unruly", logging.WARNING, "plugin 'unruly': a remark")
    assert remark in caplog.record_tuples
    assert "plugin 'unruly': a print" in caplog.messages
    assert "in _misbehave" in caplog.text
    assert "whisper" not in caplog.text


def test_the_services_log_levels_apply_in_the_worker(caplog):
    caplog.set_level(logging.DEBUG, "slatewise.workers.unruly")
    with hosting() as host:
        call(host, does="report", seconds=0)
    assert "plugin 'unruly': a whisper" in caplog.messages


def test_a_flood_of_output_is_cut_to_a_hundred_lines_a_second(caplog):
    with hosting() as host:
        assert call(host, does="flood", seconds=0.3).outcome == "ok"
    seconds = int(caplog.records[-1].created - caplog.records[0].created) + 2
    assert "logs too much" in caplog.text
    assert len(caplog.records) <= 101 * seconds
