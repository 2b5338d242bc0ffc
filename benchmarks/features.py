"""Features from memory against Feast's own online read, on generated values.

    python -m benchmarks.features [--items 100000] [--store redis|sqlite] [--requests 100]

It fills a real Feast repo with 8 features for each item, and times 500 items both ways in turn,
checking that the values are equal. Then it measures how late an event loop runs during a refresh,
beside a thread that refreshes through Feast's client in the loop's own process.
"""

import argparse
import asyncio
import tempfile
import threading
import time
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
from feast.types import Float64, Int64

from slatewise import Candidates
from slatewise.catalog import Catalog
from slatewise.contract.columns import ID, Table
from slatewise.contract.context import NO_DEADLINE
from slatewise.contract.rules import Filter
from slatewise.contract.settings import Settings
from slatewise.features import Features
from slatewise_tools.ingest import write_catalog
from tests.support.feast_repos import Redis, Repo

NAMES = [f"f{number}" for number in range(8)]
REFERENCES = [f"stats:{name}" for name in NAMES]
CANDIDATES = 500
TICK_S = 0.001
rng = np.random.default_rng(0)


def fill(repo, count):
    repo.view("stats", {"item_id": Int64}, dict.fromkeys(NAMES, Float64))
    repo.view("profile", {"user_id": Int64}, {"age": Int64})
    repo.write("profile", {"user_id": [1], "age": [31]})
    for start in range(0, count, 20_000):
        ids = np.arange(start, min(start + 20_000, count))
        repo.write("stats", {"item_id": ids, **{name: rng.random(len(ids)) for name in NAMES}})


def opened(repo, catalog, **keys):
    feast = {"repo": repo.folder, "features": [*REFERENCES, "profile:age"], **keys}
    return closing(Features(Settings.of({"features": {"feast": feast}}).features, catalog))


async def served(features, keys, rows, user_id=None):
    """All that a request does for its features, down to reading every column."""
    candidates = Candidates(np.zeros(len(keys)), ((Table({ID: keys}), np.arange(len(keys))),))
    fetched = await features.fetch(user_id, candidates, rows, NO_DEADLINE)
    candidates, _, missing = features.complete(fetched.candidates, fetched.user)
    assert fetched.outcome == "ok"
    assert missing.keys() <= {"user.age"}
    return [candidates[name] for name in NAMES]


async def compare(repo, features, count, requests):
    ways = ("Feast's get_online_features", "catalogue", "catalogue, and a user's read")
    times = {way: [] for way in (*ways, "first sight", "seen before")}

    async def timed(way, *arguments):
        began = time.perf_counter()
        columns = await served(features, *arguments)
        times[way].append(time.perf_counter() - began)
        assert [column.tolist() for column in columns] == expected

    for _ in range(requests):
        rows = rng.choice(count, CANDIDATES, replace=False)
        keys = rows.astype(bytes)
        began = time.perf_counter()
        response = repo.store.get_online_features(REFERENCES, {"item_id": rows.tolist()})
        times[ways[0]].append(time.perf_counter() - began)
        expected = list(map(response.to_dict().get, NAMES))
        await timed(ways[1], keys, rows)
        await timed(ways[2], keys, rows, "1")
        await timed("first sight", keys, None)
        await timed("seen before", keys, None)

    print(f"\n{CANDIDATES} items × {len(NAMES)} features, values equal    p50 µs   times faster")
    for way, taken in times.items():
        ratio = np.median(times[ways[0]]) / np.median(taken)
        print(f"{way:<38}{np.median(taken) * 1e6:>10.0f}{ratio:>12.1f}")


def time_filter(features, count):
    began = time.perf_counter()
    items = features.attach(Candidates(np.zeros(count)), np.arange(count))
    Filter(attribute=NAMES[0], min=0.5).matches(items)
    print(
        f"a filter over every item, after a refresh: {(time.perf_counter() - began) * 1e3:.1f} ms"
    )


async def report_lateness(title, seconds):
    late, end = [], time.perf_counter() + seconds
    while (began := time.perf_counter()) < end:
        await asyncio.sleep(TICK_S)
        late.append((time.perf_counter() - began - TICK_S) * 1e3)
    print(f"{title:<38}{np.median(late):>10.2f}{np.percentile(late, 99):>10.2f}{max(late):>10.2f}")


def refresh_in_thread(repo, count, stop):
    while not stop.is_set():
        ids = rng.choice(count, CANDIDATES, replace=False).tolist()
        repo.store.get_online_features(REFERENCES, {"item_id": ids}).to_dict()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--items", type=int, default=100_000)
    parser.add_argument("--store", choices=("redis", "sqlite"), default="redis")
    parser.add_argument("--requests", type=int, default=100)
    parser.add_argument("--seconds", type=float, default=6, help="of each look at the event loop")
    options = parser.parse_args()
    count = options.items

    with ExitStack() as stack:
        folder, port = Path(stack.enter_context(tempfile.TemporaryDirectory())), None
        if options.store == "redis":
            redis = Redis(folder)
            stack.callback(redis.stop)
            port = redis.port
        fill(repo := Repo(folder / "repo", port), count)
        write_catalog(folder / "catalog", np.arange(count).astype(bytes))
        catalog = Catalog.open(folder / "catalog")

        began = time.perf_counter()
        with opened(repo, catalog, refresh_s=3600, staleness_s=7200) as features:
            print(
                f"{count:,} items on {options.store}: warm in {time.perf_counter() - began:.1f} s"
            )
            time_filter(features, count)
            asyncio.run(compare(repo, features, count, options.requests))
            print("\nlateness of an event loop, ms                 p50       p99       max")
            asyncio.run(report_lateness("no refresh", options.seconds))
        with opened(repo, catalog, refresh_s=0.01, staleness_s=7200):
            asyncio.run(report_lateness("refreshing without pause", options.seconds))
        thread = threading.Thread(
            target=refresh_in_thread, args=(repo, count, stop := threading.Event())
        )
        thread.start()
        asyncio.run(report_lateness("Feast's client in a thread", options.seconds))
        stop.set()
        thread.join()


if __name__ == "__main__":
    main()
