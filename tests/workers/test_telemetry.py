import json
import logging
import subprocess
import sys

import pytest

from tests.support.hosts import call, eventually, hosting

pytestmark = pytest.mark.usefixtures("unruly")

# In a process of its own, since the global tracer provider can be set only once.
_TRACED = """
import json, time
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from tests.support.hosts import call, hosting

provider, exporter = TracerProvider(), InMemorySpanExporter()
provider.add_span_processor(SimpleSpanProcessor(exporter))
trace.set_tracer_provider(provider)
step = trace.get_tracer("test").start_as_current_span
with hosting() as host:
    call(host, does="report", seconds=0)
    with step("healthy"):
        call(host, does="report", seconds=0)
    with step("raising"):
        call(host, does="raise")
    with step("hanging"):
        call(host, 500, does="report", seconds=99)
print(json.dumps([json.loads(span.to_json()) for span in exporter.get_finished_spans()]))
"""


@pytest.fixture(scope="module")
def spans(unruly):
    """Each span by its path from the root of its trace."""
    found = json.loads(subprocess.check_output([sys.executable, "-c", _TRACED]))
    by_id = {(span["context"]["trace_id"], span["context"]["span_id"]): span for span in found}

    def path(span):
        parent = span["parent_id"] and by_id[span["context"]["trace_id"], span["parent_id"]]
        return f"{path(parent)}/{span['name']}" if parent else span["name"]

    return {path(span): span for span in found}


def test_a_plugins_spans_nest_under_its_step_and_an_untraced_call_makes_none(spans):
    nested = [
        f"{top}{tail}" for top in ("healthy", "hanging") for tail in ("", "/outer", "/outer/inner")
    ]
    assert set(spans) == {"raising", *nested}
    outer, inner = spans["healthy/outer"], spans["healthy/outer/inner"]
    assert outer["attributes"] == {"size": 3, "slatewise.plugin": "unruly"}
    assert [event["name"] for event in inner["events"]] == ["half way"]
    assert spans["healthy"]["start_time"] <= outer["start_time"] <= inner["start_time"]
    assert inner["end_time"] <= outer["end_time"] <= spans["healthy"]["end_time"]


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
    assert ("unruly", logging.WARNING, "plugin 'unruly': a remark") in caplog.record_tuples
    assert "plugin 'unruly': a print" in caplog.messages
    assert "in _misbehave" in caplog.text
    assert "whisper" not in caplog.text


def test_the_services_log_levels_apply_in_the_worker(caplog):
    caplog.set_level(logging.DEBUG, "unruly")
    with hosting() as host:
        call(host, does="report", seconds=0)
    assert "plugin 'unruly': a whisper" in caplog.messages


def test_a_flood_of_output_is_cut_to_a_hundred_lines_a_second(caplog):
    with hosting() as host:
        assert call(host, does="flood", seconds=0.3).outcome == "ok"
    seconds = int(caplog.records[-1].created - caplog.records[0].created) + 2
    assert "logs too much" in caplog.text
    assert len(caplog.records) <= 101 * seconds
