"""The slate as it stands between steps, and what is known about its probability."""

from copy import copy
from typing import NamedTuple

import numpy as np

from slatewise.contract.answers import Slate
from slatewise.contract.candidates import Candidates
from slatewise.contract.columns import EXPLORE_ONLY, Floats, Rows
from slatewise.contract.context import Context
from slatewise.reranking.orders import NOTHING, by_score, in_order, leading


class Move(NamedTuple):
    """What one step did to the order, kept for explanations."""

    step: str
    proposed: Rows
    """The step's own order."""
    slate: Slate | None
    """The same after filling and repair; None if the step only gave new scores."""


class Draft:
    """All positions are those of the request's candidates, whose order never changes."""

    __slots__ = (
        "_ordinary",
        "candidates",
        "context",
        "missing_vectors",
        "moves",
        "propensities",
        "random",
        "ranked",
        "reserve",
        "slate",
        "slate_propensity",
    )

    def __init__(self, candidates: Candidates, context: Context) -> None:
        self.candidates, self.context = candidates, context
        self._ordinary: Rows | None = None
        self.reserve = NOTHING
        """The candidates that only exploration sees."""
        if EXPLORE_ONLY in candidates:
            held_back = candidates.numbers(EXPLORE_ONLY) == 1
            self._ordinary, self.reserve = np.flatnonzero(~held_back), np.flatnonzero(held_back)
        self.ranked = by_score(candidates.scores, self._ordinary)
        """The ordinary candidates by their current scores."""
        self.missing_vectors = 0
        self.slate: Slate | None = None
        self.moves: list[Move] = []
        self.random = False
        """Whether chance has had a part. Until it has, the two propensities are unused."""
        self.propensities: Floats | None = None
        self.slate_propensity: float | None = None

    def valid_slate(self) -> Slate:
        """The last step's slate or, before any, the score order under the rules."""
        if self.slate is None:
            return in_order(self.ranked, self.candidates, self.context)
        return self.slate

    def incoming(self, *, repaired: bool) -> Rows:
        """What the next step starts from: the slate first, the rest by score."""
        if self.slate is None and not (repaired and self.context.rules):
            return self.ranked
        return leading(self.valid_slate().indices, self.ranked, len(self.candidates))

    def rescore(self, step: str, positions: Rows, scores: Floats, *, random: bool) -> None:
        """Give later steps new scores. A slate that an earlier step made stands."""
        updated = self.candidates.scores.copy()
        updated[positions] = scores
        self.candidates = self.candidates.with_scores(updated)
        self.ranked = by_score(updated, self._ordinary)
        if self.slate is None:
            self.moves.append(Move(step, self.ranked, None))
        if random:
            self.random, self.propensities, self.slate_propensity = True, None, None

    def accept(self, step: str, proposed: Rows, slate: Slate, *, random: bool, exact: bool) -> None:
        """Adopt a step's settled slate. `exact` says whether its propensities can be believed."""
        # After one random step, other draws could have led a later step to this same slate.
        believed = exact and not self.random
        self.propensities = slate.propensities if believed else None
        self.slate_propensity = slate.slate_propensity if believed else None
        self.random |= random
        self.slate = slate
        self.moves.append(Move(step, proposed, slate))

    def fork(self) -> Draft:
        """A copy that a shadow step may change."""
        fork = copy(self)
        fork.moves = []
        return fork

    def explored(self) -> set[int]:
        """The positions that some step marked as explored."""
        return {
            position
            for _, _, slate in self.moves
            if slate is not None and slate.explored is not None
            for position in slate.indices[slate.explored].tolist()
        }
