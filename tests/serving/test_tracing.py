"""One trace for each request, read back from Jaeger."""

import time
from secrets import token_hex

from opentelemetry import trace
from opentelemetry.sdk.trace.sampling import Decision

from slatewise_serve.telemetry import RateLimited
from tests.support.pipelines import outcomes
from tests.support.service import STUCK_BUDGET_MS


def calling_span(flags):
    context = trace.SpanContext(int(token_hex(16), 16), 0xCA11, True, trace.TraceFlags(flags))
    return trace.use_span(trace.NonRecordingSpan(context))


def test_the_callers_trace_continues_through_every_deployment(client, jaeger):
    with calling_span(trace.TraceFlags.SAMPLED) as caller:
        slate = client.recommend(user_id=1)
    assert int(slate.trace_id, 16) == caller.get_span_context().trace_id

    server = jaeger.tree(slate.trace_id, spans=7)
    assert server.name in ("POST /v1/recommend", "slatewise.v1.Slatewise/Recommend")
    assert (int(server.parent, 16), server.tags["slatewise.slate_id"]) == (0xCA11, slate.slate_id)
    call = server["recommend"]
    assert call.shape() == {
        "retrieve": {"retrieval replica": {}},
        "score": {"scoring replica": {}},
        "mmr": {},
    }
    spans = call["retrieve"]["retrieval replica"], call["score"]["scoring replica"], call["mmr"]
    assert [span.tags["slatewise.deployment"] for span in spans] == ["retrieve", "score", "rerank"]
    for step in slate.steps:
        tags = call[step.name].tags
        assert tags["slatewise.outcome"] == step.outcome
        assert float(tags["slatewise.budget_ms"]) == step.budget_ms
        assert float(tags["slatewise.elapsed_ms"]) == step.elapsed_ms


def test_a_plugin_that_loops_for_ever_costs_its_own_step_and_shows_in_the_trace(service, jaeger):
    with service.client() as http, service.client("grpc") as grpc:
        began = time.monotonic()
        slates = [client.recommend(user_id=1, pipeline="stuck") for client in (http, grpc) * 10]
        assert time.monotonic() - began < 10
        healthy = http.recommend(user_id=1)

    assert not healthy.degraded
    assert all(slate.degraded and slate.ids == healthy.ids for slate in slates)
    assert outcomes(slates[0]) == {
        "retrieve": "ok",
        "score": "ok",
        "unruly": "timeout",
        "mmr": "ok",
    }
    assert STUCK_BUDGET_MS <= slates[0].steps[2].elapsed_ms < 1000
    tags = jaeger.tree(slates[0].trace_id, spans=8)["recommend"]["unruly"].tags
    assert (tags["slatewise.outcome"], str(tags["error"]).lower()) == ("timeout", "true")


def test_a_trace_that_the_caller_dropped_keeps_its_id_and_stays_out_of_jaeger(client, jaeger):
    with calling_span(trace.TraceFlags.DEFAULT) as caller:
        dropped = client.recommend(user_id=1)
    jaeger.tree(client.recommend(user_id=1).trace_id, spans=7)  # exported after it, if at all
    assert int(dropped.trace_id, 16) == caller.get_span_context().trace_id
    assert not jaeger.spans(dropped.trace_id)


def test_a_malformed_traceparent_starts_a_new_trace(service, jaeger):
    response = service.send("POST", "/v1/recommend", {"traceparent": "00-zz"}, json={})
    assert jaeger.tree(response.json()["trace_id"], spans=7).parent is None


def test_sampling_keeps_a_burst_and_then_a_rate(monkeypatch):
    now = 0.0
    monkeypatch.setattr("slatewise_serve.telemetry.monotonic", lambda: now)
    sampler = RateLimited(per_second=10, burst=100)

    def sampled(calls):
        results = [sampler.should_sample(None, 1, "call") for _ in range(calls)]
        return sum(result.decision == Decision.RECORD_AND_SAMPLE for result in results)

    assert sampled(1000) == 100
    now = 2.0
    assert sampled(1000) == 20
    now = 3600.0
    assert sampled(1000) == 100
