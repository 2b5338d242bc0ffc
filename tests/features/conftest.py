from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from slatewise.catalog import Catalog
from slatewise_tools.ingest import write_catalog
from tests.support.feast_repos import DAY, Redis, Repo

LAUNCH = datetime(2020, 1, 2, tzinfo=UTC)


def stock(repo):
    """Items 1 to 1200 but 9 and 1099, priced id + 100. Item 8 and the user `old` have expired."""
    from feast.types import Array, Bool, Float32, Float64, Int64, String, UnixTimestamp

    item, user = {"item_id": Int64}, {"user_id": String}
    fields = {"price": Float64, "in_stock": Bool, "brand": String, "tags": Array(String)}
    views = [
        repo.view("stats", item, fields),
        repo.view("dates", item, {"launched": UnixTimestamp}, ttl=timedelta(0)),
        repo.view("profile", user, {"age": Int64, "likes": Array(String)}),
    ]
    repo.service("ranking", views)
    repo.view("embeddings", item, {"embedding": Array(Float32)})

    def stats(ids):
        return {
            "item_id": ids,
            "price": [each + 100.0 for each in ids],
            "in_stock": [each % 2 == 0 for each in ids],
            "brand": [f"brand {each % 3}" for each in ids],
            "tags": [["new", "sale"][: each % 3] for each in ids],
        }

    repo.write("stats", stats([each for each in range(1, 1201) if each not in (8, 9, 1099)]))
    repo.write("stats", stats([8]), age=2 * DAY)
    repo.write("dates", {"item_id": [2], "launched": [LAUNCH]}, age=1000 * DAY)
    repo.write("profile", {"user_id": ["ann"], "age": [31], "likes": [["hats"]]})
    repo.write("profile", {"user_id": ["old"], "age": [77], "likes": [["pipes"]]}, age=2 * DAY)
    vectors = [[1.0, 0.0], [1.0, 0.0], [0.0, 1.0], [1.0, 2.0, 3.0]]
    repo.write("embeddings", {"item_id": [1, 2, 3, 4], "embedding": vectors})
    return repo


@pytest.fixture(scope="session")
def sqlite_repo(tmp_path_factory):
    return stock(Repo(tmp_path_factory.mktemp("feast")))


@pytest.fixture(scope="session")
def redis(tmp_path_factory):
    server = Redis(tmp_path_factory.mktemp("redis"))
    yield server
    server.stop()


@pytest.fixture(scope="session")
def redis_repo(tmp_path_factory, redis):
    return stock(Repo(tmp_path_factory.mktemp("feast"), redis.port))


@pytest.fixture(scope="session")
def stocked_catalog(tmp_path_factory):
    """Items 1 to 1100, in which item i has row i − 1, and a price that the store's hides."""
    root = tmp_path_factory.mktemp("catalog")
    vectors = np.random.default_rng(0).normal(size=(1100, 4))
    write_catalog(root, [str(each) for each in range(1, 1101)], vectors, {"price": [-1.0] * 1100})
    return Catalog.open(root)
