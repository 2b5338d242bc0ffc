import asyncio

import pytest

from slatewise import Pipeline
from slatewise.contract.errors import RequestError
from slatewise.contract.settings import Settings
from slatewise_serve.explorer.comparison import Choice, Explorer
from tests.support.pipelines import route, step
from tests.support.service import BUILT_IN


@pytest.fixture(scope="module")
def pipeline(shop):
    """In an experiment that gives nearly everybody score order."""
    keys = {
        "catalog": str(shop.parent),
        "pipelines": {"default": route(step("mmr", {"diversity": 0.7})), "plain": route()},
        "experiment": {"name": "trial", "arms": {"default": 1, "plain": 1e6}},
    }
    with Pipeline(Settings.of(keys)) as started:
        yield started


def compared(pipeline, /, **choice):
    return asyncio.run(Explorer(pipeline, "").compare(Choice(user_id="4", **choice)))


def ids(column):
    return [item["id"] for item in column["items"]]


def test_it_shows_what_is_served_and_takes_no_part_in_the_experiment(pipeline):
    shown = compared(pipeline)
    assert ids(shown["top"]) == pipeline.recommend(user_id="4").ids != ids(shown["slate"])
    assert ids(shown["slate"]) == pipeline.recommend(user_id="4", pipeline="default").ids
    assert shown["slider"] == {"step": "mmr", "knob": "diversity", "at": 0.7}


@pytest.mark.parametrize("plugin", BUILT_IN)
def test_every_plugin_on_offer_gives_score_order_at_0(pipeline, plugin):
    assert Explorer(pipeline, "").options()["plugins"] == BUILT_IN
    shown = compared(pipeline, pipeline="plain", plugin=plugin, value=0)
    assert ids(shown["slate"]) == ids(shown["top"])
    assert [each["name"] for each in shown["steps"]][-1] == plugin
    assert shown["slate"]["metrics"]["relevance_kept"] == 1


def test_a_tried_plugin_replaces_the_configured_one_for_that_request_alone(pipeline):
    before = compared(pipeline)
    assert "mmr" not in [each["name"] for each in compared(pipeline, plugin="dpp")["steps"]]
    assert compared(pipeline)["slate"] == before["slate"]


def test_a_plugin_of_another_package_cannot_be_started_from_the_page(pipeline, unruly):
    with pytest.raises(RequestError, match="built-in plugin"):
        compared(pipeline, plugin="unruly")
