"""In-process pipelines, and the small inputs whose answers are known."""

import shutil

import pytest
import yaml

import slatewise
from slatewise.contract.settings import Settings

AMPLE_MS = 2000
"""A budget that a healthy step keeps on a loaded machine."""

FOUR = [
    {"id": "A", "score": 0.9, "vector": [1, 0, 0]},
    {"id": "B", "score": 0.8, "vector": [1, 0, 0]},
    {"id": "C", "score": 0.6, "vector": [0, 1, 0]},
    {"id": "D", "score": 0.5, "vector": [0, 0, 1]},
]


def step(plugin, params=None, **keys):
    """A step with time to spare and, if it is isolated, a single worker."""
    plain = {"budget_ms": AMPLE_MS, "workers": 1, "spares": 0}
    return {"plugin": plugin, "params": params or {}} | plain | keys


def textbook_mmr(**keys):
    params = {"diversity": 0.5, "score_scaling": "none", "similarity": "cosine"}
    return step("mmr", params, **keys)


def route(*steps, **keys):
    """The keys of one pipeline."""
    return {
        "deadline_ms": 30_000,
        "retrieve": {"budget_ms": AMPLE_MS},
        "rerank": list(steps),
    } | keys


def scored(*scores, **attributes):
    """Candidates A, B, C, … with these scores, and one value each of the attributes."""
    return [
        {
            "id": chr(ord("A") + place),
            "score": score,
            "attributes": {name: values[place] for name, values in attributes.items()},
        }
        for place, score in enumerate(scores)
    ]


def letters(decision):
    return "".join(decision.ids)


def outcomes(decision):
    return {report.name: report.outcome for report in decision.steps}


def rewrite(config, **keys):
    config.write_text(yaml.safe_dump(keys, sort_keys=False))
    return config


@pytest.fixture
def pipeline_of():
    """Builds a pipeline from the keys of its `default` route, and closes it afterwards."""
    built = []

    def build(*steps, catalog=None, options=None, **keys):
        settings = Settings.of(
            {"catalog": catalog, "pipelines": {"default": route(*steps, **keys)}}
        )
        built.append(slatewise.Pipeline(settings, **options or {}))
        return built[-1]

    yield build
    for pipeline in built:
        pipeline.close()


@pytest.fixture
def own_shop(shop, tmp_path):
    """The config of a copy of the shop, which a test may change."""
    shutil.copytree(shop.parent, tmp_path / "shop", ignore=shutil.ignore_patterns("*.state"))
    return tmp_path / "shop" / shop.name
