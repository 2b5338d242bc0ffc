"""Releases and deaths while callers keep a chained service with two replicas a stage busy."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

import httpx
import numpy as np
import pytest

from slatewise.contract.errors import UnavailableError
from slatewise_tools.commands import publish, rollback
from slatewise_tools.ingest import write_catalog
from tests.support.hosts import eventually
from tests.support.pipelines import rewrite, step
from tests.support.service import ample, served

CALLERS = ("http", "http", "grpc", "grpc")


def catalogue(folder, generation):
    n = 100 + 50 * generation
    ids = [f"{generation}-{number}" for number in range(n)]
    return write_catalog(folder, ids, np.random.default_rng(generation).normal(size=(n, 4)))


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pairs")
    catalogue(folder, 0)
    serving = {stage: {"replicas": 2} for stage in ("retrieve", "score", "rerank")}
    pipelines = {"default": ample(step("mmr"))}
    config = rewrite(folder / "pairs.yaml", catalog=".", serving=serving, pipelines=pipelines)
    with served(config) as service:
        yield service


@contextmanager
def load(service):
    """Yields the growing lists of slates and of failures."""
    slates, failures, done = [], [], Event()

    def caller(protocol):
        with service.client(protocol) as client:
            while not done.wait(0.01):
                try:
                    slates.append(client.recommend(vector=[1, 0, 0, 0]))
                except (UnavailableError, httpx.TransportError) as error:
                    failures.append(error)

    with ThreadPoolExecutor(len(CALLERS)) as threads:
        running = [threads.submit(caller, protocol) for protocol in CALLERS]
        try:
            eventually(lambda: len(slates) > 20)
            yield slates, failures
        finally:
            done.set()
        for each in running:
            each.result()


def test_no_call_fails_or_mixes_versions_through_a_release_and_its_rollback(pairs):
    def all_serve(version):
        return {slate.versions.catalog for slate in slates[-20:]} == {version}

    with load(pairs) as (slates, failures):
        old, new = slates[0].versions.catalog, catalogue(pairs.config.parent, 1)
        publish.command(pairs.config)
        eventually(lambda: all_serve(new))
        rollback.command(pairs.config)
        eventually(lambda: all_serve(old))
    assert failures == []
    assert {(len(slate.items), slate.degraded) for slate in slates} == {(10, False)}
    seen = {(slate.versions.catalog, item.id[0]) for slate in slates for item in slate.items}
    assert seen == {(old, "0"), (new, "1")}


@pytest.mark.parametrize(
    ("stage", "most_failures"), [("retrieve", 0), ("score", 0), ("rerank", len(CALLERS))]
)
def test_a_death_fails_only_the_calls_inside_a_dead_ingress(pairs, stage, most_failures):
    with load(pairs) as (slates, failures):
        pairs.replicas(stage)[0].kill()
        enough = len(slates) + 200
        eventually(lambda: len(slates) > enough, 60)
    assert len(failures) <= most_failures
    assert {len(slate.items) for slate in slates} == {10}
