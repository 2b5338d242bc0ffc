"""No request can make a plugin overrun its deadline, or take memory of the order of n²."""

import time
import tracemalloc

import numpy as np
import pytest

import slatewise
from slatewise.contract import limits
from slatewise.contract.rules import Spacing
from slatewise.workers import registry

PLUGINS = [
    ("mmr", {}),
    ("mmr", {"penalty": "sum"}),
    ("dpp", {}),
    ("dpp", {"window": 900}),
    ("ssd", {"window": 900}),
    ("coverage", {}),
    ("coverage", {"utility": "topics"}),
    ("calibrated", {}),
    ("dpp_sample", {}),
]


def ready(name, params):
    kind = registry.load("reranker", name)
    plugin = kind(kind.Config(diversity=0.9, **params))
    plugin.setup()
    return plugin


def items(n, d):
    rng = np.random.default_rng(0)
    scores, vectors = np.sort(rng.random(n))[::-1], rng.random((n, d), np.float32)
    made = slatewise.Candidates.of(
        scores, vectors, attributes={"category": list(map(str, range(n)))}
    )
    assert made.vectors.shape == (n, d)  # gathered here, as the stage does before the plugin runs
    return made


@pytest.fixture(scope="module")
def largest():
    return items(limits.CANDIDATES, limits.DIMENSIONS), items(limits.SHOWN, limits.DIMENSIONS)


@pytest.mark.parametrize("paged", [False, True])
@pytest.mark.parametrize(("name", "params"), PLUGINS)
def test_the_largest_request_stops_at_the_deadline_with_a_full_slate(largest, name, params, paged):
    plugin, (candidates, earlier) = ready(name, params), largest
    context = slatewise.Context(limits.K, history=candidates)
    if paged:
        context.shown, context.rules = earlier, (Spacing(attribute="category"),)
    context.deadline_ns, started = time.monotonic_ns() + 500_000, time.thread_time()
    slate = plugin.rerank(candidates, context)
    # In this thread's own time, which load does not lengthen. Unchecked, most take seconds.
    assert time.thread_time() - started < 0.2
    assert slate.partial
    assert len(set(slate.indices.tolist())) == limits.K


@pytest.mark.parametrize(("name", "params"), PLUGINS)
def test_past_the_deadline_the_slate_is_the_score_order_under_the_rules(name, params):
    four = slatewise.Candidates.of([0.1, 0.4, 0.3, 0.2], np.eye(4), attributes={"category": "xyyz"})
    context = slatewise.Context(3, 0, rules=(Spacing(attribute="category"),), history=four)
    slate = ready(name, params).rerank(four, context)
    assert (slate.indices.tolist(), slate.partial) == ([1, 3, 2], True)


@pytest.mark.parametrize(("name", "params"), PLUGINS)
def test_memory_grows_with_the_candidates_and_not_their_square(name, params):
    n, d, k = 20_000, 24, 8
    plugin, candidates = ready(name, params), items(n, d)
    tracemalloc.start()
    plugin.rerank(candidates, slatewise.Context(k, history=candidates))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert 8 * n < peak < 32 * n * (d + k)
