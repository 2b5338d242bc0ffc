"""Blocking, adding and updating a few items."""

import pytest

from slatewise import Pipeline
from slatewise.contract.errors import InputError
from slatewise.contract.settings import Settings
from slatewise_tools.commands import publish, rollback
from slatewise_tools.ingest import write_catalog
from slatewise_tools.ingest.editing import prune, put, set_blocked
from tests.support.catalogs import contents
from tests.support.hosts import eventually
from tests.support.pipelines import letters, rewrite, route, scored


def catalogue(folder, ids="ABC"):
    attributes = {"category": ["m", "z", "m"], "price": [1, 2, 3]}
    return write_catalog(folder, list(ids), [[3], [2], [1]], attributes)


@pytest.fixture
def config(tmp_path):
    catalogue(tmp_path)
    config = rewrite(tmp_path / "slatewise.yaml", catalog=".", pipelines={"default": route()})
    publish.command(config)
    return config


def served(config):
    with Pipeline(Settings.load(config), replica=True) as pipeline:
        return letters(pipeline.recommend(vector=[1]))


def test_a_block_reaches_a_running_pipeline_on_both_calls_and_can_be_undone(config):
    with Pipeline.from_config(config) as pipeline:
        set_blocked(Settings.load(config), ["A"], blocked=True)
        eventually(lambda: letters(pipeline.recommend(vector=[1])) == "BC")
        assert letters(pipeline.rerank(candidates=scored(2, 1))) == "B"
        set_blocked(Settings.load(config), ["A"], blocked=False)
        eventually(lambda: letters(pipeline.recommend(vector=[1])) == "ABC")


def test_a_block_outlasts_an_ingest_even_one_that_was_waiting_to_be_published(config):
    catalogue(config.parent, "XAB")
    set_blocked(Settings.load(config), ["A"], blocked=True)
    assert served(config) == "BC"
    publish.command(config)
    assert served(config) == "XB"
    catalogue(config.parent, "AYZ")
    publish.command(config)
    assert served(config) == "YZ"


def test_put_adds_and_updates_and_an_empty_cell_changes_nothing(config):
    (change := config.with_name("change.csv")).write_text(
        "item_id,category,price,vector\nD,a|n,4,2.5\nC,,30,9\nA,b,,\n"
    )
    put(Settings.load(config), change)
    assert contents(config.parent) == {
        "id": ["A", "B", "C", "D"],
        "category": [("b",), ("z",), ("m",), ("a", "n")],
        "price": [1, 2, 30, 4],
        "vector": [[3], [2], [9], [2.5]],
    }
    assert served(config) == "CADB"
    rollback.command(config)
    assert served(config) == "ABC"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("item_id,prise\nA,1\n", "did you mean 'price'"),
        ("item_id,price\nA,dear\n", "'price' holds numbers"),
        ("item_id,vector\nA,1 2\n", "have 2 numbers"),
    ],
)
def test_a_change_that_does_not_fit_changes_nothing(config, text, cause):
    before = contents(config.parent)
    (change := config.with_name("change.csv")).write_text(text)
    with pytest.raises(InputError, match=cause):
        put(Settings.load(config), change)
    assert contents(config.parent) == before


def test_an_unknown_id_blocks_nothing(config):
    with pytest.raises(InputError, match="no item 'Q'"):
        set_blocked(Settings.load(config), ["A", "Q"], blocked=True)
    assert served(config) == "ABC"


def test_pruning_keeps_what_the_rollbacks_need(config):
    for ids in ("DEF", "GHI", "JKL"):
        catalogue(config.parent, ids)
        publish.command(config)
    assert len(prune([Settings.load(config)], keep=1)) == 2
    rollback.command(config)
    assert served(config) == "GHI"
