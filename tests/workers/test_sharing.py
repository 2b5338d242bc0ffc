"""Late, cancelled and concurrent calls on healthy workers."""

import asyncio
import gc
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
import uvloop

from slatewise import Candidates
from slatewise.workers.waiting import run_blocking
from slatewise.workers.worker import Worker
from tests.support.hosts import AMPLE_MS, SIX, alive, call, eventually, hosting, pid_of, within

pytestmark = pytest.mark.usefixtures("unruly")
loops = pytest.mark.parametrize("drive", [asyncio.run, uvloop.run])


@pytest.fixture(scope="module")
def host(unruly):
    """One worker, which no test here may lose, behind a breaker that one failure would open."""
    with hosting(budget_ms=AMPLE_MS, breaker={"failures": 1, "cooldown_s": 99}) as host:
        pid = pid_of(host)
        yield host
        assert pid_of(host) == pid


def _nap(host, seconds, ms=AMPLE_MS):
    return host.call(SIX, within(ms), {"does": "sleep", "seconds": seconds})


async def _last_of(host, n):
    answer = await host.call(Candidates.of(np.zeros(n)), within(AMPLE_MS, k=1))
    return answer.value.indices.item() + 1


def test_a_short_deadline_is_not_held_against_the_plugin_and_its_answer_reaches_nobody(host):
    for n in range(10, 16):
        assert run_blocking(_nap(host, 0.1, ms=5)).outcome in ("timeout", "skipped")
        assert run_blocking(_last_of(host, n)) == n
    assert not host.breaker_open


@loops
def test_waiting_for_a_worker_counts_against_the_deadline(host, drive):
    async def both():
        return await asyncio.gather(_nap(host, 0.5), host.call(SIX, within(50)))

    first, second = drive(both())
    assert (first.outcome, second.detail) == ("ok", "no worker came free in time")
    assert not host.breaker_open


@loops
def test_an_answer_that_arrived_while_the_loop_was_busy_is_kept(host, drive):
    async def busy():
        pending = asyncio.ensure_future(host.call(SIX, within(300)))
        await asyncio.sleep(0)
        time.sleep(0.5)
        return await pending

    assert drive(busy()).outcome == "ok"


@loops
def test_a_burst_reuses_a_worker_whose_caller_has_yet_to_wake(host, drive):
    async def late_in_the_same_turn():
        time.sleep(0.3)
        pending = host.call(SIX, within(100))
        return await pending

    async def hog():
        time.sleep(0.3)

    async def burst():
        return await asyncio.gather(_nap(host, 0), late_in_the_same_turn(), hog())

    assert [answer.outcome for answer in drive(burst())[:2]] == ["ok", "ok"]


@loops
def test_a_queued_call_is_sent_as_soon_as_a_worker_is_free_however_long_the_burst(host, drive):
    async def after(seconds):
        time.sleep(seconds)
        return await host.call(SIX, within(AMPLE_MS))

    async def burst():
        # The second call's own turn comes only after its deadline.
        queued = host.call(SIX, within(600))
        return await asyncio.gather(_nap(host, 0.05), queued, after(0.3), after(0.6))

    assert [answer.outcome for answer in drive(burst())] == ["ok"] * 4


@loops
def test_cancelled_calls_neither_lose_nor_confuse_the_worker(host, drive):
    async def cancelling():
        for turns in range(1, 9):
            tasks = [asyncio.ensure_future(_nap(host, 0.002 * (turns % 2))) for _ in range(3)]
            for _ in range(turns):
                await asyncio.sleep(0)
            for task in tasks:
                task.cancel()
            assert await _last_of(host, 10 + turns) == 10 + turns

    drive(cancelling())


def test_ctrl_c_as_a_request_leaves_does_not_lend_its_worker_twice(host, monkeypatch):
    send = Worker.send

    def interrupted(worker, header):
        send(worker, header)
        raise KeyboardInterrupt

    with monkeypatch.context() as patched:
        patched.setattr(Worker, "send", interrupted)
        with pytest.raises(KeyboardInterrupt):
            run_blocking(_nap(host, 0.2))
    assert run_blocking(_last_of(host, 7)) == 7


def test_threads_and_loops_at_once_each_get_their_own_answer(host):
    sizes = list(range(1, 100))

    async def together():
        return await asyncio.gather(*(_last_of(host, n) for n in sizes))

    async def in_turn():
        return [await _last_of(host, n) for n in sizes]

    ways = [(run_blocking, in_turn)] * 2 + [(asyncio.run, together), (uvloop.run, together)]
    with ThreadPoolExecutor(len(ways)) as threads:
        assert list(threads.map(lambda way: way[0](way[1]()), ways)) == [sizes] * len(ways)


def test_closing_lets_a_call_in_flight_finish_and_releases_everything():
    descriptors = psutil.Process().num_fds()
    with hosting() as closing, ThreadPoolExecutor(1) as thread:
        pid = pid_of(closing)
        flying = thread.submit(call, closing, does="sleep", seconds=0.6)
        time.sleep(0.3)
        closing.close()
        assert flying.result().outcome == "ok"
    assert call(closing).outcome == "skipped"
    assert not alive(pid)
    gc.collect()
    assert psutil.Process().num_fds() <= descriptors


def test_a_forgotten_host_ends_its_workers():
    pid = pid_of(hosting().thing)
    gc.collect()
    eventually(lambda: not alive(pid))


_PAUSED = """
from tests.support.hosts import call, hosting, pid_of
with hosting(budget_ms=300, grace_ms=700, breaker={"failures": 2}) as host:
    pid = pid_of(host)
    call(host, 50, does="sleep", seconds=0.25)
    print(pid, flush=True)
    print(pid_of(host) == pid, host.breaker_open)
"""


def test_a_pause_of_the_whole_host_kills_no_worker():
    with subprocess.Popen([sys.executable, "-c", _PAUSED], stdout=subprocess.PIPE) as service:
        worker = psutil.Process(int(service.stdout.readline()))
        worker.suspend()
        service.send_signal(signal.SIGSTOP)
        time.sleep(1.2)
        service.send_signal(signal.SIGCONT)
        time.sleep(0.05)
        worker.resume()
        assert service.stdout.read().split() == [b"True", b"False"]
