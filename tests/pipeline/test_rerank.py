"""The caller's own candidates: how they are read, completed and refused."""

import numpy as np
import pytest

from slatewise import RequestError
from tests.support.pipelines import FOUR, letters, scored, step, textbook_mmr


def packed(**changes):
    vectors = np.array([each["vector"] for each in FOUR], "<f4").tobytes()
    return {"ids": list("ABCD"), "scores": [0.9, 0.8, 0.6, 0.5], "vectors": vectors} | changes


def test_the_packed_form_gives_the_same_slate(pipeline_of):
    assert letters(pipeline_of(textbook_mmr()).rerank(packed=packed())) == "ACDB"


def test_an_item_without_a_vector_is_served_and_counted(pipeline_of):
    candidates = [FOUR[0], FOUR[1], {"id": "C", "score": 0.6}, FOUR[3]]
    decision = pipeline_of(textbook_mmr()).rerank(candidates=candidates)
    assert (letters(decision), decision.missing) == ("ACDB", {"vector": 1})


@pytest.mark.parametrize("fields", [{"candidates": []}, {"candidates": FOUR, "k": 0}])
def test_nothing_to_return_is_an_empty_slate(pipeline_of, fields):
    decision = pipeline_of(textbook_mmr(), step("explore")).rerank(explain=True, **fields)
    assert (decision.items, decision.degraded) == ([], False)


def test_ids_are_text_and_an_integer_is_its_digits(pipeline_of):
    candidates = [{"id": "007", "score": 3}, {"id": 7, "score": 2}, {"id": "é7", "score": 1}]
    assert pipeline_of().rerank(candidates=candidates, exclude=[7]).ids == ["007", "é7"]


@pytest.mark.parametrize("field", ["exclude", "shown", "history"])
def test_excluded_shown_and_seen_items_never_return(pipeline_of, field):
    assert letters(pipeline_of().rerank(candidates=FOUR, **{field: ["A", "C", "?"]})) == "BD"


def test_a_pipeline_may_let_seen_items_return(pipeline_of):
    assert letters(pipeline_of(exclude_seen=False).rerank(candidates=FOUR, history=["A"])) == "ABCD"


def test_page_two_does_not_resemble_page_one(pipeline_of):
    assert letters(pipeline_of(textbook_mmr()).rerank(candidates=FOUR, shown=["A"])) == "CDB"


@pytest.mark.parametrize(
    ("test", "slate"),
    [
        ({"attribute": "tags", "in": ["x"]}, "AB"),
        ({"attribute": "tags", "not_in": ["y"]}, "AD"),
        ({"attribute": "price", "min": 0, "max": 5}, "AB"),
        ({"attribute": "price", "equals": 0}, "A"),
        ({"attribute": "sale", "equals": True}, "BC"),
        ({"attribute": "id", "not_in": ["A"]}, "BCD"),
        ({"attribute": "absent", "equals": 1}, ""),
    ],
)
def test_a_filter_is_never_relaxed(pipeline_of, test, slate):
    candidates = scored(
        *(4, 3, 2, 1),
        tags=["x", ["x", "y"], ["y"], None],
        price=[0, 5, 9.5, None],
        sale=[False, True, True, None],
    )
    pipeline = pipeline_of(rules=[{"type": "filter", **test}])
    assert letters(pipeline.rerank(candidates=candidates)) == slate


def test_the_catalogue_supplies_what_the_caller_leaves_out(pipeline_of, shop):
    # p0001 and p0002 are one pair of trainers in two colours; p0200 is a jacket.
    candidates = [
        {"id": "p0001", "score": 0.9},
        {"id": "p0002", "score": 0.8, "attributes": {"category": "sale"}},
        {"id": "p0200", "score": 0.7},
        {"id": "unknown", "score": 0.0},
    ]
    decision = pipeline_of(textbook_mmr(), catalog=shop.parent).rerank(candidates=candidates)
    assert decision.ids == ["p0001", "p0200", "unknown", "p0002"]
    assert list(decision.slate["category"]) == [("trainers",), ("jackets",), (), ("sale",)]
    assert [item.score for item in decision.items] == [0.9, 0.7, 0.0, 0.8]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({}, "give either candidates or packed"),
        ({"candidates": [*FOUR, FOUR[1]]}, "the id 'B' is given more than once"),
        ({"candidates": [{"id": "A", "score": np.nan}]}, r"candidates\[0\].score.*'A'"),
        ({"candidates": [*FOUR, {"id": "E", "score": 1, "vector": [1]}]}, "'E' has 1 dimensions"),
        ({"candidates": scored(1, clicks=[5])}, "'clicks' is reserved"),
        ({"packed": packed(scores=[1])}, "packed.scores: 1 values for 4 ids"),
        ({"packed": packed(scores=[1, np.inf, 1, 1])}, r"packed.scores\[1\].*'B'"),
        ({"packed": packed(vectors=b"123")}, "3 bytes are not 4 rows"),
        ({"packed": packed(vectors=np.float32([0, 0, np.nan, 0]).tobytes())}, "'C' has a NaN"),
        ({"candidates": FOUR, "k": -1}, "^k: "),
        ({"candidates": FOUR, "pipeline": "defualt"}, "did you mean 'default'"),
        ({"candidates": FOUR, "exlude": []}, "did you mean 'exclude'"),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(pipeline_of, fields, message):
    with pytest.raises(RequestError, match=message):
        pipeline_of().rerank(**fields)
