"""What the parts share: one generated request, and a pipeline of one step."""

from contextlib import closing

import numpy as np

from slatewise import Pipeline
from slatewise.contract.settings import Settings

N, DIMENSIONS, K = 500, 64, 10
NEVER = {"failures": 10**9}
"""A breaker that stays closed, so that every call reaches the plugin."""

_rng = np.random.default_rng(0)
SCORES = _rng.random(N)
VECTORS = _rng.normal(size=(N, DIMENSIONS)).astype(np.float32)
PACKED = {"ids": list(map(str, range(N))), "scores": SCORES.tolist(), "vectors": VECTORS.tobytes()}


def pipeline_of(deadline_ms=100, **step):
    keys = {"deadline_ms": deadline_ms, "rerank": [step]}
    return closing(Pipeline(Settings.of({"pipelines": {"default": keys}})))


async def ask(pipeline, **params):
    """The report of the pipeline's one step."""
    decision = await pipeline.arerank(packed=PACKED, k=K, params=params or None)
    assert len(set(decision.ids)) == K
    return decision.steps[-1]
