"""A file as people save it reads as the clean one does, or is refused with its cause."""

import gzip
import json
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from slatewise.contract.errors import InputError
from slatewise_tools.ingest import ingest
from tests.support.catalogs import contents

HEADER = ["item_id", "title", "category", "price", "added", "vector"]
ROWS = [
    ["007", "Café, noir", "drinks|hot", "2.5", "2024-03-01", "1 0"],
    ["7", 'The "best" tea', "drinks", "1250.75", "2024-12-31", "0 1"],
    ["8", "Scone", "", "", "", "0.5 0.5"],
]
EXPECTED = {
    "id": ["007", "7", "8"],
    "title": [("Café, noir",), ('The "best" tea',), ("Scone",)],
    "category": [("drinks", "hot"), ("drinks",), ()],
    "price": [2.5, 1250.75, None],
    "added": [
        datetime(2024, 3, 1, tzinfo=UTC).timestamp(),
        datetime(2024, 12, 31, tzinfo=UTC).timestamp(),
        None,
    ],
    "vector": [[1, 0], [0, 1], [0.5, 0.5]],
}
RECORDS = [dict(zip(HEADER, [cell or None for cell in row], strict=True)) for row in ROWS]


def text(separator=",", header=HEADER, rows=ROWS, ending="\n"):
    def quoted(cell):
        return '"' + cell.replace('"', '""') + '"' if '"' in cell or separator in cell else cell

    return "".join(separator.join(map(quoted, row)) + ending for row in [header, *rows] if row)


def read(tmp_path, data, name="items.csv", **options):
    (path := tmp_path / name).write_bytes(data.encode() if isinstance(data, str) else data)
    report = ingest(path, tmp_path / "out", **options)
    return contents(tmp_path / "out"), report


SAVED = {
    "clean": (text(), {}),
    "tabs": (text("\t"), {}),
    "double colons": (text("::"), {}),
    "windows": (text(ending="\r\n").encode("utf-8-sig"), {}),
    "utf-16": (text("\t").encode("utf-16"), {}),
    "named encoding": (text().encode("cp1252"), {"encoding": "cp1252"}),
    "title and empty rows": ("Stock, March\n\n" + text(ending="\n\n") + ",,,,,\n", {}),
    "repeated header and rows": (text() + text(), {}),
    "no header": (text(header=None), {"item_columns": HEADER}),
    "other spellings": (text(header=["Item ID", "Name", "GENRES", *HEADER[3:]]), {}),
    "renamed": (text(header=["isbn", *HEADER[1:]]), {"rename": {"ISBN": "item_id"}}),
    "decimal commas": (text(";").replace("2.5", "2,5").replace("1250.75", "1.250,75"), {}),
    "named date form": (
        text().replace("2024-03-01", "01/03/2024").replace("2024-12-31", "31/12/2024"),
        {"date_format": "%d/%m/%Y"},
    ),
    "gzip": (gzip.compress(text().encode()), {"name": "items.csv.gz"}),
    "json lines": ("\n".join(map(json.dumps, RECORDS)), {"name": "items.jsonl"}),
}


@pytest.mark.parametrize(("data", "options"), SAVED.values(), ids=SAVED)
def test_every_way_of_saving_gives_the_same_catalogue(tmp_path, data, options):
    assert read(tmp_path, data, **options)[0] == EXPECTED


def test_parquet_keeps_its_types(tmp_path):
    columns = {
        "item_id": EXPECTED["id"],
        "title": [title for (title,) in EXPECTED["title"]],
        "category": EXPECTED["category"],
        "price": EXPECTED["price"],
        "added": [datetime(2024, 3, 1), datetime(2024, 12, 31), None],
        "vector": EXPECTED["vector"],
    }
    pq.write_table(pa.table(columns), tmp_path / "items.parquet")
    ingest(tmp_path / "items.parquet", tmp_path / "out")
    assert contents(tmp_path / "out") == EXPECTED


def test_npy_vectors_follow_their_rows_past_a_dropped_one(tmp_path):
    np.save(vectors := tmp_path / "vectors.npy", [[1, 0], [2, 0], [3, 0]])
    found, _ = read(tmp_path, "item_id,title\nA,old\nB,b\nA,new\n", vectors=vectors)
    assert found == {"id": ["B", "A"], "title": [("b",), ("new",)], "vector": [[2, 0], [3, 0]]}
    with pytest.raises(InputError, match="2 rows cannot be paired with 3 vectors"):
        read(tmp_path, "item_id\nA\nB\n", vectors=vectors)


def test_every_dropped_row_is_counted_with_its_reason(tmp_path):
    (events := tmp_path / "events.csv").write_text(
        "user,item,plays\nu,A,3\nu,A,3\nu,Z,1\n,A,1\nv,B,0\nv,B,1,1\n,,\n"
    )
    _, report = read(tmp_path, "item_id,vector\nA,1\nB,2\n", interactions=events)
    assert report.files["interactions"].kept == 2
    assert report.files["interactions"].dropped == {
        "the row repeats an earlier one": 1,
        "the item is not among the items": 1,
        "no user_id": 1,
        "too many columns": 1,
        "the row is empty": 1,
    }
    assert "dropped 1: the item is not among the items, such as 'Z'" in str(report)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ("", "the file is empty"),
        ("isbn,title\n1,a\n", "--rename COLUMN=item_id"),
        ("item_id\n", "no row can be used"),
        (text().encode("cp1252"), "--encoding cp1252"),
        ("item_id,added\nA,01/02/2024\n", "'01/02/2024'.*--date-format"),
        ("item_id;price\nA;1.234\n", "--decimal"),
        ("item_id,vector\nA,1 0\nB,1\n", "'B' has 1 numbers"),
        ("item_id,vector\nA,1 nan\n", "'A' holds NaN"),
        ('item_id,title\nA,"open\nB,b\n', "--no-quotes"),
        ("sku,product_id\nA,B\n", "both 'sku' and 'product_id' could be item_id"),
        ("item_id,clicks\nA,1\n", "keeps the column name 'clicks'"),
    ],
)
def test_what_is_in_doubt_is_refused_with_its_cause_and_nothing_is_written(tmp_path, data, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, data)
    assert not (tmp_path / "out").exists()


def test_names_and_cells_that_look_like_sql_stay_text(tmp_path):
    name, cell = 'x"); drop table kept; --', "'); drop table kept; --"
    found, _ = read(tmp_path, text(header=["item_id", name], rows=[["A", cell]]), "it's [1].csv")
    assert found[name] == [(cell,)]
