import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from slatewise import Candidates, ConfigError, Labels, Needs
from slatewise.catalog import Catalog
from slatewise.contract.settings import Settings
from slatewise.features import Features
from slatewise.features.defaults import filled
from slatewise_tools.ingest import write_catalog


@pytest.fixture(scope="module")
def catalog(tmp_path_factory):
    root = tmp_path_factory.mktemp("catalog")
    write_catalog(
        root,
        ["a", "b", "c"],
        np.eye(3),
        {"price": [0.0, None, 3.0], "category": [["hats", "wool"], "shoes", None]},
        user_ids=["ann", "bob"],
        user_features={"age": [31, None]},
    )
    return Catalog.open(root)


def features_of(catalog, **defaults):
    return Features(Settings.of({"features": {"defaults": defaults}}).features, catalog)


def items(catalog, *rows):
    return Candidates(np.zeros(len(rows)), ((catalog, np.array(rows)),))


def test_a_missing_attribute_gets_its_default_and_is_counted_but_zero_is_a_value(catalog):
    features = features_of(catalog, item={"price": 9, "category": "other"})
    candidates, _, missing = features.complete(items(catalog, 0, 1, 2, -1), {})
    assert candidates["price"].tolist() == [0, 9, 3, 9]
    assert list(candidates["category"]) == [("hats", "wool"), ("shoes",), ("other",), ("other",)]
    assert candidates["category"].any_of(["other"]).tolist() == [False, False, True, True]
    assert missing == {"price": 2, "category": 2}


def test_defaults_follow_their_items_when_candidates_are_reordered(catalog):
    attached = features_of(catalog, item={"price": 9}).attach(items(catalog, 0, 1, 2), None)
    assert attached.take(np.array([1, 2, 1, 0]))["price"].tolist() == [9, 3, 9, 0]


def test_a_null_default_counts_the_gap_and_leaves_it(catalog):
    features = features_of(catalog, item={"price": None, "margin": None})
    candidates, _, missing = features.complete(items(catalog, 0, 1), {})
    np.testing.assert_array_equal(candidates["price"], [0, np.nan])
    assert missing == {"price": 1, "margin": 2}


def test_a_declared_attribute_that_nobody_supplies_is_its_default_throughout():
    features = features_of(None, item={"margin": 0.5, "tags": ["x", "y"]})
    candidates, _, missing = features.complete(Candidates.of([1, 2]), {})
    assert candidates["margin"].tolist() == [0.5, 0.5]
    assert list(candidates["tags"]) == [("x", "y")] * 2
    assert missing == {"margin": 2, "tags": 2}


def test_a_number_as_default_fills_a_column_of_text():
    given = Candidates.of([1, 2], attributes={"size": ["L", None]})
    candidates, _, _ = features_of(None, item={"size": 42}).complete(given, {})
    assert list(candidates["size"]) == [("L",), ("42",)]


@pytest.mark.parametrize(
    ("user", "context", "values", "missing"),
    [
        ("ann", {"hour": 0}, {"age": 31, "hour": 0}, {}),
        ("ann", {"age": None}, {"age": 31, "hour": 12}, {"request.hour": 1}),
        ("bob", None, {"age": 40, "hour": 12}, {"user.age": 1, "request.hour": 1}),
        ("bob", {"age": 7, "hour": 1, "page": "x"}, {"age": 7, "hour": 1, "page": "x"}, {}),
    ],
)
def test_the_request_wins_over_the_user_who_wins_over_defaults(
    catalog, user, context, values, missing
):
    features = features_of(catalog, user={"age": 40}, request={"hour": 12})
    completed = features.complete(items(catalog, 0), catalog.user(user).features, context)
    assert (completed.values, completed.missing) == (values, missing)


def test_needs_are_checked_against_every_source(catalog):
    features = features_of(catalog, item={"margin": None}, request={"hour": 12})
    features.check(Needs(("price", "margin", "id", "clicks"), ("age", "hour")), "here")
    with pytest.raises(ConfigError, match=r"^here: .*'prise'; did you mean 'price'"):
        features.check(Needs(("prise",)), "here")
    with pytest.raises(ConfigError, match=r"^here: .*'price'.*features\.defaults\.request"):
        features.check(Needs(features=("price",)), "here")


def test_a_service_that_knows_no_item_features_accepts_any_name():
    features_of(None).check(Needs(("anything",)), "here")
    with pytest.raises(ConfigError, match="'anything'"):
        features_of(None, item={"margin": 0}).check(Needs(("anything",)), "here")


@pytest.mark.parametrize(
    ("defaults", "message"),
    [
        ({"item": {"price": "free"}}, r"defaults\.item\.price: the feature is a number"),
        ({"user": {"age": "old"}}, r"defaults\.user\.age: the feature is a number"),
        ({"item": {"clicks": 0}}, "stage's own column"),
        ({"user": {"hour": 1}, "request": {"hour": 2}}, "both user and request"),
    ],
)
def test_a_default_that_cannot_apply_is_refused(catalog, defaults, message):
    with pytest.raises(ConfigError, match=message):
        features_of(catalog, **defaults)


texts = st.lists(st.sampled_from("abcdef"), max_size=3, unique=True)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.tuples(texts, texts), max_size=6))
def test_filling_text_takes_the_first_that_has_a_value(pairs):
    merged = filled(Labels.of([a for a, _ in pairs]), Labels.of([b for _, b in pairs]))
    assert list(merged) == [tuple(a or b) for a, b in pairs]
    assert list(merged.values) == sorted(merged.values)
