"""Cost: µs that a call for 500 × 64 takes beyond the plugin's own work."""

import asyncio
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from multiprocessing import get_context
from pathlib import Path
from time import monotonic_ns

import numpy as np
import uvloop

from benchmarks.budgets.common import SCORES, VECTORS, K
from slatewise import Candidates, Context, workers
from slatewise.contract.settings.pipeline import PluginSettings
from slatewise.workers.waiting import run_blocking

BUDGET_S = 30
TURNS = 10


def run(short):
    calls = 20 if short else 500
    plugin = workers.registry.load("reranker", "reverse")()
    candidates = Candidates.of(SCORES, VECTORS)

    def context():
        return Context(K, monotonic_ns() + BUDGET_S * 10**9)

    async def direct():
        return list(plugin.rerank(candidates, context()))

    async def hosted(host):
        assert (await host.call(candidates, context())).outcome == "ok"

    async def within(executor):
        loop = asyncio.get_running_loop()
        call = loop.run_in_executor(executor, plugin.rerank, candidates, context())
        await asyncio.wait_for(call, BUDGET_S)

    with (
        _host("process") as isolated,
        _host("inline") as inline,
        ProcessPoolExecutor(1, get_context("spawn")) as processes,
    ):
        ways = {
            "direct call": (run_blocking, direct),
            "inline": (run_blocking, lambda: hosted(inline)),
            "process, blocking": (run_blocking, lambda: hosted(isolated)),
            "process, uvloop": (uvloop.run, lambda: hosted(isolated)),
            "process, asyncio": (asyncio.run, lambda: hosted(isolated)),
            "wait_for, thread": (uvloop.run, lambda: within(None)),
            "wait_for, process pool": (uvloop.run, lambda: within(processes)),
        }
        times = {name: [] for name in ways}
        for _ in range(TURNS):  # interleaved, because the machine's speed drifts
            for name, (drive, call) in ways.items():
                times[name] += drive(_timed(call, calls))

    own = np.median(times.pop("direct call"))
    peer = np.median(times["wait_for, process pool"]) - own
    print(f"{'':24}{'p50':>8}{'p99':>8}  p50 ÷ the process pool's")
    for name, taken in times.items():
        p50, p99 = np.percentile(taken, (50, 99)) - own
        print(f"{name:24}{p50:8.0f}{p99:8.0f}  {p50 / peer:.2f}")


def _host(isolation):
    settings = PluginSettings(plugin="reverse", isolation=isolation)
    return closing(workers.start("reranker", settings, Path(), "step"))


async def _timed(call, calls):
    times = []
    for _ in range(calls):
        began = monotonic_ns()
        await call()
        times.append((monotonic_ns() - began) / 1000)
    return times
