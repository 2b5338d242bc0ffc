"""A weighted sum of features."""

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field, field_validator

import slatewise
from slatewise import Candidates, Context, Needs, Scorer
from slatewise_plugins.scorers.inputs import Input, needs_of


class Linear(Scorer):
    """score(i) = bias + Σ weight(f) · f(i). A value that is missing adds nothing."""

    budget_ms = 5.0

    class Config(slatewise.Config):
        weights: dict[str, float] = Field(min_length=1)
        """The weight of each input, such as `score`, `price` or `category=shoes`."""
        bias: float = 0.0

        @field_validator("weights")
        @classmethod
        def _weighs_numbers(cls, weights: dict[str, float]) -> dict[str, float]:
            for name in weights:
                if Input.named(name).is_vector:
                    raise ValueError(f"{name!r} is not one number, so it cannot have a weight")
            return weights

    config: Config

    def setup(self) -> None:
        self._weights = {Input.named(name): weight for name, weight in self.config.weights.items()}

    def needs(self) -> Needs:
        return needs_of(self._weights)

    def score(self, candidates: Candidates, context: Context) -> ArrayLike:
        terms = np.empty((len(self._weights), len(candidates)))
        for row, each in enumerate(self._weights):
            terms[row] = each.numbers(candidates, context)
        terms[np.isnan(terms)] = 0.0
        # Summed row by row: BLAS rounds by position, which would break ties between equal items.
        terms *= np.fromiter(self._weights.values(), np.float64)[:, None]
        return np.asarray(terms.sum(axis=0) + self.config.bias)
