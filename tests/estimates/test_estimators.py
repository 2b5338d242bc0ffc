import csv

import numpy as np
import pytest

from slatewise_tools.estimates.estimators import Terms, values
from slatewise_tools.estimates.evidence import Evidence
from tests.support.needs import data_set

# What Open Bandit Pipeline 0.5.7 returns for the same inputs, from InverseProbabilityWeighting,
# SelfNormalizedInverseProbabilityWeighting and DoublyRobust.
OBP = {
    "bts": [0.0020612272303041786, 0.0019814786566090745, 0.0018165967140255834],
    "random": [0.0038, 0.0038032961900313607, 0.003808165277777778],
}


@pytest.mark.parametrize("log", OBP)
def test_the_estimators_agree_with_open_bandit_pipeline(log):
    with (data_set("open-bandit") / log / "all" / "all.csv").open() as file:
        names = ("item_id", "position", "click", "propensity_score")
        rows = np.array([[float(row[name]) for name in names] for row in csv.DictReader(file)])
    shown = rows[:, 0].astype(int), rows[:, 1].astype(int) - 1
    items, positions = np.ogrid[:80, :3]
    target = 1.0 + (items + positions) % 5
    target /= target.sum(axis=0)
    model = 0.001 * (1 + items % 7) / (1 + positions)

    weights, expected = target[shown] / rows[:, 3], (target * model).sum(axis=0)[shown[1]]
    terms = Terms.of(rows[:, 2:3], weights[:, None], model[shown][:, None], expected)
    _, estimates = values(terms, np.arange(len(rows)))
    assert [each.value for each in estimates.values()] == pytest.approx(OBP[log], rel=1e-12)


def test_the_effective_sample_size_is_kishs():
    terms = Terms.of(np.zeros((2, 2)), np.array([[1.0, 1], [0, 4]]), np.zeros((2, 2)), 0)
    assert terms.effective_sample_size == pytest.approx(36 / 18)


def test_repeating_each_users_slates_does_not_narrow_the_interval():
    clicks, weights = np.random.default_rng(0).random((2, 50, 1))
    once = Terms.of(clicks, weights, 0 * clicks, 0)
    _, first = values(once, np.arange(50))
    _, second = values(Terms(*np.tile(once, 9)), np.tile(np.arange(50), 9))
    for name in first:
        assert second[name].interval() == pytest.approx(first[name].interval())


def fault(logged, target, requests):
    evidence = Evidence()
    evidence.weigh(requests * np.array(logged), requests * np.array(target), np.array(0.1))
    return evidence.fault("items", "")


def test_a_small_change_without_support_is_declined():
    assert "100% of what the target changes" in fault([1.0, 0], [0.999, 0.001], 1e6)


def test_rare_heavy_weights_are_declined_until_they_have_been_clicked_enough():
    # The target's item is shown once in 1,000 requests, and clicked one time in ten.
    assert "about 1 clicks" in fault([0.999, 0.001], [0.0, 1], 10_000)
    assert fault([0.999, 0.001], [0.0, 1], 300_000) is None
