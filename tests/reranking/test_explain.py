import pytest

from tests.support.pipelines import FOUR, scored, step, textbook_mmr


def reasons(pipeline, candidates, **fields):
    decision = pipeline.rerank(candidates=candidates, explain=True, **fields)
    return {item.id: item.explanation for item in decision.items}


def movers(pipeline, candidates):
    return [(item, why.moved_by) for item, why in reasons(pipeline, candidates).items()]


def test_a_pick_is_explained_by_its_rank_its_nearest_and_its_gain(pipeline_of):
    why = reasons(pipeline_of(textbook_mmr()), FOUR)
    assert (why["B"].rank_before, why["B"].moved_by, why["B"].nearest) == (2, "mmr", "A")
    assert why["B"].similarity == pytest.approx(1)
    assert why["B"].gain == pytest.approx(0.5 * 0.8 - 0.5 * 1, abs=1e-6)
    assert (why["A"].moved_by, why["A"].nearest) == (None, None)


def test_the_nearest_item_may_be_on_an_earlier_page(pipeline_of):
    assert reasons(pipeline_of(textbook_mmr()), FOUR, shown=["A"])["B"].nearest == "A"


def test_a_move_is_put_down_to_the_rule_that_caused_it(pipeline_of):
    rules = [
        {"type": "cap", "attribute": "brand", "max": 9},
        {"type": "spacing", "attribute": "kind", "gap": 1},
        {"type": "pin", "item_id": "E", "position": 4},
    ]
    pipeline = pipeline_of(step("mmr", {"diversity": 0}), rules=rules)
    assert movers(pipeline, scored(5, 4, 3, 2, 1, kind="xxyzw", brand="aaaaa")) == [
        ("A", None),
        ("C", "spacing:kind"),
        ("B", "spacing:kind"),
        ("E", "pin:E"),
        ("D", "pin:E"),
    ]


def test_a_move_is_put_down_to_a_boost(pipeline_of):
    boost = {"type": "boost", "attribute": "kind", "equals": "y", "add": 1.5}
    assert movers(pipeline_of(rules=[boost]), scored(5, 3, 2, kind="xxy")) == [
        ("A", None),
        ("C", "boost:kind"),
        ("B", "boost:kind"),
    ]


def test_without_vectors_the_nearest_item_shares_the_most_attribute_values(pipeline_of):
    items = scored(4, 3, 2, 1, kind="xyxz", brand="abcd")
    why = reasons(pipeline_of(), [item | {"vector": None} for item in items], shown=["A"])
    assert (why["C"].nearest, why["C"].similarity) == ("A", pytest.approx(0.5))
    assert why["D"].similarity == 0
