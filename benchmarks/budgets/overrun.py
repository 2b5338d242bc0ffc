"""Overrun: ms past a 5 ms budget at which the step ends (negative: sooner), on uvloop."""

import asyncio
import contextlib
import time
from collections import Counter

import numpy as np
import psutil
import uvloop

from benchmarks.budgets.common import NEVER, SCORES, VECTORS, K, ask, pipeline_of
from slatewise import Candidates, Context
from slatewise.workers import registry

BUDGET_MS, MISBEHAVES_S = 5, 0.015
IN_A_THREAD = ("sleep", "spin", "hold_gil")
"""The rest would harm the benchmark's own process."""
CRASHES = ("segfault", "exit", "leak")
LIES = ("scribble", "duplicates", "floats", "out_of_range", "none", "endless")
DEEDS = (*IN_A_THREAD, "stop", "flood", "breed", *CRASHES, "raise", *LIES)


def run(short):
    calls = 2 if short else 200
    print(f"{'plugin does':13}{'p50':>7}{'p99':>8}  outcome   wait_for(to_thread) p99")
    for deed in DEEDS:
        # A crash costs a new worker, and so a wait.
        overruns, outcomes = uvloop.run(_isolated(deed, calls // 2 if deed in CRASHES else calls))
        p50, p99 = np.percentile(overruns, (50, 99))
        line = f"{deed:13}{p50:7.2f}{p99:8.2f}  {outcomes.most_common()[0][0]:10}"
        if deed in IN_A_THREAD:
            peer = np.percentile(uvloop.run(_threaded(deed, calls // 2)), 99)
            line += f"{peer:.2f} ({peer / p99:.0f}×)"
        print(line, flush=True)


async def _isolated(deed, calls):
    reports = []
    step = {"budget_ms": BUDGET_MS, "workers": 1, "spares": 0, "memory_mb": 160, "breaker": NEVER}
    with pipeline_of(plugin="unruly", **step) as pipeline:
        for _ in range(calls):
            reports.append(await ask(pipeline, unruly={"does": deed, "seconds": MISBEHAVES_S}))
            while (await ask(pipeline)).outcome != "ok":
                if deed == "stop":
                    _resume_workers()
    overruns = [report.elapsed_ms - BUDGET_MS for report in reports]
    return overruns, Counter(report.outcome for report in reports)


def _resume_workers():
    for child in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            child.resume()


async def _threaded(deed, calls):
    unruly = registry.load("reranker", "unruly")
    plugin = unruly(unruly.Config(does=deed, seconds=MISBEHAVES_S))
    candidates, overruns = Candidates.of(SCORES, VECTORS), []
    for _ in range(calls):
        began = time.perf_counter()
        with contextlib.suppress(TimeoutError):
            call = asyncio.to_thread(plugin.rerank, candidates, Context(K))
            await asyncio.wait_for(call, BUDGET_MS / 1000)
        overruns.append((time.perf_counter() - began) * 1000 - BUDGET_MS)
        await asyncio.sleep(began + 1.1 * MISBEHAVES_S - time.perf_counter())
    return overruns
