"""What an ingest makes of real files, and what it leaves behind when it cannot finish."""

import csv
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from slatewise import ConfigError, Pipeline
from slatewise.catalog import Catalog
from slatewise_tools.ingest import ingest, write_catalog
from tests.support.catalogs import contents
from tests.support.needs import data_set

SLATEWISE = Path(sys.executable).with_name("slatewise")
# Each fork kills itself at its nth flush to disk, and the parent then says what it finds.
KILLED = """
import itertools, os, signal, sys
from slatewise.catalog import Catalog
from slatewise_tools.ingest import write_catalog

for nth in itertools.count():
    if not os.fork():
        flushes = itertools.count()
        os.fsync = lambda _: next(flushes) == nth and os.kill(os.getpid(), signal.SIGKILL)
        write_catalog(sys.argv[1], ["new", "newer"], [[1], [2]])
        os._exit(0)
    killed = os.wait()[1]
    print(len(Catalog.open(sys.argv[1])))
    if not killed:
        break
"""


def test_movielens_needs_no_flags(movielens):
    with (data_set("ml-latest-small") / "movies.csv").open(encoding="utf-8") as file:
        films = list(csv.DictReader(file))
    found = contents(movielens.parent)
    assert found["id"] == [film["movieId"] for film in films]
    assert found["title"] == [(film["title"].strip(),) for film in films]
    assert found["category"] == [tuple(film["genres"].split("|")) for film in films]
    assert len(Catalog.open(movielens.parent).interactions().users) == 100_836


def test_movietweetings_needs_flags_alone(tmp_path):
    data = data_set("movietweetings-100k")
    command = [SLATEWISE, "ingest", "--out", tmp_path, "--dimension", "8"]
    command += ["--items", data / "movies.dat", "--item-columns", "item_id,title,category"]
    command += ["--interactions", data / "ratings.dat"]
    command += ["--interaction-columns", "user_id,item_id,weight,timestamp"]
    ran = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "ratings.dat: kept 100,000 rows" in ran.stdout
    assert "Learning vectors" in ran.stderr
    found = contents(tmp_path)
    assert found["id"][0] == "0002844"
    assert found["title"][0][0].startswith("Fantômas")
    assert len(found["id"]) == len((data / "movies.dat").read_bytes().splitlines())


def test_learnt_vectors_follow_taste_and_a_rating_of_zero_is_seen_but_not_liked(tmp_path):
    (items := tmp_path / "items.csv").write_text("item_id\n" + "\n".join("abcxyz"))
    lines = [
        f"{taste}{n},{item},5" for taste in ("abc", "xyz") for n in range(99) for item in taste
    ]
    (events := tmp_path / "events.csv").write_text(
        "\n".join(["user_id,item_id,rating", *lines, "new,a,5", "new,b,5", "new,x,0"])
    )
    with Pipeline.from_config(ingest(items, tmp_path, events, dimension=4).config) as pipeline:
        first, *rest = pipeline.recommend(user_id="new").ids
    assert (first, sorted(rest)) == ("c", ["y", "z"])


def test_histories_are_in_order_of_time_in_any_unit(tmp_path):
    (items := tmp_path / "items.csv").write_text("item_id,vector\nA,1\nB,2\n")
    for later, earlier in [
        ("1700000060000", "1700000000000"),
        ("2023-11-15", "2023-11-14 22:13:20"),
    ]:
        (events := tmp_path / "events.csv").write_text(
            f"user,item,time\nu,A,{later}\nu,B,{earlier}"
        )
        ingest(items, tmp_path, events)
        found = Catalog.open(tmp_path).interactions()
        assert (found.items.tolist(), found.timestamps[0]) == ([1, 0], 1_700_000_000)


def test_a_second_ingest_keeps_the_config_and_the_earlier_version(tmp_path):
    (items := tmp_path / "items.csv").write_text("item_id\nA\n")
    first = ingest(items, tmp_path)
    first.config.write_text("catalog: .  # edited\n")
    items.write_text("item_id\nB\n")
    assert "slatewise publish" in str(ingest(items, tmp_path))
    assert first.config.read_text() == "catalog: .  # edited\n"
    assert (contents(tmp_path, first.version)["id"], contents(tmp_path)["id"]) == (["A"], ["B"])


def test_killed_at_any_point_it_leaves_a_whole_catalogue(tmp_path):
    write_catalog(tmp_path, ["old"], [[1]])
    ran = subprocess.run([sys.executable, "-c", KILLED, tmp_path], capture_output=True, check=True)
    sizes = list(map(int, ran.stdout.split()))
    assert sizes == sorted(sizes)
    assert (sizes.count(1) > 10, sizes[-1]) == (True, 2)


def test_a_damaged_or_newer_catalogue_is_refused_by_name(tmp_path):
    folder = tmp_path / "versions" / write_catalog(tmp_path, ["A"], np.ones((1, 4)))
    vectors, manifest = folder / "items.vectors.npy", folder / "manifest.json"
    vectors.write_bytes(vectors.read_bytes()[:-1] + b"\1")
    with pytest.raises(ConfigError, match=r"damaged \(items.vectors.npy"):
        Catalog.open(tmp_path)
    manifest.write_text(manifest.read_text().replace('"format": 1', '"format": 2'))
    with pytest.raises(ConfigError, match="has format 2"):
        Catalog.open(tmp_path)
