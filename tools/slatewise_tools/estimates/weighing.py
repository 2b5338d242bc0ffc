"""The ways to weigh a logged slate by how likely the target was to show it."""

from collections.abc import Mapping
from typing import NamedTuple

import duckdb
import numpy as np

from slatewise.contract.columns import Floats, Rows
from slatewise_tools.estimates.estimators import Terms
from slatewise_tools.estimates.evidence import DeclinedError, Evidence
from slatewise_tools.estimates.logged import ClickModel, PositionBias
from slatewise_tools.estimates.policy import Policy, UnusableError, positions_of
from slatewise_tools.log import Sample

_NO_REPLAY = "not reproduced by a replay, as when a plugin or its model has changed"
_WHOLE_SLATES = (
    "Whole slates are weighed, so items may interact. It assumes that a slate does not change how"
    " its user responds to later ones."
)
_ITEMS = (
    "Each item is weighed alone, which assumes that items do not interact: a click depends on the"
    " item and its position, and not on the rest of the slate."
)


class Weighed(NamedTuple):
    """The evidence that an estimate rests on."""

    evidence: Evidence
    unit: str
    assumption: str
    shifted: Evidence | None = None
    """The same, with a fitted parameter moved by its standard error."""


def by_arm(db: duckdb.DuckDBPyConnection, arm: str, share: float) -> tuple[Weighed, Rows]:
    """Weigh every served slate, sampled or not, when the target is itself an arm.

    Where all arms agree the weight is 1. Elsewhere the draw decides, and its probability is known
    even for a degraded slate. Also returns the user of each slate.
    """
    slates = db.execute(
        """SELECT owner, len(clicked)::DOUBLE AS clicks, arm = ? AS drawn,
            coalesce(mixture_propensity > 1 - 1e-9, false) AS agreed FROM served""",
        [arm],
    ).fetchnumpy()
    owners, clicks, drawn, agreed = (np.asarray(column) for column in slates.values())
    evidence, disputed = Evidence(), np.count_nonzero(~agreed)
    chances = disputed * np.array([[share, 1 - share], [1, 0]])
    evidence.weigh(chances[0], chances[1], np.full(2, np.mean(clicks > 0)))
    weights, usual = np.where(agreed, 1, drawn / share)[:, None], float(clicks.mean())
    evidence.add(Terms.of(clicks[:, None], weights, np.full_like(weights, usual), usual))
    if fault := evidence.fault("slates", ""):
        raise DeclinedError(fault)
    return Weighed(evidence, "slates", _WHOLE_SLATES), owners


class BySlate:
    """For a log whose requests drew among `arms`, and a target that is none of them."""

    def __init__(self, arms: Mapping[Policy, float], target: Policy, model: ClickModel) -> None:
        if target.explores:
            raise DeclinedError("the log lacks support: the target explores, and the log does not")
        self._arms, self._target, self._model = arms, target, model
        self._evidence = Evidence()

    def add(self, sample: Sample, clicked: list[int]) -> None:
        """Weigh one more slate, or raise `UnusableError`."""
        recorded = sample.decision["mixture_propensity"]
        if recorded is None:
            raise UnusableError("degraded in another arm")
        chances: dict[tuple[int, ...], float] = {}
        for arm, share in self._arms.items():
            slate = tuple(arm.run(sample, sample.candidates).positions.tolist())
            chances[slate] = chances.get(slate, 0) + share
        served = tuple(positions_of(sample).tolist())
        if not np.isclose(chances.get(served, 0), recorded, atol=0):
            raise UnusableError(_NO_REPLAY)
        rescored = self._target.candidates(sample, arm)
        wanted = tuple(self._target.run(sample, rescored).positions.tolist())
        chances.setdefault(wanted, 0.0)

        slates = list(chances)
        each = self._model.predict(sample.candidates.scores, max(map(len, slates)))
        predicted = np.array([each[range(len(slate)), slate].sum() for slate in slates])
        logged = np.array(list(chances.values()))
        target = np.array([float(slate == wanted) for slate in slates])
        weights = self._evidence.weigh(logged, target, np.minimum(predicted, 1))
        at = np.array([[slates.index(served)]])
        clicks = np.full((1, 1), float(len(clicked)))
        self._evidence.add(Terms.of(clicks, weights[at], predicted[at], target @ predicted))

    def result(self) -> Weighed:
        """Raises `DeclinedError` if the evidence will not do."""
        if fault := self._evidence.fault("slates", "Add the target to the experiment as an arm."):
            raise DeclinedError(fault)
        return Weighed(self._evidence, "slates", _WHOLE_SLATES)


class ByItem:
    """For a target that differs from the logged pipeline in exploration or scores alone.

    An item is weighed by its chances at the position where it stood. Exploration never reorders
    the slate, so a target that does has no support there; an item is then weighed by the attention
    that it would get over all positions (Li et al. 2018, the position-based model).
    """

    def __init__(
        self, logged: Policy, target: Policy, model: ClickModel, bias: PositionBias | None
    ) -> None:
        self._logged, self._target, self._model, self._bias = logged, target, model, bias
        self._in_place = Evidence()
        exponents = (bias.exponent, bias.exponent + bias.error) if bias else ()
        self._anywhere = [(exponent, Evidence()) for exponent in exponents]

    def add(self, sample: Sample, clicked: list[int]) -> None:
        """Weigh one more slate, or raise `UnusableError`."""
        recorded = [item.propensity for item in sample.items]
        ranked = self._logged.run(sample, sample.candidates)
        if None in recorded:
            raise UnusableError("no propensities")
        logged, served = self._logged.chances(ranked), positions_of(sample)
        cells = np.arange(len(served)), served
        if len(logged) != len(served) or not np.allclose(logged[cells], np.array(recorded), atol=0):
            raise UnusableError(_NO_REPLAY)
        if self._target.ordering != self._logged.ordering:
            ranked = self._target.run(sample, self._target.candidates(sample, self._logged))
        target = self._target.chances(ranked)

        size = max(len(logged), len(target))
        logged, target = _lengthened(logged, size), _lengthened(target, size)
        predicted = self._model.predict(sample.candidates.scores, size)
        clicks = np.zeros((1, len(served)))
        clicks[0, clicked] = 1

        def add(evidence: Evidence, weights: Floats) -> None:
            expected = logged * weights
            totals = float((expected * predicted).sum()), float(expected.sum()) / len(served)
            evidence.add(Terms.of(clicks, weights[cells][None], predicted[cells][None], *totals))

        add(self._in_place, self._in_place.weigh(logged, target, predicted))
        expected_clicks = (logged * predicted).sum(axis=0)
        for exponent, evidence in self._anywhere:
            attention = np.arange(1.0, size + 1) ** -exponent
            had = attention @ logged
            weights = evidence.weigh(
                had, attention @ target, expected_clicks / np.where(had, had, 1)
            )
            add(evidence, np.broadcast_to(weights, logged.shape))

    def result(self) -> Weighed:
        """Raises `DeclinedError` if the evidence will not do."""
        remedy = "Explore more widely, or run an A/B test."
        fault = self._in_place.fault("items, or to positions for them,", remedy)
        if not fault:
            return Weighed(self._in_place, "impressions", _ITEMS)
        if not self._bias:
            raise DeclinedError(fault)
        (_, evidence), (_, shifted) = self._anywhere
        if fault := evidence.fault("items", remedy):
            raise DeclinedError(fault)
        assumption = (
            f"{_ITEMS} It also assumes that attention falls as position^−η; explored items put η at"
            f" {self._bias.exponent:.2f} ± {self._bias.error:.2f}, which the intervals allow for."
        )
        return Weighed(evidence, "impressions", assumption, shifted)


def _lengthened(chances: Floats, size: int) -> Floats:
    """Hard rules may have cut one slate shorter than the other."""
    return np.vstack((chances, np.zeros((size - len(chances), chances.shape[1]))))
