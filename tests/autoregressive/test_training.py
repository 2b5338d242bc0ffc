from random import Random
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import expit, logit

from slatewise import Pipeline
from slatewise.contract.errors import InputError
from slatewise_tools.commands.train import command
from slatewise_tools.log import samples
from slatewise_tools.training import train
from slatewise_tools.training.examples import Examples, gather
from slatewise_tools.training.fitting import fit, log_odds
from tests.support.simulations import config, pipeline, simulated, step


def trainers_on_top(shop, settings, folder, **behaviour):
    """Train on a log, then count the trainers in the first five, by score and by the model."""
    run, _ = simulated(settings, folder / "log", users=900, patience=0, appeal=0.6, **behaviour)
    command(run.config, folder / "model.json")
    learnt = pipeline(step("autoregressive", model=str(folder / "model.json")), candidates=300)
    with Pipeline(config(shop, default=pipeline(), learnt=learnt)) as served:
        slates = [
            [served.recommend(user_id=user, k=5, pipeline=name) for name in ("default", "learnt")]
            for user in range(1, 301)
        ]
    counts = np.array([[d.slate["category"].any_of(["trainers"]).sum() for d in p] for p in slates])
    return counts[counts[:, 0] == 5, 1]


def test_it_learns_not_to_follow_one_pair_of_trainers_with_four_more(shop, tmp_path, monkeypatch):
    # Requests that set a seed stay out of training, so the pipeline's own source is seeded.
    seeded = SimpleNamespace(urandom=Random(0).randbytes)
    monkeypatch.setattr("slatewise.pipeline.pipeline.os", seeded)
    settings = config(shop, default=pipeline(step("explore", share=0.3), candidates=300))
    tired = trainers_on_top(shop, settings, tmp_path / "tired", tiring=0.8)
    tireless = trainers_on_top(shop, settings, tmp_path / "tireless", tiring=0)
    print(np.bincount(tired), np.bincount(tireless))
    assert len(tired) > 10
    assert tired.max() < 5
    assert tired.mean() < 3 < tireless.mean()


def test_weights_undo_the_logging_policys_bias():
    # Two kinds of item look alike to the model. The log shows the better nine times as often.
    rng, n = np.random.default_rng(0), 20_000
    better = rng.random(n) < 0.9
    clicked = rng.random(n) < np.where(better, 0.5, 0.1)
    no = np.zeros(n, bool)
    examples = Examples(np.zeros((n, 5)), np.ones(n), no, clicked, np.where(better, 0.9, 0.1), no)
    assert expit(log_odds(examples, fit(examples))[0]) == pytest.approx(0.3, abs=0.015)


def test_a_known_model_is_recovered_and_the_scores_curve_never_falls():
    rng, n = np.random.default_rng(0), 60_000
    signals, no = rng.random((n, 5)), np.zeros(n, bool)
    truth = logit(0.3) + 2 * signals[:, 0] - 2 * signals[:, 1] ** 2
    examples = Examples(signals, np.ones(n), no, rng.random(n) < expit(truth), np.ones(n), no)
    assert np.abs(log_odds(examples, fit(examples)) - truth).mean() < 0.06
    assert fit(examples._replace(clicked=~examples.clicked))[:8] == pytest.approx(0, abs=1e-9)


def test_examples_carry_the_logged_propensities(shop, tmp_path):
    _, logged = simulated(config(shop, default=pipeline(step("explore", share=0.2))), tmp_path, 5)
    examples, attributes = gather(logged.state, None, 100)
    assert attributes == ("category",)
    chances = np.array([item.propensity for each in samples(logged.state) for item in each.items])
    assert examples.weights == pytest.approx(np.minimum(1 / chances, 10))

    with pytest.raises(InputError, match="training needs 200"):
        train(logged)
    with pytest.raises(InputError, match="did you mean 'brand'"):
        train(logged, attributes=["brnd"])


def test_an_existing_model_is_not_replaced(shop, tmp_path):
    (tmp_path / "model.json").write_text("live")
    with pytest.raises(InputError, match="give a new name"):
        command(shop, tmp_path / "model.json")
    assert (tmp_path / "model.json").read_text() == "live"
