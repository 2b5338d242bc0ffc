"""The learnt model against MMR and DPP on simulated users, and the time that it takes to decode.

    python -m benchmarks.autoregressive [clicks] [time]

The model learns from the log of the simulator's default users, who were served score order with
exploration. MMR and DPP get the `diversity` that is truly best for those users, which no log would
reveal exactly. All three then meet users of other behaviour. Clicks are exact expectations on a
first page of 10, not draws.
"""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from threadpoolctl import threadpool_limits

import slatewise
from slatewise.contract.columns import keys_of
from slatewise_plugins.autoregressive import Autoregressive
from slatewise_plugins.dpp import Dpp
from slatewise_tools.demo.shop import write_shop
from slatewise_tools.experiments.intervals import ratio
from slatewise_tools.experiments.text import table
from slatewise_tools.ingest import ingest
from slatewise_tools.simulation import Behaviour, Population
from slatewise_tools.training import save, train
from tests.support.models import write_model
from tests.support.needs import data_set
from tests.support.simulations import config, pipeline, simulated, step

LOGGED_SLATES, JUDGED_USERS, CANDIDATES = 4_000, 300, 500
KNOB = np.linspace(0, 1, 21).tolist()
RIVALS = ("mmr", "dpp")
USERS = {
    "as in training": {},
    "never tire": {"tiring": 0},
    "tire quickly": {"tiring": 0.9},
    "forget quickly": {"memory": 0.3, "position_bias": 1},
    "tire of categories": {"likeness": "category"},
}


def trained(catalog: Path, folder: Path, behaviour: dict) -> dict:
    """A pipeline with a model of the users who behave so."""
    logging = pipeline(step("explore", share=0.2), candidates=CANDIDATES)
    _, logged = simulated(
        config(catalog, default=logging), folder, LOGGED_SLATES, patience=0, **behaviour
    )
    save(train(logged), model := folder / "model.json")
    return pipeline(step("autoregressive", model=str(model)), candidates=CANDIDATES)


def clicks(name: str, catalog: Path, scratch: Path) -> None:
    routes = {plugin: pipeline(step(plugin), candidates=CANDIDATES) for plugin in RIVALS}
    routes |= {kind: trained(catalog, scratch / kind, USERS[kind]) for kind in USERS}
    with slatewise.Pipeline(config(catalog, **routes)) as served:
        items = served.snapshot.catalog
        populations = {kind: Population(items, Behaviour(**USERS[kind]), seed=1) for kind in USERS}
        users = {kind: [*map(each.user, range(JUDGED_USERS))] for kind, each in populations.items()}
        first = next(iter(USERS))

        def expected(route: str, **params) -> dict[str, np.ndarray]:
            """Each user's clicks, by behaviour. What the pipeline is told is the same for all."""
            fields = {"pipeline": route, "params": {route: params} if params else None}
            slates = [
                served.recommend(vector=user.vector.tolist(), history=user.history, **fields).ids
                for user in users[first]
            ]
            pages = [items.rows(keys_of(ids)) for ids in slates]
            return {
                kind: np.array(
                    [
                        each.reaction(user, page, page[:0])[0].sum()
                        for user, page in zip(users[kind], pages, strict=True)
                    ]
                )
                for kind, each in populations.items()
            }

        learnt = {kind: expected(kind) for kind in USERS}
        swept = {plugin: [expected(plugin, diversity=at) for at in KNOB] for plugin in RIVALS}

    def best(plugin: str, kind: str) -> dict[str, np.ndarray]:
        return max(swept[plugin], key=lambda result: result[kind].mean())

    def gain(result: np.ndarray, over: np.ndarray) -> str:
        mean, _, high = ratio(result - over, over).interval()
        return f"{mean:+.1%} ± {high - mean:.1%}"

    rows = [
        [f"{name}: users who", "score order", *RIVALS, "autoregressive", "retrained", "best knob"]
    ]
    for kind in USERS:
        plain = swept["mmr"][0][kind]
        results = [*(best(plugin, first) for plugin in RIVALS), learnt[first], learnt[kind]]
        results.append(max((best(p, kind) for p in RIVALS), key=lambda r: r[kind].mean()))
        rows.append([kind, f"{plain.mean():.3f}", *(gain(each[kind], plain) for each in results)])
    print(table(rows), end="\n\n", flush=True)


def decoding(scratch: Path) -> None:
    model = write_model(scratch / "model.json", ["category"])
    rng, rows = np.random.default_rng(0), [["k of n × d", "p50 ms", "p99 ms", "× dpp's p50"]]
    for k, n, d in [(10, 500, 64), (10, 500, 768), (10, 5_000, 64), (100, 500, 64)]:
        vectors = (rng.normal(size=(n, d)) + 0.5).astype(np.float32)
        columns = {"category": [str(each) for each in rng.integers(20, size=n)]}
        candidates = slatewise.Candidates.of(rng.random(n), vectors, attributes=columns)
        plugins = [
            kind(kind.Config(**params))
            for kind, params in [(Autoregressive, {"model": model}), (Dpp, {})]
        ]
        times = np.empty((1_000, 2))
        for plugin in plugins:
            plugin.setup()
        for turn, place in np.ndindex(times.shape):
            started = time.perf_counter()
            plugins[place].rerank(candidates, slatewise.Context(k))
            times[turn, place] = 1e3 * (time.perf_counter() - started)
        (median, peer), (slow, _) = np.percentile(times, [50, 99], axis=0)
        rows.append([f"{k} of {n} × {d}", f"{median:.2f}", f"{slow:.2f}", f"{median / peer:.1f}"])
    print(table(rows))


def main() -> None:
    parts = sys.argv[1:] or ["clicks", "time"]
    with TemporaryDirectory() as temporary, threadpool_limits(1):
        scratch = Path(temporary)
        if "clicks" in parts:
            print("Simulated clicks a slate under score order, and the gain over it.")
            clicks("generated shop", write_shop(scratch / "shop"), scratch / "shop logs")
            data = data_set("ml-latest-small")
            films = ingest(data / "movies.csv", scratch / "films", data / "ratings.csv").config
            clicks("MovieLens", films, scratch / "film logs")
        if "time" in parts:
            decoding(scratch)


if __name__ == "__main__":
    main()
