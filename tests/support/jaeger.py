"""A real Jaeger, and the traces that it holds.

The Jaeger that conda-forge builds predates OTLP, so a relay takes OTLP over HTTP and hands the
spans to Jaeger's Zipkin port.
"""

import subprocess
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.hosts import eventually
from tests.support.needs import free_port, program

# Each of these listens on every interface unless it is given an address.
_LISTENERS = (
    "admin.http.host-port",
    "collector.grpc-server.host-port",
    "collector.http-server.host-port",
    "collector.zipkin.host-port",
    "http-server.host-port",
    "processor.jaeger-binary.server-host-port",
    "processor.jaeger-compact.server-host-port",
    "processor.zipkin-compact.server-host-port",
    "query.grpc-server.host-port",
    "query.http-server.host-port",
)


@dataclass
class Span:
    """A span as Jaeger returns it. Tags include the resource's attributes, and are text."""

    name: str
    id: str
    parent: str | None
    tags: dict
    children: list = field(default_factory=list)

    def __getitem__(self, name):
        [child] = [child for child in self.children if child.name == name]
        return child

    def shape(self):
        """The names of the spans below this one, as nested dicts."""
        return {child.name: child.shape() for child in self.children}


@dataclass
class Jaeger:
    url: str
    otlp: str

    def spans(self, trace_id):
        """The spans of a trace that have arrived, as Jaeger's API gives them."""
        found = httpx.get(f"{self.url}/api/traces/{trace_id}").json()["data"]
        return found[0]["spans"] if found else []

    def tree(self, trace_id, spans):
        """The root of a trace, once `spans` of its spans have arrived."""
        eventually(lambda: len(self.spans(trace_id)) >= spans)
        by_id = {}
        for span in sorted(self.spans(trace_id), key=lambda span: span["startTime"]):
            parent = next((reference["spanID"] for reference in span["references"]), None)
            tags = {tag["key"]: tag["value"] for tag in span["tags"]}
            by_id[span["spanID"]] = Span(span["operationName"], span["spanID"], parent, tags)
        for span in by_id.values():
            if span.parent in by_id:
                by_id[span.parent].children.append(span)
        [root] = [span for span in by_id.values() if span.parent not in by_id]
        return root


@pytest.fixture(scope="session")
def jaeger():
    """Jaeger, with an OTLP endpoint in front of it."""
    address = {name: f"127.0.0.1:{free_port()}" for name in _LISTENERS}
    flags = [f"--{name}={value}" for name, value in address.items()]
    flags.append(f"--reporter.grpc.host-port={address['collector.grpc-server.host-port']}")
    zipkin = f"http://{address['collector.zipkin.host-port']}/api/v2/spans"

    class Relay(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            spans = list(_as_zipkin(ExportTraceServiceRequest.FromString(body)))
            client.post(zipkin, json=spans).raise_for_status()
            self.send_response_only(200)
            self.end_headers()

    with (
        subprocess.Popen([program("jaeger-all-in-one"), *flags], stderr=subprocess.DEVNULL) as run,
        ThreadingHTTPServer(("127.0.0.1", 0), Relay) as relay,
        httpx.Client() as client,
    ):
        threading.Thread(target=relay.serve_forever, daemon=True).start()
        url = f"http://{address['query.http-server.host-port']}"
        try:
            eventually(lambda: _answers(url) and _answers(zipkin), 60)
            yield Jaeger(url, f"http://127.0.0.1:{relay.server_port}")
        finally:
            relay.shutdown()
            run.kill()


def _answers(url):
    with suppress(httpx.TransportError):
        return httpx.get(url)


def _as_zipkin(export):
    for of_process in export.resource_spans:
        resource = _tags(of_process.resource.attributes)
        for span in (span for scope in of_process.scope_spans for span in scope.spans):
            failed = {"error": "true"} if span.status.code == span.status.STATUS_CODE_ERROR else {}
            yield {
                "traceId": span.trace_id.hex(),
                "id": span.span_id.hex(),
                "name": span.name,
                "timestamp": span.start_time_unix_nano // 1000,
                "duration": max((span.end_time_unix_nano - span.start_time_unix_nano) // 1000, 1),
                "localEndpoint": {"serviceName": resource["service.name"]},
                "tags": resource | _tags(span.attributes) | failed,
                **({"parentId": span.parent_span_id.hex()} if span.parent_span_id else {}),
            }


def _tags(attributes):
    return {a.key: str(getattr(a.value, a.value.WhichOneof("value"))) for a in attributes}
