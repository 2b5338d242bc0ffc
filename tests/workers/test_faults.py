"""What only a worker process can survive."""

import os
import signal
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest

from slatewise import Candidates, Pipeline
from slatewise.contract.settings import Settings
from slatewise.workers.waiting import run_blocking
from tests.support.hosts import (
    LAST_THREE,
    NEVER,
    SIX,
    alive,
    call,
    eventually,
    hosting,
    pid_of,
    within,
)

pytestmark = pytest.mark.usefixtures("unruly")


@pytest.fixture(scope="module")
def host(unruly):
    with hosting(spares=1, grace_ms=50, budget_ms=50, breaker=NEVER) as host:
        yield host


def _holdings():
    service = psutil.Process()
    return len(service.children(recursive=True)), service.num_fds(), service.num_threads()


@pytest.mark.parametrize("does", ["sleep", "spin", "hold_gil", "stop", "flood"])
def test_a_stuck_worker_is_abandoned_on_time_then_killed_and_replaced(host, does):
    pid, began = pid_of(host), time.monotonic()
    assert call(host, 100, does=does, seconds=60).outcome == "timeout"
    assert time.monotonic() - began < 1
    assert call(host).value.indices.tolist() == LAST_THREE
    eventually(lambda: not alive(pid))


@pytest.mark.parametrize(
    ("does", "outcome"), [("segfault", "error"), ("exit", "error"), ("babble", "invalid")]
)
def test_a_broken_worker_is_replaced_and_nothing_accumulates(host, does, outcome):
    pid = pid_of(host)
    time.sleep(0.1)  # for the keeper to have started a spare
    before = _holdings()
    assert call(host, does=does).outcome == outcome
    assert pid_of(host) != pid
    eventually(lambda: not alive(pid) and all(map(int.__le__, _holdings(), before, strict=True)))


@pytest.mark.parametrize("ends", ["stop", "segfault"])
@pytest.mark.parametrize("does", ["breed", "hide"])
def test_a_workers_children_end_with_it_and_leave_no_zombie(host, does, ends):
    worker = psutil.Process(pid_of(host))
    call(host, does=does, seconds=0)
    [child] = worker.children()
    call(host, 100, does=ends)
    eventually(lambda: not psutil.pid_exists(child.pid))


def test_workers_go_on_and_are_replaced_after_their_parent_is_killed(host):
    pid = pid_of(host)
    (nursery := psutil.Process(pid).parent()).kill()
    eventually(lambda: not alive(nursery.pid))
    assert pid_of(host) == pid
    for _ in range(3):  # more than there are spares
        assert call(host, 100, does="stop").outcome == "timeout"
        assert call(host).outcome == "ok"
    eventually(lambda: not alive(pid))


def test_a_worker_killed_while_idle_is_replaced_before_it_is_needed(host):
    pid = pid_of(host)
    os.kill(pid, signal.SIGKILL)
    eventually(lambda: not psutil.pid_exists(pid))
    assert call(host).outcome == "ok"


def test_a_fork_of_the_worker_does_not_answer_for_it(host):
    pid = pid_of(host)
    assert call(host, does="fork").outcome == "ok"
    assert {pid_of(host) for _ in range(20)} == {pid}


def test_a_worker_cannot_write_to_its_input(host):
    assert call(host, does="force_scribble").outcome == "error"
    assert SIX.vectors.sum() == 6


def test_a_leak_stops_at_the_cap_and_a_warm_spare_takes_over():
    with hosting(memory_mb=256, spares=1) as capped:
        leaky = pid_of(capped)
        warm = {child.pid for child in psutil.Process(leaky).parent().children()}
        assert call(capped, does="leak").detail == "raised MemoryError"
        assert {leaky, pid_of(capped)} == warm


def test_a_request_too_large_to_copy_in_time_is_given_up_and_costs_the_plugin_nothing():
    large = Candidates.of(np.zeros(10_000), np.zeros((10_000, 4096), np.float32))
    assert large.vectors.nbytes > 150 * 2**20
    with hosting(breaker={"failures": 1}) as strict:
        pid = pid_of(strict)
        for _ in range(5):  # on a loaded machine, the time may have gone before the call begins
            if (answer := run_blocking(strict.call(large, within(2)))).outcome != "skipped":
                break
        assert answer.detail == "time ran out before its worker had the request"
        assert pid_of(strict) == pid


def test_a_failed_restart_is_tried_again(tmp_path, caplog):
    broken = tmp_path / "broken"
    params = {"does": "exit", "in_setup": "exit", "only_if": broken}
    with hosting(params=params, breaker=NEVER) as fragile:
        broken.touch()
        assert call(fragile).outcome == "error"
        eventually(lambda: "cannot replace a worker" in caplog.text)
        broken.unlink()
        assert call(fragile).outcome == "ok"


_SERVICE = """
import os, threading, time
from tests.support.hosts import call, hosting, pid_of
hosts = []
starter = threading.Thread(target=lambda: hosts.append(hosting(grace_ms=99_000).thing))
starter.start()
starter.join()
[host] = hosts
pid = pid_of(host)
call(host, does="breed", seconds=0)
call(host, does="hide", seconds=0)
call(host, 100, does="stop")
if not os.fork():
    print(pid, os.getpid(), call(host).detail, flush=True)
time.sleep(99)
"""


def test_workers_outlive_the_thread_that_started_them_but_not_a_killed_service():
    with subprocess.Popen([sys.executable, "-c", _SERVICE], stdout=subprocess.PIPE) as service:
        try:
            worker, fork, refusal = service.stdout.readline().split(maxsplit=2)
            nursery = psutil.Process(int(worker)).parent()
            family = [nursery, *nursery.children(recursive=True)]
        finally:
            service.kill()
    try:
        assert b"start it after forking" in refusal
        assert len(family) == 4
        eventually(lambda: not any(alive(each.pid) for each in family))
    finally:
        os.kill(int(fork), signal.SIGKILL)


def test_timed_out_work_clogs_neither_the_pipeline_nor_its_neighbour():
    one = {"plugin": "unruly", "workers": 1, "spares": 0}
    pipelines = {
        "bad": {"rerank": [one | {"budget_ms": 10, "params": {"does": "spin"}}]},
        "good": {"deadline_ms": 9000, "rerank": [one | {"budget_ms": 5000}]},
    }
    request = {"k": 2, "candidates": [{"id": name, "score": -ord(name)} for name in "ABCD"]}
    pipeline = Pipeline(Settings.of({"pipelines": pipelines}))
    try:
        bad = [pipeline.rerank(pipeline="bad", **request) for _ in range(20)]
        good = pipeline.rerank(pipeline="good", **request)
    finally:
        pipeline.close()
    assert all(each.degraded and each.ids == ["A", "B"] and each.elapsed_ms < 500 for each in bad)
    assert (good.degraded, good.ids) == (False, ["D", "C"])
