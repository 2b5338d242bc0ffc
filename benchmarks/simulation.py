"""With simulated users of the generated shop: do intervals cover, and what does exploring buy?"""

import argparse
import shutil
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from slatewise import Pipeline
from slatewise.catalog import Catalog
from slatewise.contract.columns import keys_of
from slatewise.contract.settings import Settings
from slatewise_tools.demo.shop import write_shop
from slatewise_tools.estimates import DeclinedError, estimate
from slatewise_tools.experiments import report
from slatewise_tools.experiments.intervals import Interval, ratio
from slatewise_tools.experiments.text import table
from slatewise_tools.log import connect
from slatewise_tools.simulation import Behaviour, Population, simulate
from tests.support.simulations import config, pipeline, step

USERS, TRUE_USERS = 600, 10_000
# With no hidden quality, every seed draws its users from the same world.
TIRING = Behaviour(quality=0, patience=0, appeal=0.5)
TIRELESS = TIRING.model_copy(update={"tiring": 0})

NARROW, WIDE = (pipeline(step("dpp", diversity=each), candidates=100) for each in (0.3, 0.6))
EXPLORING = pipeline(step("explore", share=0.4), candidates=20)
LESS = pipeline(step("explore", share=0.1), candidates=20)
CHEAPEST = pipeline(candidates=20, score=step("linear", weights={"price": -1}))
AB_METRICS = ("click rate", "return rate", "slates per session", "more than one topic")


def coverage(shop: Path, size: int) -> None:
    """How often 95% intervals hold the true value, over independent logs."""
    seeds = range(1, 1 + (size or 100))
    arms = {"default": NARROW, "wide": WIDE}
    experiment = {"name": "e", "arms": dict.fromkeys(arms, 1)}
    drawn = config(shop, experiment | {"unit": "request"}, **arms)
    exploring = config(shop, default=EXPLORING)
    cases = (
        ("arms by request", drawn, TIRING, {"diversity": WIDE}),
        ("explored, no tiring", exploring, TIRELESS, {"share": LESS, "scores": CHEAPEST}),
        ("explored, tiring", exploring, TIRING, {"share": LESS}),
    )
    for label, settings, behaviour, routes in cases:
        targets = {name: config(shop, default=route) for name, route in routes.items()}
        found = defaultdict(list)
        sample = float(settings is exploring)
        for log in _logs(settings, seeds, behaviour=behaviour, days=1, sample=sample):
            for name, target in targets.items():
                try:
                    found[name].append(estimate(log, target).target)
                except DeclinedError as declined:
                    print(f"{label}, {name}: {declined}")
        before = np.mean([_truth(shop, route, behaviour) for route in settings.pipelines.values()])
        for name, results in found.items():
            truth = _truth(shop, routes[name], behaviour)
            print(f"{label}, {name}: truly {truth:.3f} clicks a slate, {truth - before:+.3f}")
            for estimator in results[0] if results else ():
                levels = _covered([each[estimator].level for each in results], truth)
                changes = _covered([each[estimator].difference for each in results], truth - before)
                print(f"  {estimator}: level {levels}; difference {changes}", flush=True)

    sticky, behaviour = config(shop, experiment, **arms), Behaviour(quality=0)
    logs = _logs(sticky, seeds, behaviour=behaviour, days=2, sample=0)
    figures = [report(log).figures for log in logs]
    print("A/B test, against the mean of all the runs")
    for name in AB_METRICS:
        differences = [each[name]["wide"].difference for each in figures]
        print(f"  {name}: {_covered(differences, np.mean([each.value for each in differences]))}")


def exploration(shop: Path, size: int) -> None:
    """Retrieval is of popular items, so only exploration ever shows the new ones."""
    designs = {
        "none": [],
        **{
            name: [step("explore", strategy=name)] for name in ("uniform", "softmax", "uncertainty")
        },
        "uniform, pool 10": [step("explore") | {"pool": 10}],
        "uncertainty, pool 10": [step("explore", strategy="uncertainty") | {"pool": 10}],
    }
    catalog = Catalog.open(shop.parent)
    added = catalog.gather("added", np.arange(len(catalog)))
    new = np.flatnonzero(added >= np.quantile(added, 0.99) - 7 * 86_400)
    fifth, plain = len(new) // 5, None
    rows = [
        ["", "share", "clicks a slate", "new shown", "impressions", "to the best", "best found"]
    ]
    for name, steps in designs.items():
        route = pipeline(step("dpp", diversity=0.3), *steps)
        route["retrieve"] = {"candidates": 200, "sources": {"popular": 1}, "budget_ms": 2_000}
        settings, out = config(shop, default=route), shop.with_name(name)
        run = simulate(settings, out, users=size or 4_000, behaviour=Behaviour(quality=1), sample=0)
        with connect(Settings.load(run.config).state) as db:
            [(share,)] = db.sql("SELECT avg(explored::INT) FROM impressions").fetchall()
            ids, *columns = (
                db.sql(
                    "SELECT item_id, count(*), count_if(clicked)::INT FROM impressions GROUP BY ALL"
                )
                .fetchnumpy()
                .values()
            )
        at = catalog.rows(keys_of(ids))
        shown, clicks = (np.bincount(at, column, len(catalog))[new] for column in columns)
        best = np.argsort(-run.population.quality[new])[:fifth]
        rates = (clicks + 1) / (shown + (shown.sum() + 1) / (clicks.sum() + 1))
        leaders = [item for item in np.argsort(-rates)[:fifth] if clicks[item]]
        rate = ratio(run.clicks, run.slates)
        plain = plain or rate
        change = Interval(*(each / plain.value for each in (rate - plain).interval()))
        rows.append(
            [
                name,
                f"{share:.2%}",
                change.show("+.1%") if steps else f"{rate.value:.3f} of {run.slates.sum():,.0f}",
                f"{np.count_nonzero(shown)} of {len(new)}",
                f"{shown.sum():,.0f}",
                f"{shown[best].sum() / (shown.sum() or 1):.0%}",
                f"{np.isin(leaders, best).sum()} of {fifth}",
            ]
        )
    print(table(rows))


def _logs(settings: Settings, seeds: range, **options) -> Iterator[Settings]:
    out = settings.catalog / "simulated"
    for seed in seeds:
        yield Settings.load(simulate(settings, out, users=USERS, seed=seed, **options).config)
        shutil.rmtree(out)


def _truth(shop: Path, route: object, behaviour: Behaviour) -> float:
    """Clicks a slate by the model's own probabilities, when fresh users are served by `route`."""
    with Pipeline(config(shop, default=route)) as served:
        population, clicks = Population(served.snapshot.catalog, behaviour), 0.0
        for user in map(population.user, range(TRUE_USERS)):
            slate = served.recommend(vector=user.vector.tolist(), history=user.history)
            page = population.catalog.rows(keys_of(slate.ids))
            clicks += population.reaction(user, page, page[:0])[0].sum()
    return clicks / TRUE_USERS


def _covered(intervals: list[Interval], truth: float) -> str:
    values, lows, highs = np.transpose(intervals)
    hits = np.count_nonzero((lows <= truth) & (truth <= highs))
    return f"{hits} of {len(values)} (mean {values.mean():.3f} ± {np.mean(highs - lows) / 2:.3f})"


def main() -> None:
    measures = {measure.__name__: measure for measure in (coverage, exploration)}
    parser = argparse.ArgumentParser(prog="python -m benchmarks.simulation", description=__doc__)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("--size", type=int, help="how many logs, or users")
    arguments = parser.parse_args()
    with TemporaryDirectory() as folder:
        measures[arguments.measure](write_shop(Path(folder)), arguments.size)


if __name__ == "__main__":
    main()
