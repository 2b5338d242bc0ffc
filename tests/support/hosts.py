"""Starts and calls plugin hosts directly, without a pipeline."""

import time
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import psutil

from slatewise import Candidates, Context, workers
from slatewise.contract.settings.pipeline import PluginSettings
from slatewise.workers.waiting import run_blocking

AMPLE_MS = 20_000
NEVER = {"failures": 10**9}
SIX = Candidates.of(np.arange(6.0), np.eye(6))
LAST_THREE = [5, 4, 3]


def hosting(plugin="unruly", kind="reranker", **keys):
    settings = PluginSettings(plugin=plugin, **{"workers": 1, "spares": 0, **keys})
    return closing(workers.start(kind, settings, Path(), "step"))


def within(ms, k=3, **fields):
    return Context(k, time.monotonic_ns() + int(ms * 1e6), **fields)


def call(host, ms=AMPLE_MS, **overrides):
    return run_blocking(host.call(SIX, within(ms), overrides))


def pid_of(host):
    """The process that answers the next call."""
    return int(call(host, does="pid").detail)


def alive(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def eventually(condition, seconds=20):
    until = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < until, "the condition never held"
        time.sleep(0.01)
    return result
