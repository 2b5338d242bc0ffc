import asyncio
import threading
from concurrent.futures import Future
from time import monotonic_ns

import psutil
import pytest
import uvloop

from slatewise.contract.context import NO_DEADLINE
from slatewise.workers.waiting import finished, run_blocking

drivers = pytest.mark.parametrize("drive", [run_blocking, asyncio.run, uvloop.run])


@drivers
def test_a_wait_ends_when_another_thread_resolves_the_future(drive):
    future = Future()
    threading.Timer(0.01, future.set_result, [1]).start()
    assert drive(finished(future, NO_DEADLINE))


@drivers
def test_a_wait_never_ends_before_its_deadline_and_leaves_nothing_behind(drive):
    async def waits():
        descriptors, future = psutil.Process().num_fds(), Future()
        for microseconds in (0, 300, 1400, 2600, 5000):
            deadline = monotonic_ns() + microseconds * 1000
            assert not await finished(future, deadline)
            assert monotonic_ns() >= deadline
        assert psutil.Process().num_fds() <= descriptors
        return future

    future = drive(waits())
    assert not future.cancelled()
    future.set_result(None)  # its loop has closed


def test_a_blocking_wait_works_inside_a_running_loop():
    async def notebook():
        return run_blocking(finished(Future(), monotonic_ns() + 1000_000))

    assert asyncio.run(notebook()) is False


def test_a_coroutine_that_needs_a_loop_is_refused():
    with pytest.raises(RuntimeError, match="async form"):
        run_blocking(asyncio.sleep(0))
