"""What the selecting plugins share: their declarations, their knobs and the scaling of scores."""

from typing import Annotated, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

import slatewise
from slatewise.kernels import inner, warm_up

type Codes = NDArray[np.int32]
type Floats = NDArray[np.float64]
type Rows = NDArray[np.int64]
type Vectors = NDArray[np.float32]

Diversity = slatewise.Tunable[Annotated[float, Field(ge=0, le=1)]]
Similarity = slatewise.Tunable[Literal["cosine", "shifted"]]
Window = slatewise.Tunable[Annotated[int | None, Field(ge=1, le=1_000_000)]]


class TradeOff(slatewise.Config):
    """The parameters of every selector."""

    diversity: Diversity = 0.3
    """From 0, which is score order, to 1."""
    score_scaling: slatewise.Tunable[Literal["minmax", "none"]] = "minmax"
    """`minmax` maps each request's scores onto 0 to 1; `none` uses them as given."""


class Comparing(TradeOff):
    """The parameters of a selector that compares items."""

    compare: tuple[str, ...] = ()
    """Compare items by the values that they share of these attributes, not by their vectors."""


class Selector(slatewise.Reranker):
    """A plugin that picks by score, under the rules."""

    budget_ms = 10.0
    role = "select"
    keeps_rules = True

    def setup(self) -> None:
        warm_up(self)

    def needs(self) -> slatewise.Needs:
        named = getattr(self.config, "compare", ())
        return slatewise.Needs(columns=named or None, vectors=not named, history=False)


@inner
def weigh(scores: Floats, minmax: bool, weight: float, out: Floats) -> None:
    """Write `weight` times each score, scaled onto 0 to 1 if `minmax`. Equal scores become 1."""
    low = high = scores[0]
    for item in range(len(scores) if minmax else 0):
        low, high = min(low, scores[item]), max(high, scores[item])
    # Halves, since the whole range of two finite scores may not be finite.
    span = high / 2 - low / 2
    for item in range(len(scores)):
        scaled = (scores[item] / 2 - low / 2) / span if span > 0 else 1.0
        out[item] = weight * (scaled if minmax else scores[item])
