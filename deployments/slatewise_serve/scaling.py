"""Autoscaling by processor time.

Serve counts the calls inside a replica, but misses those that come by lane, and a replica that
works on its event loop is never seen in the middle of one.
"""

import asyncio
import math
from contextlib import suppress
from time import monotonic
from typing import Any

import psutil
from ray.serve.config import AutoscalingContext

from slatewise.contract.settings.serving import ScaleSettings

_CORES = "cores"


class Metered:
    """A replica that tells Serve how many cores it and its plugins' workers have been using."""

    _reading: tuple[float, float] | None = None

    async def record_autoscaling_stats(self) -> dict[str, float]:
        used = await asyncio.to_thread(_processor_seconds)  # it lists the machine's processes
        now = monotonic()
        before, self._reading = self._reading, (now, used)
        return {_CORES: max(0.0, (used - before[1]) / (now - before[0])) if before else 0.0}


def _processor_seconds() -> float:
    used = 0.0
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        with suppress(psutil.Error):
            used += sum(process.cpu_times()[:4])  # its own, and that of children that ended
    return used


class ByCores:
    """As many replicas as bring each down to `target` cores."""

    def __init__(self, target: float) -> None:
        self._target = target

    def __call__(self, context: AutoscalingContext) -> tuple[int, dict[str, Any]]:
        cores = (context.aggregated_metrics or {}).get(_CORES)
        if not cores:
            return context.target_num_replicas, {}
        return math.ceil(sum(cores.values()) / self._target), {}


def size_of(scale: ScaleSettings) -> dict[str, Any]:
    """The options of a deployment that set its number of replicas."""
    if scale.max_replicas is None:
        return {"num_replicas": scale.replicas}
    policy = {
        "policy_function": f"{__name__}:{ByCores.__name__}",
        "policy_kwargs": {"target": scale.target_cpu},
    }
    return {
        "autoscaling_config": {
            "min_replicas": scale.replicas,
            "max_replicas": scale.max_replicas,
            "policy": policy,
            # A replica starts in seconds, so there is no need to wait Serve's usual minute.
            "metrics_interval_s": 2,
            "look_back_period_s": 10,
            "upscale_delay_s": 5,
            "downscale_delay_s": scale.shrink_after_s,
        }
    }
