import os
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from scipy import stats

from slatewise import Pipeline
from slatewise.contract.settings.experiment import ExperimentSettings
from slatewise.pipeline.arms import assign
from tests.support.simulations import config, pipeline, step

ARMS = {"default": 6, "wide": 3, "twin": 1}
USERS = [str(number) for number in range(1, 41)]
OFFER = [{"id": f"p{number:04}", "score": 1 / number} for number in range(1, 60)]


def serving(shop, unit):
    narrow, wide = (pipeline(step("dpp", diversity=each)) for each in (0.0, 0.6))
    experiment = {"name": "e", "arms": ARMS, "unit": unit}
    return Pipeline(config(shop, experiment, default=narrow, wide=wide, twin=narrow))


@pytest.fixture(scope="module")
def by_user(shop):
    with serving(shop, "user") as served:
        yield served


def test_arms_follow_their_weights():
    experiment = ExperimentSettings(name="e", arms=ARMS)
    dealt = Counter(assign(experiment, str(user)) for user in range(20_000))
    assert stats.chisquare([dealt[arm] for arm in ARMS], [12_000, 6_000, 2_000]).pvalue > 0.01


def test_a_new_name_deals_users_afresh():
    first, second = (ExperimentSettings(name=name, arms={"a": 1, "b": 1}) for name in "12")
    kept = [assign(first, str(user)) == assign(second, str(user)) for user in range(4_000)]
    assert np.mean(kept) == pytest.approx(0.5, abs=0.03)


def test_a_user_keeps_one_arm_on_both_calls(by_user):
    seen = set()
    for user in USERS:
        calls = [by_user.recommend(user_id=user), by_user.recommend(user_id=int(user), k=3)]
        calls.append(by_user.rerank(user_id=user, candidates=OFFER))
        [(arm, served_by, name)] = {(each.arm, each.pipeline, each.experiment) for each in calls}
        assert (served_by, name) == (arm, "e")
        seen.add(arm)
    assert seen == set(ARMS)


def test_another_process_deals_the_same_arms(by_user):
    code = (
        "from slatewise.pipeline.arms import ExperimentSettings, assign;"
        f"print(*(assign(ExperimentSettings(name='e', arms={ARMS}), user) for user in {USERS}))"
    )
    other = subprocess.check_output(
        [sys.executable, "-c", code], env=os.environ | {"PYTHONHASHSEED": "123"}, text=True
    )
    assert other.split() == [by_user.recommend(user_id=user).arm for user in USERS]


@pytest.mark.parametrize(
    "fields",
    [
        {"seed": 0},
        {"params": {"dpp": {"diversity": 0.1}}},
        {"pipeline": "default"},
        {"user_id": None},
    ],
)
def test_some_requests_stay_out(by_user, fields):
    user = next(user for user in USERS if by_user.recommend(user_id=user).arm == "wide")
    for decision in (
        by_user.recommend(**{"user_id": user} | fields),
        by_user.rerank(candidates=OFFER, **{"user_id": user} | fields),
    ):
        assert (decision.experiment, decision.arm, decision.pipeline) == (None, None, "default")


def test_a_slates_summed_probability_is_how_often_it_is_served(shop):
    with serving(shop, "request") as served:
        decisions = [served.recommend(user_id="1") for _ in range(1_500)]
    slates = Counter((tuple(each.ids), each.mixture_propensity) for each in decisions)
    assert sorted(chance for _, chance in slates) == pytest.approx([0.3, 0.7])
    for (_, chance), times in slates.items():
        assert stats.binomtest(times, 1_500, chance).pvalue > 1e-6
