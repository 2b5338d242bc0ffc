"""Load: the share of requests degraded for a healthy isolated plugin, at half of peak."""

import asyncio
from time import monotonic

import numpy as np
import uvloop

from benchmarks.budgets.common import ask, pipeline_of

BUDGET_MS = 5
CALLERS = 8
NEIGHBOURS = ("nothing", "segfault", "spin")


def run(short):
    with pipeline_of(plugin="mmr", isolation="process", budget_ms=BUDGET_MS) as pipeline:
        peak = uvloop.run(_peak(pipeline, 0.1 if short else 3))
        print(f"mmr in a worker, {BUDGET_MS} ms budget; peak {peak:,.0f}/s with {CALLERS} callers")
        for deed in NEIGHBOURS:
            with pipeline_of(plugin="unruly", budget_ms=BUDGET_MS) as neighbour:
                work = _at_random(pipeline, peak / 2, 0.1 if short else 10)
                outcomes = uvloop.run(_beside(neighbour, deed, work))
            degraded = len(outcomes) - outcomes.count("ok")
            share = f"{degraded} of {len(outcomes):,} ({degraded / len(outcomes):.3%})"
            print(f"at half of it, beside a pipeline whose plugin does {deed}: {share}", flush=True)


async def _beside(neighbour, deed, work):
    async def pester():
        while True:
            await ask(neighbour, unruly={"does": deed, "seconds": 60})
            await asyncio.sleep(0.02)

    pestering = asyncio.create_task(pester())
    try:
        return await work
    finally:
        pestering.cancel()


async def _peak(pipeline, seconds):
    async def caller(until):
        served = 0
        while monotonic() < until:
            served += (await ask(pipeline)).outcome == "ok"
        return served

    until = monotonic() + seconds
    return sum(await asyncio.gather(*(caller(until) for _ in range(CALLERS)))) / seconds


async def _at_random(pipeline, rate, seconds):
    """Poisson arrivals, which do not wait for earlier answers."""
    outcomes = []

    async def request():
        outcomes.append((await ask(pipeline)).outcome)

    gaps = np.random.default_rng(0).exponential(1 / rate, int(rate * seconds))
    async with asyncio.TaskGroup() as tasks:
        for due in (monotonic() + gaps.cumsum()).tolist():
            if due > monotonic():
                await asyncio.sleep(due - monotonic())
            tasks.create_task(request())
    return outcomes
