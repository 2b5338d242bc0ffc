"""Largest: ms past a 5 ms budget at which a step ends, for 1,000 of 10,000 candidates."""

from collections import Counter

import numpy as np

from benchmarks.budgets.common import NEVER, pipeline_of
from slatewise.contract import limits

BUDGET_MS = 5
PLUGINS = ("mmr", "dpp", "ssd", "coverage", "dpp_sample", "reverse")
"""The last is isolated, so its request has to be copied."""


def run(short):
    rng = np.random.default_rng(0)
    ids, scores = list(map(str, range(limits.CANDIDATES))), rng.random(limits.CANDIDATES).tolist()
    print(f"{'':12}{'dimensions':>10}{'p50':>8}{'worst':>8}  outcome  whole request p50")
    for dimensions in (64,) if short else (64, limits.DIMENSIONS):
        vectors = rng.standard_normal((len(ids), dimensions), np.float32).tobytes()
        request = {"packed": {"ids": ids, "scores": scores, "vectors": vectors}, "k": limits.K}
        for plugin in PLUGINS:
            with pipeline_of(60_000, plugin=plugin, budget_ms=BUDGET_MS, breaker=NEVER) as pipeline:
                decisions = (pipeline.rerank(**request) for _ in range(1 if short else 10))
                seen = [(each.steps[0], each.elapsed_ms) for each in decisions]
            overruns = [step.elapsed_ms - BUDGET_MS for step, _ in seen]
            [(outcome, _)] = Counter(step.outcome for step, _ in seen).most_common(1)
            line = f"{plugin:12}{dimensions:10}{np.median(overruns):8.2f}{max(overruns):8.2f}"
            print(f"{line}  {outcome:9}{np.median([whole for _, whole in seen]):.0f}", flush=True)
