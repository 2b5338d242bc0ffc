import time
from itertools import count

import numpy as np
import pytest

from slatewise.contract.columns import keys_of
from slatewise.features import table
from slatewise.features.schema import NEVER, Batch, Schema

SCHEMA = Schema({"price": "number"}, {}, (), "")


def prices(ids):
    return Batch({"price": np.array(ids, float)}, {"price": np.full(len(ids), NEVER, np.uint32)})


def write(path, read=prices):
    table.write(read, SCHEMA, keys_of(map(str, range(1200))), path, 60, alive=lambda: None)
    return path


def read_back(path):
    return table.Table(path).gather("price", np.array([0, 500, 1199, -1]), time.time())


def test_a_sweep_outlasts_a_store_that_fails_now_and_then(tmp_path):
    calls = count()

    def flaky(ids):
        if next(calls) % 2 == 0:
            raise ConnectionError
        return prices(ids)

    np.testing.assert_array_equal(read_back(write(tmp_path / "t", flaky)), [0, 500, 1199, np.nan])


def test_a_failed_sweep_leaves_the_table_before_it(tmp_path):
    def dying(ids):
        if "1000" in ids:
            raise ConnectionError
        return prices(["1"] * len(ids))

    path = write(tmp_path / "t")
    with pytest.raises(ConnectionError):
        write(path, dying)
    np.testing.assert_array_equal(read_back(path), [0, 500, 1199, np.nan])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data.replace(b'"format":1', b'"format":2'), "has format 2, not 1"),
        (lambda data: data[:-8], "smaller"),
        (lambda data: b"", "empty"),
    ],
)
def test_a_damaged_or_newer_file_is_refused(tmp_path, damage, message):
    path = write(tmp_path / "t")
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError, match=message):
        table.Table(path)
