"""The dot product of each item's vector with the user's."""

from numpy.typing import ArrayLike

from slatewise import Candidates, Context, Needs, Scorer


class Dot(Scorer):
    """score(i) = vᵢ · u, in O(n·d). An item with no vector scores 0.

    A request that has no user or query vector keeps its incoming scores.
    """

    budget_ms = 5.0

    def needs(self) -> Needs:
        return Needs(columns=(), history=False)

    def score(self, candidates: Candidates, context: Context) -> ArrayLike:
        if context.vector is None:
            return candidates.scores
        vectors = candidates.vectors
        if vectors.shape[1] != len(context.vector):
            raise ValueError(
                f"the items' vectors have {vectors.shape[1]} dimensions "
                f"and the user's has {len(context.vector)}"
            )
        return vectors @ context.vector
