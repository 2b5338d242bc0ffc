"""What a replica counts, against arithmetic; and `/metrics` of `slatewise serve`."""

import re
import subprocess
from collections import defaultdict
from dataclasses import replace
from threading import Thread

import httpx
import pytest

from slatewise.contract.decision import StepReport
from slatewise_serve.monitoring.families import FAMILIES, exposition
from slatewise_serve.monitoring.meter import DIVERSITY_EVERY, Meter, gauges
from tests.support.hosts import eventually
from tests.support.needs import ROOT, program
from tests.support.pipelines import FOUR, scored, step, textbook_mmr
from tests.support.prometheus import MANIFESTS, total


@pytest.fixture
def meter():
    return Meter()


@pytest.fixture
def metered(pipeline_of, meter):
    hooks = {"observers": [meter.served], "on_shadow": meter.shadowed}
    return lambda *steps, **keys: pipeline_of(*steps, options=hooks, **keys)


@pytest.fixture
def decision(pipeline_of):
    return pipeline_of().rerank(candidates=FOUR, k=3)


def page_of(meter):
    counts = defaultdict(float)
    meter.fold(counts, {})
    return exposition(counts).decode()


def test_times_and_budgets_fall_into_their_buckets(meter, decision):
    for budget_ms, elapsed_ms, outcome in (4, 1, "ok"), (4, 3, "ok"), (4, 5, "timeout"):
        steps = [StepReport("mmr", budget_ms, elapsed_ms, outcome)]
        meter.served(replace(decision, steps=steps, elapsed_ms=elapsed_ms + 1))
    meter.served(replace(decision, steps=[StepReport("mmr", 4, 0, "skipped")], elapsed_ms=9000))
    page = page_of(meter)

    def below(name, *bounds):
        return [total(page, f"{name}_bucket", le=bound) for bound in bounds]

    assert below("step_seconds", "0.0005", "0.001", "0.003", "0.005", "+Inf") == [0, 1, 2, 3, 3]
    assert below("step_budget_used", "0.2", "0.3", "0.8", "1.0", "1.5") == [0, 1, 2, 2, 3]
    assert below("request_seconds", "0.002", "5.0", "+Inf") == [1, 3, 4]
    assert total(page, "step_seconds_sum") == pytest.approx(0.009)
    assert [total(page, "steps_total", outcome=o) for o in ("ok", "timeout", "skipped")] == [
        2,
        1,
        1,
    ]
    assert total(page, "requests_total", call="rerank", degraded="true") == 2


def test_diversity_is_that_of_a_sample_of_slates_and_never_of_one_without_vectors(meter, metered):
    pipeline = metered()
    for candidates in [FOUR] * (DIVERSITY_EVERY + 1) + [scored(3, 2, 1)] * DIVERSITY_EVERY:
        pipeline.rerank(candidates=candidates, k=3)
    page = page_of(meter)
    assert total(page, "slate_diversity_count") == 2
    assert total(page, "slate_diversity_sum") == pytest.approx(2 * 2 / 3)  # of A B C, twice


def test_short_slates_relaxed_rules_missing_values_and_exploration_are_counted(meter, metered):
    pipeline = metered(step("mmr"), rules=[{"type": "cap", "attribute": "brand", "max": 1}])
    served = pipeline.rerank(candidates=scored(3, 2, 1, brand="xxx"), k=5)
    served.items[1].explored = True
    meter.served(served)
    page = page_of(meter)
    names = "items", "explored_items", "short_slates", "relaxed"
    assert [total(page, f"{name}_total") for name in names] == [6, 1, 2, 2]
    assert total(page, "missing_values_total", feature="vector") == 6


def test_a_shadow_step_is_measured_against_the_served_slate(meter, metered):
    pipeline = metered(textbook_mmr(shadow=True))
    pipeline.rerank(candidates=FOUR, k=2)  # A B is served, and the shadow picks A C
    pipeline.close()
    page = page_of(meter)
    assert total(page, "shadow_overlap_sum", step="mmr") == 0.5
    assert total(page, "steps_total", step="mmr", outcome="ok") == 1


def test_an_open_breaker_shows_until_the_plugin_recovers(metered, unruly, tmp_path):
    (fault := tmp_path / "fault").touch()
    breaker = {"failures": 1, "cooldown_s": 0.01}
    pipeline = metered(step("unruly", {"does": "raise", "only_if": str(fault)}, breaker=breaker))

    def open_after_a_call():
        pipeline.rerank(candidates=FOUR)
        return gauges("rerank", pipeline.snapshot)["breaker_open", "default", "unruly"]

    assert open_after_a_call()
    fault.unlink()
    eventually(lambda: not open_after_a_call())


def test_folding_while_another_thread_counts_loses_nothing(meter, decision):
    counts = defaultdict(float)
    counting = Thread(target=lambda: [meter.served(decision) for _ in range(50_000)])
    counting.start()
    while counting.is_alive():
        meter.fold(counts, {"decisions_written": 5})
    meter.fold(counts, {"decisions_written": 7})
    page = exposition(counts).decode()
    assert (total(page, "requests_total"), total(page, "items_total")) == (50_000, 150_000)
    assert total(page, "log_events_total") == 7


def test_a_name_from_the_config_stays_text(meter, decision):
    name = 'a"} 1\nb\\'
    meter.served(replace(decision, pipeline=name))
    assert total(page_of(meter), "requests_total", pipeline=name) == 1


def test_the_service_counts_slates_and_refusals_of_both_protocols(shop_service):
    def counts():
        page = shop_service.send("GET", "/metrics").raise_for_status().text
        refused = [total(page, "refusals_total", status=status) for status in ("401", "422")]
        return [total(page, "requests_total"), *refused]

    before = counts()
    assert httpx.get(f"{shop_service.http}/metrics").status_code == 401
    for protocol in ("http", "grpc"):
        with shop_service.client(protocol) as client:
            client.recommend(user_id="1")
            with pytest.raises(ValueError, match="nowhere"):
                client.recommend(pipeline="nowhere")
    assert [now - then for now, then in zip(counts(), before, strict=True)] == [2, 1, 2]

    page = shop_service.send("GET", "/metrics").content
    subprocess.run([program("promtool"), "check", "metrics"], input=page, check=True)


def test_each_alert_fires_on_its_own_fault_and_on_no_other():
    cases = ROOT / "tests" / "operations" / "alerts_test.yaml"
    subprocess.run([program("promtool"), "check", "rules", MANIFESTS / "alerts.yaml"], check=True)
    subprocess.run([program("promtool"), "test", "rules", cases], check=True)
    alerts = re.findall(r"alert: (\w+)", (MANIFESTS / "alerts.yaml").read_text())
    for text in (cases.read_text(), (ROOT / "docs" / "monitoring.md").read_text()):
        assert [alert for alert in alerts if alert not in text] == []


def test_alerts_dashboard_and_docs_name_the_metrics_that_there_are():
    def named(text):
        return set(re.findall(r"slatewise_(\w+?)(?:_total|_bucket|_sum|_count)?\b", text))

    assert named((MANIFESTS / "alerts.yaml").read_text()) <= set(FAMILIES)
    assert named((MANIFESTS / "dashboard.json").read_text()) == set(FAMILIES)
    assert named((ROOT / "docs" / "monitoring.md").read_text()) >= set(FAMILIES)
