"""Which items a request gets, from catalogues small enough to work out by hand."""

import numpy as np
import pytest

from slatewise import ConfigError
from slatewise.catalog import Catalog, Interactions
from slatewise.contract.context import NO_DEADLINE
from slatewise.contract.settings.retrieve import RetrieveSettings
from slatewise.retrieval import Query, Retriever, query_vector
from slatewise_tools.ingest import write_catalog

EAST = np.array([1, 0], np.float32)


@pytest.fixture(scope="module")
def fan(tmp_path_factory):
    """50 items, ever further from east. Row 30 + n was seen by 10 − n users, first at time n.

    User 0 has the vector (2, 0); the others have none.
    """
    root, angles = tmp_path_factory.mktemp("fan"), np.radians(np.arange(50))
    users, steps = np.array([(user, n) for n in range(10) for user in range(10 - n)]).T
    write_catalog(
        root,
        [f"i{row}" for row in range(50)],
        np.c_[np.cos(angles), np.sin(angles)],
        {"released": -abs(np.arange(50) - 20.1), "colour": ["red"] * 50},
        user_ids=[f"u{user}" for user in range(10)],
        user_vectors=np.r_[[[2, 0]], np.zeros((9, 2))],
        interactions=Interactions(users, 30 + steps, np.ones(len(users)), steps * 1.0),
    )
    return root


def found(root, query, allowed=None, **settings):
    retriever = Retriever(Catalog.open(root), RetrieveSettings(**settings))
    return retriever.retrieve(query._replace(k=1), allowed, NO_DEADLINE)


def served(pipeline, **request):
    return [int(each[1:]) for each in pipeline.recommend(**request).ids]


def test_scores_are_dot_products_best_first(fan):
    rows, scores, *_ = found(fan, Query(3 * EAST), candidates=4)
    assert rows.tolist() == [0, 1, 2, 3]
    assert scores == pytest.approx(3 * np.cos(np.radians([0, 1, 2, 3])))


def test_a_catalogue_of_three_gives_exactly_those_three(pipeline_of, tmp_path):
    write_catalog(tmp_path, ["i0", "i1", "i2"], [[1, 0], [-1, 0], [0, 0]])
    assert served(pipeline_of(catalog=tmp_path), vector=[1, 0], k=8) == [0, 2, 1]


def test_exclusions_do_not_starve_the_slate(pipeline_of, fan):
    pipeline = pipeline_of(catalog=fan, retrieve={"candidates": 4, "budget_ms": 2000})
    nearest = ["nowhere", *(f"i{row}" for row in range(45))]
    assert served(pipeline, vector=[1, 0], exclude=nearest, k=4) == [45, 46, 47, 48]
    assert served(pipeline, vector=[1, 0], shown=nearest, k=6) == [45, 46, 47, 48, 49]


def test_seen_items_never_return_unless_the_config_allows_it(pipeline_of, fan):
    request = {"user_id": "u0", "k": 50}
    assert served(pipeline_of(catalog=fan), **request) == [*range(30), *range(40, 50)]
    assert served(pipeline_of(catalog=fan, exclude_seen=False), **request) == [*range(50)]


@pytest.mark.parametrize(
    "request_", [{}, {"user_id": "nobody"}, {"history": ["nowhere"]}, {"vector": [0, 0]}]
)
def test_a_request_that_says_nothing_of_taste_gets_popular_items(pipeline_of, fan, request_):
    assert served(pipeline_of(catalog=fan), k=3, **request_) == [30, 31, 32]


def test_a_history_leads_to_the_items_between_its_own(pipeline_of, fan):
    assert served(pipeline_of(catalog=fan), history=["i10", "i14"], k=3) == [12, 13, 11]


def test_a_history_fades_by_half_every_five_items(tmp_path):
    write_catalog(tmp_path, "abc", [[9, 0], [0, 0], [0, 1]])
    vector = query_vector(Catalog.open(tmp_path), None, np.array([0, 1, 1, 1, -1, 2]), None)
    assert vector == pytest.approx([1 / 3, 2 / 3])


def test_like_this_item_goes_by_angle_and_a_vector_by_dot_product(pipeline_of, tmp_path):
    write_catalog(tmp_path, ["i0", "i1", "i2"], [[1, 0], [0.5, 0.1], [9, 9]])
    pipeline = pipeline_of(catalog=tmp_path)
    assert served(pipeline, item_id="i0") == [1, 2]
    assert served(pipeline, vector=[1, 0]) == [2, 0, 1]


def test_sources_share_the_candidates_by_their_ratios(fan):
    sources = {"similar": 2, "popular": 1, "new": 1}
    rows, scores, *_ = found(fan, Query(EAST), candidates=8, sources=sources, new_by="released")
    assert rows.tolist() == [0, 1, 2, 3, 20, 21, 30, 31]
    assert scores == pytest.approx(np.cos(np.radians(rows)))


def test_an_item_that_two_sources_find_stands_once_and_the_next_takes_its_place(fan):
    towards = np.array([np.cos(np.radians(30.4)), np.sin(np.radians(30.4))], np.float32)
    rows = found(fan, Query(towards), candidates=4, sources={"similar": 1, "popular": 1}).rows
    assert rows.tolist() == [30, 31, 32, 33]


def test_without_a_date_items_never_seen_are_newest_and_then_those_first_seen_last(fan):
    allowed = np.isin(np.arange(50), [5, *range(30, 40)])
    rows = found(fan, Query(EAST), allowed, candidates=3, sources={"new": 1}).rows
    assert rows.tolist() == [5, 38, 39]


@pytest.mark.parametrize("vector", [EAST, None])
def test_filters_and_exclusions_hold_for_every_source(fan, vector):
    query = Query(vector, np.array([0, 20, 30, -1]), include=np.array([30, 47, 48]), explore=True)
    sources, even = {"similar": 1, "popular": 1, "new": 1}, np.arange(50) % 2 == 0
    rows, _, held_back, _ = found(
        fan, query, even, candidates=3, sources=sources, new_by="released"
    )
    assert set(rows[:-held_back]) == {34 if vector is None else 2, 22, 32, 48}
    assert len(set(rows)) == len(rows)
    assert not set(rows) & {0, 20, 30, *range(1, 50, 2)}


def test_exploration_is_offered_unseen_items_that_differ_with_the_seed(fan):
    offers = set()
    for seed in range(40):
        query = Query(EAST, seed=seed, explore=True)
        offers.update(found(fan, query, candidates=5, explore_candidates=2).rows[5:].tolist())
    assert offers == {*range(5, 30), *range(40, 50)}


def test_nothing_eligible_gives_no_candidates(fan):
    assert not len(found(fan, Query(EAST, explore=True), np.zeros(50, bool)).rows)


def test_new_by_must_name_a_number(fan):
    with pytest.raises(ConfigError, match=r"retrieve\.new_by.*'colour'"):
        found(fan, Query(EAST), new_by="colour")
