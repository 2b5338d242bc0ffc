"""What is read from Feast and what is refused, with no process in between."""

from datetime import UTC, datetime

import numpy as np
import pytest

from slatewise import ConfigError
from slatewise.contract.settings import Settings
from tests.support.feast_repos import Repo as Definitions


def opened(repo, **keys):
    from slatewise.features.repo import Repo

    return Repo(Settings.of({"features": {"feast": {"repo": repo.folder, **keys}}}).features.feast)


@pytest.fixture(scope="module", params=["sqlite_repo", "redis_repo"])
def repo(request):
    return request.getfixturevalue(request.param)


def test_a_service_is_split_into_item_and_user_features_by_join_key(repo):
    schema = opened(repo, service="ranking").schema
    assert schema.items == {
        "price": "number",
        "in_stock": "number",
        "launched": "number",
        "brand": "text",
        "tags": "text",
    }
    assert schema.users == {"age": "number", "likes": "text"}


def test_values_equal_feasts_own_online_read(repo):
    ids = [2, *range(10, 509)]
    names = ["price", "in_stock", "brand", "tags"]
    theirs = repo.store.get_online_features([f"stats:{n}" for n in names], {"item_id": ids})
    theirs, ours = theirs.to_dict(), opened(repo, service="ranking").items(list(map(str, ids)))
    assert ours.values["price"].tolist() == theirs["price"]
    assert ours.values["in_stock"].tolist() == theirs["in_stock"]
    assert ours.values["brand"].tolist() == [(each,) for each in theirs["brand"]]
    assert ours.values["tags"].tolist() == [tuple(each or ()) for each in theirs["tags"]]
    assert ours.values["launched"][0] == datetime(2020, 1, 2, tzinfo=UTC).timestamp()


def test_an_id_that_no_integer_key_is_written_as_is_missing(repo):
    ids = ["7", "007", "+7", "7.0", "٧", "7\n", "x' OR 1=1 --", "9" * 19, "9" * 200]
    prices = opened(repo, features=["stats:price"]).items(ids).values["price"]
    np.testing.assert_array_equal(prices, [107] + [np.nan] * 8)
    assert np.isnan(opened(repo, features=["stats:price"]).items(["x"]).values["price"]).all()


def test_a_user_who_is_unknown_or_past_the_ttl_has_no_values(repo):
    reader = opened(repo, service="ranking")
    assert reader.user("ann") == {"age": 31, "likes": ["hats"]}
    assert reader.user("old") == reader.user("nobody") == {"age": None, "likes": None}


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    from feast.types import Array, Bytes, Float32, Float64, Int64, String

    repo, item = Definitions(tmp_path_factory.mktemp("feast")), {"item_id": Int64}
    repo.view("one", item, {"price": Float64, "clicks": Int64, "photo": Bytes, "e": Array(Float32)})
    two = repo.view("two", item, {"price": Float64})
    repo.view("pairs", item | {"user_id": String}, {"affinity": Float64})
    repo.service("remapped", [two.with_join_key_map({"item_id": "other_id"})])
    repo.write("two", {"item_id": [1, 2, 3], "price": [np.inf, None, 0.0]})
    return repo


def test_a_value_that_is_not_finite_is_missing(awkward):
    prices = opened(awkward, features=["two:price"]).items(["1", "2", "3"]).values["price"]
    np.testing.assert_array_equal(prices, [np.nan, np.nan, 0])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"service": "remaped"}, "did you mean 'remapped'"),
        ({"service": "remapped"}, "remaps the join key"),
        ({"features": ["tow:price"]}, "did you mean 'two'"),
        ({"features": ["two:prise"]}, "did you mean 'price'"),
        ({"features": ["price"]}, r"features\.feast\.features\[0\]"),
        ({"features": ["one:price", "two:price"]}, "two views have a feature called 'price'"),
        ({"features": ["one:clicks"]}, "stage's own column"),
        ({"features": ["one:photo"]}, "BYTES"),
        ({"features": ["one:e"]}, "only `vector`"),
        ({"vector": "two:price"}, "not an item's list of floats"),
        ({"features": ["pairs:affinity"]}, "neither item_key"),
        ({"features": ["two:price"], "item_key": "sku"}, r"keyed by item_id.*item_key \(sku\)"),
        ({"features": ["two:price"], "refresh_s": 200}, "at least twice refresh_s"),
        ({}, "give service, features or vector"),
    ],
)
def test_what_cannot_be_served_is_refused_by_name(awkward, keys, message):
    with pytest.raises(ConfigError, match=message):
        opened(awkward, **keys)
