"""The queue in front of the pipeline."""

import asyncio
import time

import pytest

from slatewise.contract.errors import UnavailableError
from slatewise_serve.admission import Gate


async def call(gate, work, waited_ms=0.0):
    gate.check(waited_ms)
    waited_ms = await gate.enter(waited_ms)
    try:
        await work()
    finally:
        gate.leave()
    return waited_ms


def test_calls_go_in_order_and_only_so_many_at_once():
    gate, inside, seen = Gate(3, patience_ms=60_000), set(), []

    async def work(number):
        inside.add(number)
        seen.append((number, len(inside)))
        await asyncio.sleep(0.001)
        inside.remove(number)

    async def burst():
        await asyncio.gather(*(call(gate, lambda n=n: work(n)) for n in range(20)))

    asyncio.run(burst())
    order, crowds = zip(*seen, strict=True)
    assert (order, max(crowds)) == (tuple(range(20)), 3)


def test_the_wait_includes_the_time_before_the_replica_and_behind_other_calls():
    async def two():
        gate = Gate(1, patience_ms=60_000)
        return await asyncio.gather(*(call(gate, lambda: asyncio.sleep(0.02), 5) for _ in "ab"))

    first, second = asyncio.run(two())
    assert (first >= 5, second >= 24) == (True, True)


def test_a_backlog_past_its_patience_is_refused_unworked_and_the_next_call_is_served():
    gate, worked = Gate(1, patience_ms=20), []

    async def work():
        worked.append(time.sleep(0.01))

    async def burst():
        ends = await asyncio.gather(*(call(gate, work) for _ in range(50)), return_exceptions=True)
        return ends, await call(gate, work)

    ends, later = asyncio.run(burst())
    refused = [end for end in ends if isinstance(end, UnavailableError)]
    assert len(refused) >= 40
    assert len(worked) == 50 - len(refused) + 1
    assert isinstance(later, float)


def test_a_few_late_arrivals_are_served_and_a_run_of_them_is_refused():
    gate = Gate(1, patience_ms=20)
    for waited_ms in (*[99] * 4, 0, *[99] * 4):
        gate.check(waited_ms)
    with pytest.raises(UnavailableError, match="overloaded"):
        gate.check(99)


@pytest.mark.parametrize("turns", range(1, 5))
def test_a_call_cancelled_at_any_point_gives_its_place_back(turns):
    async def cancelled_then_served():
        gate = Gate(1, patience_ms=60_000)
        doomed = asyncio.create_task(call(gate, asyncio.Event().wait))
        for _ in range(turns):
            await asyncio.sleep(0)
        doomed.cancel()
        return await asyncio.wait_for(call(gate, lambda: asyncio.sleep(0)), 5)

    assert asyncio.run(cancelled_then_served()) < 5_000
