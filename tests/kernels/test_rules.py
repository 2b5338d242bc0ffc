"""The promise of a valid slate, checked against a plain reading of each rule."""

from collections import Counter
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
import pytest

import slatewise
from slatewise import kernels
from slatewise.reranking.arguments import rules_of
from tests.support import formulas
from tests.support.formulas import letters

PLUGINS = ["mmr", "dpp", "ssd", "coverage", "calibrated", "dpp_sample"]


@dataclass
class Request:
    scores: np.ndarray
    vectors: np.ndarray
    attributes: dict
    rules: list
    shown: list
    k: int

    def rerank(self, plugin, **params):
        fields = {"attributes": self.attributes, "rules": self.rules, "shown": self.shown}
        return slatewise.rerank(
            self.scores, self.vectors, self.k, plugin, history=[0], seed=0, **fields, **params
        )

    def matches(self, rule, item):
        return rule["equals"] in self.attributes[rule["attribute"]][item]

    @property
    def eligible(self):
        filters = [rule for rule in self.rules if rule["type"] == "filter"]
        return [
            item
            for item in range(len(self.scores))
            if item not in self.shown and all(self.matches(rule, item) for rule in filters)
        ]

    def breaks(self, rule, page):
        """Whether the last item of `page` breaks the rule."""
        *before, item = page
        if rule["type"] == "pin":
            pinned, due = rule["item_id"], rule["position"] - len(self.shown)
            live = pinned in self.eligible and due >= len(page)
            return live and (item == pinned) != (len(page) == due)
        values = self.attributes[rule["attribute"]]
        if rule["type"] == "cap":
            held = Counter(value for other in before for value in values[other])
            return any(held[value] >= rule["max"] for value in values[item])
        if rule["type"] == "spacing":
            near = (self.shown + before)[::-1][: rule["gap"]]
            return any(set(values[item]) & set(values[other]) for other in near)
        if rule["type"] == "min_share":
            owed = int(Fraction(rule["share"]).limit_denominator(100) * len(page))
            return sum(self.matches(rule, other) for other in page) < owed
        return False

    def broken(self, page):
        prefixes = [page[: length + 1] for length in range(len(page))]
        return [rule for rule in self.rules if any(self.breaks(rule, each) for each in prefixes)]

    def allowed(self, picks):
        """Narrowed by hard rules first, and by caps before spacing before shares."""
        left = [item for item in self.eligible if item not in picks]
        order = ["filter", "cap", "spacing", "min_share"]
        for rule in sorted(self.rules, key=lambda r: (not r.get("hard"), order.index(r["type"]))):
            kept = [item for item in left if not self.breaks(rule, [*picks, item])]
            if rule["type"] == "min_share" and not kept:  # in arrears, a match still comes first
                kept = [item for item in left if self.matches(rule, item)]
            left = kept if kept or rule.get("hard") else left
        return np.isin(np.arange(len(self.scores)), left)


def name(rule):
    return f"{rule['type']}:{rule.get('attribute', rule.get('item_id'))}"


def request(seed, kinds):
    """Items in up to three categories, under some of `kinds` of rule, which often conflict."""
    rng = np.random.default_rng(seed)
    n = int(rng.choice([2, 8, 20, 70]))
    attributes = {
        "category": [list(rng.choice(list("abcde"), rng.integers(4), False)) for _ in range(n)],
        "brand": [[value] for value in rng.choice(list("abcdefg"), n)],
    }
    rules = []
    for kind in rng.permutation(kinds)[: rng.integers(1, len(kinds) + 1)].tolist():
        on = {"attribute": str(rng.choice(list(attributes)))}
        value = {"equals": str(rng.choice(list("abc")))}
        keys = {
            "filter": value | {"attribute": "category"},
            "cap": on | {"max": int(rng.integers(1, 5))},
            "spacing": on | {"gap": int(rng.integers(4))},
            "min_share": on | value | {"share": float(rng.choice([0.1, 0.3, 1 / 3, 0.5, 1]))},
            "pin": {"item_id": int(rng.integers(n + 1)), "position": int(rng.integers(1, 14))},
        }[kind]
        hard = {"hard": True} if kind != "filter" and rng.random() < 0.25 else {}
        rules.append({"type": kind} | keys | hard)
    shown = rng.permutation(n)[: rng.choice([0, 0, 3])].tolist()
    k = int(rng.choice([1, 5, 12]))
    return Request(rng.random(n), rng.normal(size=(n, 6)), attributes, rules, shown, k)


EVERY_KIND = ["filter", *["cap", "spacing", "min_share", "pin"] * 2]


@pytest.mark.parametrize("plugin", PLUGINS)
def test_the_slate_is_distinct_eligible_full_and_honest_about_what_gave_way(plugin):
    seen = Counter()
    for seed in range(400):
        case = request((seed, PLUGINS.index(plugin)), EVERY_KIND)
        slate = case.rerank(plugin)
        page, full = slate.indices.tolist(), min(case.k, len(case.eligible))
        assert len(set(page)) == len(page) <= full
        assert set(page) <= set(case.eligible)
        assert len(page) == full or any(rule.get("hard") for rule in case.rules)
        assert not any(rule.get("hard") for rule in case.broken(page))
        assert set(slate.relaxed) == set(map(name, case.broken(page)))
        seen["short" if len(page) < full else "relaxed" if slate.relaxed else "met"] += 1
    assert min(seen[outcome] for outcome in ("short", "relaxed", "met")) > 30


@pytest.mark.parametrize("plugin", ["mmr", "dpp"])
def test_each_pick_is_the_best_that_the_rules_allow_and_they_give_way_in_order(plugin):
    for seed in range(200):
        case = request(seed, ["filter", "cap", "cap", "spacing", "spacing", "min_share"])
        slate = case.rerank(plugin, diversity=0.4, score_scaling="none", similarity="cosine")
        gains = getattr(formulas, plugin)(case.scores, formulas.unit(case.vectors), 0.4)
        assert not formulas.departures(slate, gains, case.scores, case.shown, 1e-3, case.allowed)
        assert len(slate.indices) == case.k or not case.allowed(slate.indices.tolist()).any()


def test_repair_obeys_the_rules_from_any_order_and_leaves_its_own_answer_alone():
    for seed in range(400):
        case = request(seed, EVERY_KIND[1:])
        case.shown = []
        items = slatewise.Candidates.of(case.scores, attributes=case.attributes)
        context = slatewise.Context(case.k, rules=rules_of(case.rules))
        slate = kernels.repair(items, context, np.random.default_rng(seed).permutation(len(items)))
        page = slate.indices.tolist()
        assert set(slate.relaxed) == set(map(name, case.broken(page)))
        assert not any(rule.get("hard") for rule in case.broken(page))
        assert kernels.repair(items, context, slate.indices).indices.tolist() == page


def ruled(kinds, *rules, k=10, **fields):
    """Items A, B, C and so on in score order, with one letter of `kinds` each."""
    n = len(kinds)
    fields |= {"ids": "ABCDEFGH"[:n], "attributes": {"kind": list(kinds), "price": range(n)}}
    slate = slatewise.rerank(n - np.arange(n), None, k, diversity=0, rules=rules, **fields)
    return letters(slate), *slate.relaxed


def on_kind(kind, **keys):
    return {"type": kind, "attribute": "kind"} | keys


def pin(item, position, **keys):
    return {"type": "pin", "item_id": item, "position": position} | keys


def test_a_soft_rule_gives_way_and_a_hard_one_shortens_the_slate():
    assert ruled("xxxy", on_kind("cap", max=2)) == ("ABDC", "cap:kind")
    assert ruled("xxxy", on_kind("cap", max=2, hard=True)) == ("ABD",)


@pytest.mark.parametrize(
    ("test", "slate"),
    [
        ({"attribute": "kind", "in": ["y", "z"]}, "CD"),
        ({"attribute": "kind", "not_in": ["y"]}, "ABD"),
        ({"attribute": "kind", "equals": "w"}, ""),
        ({"attribute": "price", "min": 1, "max": 2}, "BC"),
        ({"attribute": "price", "equals": 0}, "A"),
        ({"attribute": "id", "not_in": ["B"]}, "ACD"),
    ],
)
def test_a_filter_is_never_relaxed_even_for_a_pin(test, slate):
    assert ruled("xxyz", {"type": "filter"} | test) == (slate,)
    assert sorted(ruled("xxyz", {"type": "filter"} | test, pin("B", 1))[0]) == list(slate)


def test_a_boost_raises_negative_scores_too():
    fields = {
        "attributes": {"kind": list("xy")},
        "rules": [on_kind("boost", equals="y", factor=1.6)],
    }
    assert letters(slatewise.rerank([3, 2], **fields)) == "BA"
    assert letters(slatewise.rerank([-1, -2], **fields)) == "BA"


def test_room_is_kept_for_a_pinned_item():
    assert ruled("xxyzx", on_kind("cap", max=2), pin("E", 4), k=4) == ("ACDE",)
    assert ruled("xyzx", on_kind("spacing"), pin("D", 2), k=3) == ("BDC",)


def test_two_shares_that_fall_due_together_are_both_met():
    shares = [on_kind("min_share", equals=kind, share=0.25) for kind in "yz"]
    assert ruled("xxxxyz", *shares, k=4) == ("ABEF",)


def test_spacing_and_pins_run_across_pages_and_caps_start_afresh():
    assert ruled("xxyz", on_kind("spacing", gap=2), shown=["A"]) == ("CDB",)
    assert ruled("xxyz", on_kind("cap", max=1), shown=["A"]) == ("BCD",)
    assert ruled("xxyz", pin("D", 3), shown=["A"]) == ("BDC",)
    assert ruled("xxyz", pin("A", 3), k=2) == ("BC",)
