import numpy as np
import pytest

from slatewise import Candidates, ConfigError, Context, Needs
from slatewise.contract.settings.pipeline import PluginSettings
from slatewise.scoring import Scoring
from slatewise.workers.waiting import run_blocking

ITEMS = Candidates.of(
    [0.5, 0.25, 0.125],
    [[1, 2], [0, 0], [-1, 1]],
    attributes={"price": [10, None, 0], "category": [["hats", "sale"], "shoes", None]},
)


@pytest.fixture
def scoring(tmp_path):
    started = []

    def start(plugin, **params):
        settings = PluginSettings(plugin=plugin, params=params, budget_ms=10_000)
        started.append(Scoring(settings, tmp_path, "pipelines.default.score"))
        return started[-1]

    yield start
    for each in started:
        each.close()


def score(scoring, items=ITEMS, **context):
    return run_blocking(scoring.score(items, Context(3, **context)))


def test_dot_is_the_product_with_the_users_vector(scoring):
    scored = score(scoring("dot"), vector=np.float32([3, 4]))
    assert (scored.scores.tolist(), scored.outcome) == ([11, 0, 1], "ok")


def test_dot_keeps_the_incoming_scores_when_there_is_no_vector(scoring):
    assert score(scoring("dot")).scores.tolist() == [0.5, 0.25, 0.125]


def test_linear_sums_weighted_features_of_every_owner(scoring):
    weights = {"score": 8, "item.price": -1, "category=sale": 100, "user.age": 2}
    linear = scoring("linear", weights=weights | {"request.device=tv": 1000}, bias=0.5)
    scored = score(linear, features={"age": 3, "device": "tv"})
    assert scored.scores.tolist() == [4 - 10 + 100 + 1006.5, 2 + 1006.5, 1 + 1006.5]
    assert score(linear).scores.tolist() == [4 - 10 + 100 + 0.5, 2.5, 1.5]
    assert linear.host.info.needs == Needs(("price", "category"), ("age", "device"), False, False)


def test_a_number_can_be_tested_for_a_value(scoring):
    linear = scoring("linear", weights={"price=0.0": 1, "user.member=true": 10})
    for member in (True, 1.0):
        assert score(linear, features={"member": member}).scores.tolist() == [10, 10, 11]


@pytest.mark.parametrize(
    ("weights", "outcome", "logged"),
    [
        ({"category": 1}, "error", "write category=VALUE"),
        ({"user.age": 1}, "error", "write user.age=VALUE"),
        ({"margin": 1}, "error", "no candidate has 'margin'"),
        ({"price": 1e308}, "invalid", "infinite"),
    ],
)
@pytest.mark.filterwarnings("ignore:overflow")
def test_a_failed_scorer_leaves_the_incoming_scores(scoring, weights, outcome, logged, caplog):
    scored = score(scoring("linear", weights=weights), features={"age": "old"})
    assert (scored.scores.tolist(), scored.outcome) == ([0.5, 0.25, 0.125], outcome)
    assert logged in caplog.text + scored.detail


def test_no_candidates_need_no_call(scoring):
    scored = score(scoring("linear", weights={"price": 1}), Candidates.of([]))
    assert (len(scored.scores), scored.outcome) == (0, "ok")


@pytest.mark.parametrize("weights", [{}, {"user.vector": 1}, {"price": "nan"}])
def test_unusable_weights_stop_the_start(scoring, weights):
    with pytest.raises(ConfigError, match=r"^pipelines\.default\.score.*weights"):
        scoring("linear", weights=weights)
