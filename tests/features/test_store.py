"""Features from a real Feast repo, through the reader's processes."""

import asyncio
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing, contextmanager
from datetime import timedelta

import numpy as np
import psutil
import pytest

from slatewise import Candidates, ConfigError, Pipeline
from slatewise.contract.columns import keys_of
from slatewise.contract.settings import Settings
from slatewise.features import Features, reader
from slatewise.workers.waiting import run_blocking
from tests.support.feast_repos import DAY, eventually

DEFAULTS = {"item": {"price": 0, "brand": "none"}, "user": {"age": 18}}


def features_of(source, catalog, state=None, users=True, **keys):
    feast = {"repo": source.folder, "service": "ranking", **keys}
    settings = Settings.of({"features": {"feast": feast, "defaults": DEFAULTS}})
    return closing(Features(settings.features, catalog, state, users=users))


async def aserved(features, catalog, ids, user=None, budget_s=30):
    """What a request sees: `.candidates`, `.values` and `.missing`, and the step's outcome."""
    candidates = Candidates.of(np.zeros(len(ids)), ids=list(map(str, ids)))
    rows = None
    if catalog:
        rows = catalog.rows(keys_of(map(str, ids)))
        candidates = Candidates(candidates.scores, (*candidates.layers, (catalog, rows)))
    deadline_ns = time.monotonic_ns() + int(budget_s * 1e9)
    fetched = await features.fetch(user, candidates, rows, deadline_ns)
    return features.complete(fetched.candidates, fetched.user), fetched.outcome


def served(*arguments, **keywords):
    return run_blocking(aserved(*arguments, **keywords))


def price(features, catalog, item):
    return served(features, catalog, [item])[0].candidates["price"].item()


def readers():
    children = psutil.Process().children()
    running = [child for child in children if child.status() != psutil.STATUS_ZOMBIE]
    return {child for child in running if "reader_process" in " ".join(child.cmdline())}


@contextmanager
def frozen(processes):
    for process in processes:
        process.suspend()
    yield
    for process in processes:
        process.resume()


class TestWithACatalogue:
    @pytest.fixture(scope="class")
    @classmethod
    def pipeline(cls, redis_repo, stocked_catalog):
        feast = {"repo": redis_repo.folder, "service": "ranking", "refresh_s": 0.3}
        weights = {"price": -1, "user.age": 1}
        dearest_last = {
            "deadline_ms": 60_000,
            "retrieve": {"budget_ms": 10_000},
            "score": {"plugin": "linear", "params": {"weights": weights}, "budget_ms": 10_000},
            "rules": [{"type": "filter", "attribute": "price", "min": 1, "max": 104}],
            "rerank": [],
        }
        keys = {
            "catalog": stocked_catalog.folder.parents[1],
            "features": {"feast": feast, "defaults": DEFAULTS, "budget_ms": 10_000},
            "pipelines": {"default": dearest_last},
        }
        with closing(Pipeline(Settings.of(keys))) as pipeline:
            yield pipeline

    @pytest.fixture
    def features(self, pipeline):
        return pipeline.snapshot.features

    def test_features_land_on_their_own_rows(self, features, stocked_catalog):
        seen, outcome = served(features, stocked_catalog, [7, 2, 7, 5], "ann")
        assert seen.candidates["price"].tolist() == [107, 102, 107, 105]
        assert list(seen.candidates["tags"]) == [("new",), ("new", "sale")] * 2
        assert seen.values == {"age": 31, "likes": ["hats"]}
        assert (outcome, seen.missing) == ("ok", {"launched": 3})

    def test_absent_and_expired_values_get_defaults_and_are_counted(
        self, features, stocked_catalog
    ):
        seen, outcome = served(features, stocked_catalog, [2, 8, 9], "old")
        assert seen.candidates["price"].tolist() == [102, 0, 0]
        assert list(seen.candidates["brand"]) == [("brand 2",), ("none",), ("none",)]
        assert seen.values == {"age": 18, "likes": None}
        lacking = dict.fromkeys(["price", "brand", "in_stock", "tags", "launched"], 2)
        assert (outcome, seen.missing) == ("ok", lacking | {"user.age": 1, "user.likes": 1})

    def test_an_item_outside_the_catalogue_is_read_on_first_sight(self, features, stocked_catalog):
        seen, _ = served(features, stocked_catalog, [1200, 1, "unheard of", 1100])
        assert seen.candidates["price"].tolist() == [1300, 101, 0, 1200]
        assert [each for (each,) in seen.candidates["brand"]] == [
            "brand 0",
            "brand 1",
            "none",
            "brand 2",
        ]

    def test_no_candidates_are_no_trouble(self, features, stocked_catalog):
        seen, outcome = served(features, stocked_catalog, [], "ann")
        assert (len(seen.candidates["price"]), outcome, seen.missing) == (0, "ok", {})

    def test_a_change_reaches_filter_and_scorer_and_an_earlier_request_holds_still(
        self, pipeline, features, redis_repo
    ):
        def slate():
            decision = pipeline.recommend(user_id="ann", vector=[1, 0, 0, 0])
            return [(item.id, item.score) for item in decision.items]

        cheap = [(str(each), 31 - (100 + each)) for each in (1, 2, 3, 4)]
        assert slate() == cheap
        rows = np.array([999])
        before = features.attach(Candidates.of([0]), rows)
        generation = features.generation
        row = {"item_id": [1000], "price": [5.0], "in_stock": [True], "brand": ["b"], "tags": [[]]}
        redis_repo.write("stats", row)
        eventually(lambda: slate() == [("1000", 31 - 5), *cheap])
        assert features.generation != generation
        assert before["price"].tolist() == [1100]

    def test_a_hung_store_costs_its_budget_and_no_threads(self, features, stocked_catalog, redis):
        async def burst():
            calls = (aserved(features, stocked_catalog, [7], "ann", 0.05) for _ in range(400))
            return await asyncio.gather(*calls)

        threads = threading.active_count()
        with redis.hung():
            began = time.monotonic()
            answers = asyncio.run(burst())
            assert time.monotonic() - began < 3
            assert threading.active_count() <= threads
        outcomes = [outcome for _, outcome in answers]
        assert set(outcomes) == {"timeout", "error"}
        assert outcomes.count("timeout") <= reader.BACKLOG + reader.LANES
        assert {(seen.values["age"], seen.candidates["price"].item()) for seen, _ in answers} == {
            (18, 107)
        }
        eventually(lambda: served(features, stocked_catalog, [7], "ann")[0].values["age"] == 31)

    def test_a_process_that_is_stuck_is_replaced(
        self, features, stocked_catalog, monkeypatch, caplog
    ):
        before = readers()
        with monkeypatch.context() as patch:
            patch.setattr(reader, "STUCK_S", 0.2)
            for process in before:
                process.suspend()
            assert served(features, stocked_catalog, [1150], "ann")[1] == "error"
        eventually(lambda: served(features, stocked_catalog, [1150], "ann")[1] == "ok")
        assert "cannot read from Feast: " in caplog.text
        assert len(readers() - before) == 2
        assert not readers() & before


def test_a_store_that_is_dead_at_start_or_later_degrades_and_then_recovers(
    redis, redis_repo, stocked_catalog
):
    keys = {"users": False, "refresh_s": 0.3, "staleness_s": 2}
    redis.stop()
    with features_of(redis_repo, stocked_catalog, **keys) as features:
        seen, outcome = served(features, stocked_catalog, [7])
        assert (seen.candidates["price"].item(), seen.missing["price"], outcome) == (0, 1, "error")
        redis.start()
        eventually(lambda: price(features, stocked_catalog, 7) == 107)
        assert price(features, stocked_catalog, 1107) == 1207
        with redis.hung():
            time.sleep(2)
            seen, outcome = served(features, stocked_catalog, [7, 1107], budget_s=0.01)
            assert (seen.candidates["price"].tolist(), seen.missing["price"]) == ([0, 0], 2)
            assert outcome == "timeout"


def test_replicas_share_one_sweep_and_a_ttl_ends_between_sweeps(
    redis, redis_repo, stocked_catalog, tmp_path, monkeypatch
):
    # Item 1099 has no other value, so this is its newest; it has 200 s left to live.
    row = {"item_id": [1099], "price": [1.0], "in_stock": [True], "brand": ["b"], "tags": [["t"]]}
    redis_repo.write("stats", row, age=DAY - timedelta(seconds=200))
    with (
        features_of(redis_repo, stocked_catalog, tmp_path, users=False) as first,
        redis.hung(),
        features_of(redis_repo, stocked_catalog, tmp_path, users=False) as second,
    ):
        assert served(second, stocked_catalog, [7, 1099])[0].candidates["price"].tolist() == [
            107,
            1,
        ]
        assert second.generation == (generation := first.generation)
        later = time.time() + 201
        monkeypatch.setattr("slatewise.features.store.time", lambda: later)
        seen, outcome = served(second, stocked_catalog, [7, 1099])
        assert (seen.candidates["price"].tolist(), outcome) == ([107, 0], "ok")
        assert list(seen.candidates["brand"]) == [("brand 1",), ("none",)]
        assert second.generation != generation
    assert not readers()


class TestWithNoCatalogue:
    @pytest.fixture(scope="class")
    @classmethod
    def features(cls, sqlite_repo):
        keys = {"vector": "embeddings:embedding", "cache_items": 10_000}
        with features_of(sqlite_repo, None, users=False, **keys) as features:
            yield features

    def test_items_and_vectors_are_read_once_and_then_served_from_memory(self, features):
        for stopped in ((), readers()):
            with frozen(stopped):
                seen, outcome = served(features, None, [3, 1, 4, 8, 3])
            assert seen.candidates["price"].tolist() == [103, 101, 104, 0, 103]
            assert seen.candidates.vectors.tolist() == [[0, 1], [1, 0], [0, 0], [0, 0], [0, 1]]
            assert outcome == "ok"

    def test_a_read_that_missed_its_request_serves_the_next(self, features):
        with frozen(readers()):
            seen, outcome = served(features, None, [1, 600], budget_s=0.01)
        assert (seen.candidates["price"].tolist(), outcome) == ([101, 0], "timeout")
        eventually(lambda: served(features, None, [600], budget_s=0)[1] == "ok")
        assert price(features, None, 600) == 700

    def test_the_cache_is_bounded_and_keeps_what_is_seen_often(self, features):
        assert price(features, None, 20) == 120
        for start in range(0, 30_000, 3_000):
            seen, _ = served(
                features, None, [5, *(f"x{each}" for each in range(start, start + 3_000))]
            )
            assert (seen.candidates["price"][0], seen.missing["price"]) == (105, 3_000)
        with frozen(readers()):
            seen, outcome = served(features, None, [5, 20], budget_s=0.01)
        assert (seen.candidates["price"].tolist(), outcome) == ([105, 0], "timeout")


def test_a_repo_that_cannot_be_opened_stops_the_start(tmp_path, stocked_catalog, sqlite_repo):
    with pytest.raises(ConfigError, match=r"features\.feast: cannot open.*feature_store\.yaml"):
        features_of(sqlite_repo, None, users=False, repo=tmp_path)
    assert not readers()


def test_feast_stays_out_of_the_service_and_its_process_dies_with_it(sqlite_repo):
    script = f"""
import sys, time
from slatewise.contract.settings import Settings
from slatewise.features import Features
feast = {{"repo": {str(sqlite_repo.folder)!r}, "features": ["stats:price"]}}
features = Features(Settings.of({{"features": {{"feast": feast}}}}).features, None, users=False)
print("feast" in sys.modules, flush=True)
time.sleep(60)
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as service:
        imported = service.stdout.readline()
        children = psutil.Process(service.pid).children()
        service.send_signal(signal.SIGKILL)
    assert (imported, len(children)) == (b"False\n", 1)
    eventually(lambda: not children[0].is_running() or children[0].status() == psutil.STATUS_ZOMBIE)
