"""The names by which a scorer's config refers to features."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from slatewise import Candidates, Context, Labels, Needs

VECTOR = "vector"


@dataclass(frozen=True, slots=True)
class Input:
    """One named input of a model.

    `score` is the incoming score, `price` or `item.price` an item's feature, and `user.age` and
    `request.hour` are the same for all items. `category=shoes` is 1 where the feature holds that
    value and 0 elsewhere. `vector` and `user.vector` are as wide as the vectors.
    """

    text: str
    owner: Literal["score", "item", "request"]
    name: str
    label: str | None

    @classmethod
    def named(cls, text: str) -> Input:
        """Parse a name."""
        feature, tests, label = text.partition("=")
        prefix, _, rest = feature.partition(".")
        wanted = label if tests else None
        if text == "score":
            return cls(text, "score", text, None)
        if prefix in ("user", "request") and rest:
            return cls(text, "request", rest, wanted)
        return cls(text, "item", feature.removeprefix("item."), wanted)

    @property
    def is_vector(self) -> bool:
        """Whether the input has several numbers for each item."""
        return self.name == VECTOR

    def numbers(self, candidates: Candidates, context: Context) -> NDArray[np.float64]:
        """One number for each candidate, or one for all of them. NaN is a missing value."""
        if self.owner == "score":
            return candidates.scores
        value = self._value(candidates, context)
        is_number = isinstance(value, np.ndarray | int | float)
        if self.label is not None:
            if is_number:
                return np.asarray(value == _number(self.label), np.float64)
            return self._labels(candidates, context).any_of([self.label]).astype(np.float64)
        if not (is_number or value is None):
            raise ValueError(f"{self.text!r} is not a number; write {self.text}=VALUE to test it")
        return np.asarray(value, np.float64)

    def texts(self, candidates: Candidates, context: Context) -> list[str]:
        """The first value of each candidate, or one for all of them; "" if it is missing."""
        labels = self._labels(candidates, context)
        return [labels.values[code] if code >= 0 else "" for code in labels.codes[:, 0].tolist()]

    def vectors(self, candidates: Candidates, context: Context) -> NDArray[np.float32]:
        """One row for each candidate, or one for all of them."""
        if self.owner == "item":
            return candidates.vectors
        if context.vector is None:
            return np.zeros((1, candidates.vectors.shape[1]), np.float32)
        return context.vector[None]

    def _labels(self, candidates: Candidates, context: Context) -> Labels:
        value = self._value(candidates, context)
        return candidates.labels(self.name) if self.owner == "item" else Labels.of([value])

    def _value(self, candidates: Candidates, context: Context) -> Any:
        if self.owner == "request":
            return context.features.get(self.name)
        if self.name not in candidates:
            raise ValueError(f"no candidate has {self.name!r}; give it a default if none need to")
        return candidates[self.name]


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return {"true": 1.0, "false": 0.0}.get(text, np.nan)


def needs_of(inputs: Collection[Input]) -> Needs:
    """What a scorer over `inputs` reads."""
    features = [each for each in inputs if not each.is_vector]
    return Needs(
        columns=tuple(dict.fromkeys(each.name for each in features if each.owner == "item")),
        features=tuple(dict.fromkeys(each.name for each in features if each.owner == "request")),
        vectors=len(features) < len(inputs),
        history=False,
    )
