"""Searching through the index, against exact search, on generated vectors of uneven length."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from slatewise.catalog import Catalog
from slatewise.contract.context import NO_DEADLINE
from slatewise.contract.settings import Settings
from slatewise.contract.settings.retrieve import RetrieveSettings
from slatewise.retrieval import Query, Retriever, index
from slatewise_tools.ingest import editing, write_catalog
from tests.support.pipelines import rewrite

ITEMS = 30_000
rng = np.random.default_rng(3)
CENTRES, TOPICS = rng.normal(size=(60, 48)), rng.integers(60, size=ITEMS)
VECTORS = (CENTRES[TOPICS] + rng.normal(size=(ITEMS, 48))) * rng.lognormal(0, 0.3, (ITEMS, 1))
VECTORS[::1000] = 0
QUERIES = (CENTRES[:40] + CENTRES[20:] + rng.normal(size=(40, 48))).astype(np.float32)
LOTS, LENGTHS = rng.random(ITEMS), np.linalg.norm(VECTORS, axis=1).clip(1e-9)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("indexed")
    write_catalog(folder, range(ITEMS), VECTORS, {"lot": LOTS})
    return folder


def retriever(root, candidates=500):
    return Retriever(Catalog.open(root), RetrieveSettings(candidates=candidates))


def test_ingest_records_the_recall_that_it_measured(root):
    recall = Catalog.open(root).manifest.recall
    assert list(recall) == [100, 500, 2000]
    assert 0.95 <= min(recall.values()) < 1


@pytest.mark.parametrize(
    ("count", "cosine", "allowed", "excluded"),
    [
        pytest.param(20, False, None, 0, id="20"),
        pytest.param(500, False, None, 0, id="500"),
        pytest.param(3_500, False, None, 0, id="3,500"),
        pytest.param(500, True, None, 0, id="cosine"),
        pytest.param(500, False, LOTS < 0.2, 0, id="a fifth pass"),
        pytest.param(100, False, TOPICS < 12, 0, id="other topics pass"),
        pytest.param(20, False, LOTS < 0.001, 0, id="one in a thousand passes"),
        pytest.param(100, False, None, 2_000, id="the nearest are excluded"),
    ],
)
def test_recall_holds_and_the_candidates_are_full_and_exactly_scored(
    root, count, cosine, allowed, excluded
):
    search, recalls = retriever(root, count), []
    for query in QUERIES:
        exact = VECTORS @ query
        if cosine:
            exact /= np.linalg.norm(query) * LENGTHS
        order = np.argsort(-exact)
        order = order if allowed is None else order[allowed[order]]
        asked = Query(query, order[:excluded], cosine=cosine)
        rows, scores, _, partial = search.retrieve(asked, allowed, NO_DEADLINE)
        assert (len(set(rows)), partial) == (count, False)
        assert np.isin(rows, order[excluded:]).all()
        np.testing.assert_allclose(scores, np.sort(exact[rows])[::-1], rtol=1e-4, atol=1e-4)
        recalls.append(np.isin(rows, order[excluded : excluded + count]).mean())
    assert np.mean(recalls) >= 0.95


def test_a_filter_that_passes_one_item_in_a_thousand_fills_the_slate(pipeline_of, root):
    pipeline = pipeline_of(
        catalog=root, rules=[{"type": "filter", "attribute": "lot", "max": 0.001}]
    )
    passing = np.flatnonzero(LOTS <= 0.001)
    expected = passing[np.argsort(-VECTORS[passing] @ QUERIES[0])][:10]
    assert list(pipeline.recommend(vector=QUERIES[0].tolist()).ids) == list(map(str, expected))


@pytest.mark.parametrize("count", [500, 10_000], ids=["indexed", "exact"])
def test_a_search_that_is_out_of_time_says_so_and_is_filled_up(root, monkeypatch, count):
    monkeypatch.setattr(index, "_BLOCK_NUMBERS", 10_000)
    query = Query(QUERIES[0], np.arange(count))
    rows, _, _, partial = retriever(root, count).retrieve(query, None, deadline_ns=0)
    assert (len(set(rows)), partial) == (count, True)
    assert rows.min() >= count


def test_a_search_in_blocks_finds_what_a_search_at_once_does(root, monkeypatch):
    at_once = retriever(root).retrieve(Query(QUERIES[0]), None, NO_DEADLINE)
    monkeypatch.setattr(index, "_BLOCK_NUMBERS", 10_000)
    in_blocks = retriever(root).retrieve(Query(QUERIES[0]), None, NO_DEADLINE)
    assert (in_blocks.rows.tolist(), in_blocks.partial) == (at_once.rows.tolist(), False)


def test_edits_reach_a_search_through_the_index(root, tmp_path):
    shutil.copytree(root, root := tmp_path / "copy")
    settings, query = Settings.load(rewrite(root / "c.yaml", catalog=".")), QUERIES[0]
    first, second, third = np.argsort(-VECTORS @ query)[:3]
    changes = {"new": 20 * query, 1: 10 * query, first: -query}
    lines = [f"{item},{' '.join(map(str, vector))}" for item, vector in changes.items()]
    (file := tmp_path / "changes.csv").write_text("\n".join(["item_id,vector", *lines]))
    editing.put(settings, file)
    editing.set_blocked(settings, [str(second)], blocked=True)
    search = retriever(root)
    rows = search.retrieve(Query(query), None, NO_DEADLINE).rows.tolist()
    assert rows[:3] == [ITEMS, 1, third]
    assert (len(set(rows)), first in rows, second in rows) == (500, False, False)
    assert search.retrieve(Query(query, np.array([ITEMS])), None, NO_DEADLINE).rows[0] == 1


def test_replicas_map_the_vectors_and_the_index_from_the_same_files(root):
    search = retriever(root)
    maps = Path("/proc/self/maps").read_text().splitlines()
    shared = {line.split("/")[-1] for line in maps if f"{root}/" in line and "r--s" in line}
    assert {"items.vectors.npy", "index.faiss"} <= shared
    del search
