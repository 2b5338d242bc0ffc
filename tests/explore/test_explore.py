"""The plugin on its own: its distribution, its budget and the rules."""

import itertools
import math
from collections import Counter

import numpy as np
import pytest

from slatewise import Candidates, Context
from slatewise.contract.answers import checked
from slatewise.contract.rules import Cap, MinShare, Pin, Spacing
from slatewise.kernels import repair
from slatewise.metrics import relevance_loss
from slatewise_plugins.explore import Explore
from tests.support.frequencies import assert_frequent_as_stated

CAP = Cap(attribute="category", max=2)
SPACING = Spacing(attribute="category", gap=1)


def explore(**params):
    return Explore(Explore.Config(**params))


def falling(n, **attributes):
    return Candidates.of(np.linspace(1, 0.1, n), attributes=attributes)


def draws(plugin, candidates, context, times):
    """One context serves every call, so each goes on in the same seeded stream."""
    return [plugin.rerank(candidates, context) for _ in range(times)]


def test_a_uniform_two_of_five_has_position_probability_a_fifth_and_slate_a_twentieth():
    slate = explore(share=1).rerank(falling(7), Context(2))

    assert slate.propensities == pytest.approx([0.2, 0.2])
    assert slate.slate_propensity == pytest.approx(0.05)
    assert slate.explored.all()


def test_share_zero_changes_nothing_with_certainty():
    slate = explore(share=0).rerank(falling(7), Context(3))

    assert (slate.indices.tolist(), slate.propensities.tolist()) == ([0, 1, 2], [1, 1, 1])
    assert (slate.slate_propensity, slate.note) == (1, "")


@pytest.mark.parametrize("rules", [(), (CAP, SPACING), (Pin(item_id="1", position=2),)])
@pytest.mark.parametrize(
    "params",
    [
        {"share": 0.1},
        {"share": 0.55, "strategy": "softmax", "temperature": 1},
        {"share": 1, "strategy": "uncertainty", "temperature": 1, "protect_top": 1},
        {"share": 0.9, "max_relevance_loss": 0.3},
    ],
)
def test_propensities_match_observed_frequencies(params, rules):
    candidates = falling(
        7, category=list("abcadbd"), impressions=[0, 0, 0, 9, 0, 40, 3], clicks=[0] * 5 + [20, 1]
    )
    plugin, context, times = explore(**params), Context(3, rules=rules), 4_000
    chances = plugin.chances(candidates, context)
    seen, stated = Counter(), {}
    for slate in draws(plugin, candidates, context, times):
        seen[key := tuple(slate.indices.tolist())] += 1
        assert stated.setdefault(key, slate.slate_propensity) == slate.slate_propensity
        assert np.abs(slate.propensities - chances[[0, 1, 2], key]).max() < 1e-12

    assert_frequent_as_stated(seen, stated, times)
    # Every slate turned up, so the sums over them are exact.
    assert sum(stated.values()) == pytest.approx(1)
    summed = np.zeros((3, 7))
    for key, chance in stated.items():
        summed[[0, 1, 2], key] += chance
    assert chances == pytest.approx(summed)


def test_softmax_draws_a_set_in_proportion_to_the_product_of_its_weights():
    candidates = Candidates.of([9, 9, 4, 3, 1, 0])
    weights = dict(zip(range(2, 6), np.exp(np.array([4, 3, 1, 0]) / 4 / 0.5), strict=True))
    whole = sum(weights[a] * weights[b] for a, b in itertools.permutations(weights, 2))
    plugin = explore(share=1, strategy="softmax", temperature=0.5)

    for slate in draws(plugin, candidates, Context(2), 30):
        first, second = slate.indices
        assert slate.slate_propensity == pytest.approx(weights[first] * weights[second] / whole)


def test_uncertainty_prefers_the_clicked_to_the_unseen_to_the_ignored():
    candidates = falling(5, impressions=[0, 200, 0, 200, 5000], clicks=[0, 40, 0, 0, 50])

    _, clicked, unseen, ignored, _ = explore(strategy="uncertainty").chances(
        candidates, Context(1)
    )[0]

    assert clicked > 10 * unseen > 100 * ignored > 0


@pytest.mark.parametrize("rules", [(), (CAP, SPACING)])
@pytest.mark.parametrize("share", [0.01, 0.07, 0.25, 0.5, 1])
def test_the_expected_share_is_the_setting(share, rules):
    candidates = falling(500, category=[str(at % 23) for at in range(500)])
    plugin, context = explore(share=share), Context(10, rules=rules)

    assert plugin.chances(candidates, context)[:, 10:].sum() == pytest.approx(share * 10)
    for slate in draws(plugin, candidates, context, 50):
        assert math.floor(share * 10) - 2 * bool(rules) <= slate.explored.sum()
        assert slate.explored.sum() <= math.ceil(share * 10)
        assert slate.note == ""


@pytest.mark.parametrize("rules", [(), (CAP,)])
@pytest.mark.parametrize("strategy", ["uniform", "softmax"])
@pytest.mark.parametrize("shift", [0, -5])
def test_the_ceiling_holds_the_expected_loss_and_reports_the_shortfall(shift, strategy, rules):
    candidates = falling(40, category=[str(at % 9) for at in range(40)])
    candidates = candidates.with_scores(candidates.scores + shift)
    plugin = explore(share=0.8, strategy=strategy, max_relevance_loss=0.02 if shift else 0.1)
    context = Context(10, rules=rules)

    expected = plugin.chances(candidates, context) @ candidates.scores

    loss = relevance_loss(expected, candidates.scores[:10])
    assert loss == pytest.approx(plugin.config.max_relevance_loss)
    assert plugin.rerank(candidates, context).note.endswith("limited by max_relevance_loss")


def test_a_ceiling_of_zero_still_explores_what_costs_nothing():
    plugin = explore(share=1, max_relevance_loss=0)

    assert plugin.rerank(Candidates.of([1, 1, 1, 1]), Context(2)).explored.all()
    assert not plugin.rerank(falling(4), Context(2)).explored.any()


def test_an_item_at_its_cap_is_not_drawn():
    candidates = falling(5, explorations=[0, 0, 3, 2, 7])

    slate = explore(share=1, max_per_item=3).rerank(candidates, Context(2))

    assert slate.indices[slate.explored].tolist() == [3]
    assert slate.note == "share 0.5 of 1, limited by max_per_item"


def test_protected_positions_stay_and_the_others_make_up_the_share():
    chances = explore(share=0.5, protect_top=2).chances(falling(9), Context(4))

    assert chances.diagonal().tolist() == [1, 1, 0, 0]


@pytest.mark.parametrize(
    ("params", "n", "rules", "cause"),
    [
        ({"protect_top": 9}, 9, (), "protected and pinned positions"),
        ({}, 3, (), "too few candidates"),
        ({"strategy": "softmax"}, 2, (CAP,), "too few candidates"),
        ({}, 9, (MinShare(attribute="category", equals="a", share=1),), "the rules"),
    ],
)
def test_a_shortfall_names_its_cause(params, n, rules, cause):
    candidates = falling(n, category=list("aaabbbbbb"[:n]))

    slate = explore(share=0.5, **params).rerank(candidates, Context(3, rules=rules))

    assert slate.note == f"share 0 of 0.5, limited by {cause}"
    assert slate.slate_propensity == 1


@pytest.mark.parametrize(("n", "k"), [(0, 3), (3, 0), (0, 0)])
def test_an_empty_slate_stays_empty(n, k):
    plugin = explore(strategy="uncertainty", max_relevance_loss=0.1, max_per_item=1)

    assert len(plugin.rerank(falling(n), Context(k, rules=(CAP,))).indices) == 0


@pytest.mark.parametrize("rules", [(), (CAP,)])
def test_at_the_deadline_the_slate_goes_on_unexplored(rules):
    slate = explore(share=1).rerank(falling(50), Context(3, deadline_ns=0, rules=rules))

    assert (slate.indices.tolist(), slate.partial) == ([0, 1, 2], True)


def test_a_long_cold_draw_keeps_item_propensities_and_gives_up_the_slates():
    plugin = explore(share=1, strategy="softmax", temperature=1e-300)
    candidates, context = falling(3_000), Context(300)

    slate = checked(plugin.rerank(candidates, context), 3_000, 300)

    assert slate.explored.all()
    assert slate.slate_propensity is None
    assert plugin.chances(candidates, context).sum(axis=1) == pytest.approx(np.ones(300))


def breaches(slate, tags, shown, rules):
    """How far a slate is from each rule, by the rules' own words."""
    held = [tags[item] for item in slate]
    found = []
    for rule in rules:
        if isinstance(rule, Cap):
            uses = Counter(itertools.chain(*held))
            found.append(sum(max(n - rule.max, 0) for n in uses.values()))
        elif isinstance(rule, Spacing):
            feed = [set(labels) for labels in shown + held]
            near = [(a, b) for b in range(len(shown), len(feed)) for a in range(b)]
            found.append(sum(bool(feed[a] & feed[b]) for a, b in near if b - a <= rule.gap))
        elif isinstance(rule, MinShare):
            matches = np.cumsum([rule.equals in labels for labels in held])
            found.append(sum(max(int(rule.share * p) - n, 0) for p, n in enumerate(matches, 1)))
        else:
            place = rule.position - 1 - len(shown)
            places = [at for at, item in enumerate(slate) if str(item) == rule.item_id]
            found.append(places != ([place] if 0 <= place < len(slate) else []))
    return np.array(found)


def random_case(seed):
    rng = np.random.default_rng(seed)

    def tagged(n):
        return [list(rng.choice(list("abcdefg"), rng.integers(3), replace=False)) for _ in range(n)]

    n, k, shown = int(rng.integers(8, 30)), int(rng.integers(1, 8)), tagged(rng.integers(3))
    offered = (
        Cap(attribute="tag", max=int(rng.integers(1, 4))),
        Spacing(attribute="tag", gap=int(rng.integers(1, 3))),
        MinShare(attribute="tag", equals="a", share=0.25),
        MinShare(attribute="tag", equals="b", share=0.5),
    )
    rules = tuple(rule for rule in offered if rng.random() < 0.5) or offered[:1]
    earlier = Candidates.of(np.ones(len(shown)), attributes={"tag": shown})
    context, tags = Context(k, seed=seed, rules=rules, shown=earlier), tagged(n)
    first = repair(falling(n, tag=tags), context).indices.tolist()
    tags = [tags[item] for item in first + [item for item in range(n) if item not in first]]
    return falling(n, tag=tags), context, tags, shown


@pytest.mark.parametrize("seed", range(0, 200, 50))
def test_no_draw_breaks_a_rule_that_the_incoming_slate_kept(seed):
    explored = 0
    for case in range(seed, seed + 50):
        candidates, context, tags, shown = random_case(case)
        context.rules += (
            Pin(item_id="0", position=len(shown) + 1),
            Pin(item_id="7", position=99),
        )[: case % 3]
        before = breaches(range(context.k), tags, shown, context.rules)
        for slate in draws(explore(share=[0.3, 0.6, 1][case // 3 % 3]), candidates, context, 20):
            assert len(set(slate.indices)) == context.k
            assert (breaches(slate.indices, tags, shown, context.rules) <= before).all(), case
            explored += slate.explored.sum()
    assert explored > 1_000


def test_with_one_slot_to_explore_every_swap_that_keeps_the_rules_can_occur():
    checked_cases = 0
    for case in range(80):
        candidates, context, tags, shown = random_case(case)
        slate = list(range(context.k))
        if breaches(slate, tags, shown, context.rules).any():
            continue
        checked_cases += 1
        chances = explore(share=0.1).chances(candidates, context)
        for at, item in itertools.product(slate, range(context.k, len(tags))):
            swapped = [*slate[:at], item, *slate[at + 1 :]]
            keeps = not breaches(swapped, tags, shown, context.rules).any()
            assert (chances[at, item] > 0) == keeps, case
    assert checked_cases > 40
