"""Configs over the shop, and their simulated logs."""

from contextlib import nullcontext

import numpy as np

from slatewise import Pipeline
from slatewise.contract.columns import keys_of
from slatewise.contract.settings import Settings
from slatewise_tools.log import samples
from slatewise_tools.simulation import Behaviour, simulate


def step(plugin, **params):
    """A step that a loaded machine will not time out."""
    return {"plugin": plugin, "params": params, "budget_ms": 2_000}


def pipeline(*steps, candidates=30, score=None, **keys):
    return {
        "deadline_ms": 20_000,
        "retrieve": {"candidates": candidates, "explore_candidates": 0, "budget_ms": 2_000},
        "score": score,
        "rerank": list(steps),
    } | keys


def config(shop, experiment=None, **pipelines):
    keys = {"catalog": str(shop.parent), "pipelines": pipelines, "experiment": experiment}
    return Settings.of(keys)


def simulated(settings, out, users, days=1, sample=1.0, **behaviour):
    """The simulation, and the settings whose log is its own."""
    run = simulate(
        settings, out, users=users, days=days, sample=sample, behaviour=Behaviour(**behaviour)
    )
    return run, Settings.load(run.config)


def expected_clicks(run, target=None):
    """The true clicks per slate, on a simulation's requests, of its own slates or of a target's.

    The target is served afresh, so that this shares nothing with the estimators' replay.
    """
    population, catalog, clicks = run.population, run.population.catalog, []
    logged = Settings.load(run.config)
    with Pipeline(target) if target else nullcontext() as served:
        for sample in samples(logged.state):
            items = served.recommend(sample.request).items if served else sample.items
            page = catalog.rows(keys_of(item.id for item in items))
            earlier = catalog.rows(keys_of(sample.request.shown))
            user = population.user(int(sample.user_id.rpartition("-")[2]))
            clicks.append(population.reaction(user, page, earlier)[0].sum())
    return np.mean(clicks)
