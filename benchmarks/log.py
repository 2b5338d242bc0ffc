"""What the decision log and exploration cost, and whether two replicas keep to the budget."""

import argparse
import json
import time
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from timeit import repeat

import numpy as np

from benchmarks.serving import work
from slatewise import Candidates, Context, Pipeline
from slatewise.contract.rules import Cap
from slatewise.contract.settings import Settings
from slatewise.contract.settings.log import LogSettings
from slatewise.decisions.files import Folder
from slatewise.decisions.upkeep import compact
from slatewise.pipeline import releases
from slatewise_plugins.explore import Explore
from slatewise_tools.demo.shop import write_shop
from slatewise_tools.log import connect
from tests.support.needs import require_loopback_only

SPELL_S = 0.5
REPLICAS, SHARE, CAP = 2, 0.05, 20
SHOPPERS = 300


def embedded(folder: Path, size: int) -> None:
    """Spells of the reference work in one process, unrecorded and recorded in turn."""

    def spell(record: bool) -> np.ndarray:
        ticks = [time.perf_counter()]
        while ticks[-1] < ticks[0] + SPELL_S:
            pipeline.recommend(user_id=len(ticks) % work.USERS, record=record)
            ticks.append(time.perf_counter())
        pipeline.ledger.flush()
        return np.percentile(np.diff(ticks), (50, 99)) * 1e6

    work.write(folder)
    with Pipeline.from_config(work.config(folder, "embedded", "fused")) as pipeline:
        _compare([(spell(False), spell(True)) for _ in range(size or 30)])
        logged = pipeline.ledger.stats()["decisions_written"]
    log = Folder(folder / "embedded.state")
    journals, began = _bytes(log), time.process_time()
    compact(log, LogSettings())
    print(
        f"a decision, samples included: {journals / logged:.0f} bytes in journals, "
        f"{_bytes(log) / logged:.0f} archived, "
        f"{(time.process_time() - began) / logged * 1e6:.0f} µs to archive"
    )


def served(folder: Path, size: int) -> None:
    """One fused service over HTTP, whose log is switched off and on by live releases."""
    from benchmarks.serving import load, servers

    def spell(enabled: bool) -> np.ndarray:
        releases.publish(settings.model_copy(update={"log": LogSettings(enabled=enabled)}))
        load.closed_loop(url, bodies, 1, SPELL_S)  # until the replica has followed
        tally = load.closed_loop(url, bodies, 1, SPELL_S)
        return np.array([tally.ms(50), tally.ms(99)]) * 1e3

    require_loopback_only()
    work.write(folder)
    settings = Settings.load(config := work.config(folder, "served", "fused"))
    bodies = [json.dumps({"user_id": user}).encode() for user in range(work.USERS)]
    with servers.slatewise(config) as server:
        url = f"{server.http}/v1/recommend"
        _compare([(spell(False), spell(True)) for _ in range(size or 20)])


def replicas(folder: Path, size: int) -> None:
    """Two processes over one state folder, serving the generated shop as fast as they can."""
    slates, spawn = size or 100_000, get_context("spawn")
    write_shop(folder)
    for name, params, count in (("share", {}, slates), ("cap", {"max_per_item": CAP}, slates // 4)):
        steps = ["dpp", {"plugin": "explore", "params": {"share": SHARE, **params}}]
        route = {"rules": [{"type": "cap", "attribute": "category", "max": 5}], "rerank": steps}
        keys = {"catalog": ".", "state": f"{name}.state", "pipelines": {"default": route}}
        settings, ready = Settings.of(keys, folder), spawn.Barrier(REPLICAS)
        processes = [
            spawn.Process(target=_replica, args=(settings, count // REPLICAS, ready))
            for _ in range(REPLICAS)
        ]
        for process in processes:
            process.start()
        for process in processes:
            process.join()
        with connect(settings.state) as db:
            [(logged, share, seconds)] = db.sql(
                """SELECT count(DISTINCT slate_id), avg(explored::INT), epoch(max(time) - min(time))
                FROM impressions"""
            ).fetchall()
            each = db.sql("SELECT count(*) AS n FROM impressions WHERE explored GROUP BY item_id")
            each = each.fetchnumpy()["n"]
        print(f"{logged:,} of {count:,} slates logged, {logged / seconds:,.0f} a second: ", end="")
        if params:
            over = np.maximum(each - CAP, 0).sum() / each.sum()
            print(f"cap {CAP}, at most {each.max()} of an item, {over:.1%} of explorations past it")
        else:
            print(f"share {share:.5f}, {share / SHARE - 1:+.2%} from the setting")


def explore(folder: Path, size: int) -> None:
    """One call of the plugin, for 10 of 500."""
    n, rng = size or 500, np.random.default_rng(0)
    columns = {"impressions": rng.integers(100, size=n), "clicks": rng.integers(3, size=n)}
    columns["category"] = [str(at % 20) for at in range(n)]
    candidates = Candidates.of(np.linspace(1, 0, n), attributes=columns)

    def microseconds(plugin: Explore, *rules: Cap) -> str:
        times = repeat(lambda: plugin.rerank(candidates, Context(10, rules=rules)), number=200)
        return f"{min(times) / 200 * 1e6:.0f} µs"

    for strategy in ("uniform", "softmax", "uncertainty"):
        plugin, cap = Explore(Explore.Config(strategy=strategy)), Cap(attribute="category", max=3)
        print(f"{strategy}: {microseconds(plugin)}, under a cap {microseconds(plugin, cap)}")


def _replica(settings: Settings, slates: int, ready) -> None:
    with Pipeline(settings) as pipeline:
        ready.wait()
        for number in range(slates):
            pipeline.recommend(user_id=1 + number % SHOPPERS)


def _compare(pairs: list[tuple[np.ndarray, np.ndarray]]) -> None:
    """Each ratio is within a pair of spells, as the machine's own speed drifts."""
    off, on = np.transpose(pairs, (1, 2, 0))
    for name, without, with_ in zip(("p50", "p99"), off, on, strict=True):
        low, middle, high = np.percentile(with_ / without - 1, (25, 50, 75))
        print(
            f"{name}: {np.median(without):.0f} µs without the log; with it {middle:+.1%} "
            f"(quartiles {low:+.1%} and {high:+.1%})"
        )


def _bytes(log: Folder) -> int:
    return sum(path.stat().st_size for path in log.path.rglob("*") if path.is_file())


def main() -> None:
    measures = {measure.__name__: measure for measure in (embedded, served, replicas, explore)}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.log", description=__doc__)
    parser.add_argument("measure", choices=measures, nargs="?", default="embedded")
    parser.add_argument("--size", type=int, help="how many pairs of spells, slates or candidates")
    arguments = parser.parse_args()
    with TemporaryDirectory() as folder:
        measures[arguments.measure](Path(folder), arguments.size)


if __name__ == "__main__":
    main()
