"""Business rules as the config states them. `slatewise.kernels` compiles and enforces them."""

from collections.abc import Iterable
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from slatewise.contract.candidates import Candidates
from slatewise.contract.columns import ID, Floats, Labels, Mask, Scalar, keys_of, label
from slatewise.contract.config import Config
from slatewise.contract.ids import Id

_WORDS = {"true": 1.0, "false": 0.0}


class Match(Config):
    """A test of one attribute or feature, or of `id`. An item must pass every part given.

    An item with several values passes `in` if any is listed, and `not_in` if none is. An item
    with no value passes `not_in` only.
    """

    attribute: str
    equals: Scalar | None = None
    in_: tuple[Scalar, ...] | None = Field(None, alias="in")
    not_in: tuple[Scalar, ...] | None = None
    min: float | None = None
    max: float | None = None

    @model_validator(mode="after")
    def _tests_something(self) -> Self:
        if (self.equals, self.in_, self.not_in, self.min, self.max) == (None,) * 5:
            raise ValueError("give at least one of equals, in, not_in, min and max")
        return self

    def matches(self, candidates: Candidates) -> Mask:
        """Which candidates pass."""
        passing = np.ones(len(candidates), np.bool_)
        if self.equals is not None:
            passing &= self._holds(candidates, (self.equals,))
        if self.in_ is not None:
            passing &= self._holds(candidates, self.in_)
        if self.not_in is not None:
            passing &= ~self._holds(candidates, self.not_in)
        if self.min is not None:
            passing &= candidates.numbers(self.attribute) >= self.min
        if self.max is not None:
            passing &= candidates.numbers(self.attribute) <= self.max
        return passing

    def _holds(self, candidates: Candidates, values: tuple[Scalar, ...]) -> Mask:
        if self.attribute == ID:
            return np.isin(candidates.keys, keys_of(map(label, values)))
        if self.attribute in candidates and isinstance(candidates[self.attribute], Labels):
            return candidates.labels(self.attribute).any_of(values)
        return np.isin(candidates.numbers(self.attribute), list(map(_number, values)))


class Filter(Match):
    """Only matching items are served. Never relaxed."""

    type: Literal["filter"] = "filter"


class Boost(Match):
    """Matching items are ranked as if they scored `score + (factor − 1)·|score| + add`."""

    type: Literal["boost"] = "boost"
    factor: PositiveFloat = 1.0
    add: float = 0.0


class _Relaxable(Config):
    hard: bool = False
    """Shorten the slate rather than break the rule."""


class Cap(_Relaxable):
    """At most `max` items of a page share a value of the attribute."""

    type: Literal["cap"] = "cap"
    attribute: str
    max: PositiveInt


class Spacing(_Relaxable):
    """At least `gap` other items lie between two that share a value, across pages too."""

    type: Literal["spacing"] = "spacing"
    attribute: str
    gap: NonNegativeInt = 1


class MinShare(Match, _Relaxable):
    """Of the first p items of a page, at least ⌊share · p⌋ match, for every p."""

    type: Literal["min_share"] = "min_share"
    share: float = Field(ge=0, le=1)


class Pin(_Relaxable):
    """The item, if it is eligible, stands at `position` of the whole feed, counted from 1."""

    type: Literal["pin"] = "pin"
    item_id: Id
    position: PositiveInt


Rule = Cap | Spacing | MinShare | Pin
"""A rule on the slate's make-up, which is enforced while selecting."""

AnyRule = Annotated[Filter | Boost | Rule, Field(discriminator="type")]


def name_of(rule: Filter | Boost | Rule) -> str:
    """How `relaxed` and explanations refer to a rule, such as `cap:category`."""
    return f"{rule.type}:{rule.item_id if isinstance(rule, Pin) else rule.attribute}"


def passing(filters: Iterable[Filter], candidates: Candidates) -> Mask:
    """Which candidates pass all `filters`."""
    kept = np.ones(len(candidates), np.bool_)
    for rule in filters:
        kept &= rule.matches(candidates)
    return kept


def boosted(boosts: Iterable[Boost], candidates: Candidates) -> Floats:
    """The candidates' scores after each of `boosts` in turn."""
    scores = candidates.scores
    for rule in boosts:
        with np.errstate(over="ignore"):
            raised = np.nan_to_num(scores + ((rule.factor - 1) * abs(scores) + rule.add))
        scores = np.where(rule.matches(candidates), raised, scores)
    return scores


def _number(value: Scalar) -> float:
    try:
        return float(value)
    except ValueError:
        return _WORDS.get(str(value).lower(), np.nan)
