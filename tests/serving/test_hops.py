"""Calls to a stage: by lane where there is one, and otherwise by handle."""

import asyncio
import gc
from typing import NamedTuple

import pytest
import uvloop

from slatewise_serve import lanes
from slatewise_serve.hops import Answers, Link


class Call(NamedTuple):
    value: object
    time_left_ms: float = 20_000


class Stage:
    """Answers each call with its value, and notes which way the calls came."""

    def __init__(self):
        self.lane, self.ways, self.silent = None, [], False

    async def by_handle(self, calls):
        self.ways.append(("handle", len(calls)))
        return Answers([call.value for call in calls], 0.01, self.lane)

    async def by_lane(self, calls):
        self.ways.append(("lane", len(calls)))
        if self.silent:
            await asyncio.Event().wait()
        return Answers([call.value for call in calls], 0.01, self.lane)

    async def linked(self):
        self.lane = await lanes.listen(self.by_lane)
        gc.collect()
        await (link := Link(self.by_handle)).call(Call("first"))
        return link


def test_after_one_hop_calls_of_any_size_take_the_lane_and_keep_their_own_answers():
    stage, values = Stage(), [b"x" * 3_000_000, *range(20)]

    async def calls():
        link = await stage.linked()
        return await asyncio.gather(*(link.call(Call(value)) for value in values))

    assert uvloop.run(calls()) == values
    assert stage.ways[:2] == [("handle", 1), ("lane", 1)]


def test_calls_to_another_machine_share_a_hop_and_an_error_costs_only_its_own():
    stage, error = Stage(), ValueError("bad")
    stage.lane = "\0slatewise-on-another-machine"

    async def calls():
        link = Link(stage.by_handle)
        each = (link.call(Call(value)) for value in (1, error, 3))
        return await asyncio.gather(*each, return_exceptions=True)

    assert uvloop.run(calls()) == [1, error, 3]
    assert stage.ways == [("handle", 3)]


def test_a_silent_replica_costs_one_call_its_time_and_is_then_passed_over():
    stage = Stage()

    async def calls():
        link, stage.silent = await stage.linked(), True
        with pytest.raises(TimeoutError):
            await link.call(Call("lost", time_left_ms=30))
        return await link.call(Call("served"))

    assert uvloop.run(calls()) == "served"
    assert [way for way, _ in stage.ways] == ["handle", "lane", "handle"]
