"""Exploration through the whole pipeline."""

from collections import Counter

import pytest

from slatewise import Pipeline
from slatewise.contract.settings import Settings
from tests.support.frequencies import assert_frequent_as_stated

PATIENT = {"budget_ms": 5_000}


def pipeline(state=None, rules=(), first="mmr", catalog=None, retrieve=None, **params):
    steps = [{"plugin": first, **PATIENT}, {"plugin": "explore", "params": params, **PATIENT}]
    retrieve = PATIENT | (retrieve or {})
    route = {"deadline_ms": 60_000, "rules": rules, "rerank": steps, "retrieve": retrieve}
    keys = {"state": state, "catalog": catalog, "pipelines": {"default": route}}
    return Pipeline(Settings.of(keys))


def offer(*tags, new=()):
    """Candidates A, B, C… with falling scores, each tagged with the letters of its string."""
    return [
        {
            "id": (name := chr(ord("A") + at)),
            "score": 1 - at / 10,
            "vector": [1.0, at % 3],
            "attributes": {"tag": list(letters)},
            "explore_only": name in new,
        }
        for at, letters in enumerate(tags)
    ]


def share_of(tag):
    return {"type": "min_share", "attribute": "tag", "equals": tag, "share": 0.34}


@pytest.mark.parametrize(
    ("rules", "tags", "relaxed"),
    [
        ([], ["a"] * 6, ()),
        ([{"type": "cap", "attribute": "tag", "max": 1}], list("aabcbde"), ()),
        ([{"type": "cap", "attribute": "tag", "max": 1}], list("aaabaac"), ("cap:tag",)),
        ([share_of("a"), share_of("b")], ["c", "a", "b", "c", "ab", "a", "b"], ()),
    ],
)
def test_served_propensities_match_frequencies_after_diversity_and_rules(rules, tags, relaxed):
    candidates, times = offer(*tags, new="G"), 1_500
    slates, places, stated = Counter(), Counter(), {}
    with pipeline(rules=rules, share=0.5) as served:
        for seed in range(times):
            decision = served.rerank(candidates=candidates, k=3, seed=seed)
            assert set(decision.relaxed) <= set(relaxed)
            slates[key := tuple(decision.ids)] += 1
            stated[key] = decision.slate_propensity
            for place, item in enumerate(decision.items):
                places[place, item.id] += 1
                stated[place, item.id] = item.propensity

    assert len(slates) > 3
    assert sum(stated[key] for key in slates) == pytest.approx(1)
    assert_frequent_as_stated(slates + places, stated, times)


def test_propensities_stay_exact_after_a_step_that_failed(unruly):
    with pipeline(first="unruly", share=1) as served:
        decision = served.rerank(
            candidates=offer(*"aaaaaaa"), k=2, params={"unruly": {"does": "raise"}}
        )

    assert decision.degraded
    assert [item.propensity for item in decision.items] == pytest.approx([0.2, 0.2])


def test_a_seen_item_is_never_explored():
    with pipeline(share=1) as served:
        for _ in range(20):
            decision = served.rerank(candidates=offer(*"aaa", new="BC"), k=1, exclude=["B"])
            assert [(item.id, item.explored, item.propensity) for item in decision.items] == [
                ("C", True, 1)
            ]


def test_the_cap_holds_across_replicas_and_a_restart(tmp_path):
    explored = Counter()

    def serve(replica, times):
        for _ in range(times):
            decision = replica.rerank(candidates=offer(*"aaaa"), k=1)
            explored.update(item.id for item in decision.items if item.explored)
        replica.ledger.flush()
        return decision

    with (
        pipeline(tmp_path, share=1, max_per_item=5) as here,
        pipeline(tmp_path, share=1, max_per_item=5) as there,
    ):
        serve(here, 6)
        there.ledger.flush()
        serve(there, 6)
    with pipeline(tmp_path, share=1, max_per_item=5) as restarted:
        last = serve(restarted, 20)

    assert explored == {"B": 5, "C": 5, "D": 5}
    assert last.steps[-1].detail == "share 0 of 1, limited by max_per_item"
    assert not last.degraded


def test_uncertainty_learns_which_item_is_clicked():
    explored = []
    with pipeline(share=1, strategy="uncertainty") as served:
        for seed in range(300):
            decision = served.rerank(candidates=offer(*"aaaaaaaaa"), k=1, seed=seed)
            explored += decision.ids
            if decision.ids == ["H"]:
                served.feedback(slate_id=decision.slate_id, item_id="H")

    assert explored[-100:].count("H") > 80


def test_it_reaches_items_that_retrieval_would_not_find(shop):
    with Pipeline(Settings.of({"catalog": shop.parent})) as plain:
        found = set(plain.recommend(user_id="1").candidates.ids)
    with pipeline(catalog=shop.parent, share=1) as served:
        decisions = [served.recommend(user_id="1", seed=seed) for seed in range(30)]

    assert {id_ for decision in decisions for id_ in decision.ids} - found


def test_new_items_are_served_as_often_as_their_propensities_say(shop):
    times, served_at, stated = 600, Counter(), {}
    with pipeline(catalog=shop.parent, share=1, retrieve={"candidates": 5}) as served:
        for seed in range(times):
            [item] = served.recommend(user_id="1", k=1, seed=seed).items
            served_at[item.id] += 1
            stated[item.id] = item.propensity
        other = served.recommend(user_id="2", seed=0).candidates

    assert sum(stated.values()) == pytest.approx(1)
    assert_frequent_as_stated(served_at, stated, times)
    assert set(other.ids[10:]) - stated.keys()
