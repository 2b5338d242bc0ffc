"""Files of several of DuckDB's row groups, of 122,880 rows, which it may return in any order."""

import duckdb
import numpy as np

from slatewise_tools.ingest import names
from slatewise_tools.ingest.options import Reading
from slatewise_tools.ingest.reading import read_entities, read_interactions

ROWS = np.arange(260_000)


def written(path, cells):
    duckdb.sql(f"select {cells} from range({len(ROWS)}) rows(n)").write_csv(str(path))
    return path


def test_every_cell_of_a_large_file_stays_with_its_row(tmp_path):
    items = written(
        tmp_path / "items.csv",
        "n as item_id, n as price, n % 3 = 0 as sold, make_timestamp(n * 1000000) as added,"
        " 'c' || n % 7 as category, n || ' 1' as vector",
    )
    keys, vectors, columns, _ = read_entities(items, names.ITEMS, Reading())
    assert np.array_equal(keys.astype(int), ROWS)
    assert np.array_equal(columns["price"], ROWS)
    assert np.array_equal(columns["added"], ROWS)
    assert np.array_equal(columns["sold"], ROWS % 3 == 0)
    assert np.array_equal(columns["category"].codes[:, 0], ROWS % 7)
    assert np.array_equal(vectors[:, 0], ROWS)

    events = written(
        tmp_path / "events.csv", "n % 9 as user_id, n as item_id, n as weight, n as timestamp"
    )
    found, _, _ = read_interactions(events, Reading(), None, keys, keys[:0])
    assert np.array_equal(found.users, ROWS % 9)
    assert np.array_equal([found.items, found.weights, found.timestamps], [ROWS] * 3)
