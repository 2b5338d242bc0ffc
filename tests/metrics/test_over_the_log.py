import json
import math
from datetime import datetime

import numpy as np
import pytest

from slatewise import Pipeline
from slatewise.catalog import Interactions
from slatewise.contract.errors import InputError
from slatewise.contract.settings import Settings
from slatewise_tools.commands.metrics import command
from slatewise_tools.ingest import write_catalog
from slatewise_tools.measures import measure
from tests.support.pipelines import FOUR, rewrite, route, textbook_mmr

DAY_S = 86_400
START = 20_000 * DAY_S  # 2024-10-04
WEIGHTS = 1 / np.log2([2, 3, 4])
KEPT = WEIGHTS @ [0.9, 0.6, 0.5] / (WEIGHTS @ [0.9, 0.8, 0.6])
PIPELINES = {
    "plain": route(exclude_seen=False),
    "varied": route(textbook_mmr(), exclude_seen=False),
}


def serve(config, *calls):
    """Each call is a day, a pipeline, a user and their clicks. plain gives ABC, varied ACD."""
    candidates = [
        each | {"attributes": {"category": c}} for each, c in zip(FOUR, "xxyz", strict=True)
    ]
    now = [0]
    with Pipeline.from_config(config, clock=lambda: now[0]) as pipeline:
        for day, name, user, clicks in calls:
            now[0] = START + day * DAY_S
            slate = pipeline.rerank(candidates=candidates, k=3, pipeline=name, user_id=user)
            for item in clicks:
                pipeline.feedback(slate_id=slate.slate_id, item_id=item)
    return Settings.load(config)


def values(measured):
    return {name: interval.value for name, interval in measured.means.items()}


@pytest.fixture(scope="module")
def config(tmp_path_factory):
    """Ann knew E, which is like A, and liked C and F after all of her slates. Bob is unknown."""
    folder = tmp_path_factory.mktemp("measured")
    times = START + DAY_S * np.array([-1.0, 9, 9])
    write_catalog(
        folder,
        list("ABCDEF"),
        np.eye(3)[[0, 0, 1, 2, 0, 1]],
        {"category": list("xxyzxy")},
        user_ids=["ann"],
        interactions=Interactions(np.zeros(3, int), np.array([4, 2, 5]), np.ones(3), times),
    )
    log = {"sample": 1}
    config = rewrite(folder / "slatewise.yaml", catalog=".", log=log, pipelines=PIPELINES)
    serve(
        config,
        (0, "plain", "ann", "C"),
        (0, "plain", "bob", ""),
        (1, "varied", "ann", "AC"),
        (2, "varied", "ann", "D"),
    )
    return config


def test_all_three_levels_are_measured_for_each_pipeline(config):
    plain, varied = measure(Settings.load(config)).pipelines.values()
    assert (plain.slates, plain.users, varied.slates, varied.users) == (2, 2, 2, 1)
    assert values(plain) == pytest.approx(
        {
            "intra_list_diversity": 2 / 3,
            "category_entropy": math.log(3) - 2 / 3 * math.log(2),
            "relevance_kept": 1,
            "ndcg": WEIGHTS[2] / WEIGHTS[:2].sum(),
            "recall": 1 / 2,
            "new_category_share": 1 / 2,
            "serendipity": 1 / 3,
        }
    )
    assert values(varied) == pytest.approx(
        {
            "intra_list_diversity": 1,
            "category_entropy": math.log(3),
            "relevance_kept": KEPT,
            "ndcg": WEIGHTS[1] / WEIGHTS[:2].sum(),
            "recall": 1 / 2,
            "new_category_share": 2 / 3,
            "serendipity": 2 / 3,
        }
    )
    assert (varied.coverage, varied.gini) == pytest.approx((1 / 2, 1 / 2))


def test_one_users_slates_give_no_interval(config):
    plain, varied = measure(Settings.load(config)).pipelines.values()
    assert plain.means["intra_list_diversity"].low == pytest.approx(2 / 3)
    assert math.isnan(varied.means["intra_list_diversity"].low)


def test_what_was_clicked_before_the_period_is_no_longer_new(config):
    [varied] = measure(Settings.load(config), since=datetime(2024, 10, 6)).pipelines.values()
    assert (varied.slates, values(varied)["new_category_share"]) == (1, pytest.approx(1 / 3))


def test_the_period_ends_just_before_until(config):
    assert list(measure(Settings.load(config), until=datetime(2024, 10, 5)).pipelines) == ["plain"]
    with pytest.raises(InputError, match="no slates from that period"):
        measure(Settings.load(config), until=datetime(2024, 10, 4))


def test_a_misspelt_category_is_refused(config):
    with pytest.raises(InputError, match="did you mean 'category'"):
        measure(Settings.load(config), category="categry")


def test_without_a_catalogue_samples_are_measured_and_the_rest_is_explained(tmp_path, capsys):
    log = {"sample": 1}
    config = rewrite(tmp_path / "slatewise.yaml", log=log, pipelines=PIPELINES)
    serve(config, (0, "varied", None, ""))
    command(config, json=True)
    varied = json.loads(capsys.readouterr().out)["pipelines"]["varied"]
    assert varied["means"]["intra_list_diversity"]["value"] == 1
    assert varied["means"]["relevance_kept"]["value"] == pytest.approx(KEPT)
    assert varied["coverage"] is None
    command(config)
    assert "ndcg: n/a, as it needs interactions" in capsys.readouterr().out
