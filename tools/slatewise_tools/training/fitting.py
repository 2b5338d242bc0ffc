"""Weighted logistic regression on piecewise-linear curves. The problem is convex.

The unknowns are the rises of each curve's segments. Neighbouring rises are drawn together, so a
curve runs on straight where the log has no data, and all are drawn to 0, so that a signal without
evidence has no say. The score's curve may only rise.
"""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy import linalg, optimize, special

from slatewise.contract.columns import Floats, Vectors
from slatewise.contract.errors import InputError
from slatewise.contract.settings import Settings
from slatewise_plugins.autoregressive import SEGMENTS, SIGNALS, Model
from slatewise_tools.simulation.marker import caveats
from slatewise_tools.training.examples import Examples, gather

FEWEST_CLICKS = 200
# Precisions of normal priors, on the difference of neighbouring rises and on each rise.
_SMOOTHING = 200.0
_SHRINKAGE = 20.0
_FAINT = 0.1
_MOST_STEPS, _TOLERANCE = 30, 1e-4
_LOG_POSITIONS = np.log(256)


def train(
    settings: Settings, *, attributes: Sequence[str] | None = None, newest: int = 100_000
) -> Model:
    """Fit a model to the `newest` sampled slates in a config's log."""
    if settings.state is None:
        raise InputError("state: without a state folder there is no log")
    examples, attributes = gather(settings.state, attributes, newest)
    clicks = int(examples.clicked.sum())
    if clicks < FEWEST_CLICKS:
        raise InputError(
            f"the sampled slates have {clicks} clicks, and training needs {FEWEST_CLICKS};"
            " serve for longer, or raise `log.sample`"
        )
    notes = [f"Trained on {len(examples.clicked):,} impressions with {clicks:,} clicks."]
    if unweighted := int(np.isnan(examples.propensities).sum()):
        notes.append(f"{unweighted:,} of them have no propensity, and were given weight 1.")
    if examples.held_out.any() and not examples.held_out.all():
        notes.append(_check(examples))
    rises = fit(examples)[: len(SIGNALS) * SEGMENTS].reshape(-1, SEGMENTS)
    curves = np.pad(rises.cumsum(axis=1), ((0, 0), (1, 0))).round(5)
    return Model(
        attributes=attributes,
        curves=dict(zip(SIGNALS, curves.tolist(), strict=True)),
        notes=(*notes, *caveats(settings.state)),
    )


def save(model: Model, path: Path) -> None:
    """Write a new file. Releases and replays name a model by its path, so none is replaced."""
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(model.model_dump_json(indent=2) + "\n")
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def _check(examples: Examples) -> str:
    """Whether the earlier items help to predict the clicks of users that the fit has not seen."""
    full, plain = _log_loss(examples), _log_loss(examples._replace(signals=examples.signals[:, :1]))
    verdict = "help" if full < plain else "do not help"
    return (
        f"The earlier items {verdict} to predict clicks: log loss on held-out users is {full:.4f},"
        f" against {plain:.4f} from score and position alone."
    )


def _log_loss(examples: Examples) -> float:
    unseen = examples.take(examples.held_out)
    odds = log_odds(unseen, fit(examples.take(~examples.held_out)))
    losses = -special.log_expit(np.where(unseen.clicked, odds, -odds))
    return float(np.average(losses, weights=unseen.weights))


def log_odds(examples: Examples, beta: Floats) -> Floats:
    """Of a click on each example, under what `fit` returned."""
    return np.asarray(_design(examples) @ beta, np.float64)


def _design(examples: Examples) -> Vectors:
    """How far along each segment the signals and the position lie; then offsets."""
    along = np.column_stack((examples.signals, np.log(examples.positions)))
    along[:, -1] /= _LOG_POSITIONS
    ramps = (along.astype(np.float32) * SEGMENTS)[:, :, None] - np.arange(SEGMENTS, dtype=np.int8)
    ramps = ramps.clip(0, 1, out=ramps).reshape(len(along), -1)
    return np.column_stack((ramps, examples.later_page, np.ones(len(along), np.float32)))


def fit(examples: Examples) -> Floats:
    """The weight of each column of the design."""
    design, weights, signals = _design(examples), examples.weights, examples.signals.shape[1]
    # Scaled to sum to the effective sample size, which is what the priors are set against.
    weights *= weights.sum() / np.square(weights).sum()
    size, bends = design.shape[1], np.diff(np.eye(SEGMENTS), axis=0)
    prior = _FAINT * np.eye(size)
    prior[:-2, :-2] += _SMOOTHING * np.kron(np.eye(signals + 1), bends.T @ bends)
    context = np.arange(SEGMENTS, signals * SEGMENTS)
    prior[context, context] += _SHRINKAGE

    lowest = np.where(np.arange(size) < SEGMENTS, 0, -np.inf)
    beta = np.zeros(size)
    # Newton's method: each step is the bounded least-squares problem of the loss's quadratic form.
    for _ in range(_MOST_STEPS):
        chances = special.expit(design @ beta.astype(np.float32))
        slope = (weights * (chances - examples.clicked)).astype(np.float32) @ design + prior @ beta
        curvature = (design.T * (weights * chances * (1 - chances)).astype(np.float32)) @ design
        root = linalg.cholesky(curvature + prior)
        aim = linalg.solve_triangular(root, -slope, trans="T")
        step = optimize.lsq_linear(root, aim, (lowest - beta, np.inf), "bvls").x
        beta += step
        if np.abs(step).max() < _TOLERANCE:
            break
    return beta
