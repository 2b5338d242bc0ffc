import time

import pytest

from slatewise.contract.settings.hosting import BreakerSettings
from slatewise.workers import breaker as breaking
from tests.support.hosts import call, eventually, hosting

pytestmark = pytest.mark.usefixtures("unruly")


class Clock:
    ns = 0

    def __call__(self):
        self.ns += 1
        return self.ns


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(breaking, "monotonic_ns", clock := Clock())
    return clock


@pytest.fixture
def breaker():
    return breaking.Breaker("name", BreakerSettings(failures=3, cooldown_s=1))


def test_only_failures_in_a_row_open_it(clock, breaker):
    for _ in range(2):
        breaker.succeeded()
        breaker.failed(clock())
        breaker.failed(clock())
    assert breaker.admits()
    breaker.failed(clock())
    assert not breaker.admits()


def test_failures_that_overlap_count_once(clock, breaker):
    began = clock()
    for _ in range(10):
        breaker.failed(began)
    assert breaker.admits()


def test_one_probe_passes_after_a_cooldown_that_doubles_up_to_sixteen_times(clock, breaker):
    for _ in range(3):
        breaker.failed(clock())
    for seconds in (1, 2, 4, 8, 16, 16):
        clock.ns += seconds * 10**9 - 1000
        assert not breaker.admits()
        clock.ns += 2000
        assert [breaker.admits(), breaker.admits()] == [True, False]
        breaker.failed(clock())


def test_a_failing_plugin_is_skipped_and_recovers_by_itself():
    with hosting(isolation="inline", breaker={"failures": 2, "cooldown_s": 0.5}) as host:
        outcomes = [call(host, does="raise").outcome for _ in range(3)]
        assert (outcomes, host.breaker_open) == (["error", "error", "skipped"], True)
        eventually(lambda: call(host).outcome == "ok")
        assert not host.breaker_open


def test_a_plugin_that_is_always_late_is_skipped_but_its_worker_is_kept():
    with hosting(budget_ms=5, grace_ms=9000, breaker={"cooldown_s": 0.2}) as host:
        pid = call(host, does="pid").detail
        eventually(lambda: call(host, 5, does="sleep", seconds=0.02) and host.breaker_open)
        time.sleep(0.3)
        eventually(lambda: call(host, does="pid").detail == pid)


def test_a_hung_plugin_is_skipped_without_waiting_for_its_kill():
    with hosting(budget_ms=10, grace_ms=99_000) as host:
        eventually(lambda: call(host, 10, does="stop") and host.breaker_open)
        assert call(host).detail == "the circuit breaker is open"
