"""Kills: what the service holds as one stuck worker after another is killed and replaced."""

import asyncio
import gc
import logging

import psutil
import uvloop

from benchmarks.budgets.common import NEVER, ask, pipeline_of


class _Kills(logging.Handler):
    count = 0

    def emit(self, record):
        self.count += record.getMessage().endswith("has been killed")


def run(short):
    uvloop.run(_run(4 if short else 1000))


async def _run(total):
    kills, service = _Kills(), psutil.Process()
    logging.getLogger("slatewise.workers").addHandler(kills)
    print(f"{'kills':>6}{'RSS, MiB':>10}{'processes':>11}{'descriptors':>13}{'threads':>9}")
    step = {"budget_ms": 10, "grace_ms": 1, "workers": 1, "spares": 0, "breaker": NEVER}
    with pipeline_of(plugin="unruly", **step) as pipeline:
        for mark in range(total // 4, total + 1, total // 4):
            while kills.count < mark:
                deed = ("sleep", "spin", "hold_gil", "stop", "breed")[kills.count % 5]
                await ask(pipeline, unruly={"does": deed})
                while (await ask(pipeline)).outcome != "ok":
                    await asyncio.sleep(0.02)
            gc.collect()
            rss, children = service.memory_info().rss / 2**20, service.children(recursive=True)
            held = f"{len(children):11}{service.num_fds():13}{service.num_threads():9}"
            print(f"{kills.count:6}{rss:10.1f}{held}", flush=True)
