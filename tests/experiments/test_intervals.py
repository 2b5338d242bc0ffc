import math

import numpy as np
import pytest
from scipy import stats

from slatewise_tools.experiments.intervals import quantile, ratio, sample_ratio_p_value


def test_a_mean_has_students_interval():
    values = np.array([3.0, 1, 4, 1, 5, 9, 2, 6])
    expected = stats.ttest_1samp(values, 0)
    mean = ratio(values, np.ones(8))
    assert mean.interval() == pytest.approx((values.mean(), *expected.confidence_interval()))
    assert mean.p_value == pytest.approx(expected.pvalue)


def test_arms_with_different_users_have_welchs_error():
    values, first = np.random.default_rng(0).normal(size=50), np.arange(50) < 20
    difference = ratio(values * first, 1.0 * first) - ratio(values * ~first, 1.0 * ~first)
    expected = stats.ttest_ind(values[first], values[~first], equal_var=False)
    assert difference.value / difference.variance**0.5 == pytest.approx(expected.statistic)


def test_arms_with_the_same_users_have_the_paired_error():
    before, after = np.random.default_rng(0).normal(size=(2, 30)).cumsum(axis=0)
    difference = ratio(after, np.ones(30)) - ratio(before, np.ones(30))
    assert difference.p_value == pytest.approx(stats.ttest_rel(after, before).pvalue)


def test_a_ratio_has_the_error_of_a_bootstrap_over_users():
    rng = np.random.default_rng(0)
    shown = 10.0 * rng.geometric(0.1, 500)
    clicks = 1.0 * rng.binomial(shown.astype(int), rng.beta(1, 9, 500))
    draws = rng.integers(500, size=(4_000, 500))
    expected = (clicks[draws].sum(axis=1) / shown[draws].sum(axis=1)).std()
    assert ratio(clicks, shown).variance ** 0.5 == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize("hits", [0, 3, 500, 1_000])
def test_a_share_has_wilsons_interval(hits):
    share = ratio(1.0 * (np.arange(1_000) < hits), np.ones(1_000))
    expected = stats.binomtest(hits, 1_000).proportion_ci(method="wilson")
    assert share.share_interval()[1:] == pytest.approx(expected, rel=0.005, abs=1e-12)


def test_a_quantile_is_covered_when_a_users_requests_are_alike():
    rng, owners = np.random.default_rng(0), np.repeat(np.arange(300), 10)
    truth, covered = stats.norm.ppf(0.95) * 2**0.5, 0
    for _ in range(400):
        values = rng.normal(size=300)[owners] + rng.normal(size=3_000)
        _, low, high = quantile(values, owners, 300, 0.95).interval()
        covered += low <= truth <= high
    assert 0.92 <= covered / 400 <= 0.98


@pytest.mark.parametrize("users", [0, 1])
def test_fewer_than_two_users_give_no_interval(users):
    present = 1.0 * (np.arange(3) < users)
    statistic = ratio(present / 2, present)
    assert math.isnan(statistic.interval().low)
    assert math.isnan(statistic.share_interval().high)
    assert statistic.interval().show(".1f") == ["n/a", "0.5"][users]


def test_the_sample_ratio_check_is_pearsons():
    expected = stats.chisquare([880, 120], [900, 100]).pvalue
    found = sample_ratio_p_value(np.array([880.0, 120]), np.array([9.0, 1]))
    assert found == pytest.approx(expected)
