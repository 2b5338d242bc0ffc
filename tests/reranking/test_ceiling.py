"""`max_relevance_loss` as a key of a step."""

import numpy as np
import pytest

from slatewise import ConfigError
from slatewise.metrics import intra_list_diversity, relevance_loss
from tests.support.pipelines import FOUR, letters, step, textbook_mmr

SECOND = 1 / np.log2(3)


@pytest.mark.parametrize(
    ("slate", "reference", "loss"),
    [
        ([0.9, 0.6], [0.9, 0.8], 0.2 * SECOND / (0.9 + 0.8 * SECOND)),
        ([-1, -3], [-1, -2], SECOND / (1 + 2 * SECOND)),
        ([1, -2], [1, -1], SECOND / (1 + SECOND)),
        ([2], [2, 1], SECOND / (2 + SECOND)),
        ([0, -1], [0, 0], np.inf),
        ([], [], 0),
    ],
)
def test_the_loss_is_discounted_by_position_and_positive_for_any_worse_slate(
    slate, reference, loss
):
    assert relevance_loss(slate, reference) == pytest.approx(loss)


@pytest.mark.parametrize(("ceiling", "slate"), [(0, "AB"), (0.08, "AB"), (0.1, "AC")])
def test_diversity_is_bought_only_within_the_ceiling(pipeline_of, ceiling, slate):
    # A C gives up 0.2·0.631 of 0.9 + 0.8·0.631, which is 9.0%.
    pipeline = pipeline_of(step("mmr", max_relevance_loss=ceiling))
    junk = {"id": "Z", "score": -50, "vector": [1, 0, 0]}
    assert letters(pipeline.rerank(candidates=FOUR, k=2)) == slate
    assert letters(pipeline.rerank(candidates=[*FOUR, junk], k=2)) == slate


def test_a_diversity_that_is_given_is_the_top_of_the_search(pipeline_of):
    pipeline = pipeline_of(textbook_mmr(max_relevance_loss=0.5))
    assert letters(pipeline.rerank(candidates=FOUR, params={"mmr": {"diversity": 0}})) == "ABCD"


@pytest.mark.parametrize("plugin", ["mmr", "dpp", "ssd"])
def test_every_shopper_stays_under_the_ceiling_and_gains_diversity(pipeline_of, shop, plugin):
    keys = {"catalog": shop.parent, "rules": [{"type": "cap", "attribute": "brand", "max": 4}]}
    plain, capped = pipeline_of(**keys), pipeline_of(step(plugin, max_relevance_loss=0.02), **keys)
    gained = []
    for user in range(1, 41):
        before, after = plain.recommend(user_id=user).slate, capped.recommend(user_id=user).slate
        weights = 1 / np.log2(np.arange(2, 12))
        assert weights @ after.scores >= 0.98 * (weights @ before.scores) - 1e-12
        gained.append(intra_list_diversity(after.vectors) - intra_list_diversity(before.vectors))
    assert np.mean(gained) > 0.05


def test_a_random_plugin_cannot_have_a_ceiling(pipeline_of):
    with pytest.raises(ConfigError, match=r"rerank\[0\].max_relevance_loss: needs a deterministic"):
        pipeline_of(step("dpp_sample", max_relevance_loss=0.1))
