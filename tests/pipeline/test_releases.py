"""Changing the config or the catalogue of a running pipeline, and going back."""

import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import numpy as np
import pytest

from slatewise import ConfigError, Pipeline
from slatewise.contract.settings import Settings
from slatewise.pipeline import releases
from slatewise_tools.commands import publish, rollback
from slatewise_tools.ingest import write_catalog
from tests.support.pipelines import FOUR, letters, rewrite, route, step, textbook_mmr


def until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def slate(pipeline):
    return letters(pipeline.rerank(candidates=FOUR))


def without(item):
    return {"default": route(rules=[{"type": "filter", "attribute": "id", "not_in": [item]}])}


@pytest.fixture
def config(tmp_path):
    return rewrite(tmp_path / "project.yaml", pipelines={"default": route()})


def test_an_edit_goes_live_when_published_and_rollbacks_step_back(config):
    with Pipeline.from_config(config) as pipeline:
        for item, expected in (("A", "BCD"), ("B", "ACD")):
            publish.command(rewrite(config, pipelines=without(item)))
            until(lambda expected=expected: slate(pipeline) == expected)
        for expected in ("BCD", "ABCD"):
            rollback.command(config)
            until(lambda expected=expected: slate(pipeline) == expected)
        with pytest.raises(ConfigError, match="no earlier release"):
            rollback.command(config)


def test_a_rollback_outlasts_a_restart_until_the_file_is_edited(config):
    publish.command(config)
    publish.command(rewrite(config, pipelines=without("A")))
    rollback.command(config)
    with Pipeline.from_config(config) as pipeline:
        assert slate(pipeline) == "ABCD"
    with Pipeline.from_config(rewrite(config, pipelines=without("B"))) as pipeline:
        assert slate(pipeline) == "ACD"


def test_a_bad_config_is_not_published_and_does_not_stop_a_rollback(config):
    publish.command(config)
    publish.command(rewrite(config, pipelines=without("A")))
    with pytest.raises(ConfigError, match="did you mean 'mmr'"):
        publish.command(rewrite(config, pipelines={"default": route(step("mrr"))}))
    assert releases.newest(config.with_suffix(".state")).number == 2
    rollback.command(rewrite(config, pipelnes={}))
    assert releases.newest(config.with_suffix(".state")).previous is None


def test_a_release_that_a_replica_cannot_build_leaves_the_old_one_serving(config, caplog):
    with Pipeline.from_config(config) as pipeline:
        original = Settings.load(config)
        releases.publish(Settings.load(rewrite(config, pipelines={"default": route(step("gone"))})))
        until(lambda: "refused release 2" in caplog.text)
        assert slate(pipeline) == "ABCD"
        with Pipeline(original, replica=True) as restarted:
            assert slate(restarted) == "ABCD"


def test_a_restarted_replica_joins_the_live_release_and_publishes_nothing(config):
    original = Settings.load(config)
    publish.command(rewrite(config, pipelines={"default": route(textbook_mmr())}))
    with Pipeline(original, replica=True) as replica:
        assert slate(replica) == "ACDB"
    assert releases.newest(original.state).number == 1


def test_a_project_can_be_moved_with_its_releases(own_shop, tmp_path):
    publish.command(own_shop)
    publish.command(rewrite(own_shop, catalog="."))
    moved = shutil.move(own_shop.parent, tmp_path / "elsewhere") / own_shop.name
    rollback.command(moved)
    with Pipeline.from_config(moved) as pipeline:
        assert len(pipeline.recommend(pipeline="by_score").items) == 10


def test_every_request_sees_one_whole_version_while_catalogues_change(tmp_path):
    def catalogue(generation):
        n = 50 + 10 * generation
        ids = [f"{generation}-{number}" for number in range(n)]
        return write_catalog(tmp_path, ids, np.random.default_rng(generation).normal(size=(n, 4)))

    def load():
        seen = set()
        while not done.is_set():
            decision = pipeline.recommend(vector=[1, 0, 0, 0], record=False)
            assert len(decision.items) == 10
            seen |= {(decision.versions.catalog, item.split("-")[0]) for item in decision.ids}
            time.sleep(0.001)
        return seen

    versions, done = [catalogue(0)], Event()
    config = rewrite(tmp_path / "live.yaml", catalog=".", pipelines={"default": route(step("mmr"))})
    with Pipeline.from_config(config) as pipeline, ThreadPoolExecutor() as threads:
        running = threads.submit(load)
        try:
            for generation in (1, 2):
                versions.append(catalogue(generation))
                publish.command(config)
                until(lambda: pipeline.snapshot.versions.catalog == versions[-1])
                time.sleep(0.2)
        finally:
            done.set()
        assert running.result() == {(version, str(n)) for n, version in enumerate(versions)}


def test_a_release_of_a_later_format_is_refused_by_name(config):
    publish.command(config)
    [record] = config.with_suffix(".state").glob("releases/*.json")
    record.write_text(record.read_text().replace('"format": 1', '"format": 2'))
    with pytest.raises(ConfigError, match="format 2; upgrade slatewise"):
        Pipeline.from_config(config)
