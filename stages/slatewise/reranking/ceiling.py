"""`max_relevance_loss`: one search over a plugin's `diversity`."""

from collections.abc import Iterator
from time import monotonic_ns

from slatewise.contract.answers import Slate
from slatewise.contract.columns import Floats
from slatewise.metrics.relevance import relevance_loss

KNOB = "diversity"
_PROBES = 8


class Search:
    """Bisects for the highest `diversity` whose slate gives up at most `ceiling` of relevance.

    Iterate for each value to try, and `offer` the settled slate that it gave. `best` always meets
    the ceiling: it starts as `reference`, the slate in score order under the same rules, and every
    later one is measured, so a loss that is not monotone in the knob costs only optimality.
    """

    def __init__(
        self, scores: Floats, reference: Slate, ceiling: float, top: float, deadline_ns: int
    ) -> None:
        self.best = reference
        self.diversity = 0.0
        """The value that gave `best`."""
        self.finished = False
        """False if the search stopped because another probe would have passed the deadline."""
        self._scores, self._reference = scores, scores.take(reference.indices)
        self._ceiling, self._deadline_ns = ceiling, deadline_ns
        self._trying = self._too_high = top

    def __iter__(self) -> Iterator[float]:
        started_ns = monotonic_ns()
        for done in range(_PROBES):
            now = monotonic_ns()
            if done and now + 2 * (now - started_ns) // done > self._deadline_ns:
                return
            yield self._trying
            if self.diversity == self._too_high:
                break
            self._trying = (self.diversity + self._too_high) / 2
        self.finished = True

    def offer(self, slate: Slate) -> None:
        """Take in the slate of the value last yielded."""
        if relevance_loss(self._scores.take(slate.indices), self._reference) <= self._ceiling:
            self.best, self.diversity = slate, self._trying
        else:
            self._too_high = self._trying
