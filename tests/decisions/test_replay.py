"""Samples of a real pipeline, their replay, and the `log` command."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
import yaml
from typer.testing import CliRunner

from slatewise import Candidates, Pipeline
from slatewise.contract.errors import InputError
from slatewise.decisions.files import Folder
from slatewise_tools.commands.log import command
from slatewise_tools.log import samples
from slatewise_tools.log.replay import replay
from tests.support.ledgers import decision, rows

EXPLORE = {"share": 0.3, "strategy": "uncertainty", "max_per_item": 1}


def write_config(folder, *steps, catalog=None):
    route = {
        "deadline_ms": 60_000,
        "retrieve": {"budget_ms": 5_000},
        "rules": [
            {"type": "spacing", "attribute": "category"},
            {"type": "min_share", "attribute": "category", "in": ["x"], "share": 0},
        ],
        "rerank": [
            *({"budget_ms": 5_000, **step} for step in steps),
            {"plugin": "explore", "budget_ms": 5_000, "params": EXPLORE},
        ],
    }
    keys = {"catalog": catalog, "log": {"sample": 1}, "pipelines": {"default": route}}
    (folder / "live.yaml").write_text(yaml.safe_dump(keys))
    return folder / "live.yaml"


def own_candidates(n=30):
    rng = np.random.default_rng(n)
    return [
        {
            "id": f"é{at}",
            "score": rng.random(),
            "vector": rng.normal(size=4).tolist(),
            "attributes": {"category": [f"c{at % 7}", "all"][: 1 + (at == 3)], "price": at or None},
        }
        for at in range(n)
    ]


@pytest.fixture(scope="module")
def served(shop, tmp_path_factory):
    """A project that has served both calls, and has been moved since."""
    folder = tmp_path_factory.mktemp("replay") / "before"
    shutil.copytree(shop.parent, folder)
    with Pipeline.from_config(write_config(folder, {"plugin": "dpp"}, catalog=".")) as pipeline:
        decisions = []
        for user in range(1, 6):
            decisions.append(page := pipeline.recommend(user_id=user, context={"hour": 9}))
            pipeline.feedback(slate_id=page.slate_id, item_id=page.ids[-1])
            scored = [{"id": item.id, "score": item.score} for item in page.items]
            decisions += [
                pipeline.recommend(user_id=user, shown=page.ids, params={"dpp": {"diversity": 1}}),
                pipeline.rerank(candidates=[*scored, {"id": "unknown", "score": 0.0}], k=4),
                pipeline.rerank(candidates=own_candidates(), k=5, seed=user),
            ]
    return folder.rename(folder.with_name("after")) / "live.yaml", decisions


def run(*arguments):
    return CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)


def test_a_sample_holds_every_column_as_the_request_read_it(served):
    config, decisions = served

    for sample, live in zip(samples(config.with_suffix(".state")), decisions, strict=True):
        assert (sample.slate_id, sample.items) == (live.slate_id, live.items)
        assert sample.context.features == live.context.features
        assert sample.context.rules == live.context.rules
        np.testing.assert_array_equal(sample.context.vector, live.context.vector)
        for name in ("history", "shown"):
            assert getattr(sample.context, name).ids == getattr(live.context, name).ids
        stored, read = sample.candidates, live.candidates
        assert (stored.ids, stored.names) == (read.ids, read.names)
        np.testing.assert_array_equal(stored.vectors, read.vectors)
        for name in ("price", "explorations", "clicks"):
            np.testing.assert_array_equal(stored.numbers(name), read.numbers(name))
        assert list(stored.labels("category")) == list(read.labels("category"))


def test_every_sample_replays_exactly(served):
    config, decisions = served

    assert run("replay", config).output == f"exact: {len(decisions)}, different: 0\n"
    assert decisions[3].ids[0] in run("replay", config, "--slate", decisions[3].slate_id).output


def test_a_replay_that_differs_fails(served, tmp_path):
    state = shutil.copytree(served[0].parent, tmp_path / "copy") / "live.state"
    [config] = (state / "configs").iterdir()
    config.write_text(config.read_text().replace('"share": 0.3', '"share": 0.4'))

    result = run("replay", state, "--newest", 2)

    assert result.exit_code == 1
    assert result.output.endswith("exact: 0, different: 2\n")


def test_a_step_that_timed_out_is_passed_over_again_for_its_fallback(tmp_path, unruly):
    step = {"plugin": "unruly", "budget_ms": 5, "params": {"does": "sleep", "seconds": 0.2}}
    config = write_config(tmp_path, step | {"fallback": {"plugin": "mmr", "budget_ms": 5_000}})
    with Pipeline.from_config(config) as pipeline:
        assert pipeline.rerank(candidates=own_candidates()).degraded

    state = config.with_suffix(".state")
    assert [again.exact for again in replay(state, samples(state))] == [True]


def test_catalogue_items_are_stored_by_reference(served):
    config, decisions = served
    [journal] = Folder(config.with_suffix(".state")).journals("samples")

    first = journal.read_bytes().splitlines()[0]

    assert len(first) < 40 * len(decisions[0].candidates) < decisions[0].candidates.vectors.nbytes


def test_samples_whose_catalogue_is_gone_are_left_out_with_a_warning(served, tmp_path, caplog):
    assert list(samples(served[0].with_suffix(".state"), catalog=tmp_path)) == []
    assert "left out 20 samples" in caplog.text


def test_a_huge_sample_is_dropped_and_its_decision_kept(ledgers, state):
    ledger = ledgers(sample=1)

    ledger.record(decision(candidates=Candidates.of(np.ones(5_000), np.ones((5_000, 1_024)))))
    ledger.flush()

    assert ledger.stats()["samples_dropped"] == 1
    assert rows(state, "SELECT sampled FROM decisions") == [(False,)]


def test_the_command_gathers_compacts_summarises_and_queries(served, tmp_path):
    config, decisions = served
    into = config.with_name("all.yaml")
    into.write_text("catalog: .")

    assert "decisions: 20" in run("gather", into, config.with_suffix(".state")).output
    assert run("replay", into, "--newest", 4).exit_code == 0
    assert run("compact", into).exit_code == 0
    assert "default" in run("summary", into).output
    run("query", into, "FROM impressions WHERE clicked", "--out", tmp_path / "clicks.parquet")
    clicked = pq.read_table(tmp_path / "clicks.parquet")["item_id"].to_pylist()
    assert sorted(clicked) == sorted(page.ids[-1] for page in decisions[::4])
    assert "erased feedback: 1, samples: 2, decisions: 2" in run("erase", into, 1).output
    with pytest.raises(InputError, match="was not sampled"):
        run("replay", into, "--slate", decisions[0].slate_id)


def test_a_bad_query_prints_no_traceback(served):
    slatewise = Path(sys.executable).with_name("slatewise")

    result = subprocess.run(
        [slatewise, "log", "query", served[0], "FROM decision"], capture_output=True, text=True
    )

    assert result.returncode == 1
    assert result.stderr.startswith("error: ")
    assert "decisions" in result.stderr
