"""What the decision log and exploration cost, and whether two replicas keep to the budget."""

import argparse
import json
import random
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

SPELL_S, FOLLOW_S = 0.25, 1.0
REPLICAS, SHARE, CAP = 2, 0.05, 20
SHOPPERS = 300


def embedded(folder: Path, size: int) -> None:
    """Spells of the reference work in one process, unrecorded and recorded in turn."""

    def spell(record: bool) -> np.ndarray:
        ticks, began = [time.perf_counter()], time.process_time()
        while ticks[-1] < ticks[0] + SPELL_S:
            pipeline.recommend(user_id=len(ticks) % work.USERS, record=record)
            ticks.append(time.perf_counter())
        pipeline.ledger.flush()
        cpu = (time.process_time() - began) / (len(ticks) - 1)
        return np.append(np.percentile(np.diff(ticks), (50, 99)), cpu) * 1e6

    work.write(folder)
    with Pipeline.from_config(work.config(folder, "embedded", "fused")) as pipeline:
        _compare([(spell(False), spell(True)) for _ in range(size or 60)])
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
        load.closed_loop(url, bodies, 1, FOLLOW_S)  # until the replica has followed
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
    """Two replicas serve the generated shop over HTTP: with a cap, and then without one."""
    from benchmarks.serving import load, servers

    def configured(**params: int) -> Settings:
        steps = ["dpp", {"plugin": "explore", "params": {"share": SHARE, **params}}]
        route = {"rules": [{"type": "cap", "attribute": "category", "max": 5}], "rerank": steps}
        keys = {"catalog": ".", "topology": "fused", "serving": {"rerank": {"replicas": REPLICAS}}}
        config.write_text(json.dumps(keys | {"pipelines": {"default": route}}))
        return Settings.load(config)

    def send(slates: int) -> int:
        answered = 0
        while answered < slates:
            calls = load.closed_loop(f"{server.http}/v1/recommend", bodies, 4, 1).calls
            answered += len(calls["good"]) + len(calls["degraded"])
        return answered

    require_loopback_only()
    config, slates = write_shop(folder), size or 100_000
    bodies = [json.dumps({"user_id": 1 + user}).encode() for user in range(SHOPPERS)]
    capped = configured(max_per_item=CAP)
    with servers.slatewise(config) as server:
        answered = send(slates // 5)
        releases.publish(configured())
        time.sleep(FOLLOW_S)
        answered += send(slates)
    sizes = [path.stat().st_size for path in Folder(capped.state).journals("decisions")]
    with connect(capped.state) as db:
        [(logged,)] = db.sql("SELECT count(*) FROM decisions").fetchall()
        under_cap = f"config_version = '{releases.config_version(capped)}'"
        [(count, share, seconds)] = db.sql(
            f"""SELECT count(DISTINCT slate_id), avg(explored::INT), epoch(max(time) - min(time))
            FROM impressions WHERE NOT {under_cap}"""
        ).fetchall()
        each = db.sql(
            f"SELECT count(*) AS n FROM impressions WHERE explored AND {under_cap} GROUP BY item_id"
        ).fetchnumpy()["n"]
    print(f"{logged:,} of {answered:,} slates logged; by replica {np.divide(sizes, sum(sizes))}")
    print(
        f"share {share:.5f}, {share / SHARE - 1:+.2%} from the setting, over {count:,} slates at"
        f" {count / seconds:,.0f} a second"
    )
    over = np.maximum(each - CAP, 0).sum() / each.sum()
    print(f"cap {CAP}: at most {each.max()} of an item, {over:.1%} of {each.sum():,} past it")


def crash(folder: Path, size: int) -> None:
    """How long before a SIGKILL the last logged decision was made."""
    settings, spawn, gaps = Settings.load(write_shop(folder)), get_context("spawn"), []
    for _ in range(size or 10):
        ready = spawn.Barrier(2)
        process = spawn.Process(target=_serve_forever, args=(settings, ready))
        process.start()
        ready.wait()
        time.sleep(0.5 + random.random() / 2)
        process.kill()
        killed = time.time()
        process.join()
        with connect(settings.state) as db:
            gaps.append(killed - db.sql("SELECT epoch(max(time)) FROM decisions").fetchall()[0][0])
    print(f"{len(gaps)} kills lost from {min(gaps):.2f} to {max(gaps):.2f} s of decisions")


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


def _serve_forever(settings: Settings, ready) -> None:
    with Pipeline(settings) as pipeline:
        ready.wait()
        while True:
            pipeline.recommend(user_id=1)


def _compare(pairs: list[tuple[np.ndarray, np.ndarray]]) -> None:
    """Each ratio is within a pair of spells, as the machine's own speed drifts."""
    off, on = np.transpose(pairs, (1, 2, 0))
    for name, without, with_ in zip(("p50", "p99", "CPU, all threads"), off, on, strict=False):
        low, middle, high = np.percentile(with_ / without - 1, (25, 50, 75))
        print(
            f"{name}: {np.median(without):.0f} µs without the log; with it {middle:+.1%} "
            f"(quartiles {low:+.1%} and {high:+.1%})"
        )


def _bytes(log: Folder) -> int:
    return sum(path.stat().st_size for path in log.path.rglob("*") if path.is_file())


def main() -> None:
    measures = {each.__name__: each for each in (embedded, served, replicas, crash, explore)}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.log", description=__doc__)
    parser.add_argument("measure", choices=measures, nargs="?", default="embedded")
    parser.add_argument("--size", type=int, help="how many spells, slates, kills or candidates")
    arguments = parser.parse_args()
    with TemporaryDirectory() as folder:
        measures[arguments.measure](Path(folder), arguments.size)


if __name__ == "__main__":
    main()
