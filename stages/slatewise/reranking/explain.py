"""Says why each item of a slate stands where it does."""

from collections.abc import Sequence
from dataclasses import replace
from math import isfinite

import numpy as np

from slatewise.contract.candidates import Candidates
from slatewise.contract.columns import Rows
from slatewise.contract.decision import Explanation
from slatewise.contract.rules import Boost, Rule, boosted, name_of
from slatewise.reranking.draft import Draft
from slatewise.reranking.nearest import nearest
from slatewise.reranking.orders import by_score, in_order, leading


def explain(given: Candidates, boosts: Sequence[Boost], draft: Draft) -> list[Explanation]:
    """Explain the finished `draft`, which came of the candidates `given` before any boost."""
    slate = draft.valid_slate().indices
    trail = _Trail(given, draft, slate)
    before = trail.places
    for done, boost in enumerate(boosts, start=1):
        trail.moved(name_of(boost), by_score(boosted(boosts[:done], given), trail.ordinary))
    for step, proposed, made in draft.moves:
        if made is None:
            trail.moved(step, proposed)
    trail.repaired()
    gains: dict[int, float] = {}
    for step, proposed, made in draft.moves:
        if made is not None:
            trail.moved(step, proposed)
            trail.repaired()
            if made.gains is not None:
                gains |= zip(made.indices.tolist(), made.gains.tolist(), strict=True)

    neighbours = nearest(draft.context.shown, given.take(slate))
    return [
        Explanation(
            int(before[place]) + 1,
            None if before[place] == place else trail.movers[place],
            *neighbours[place],
            gain if isfinite(gain := gains.get(item, np.nan)) else None,
        )
        for place, item in enumerate(slate.tolist())
    ]


class _Trail:
    """Replays the orders that a request went through, noting what last moved each served item."""

    def __init__(self, given: Candidates, draft: Draft, slate: Rows) -> None:
        self._draft, self._slate = draft, slate
        self.ordinary = np.sort(draft.ranked)
        self._order = np.concatenate((by_score(given.scores, self.ordinary), draft.reserve))
        self.places = self._places(self._order)
        self.movers: list[str | None] = [None] * len(slate)

    def moved(self, name: str, first: Rows) -> None:
        for place in self._advance(first):
            self.movers[place] = name

    def repaired(self) -> None:
        """Apply the rules. A move is put down to a rule without which the item lands elsewhere."""
        rules = self._draft.context.rules
        if not rules:
            return
        without = {
            name_of(rule): self._places(self._under([other for other in rules if other != rule]))
            for rule in rules
        }
        for place in self._advance(self._under(rules)):
            decisive = [name for name, at in without.items() if at[place] != self.places[place]]
            pins = [name for name in decisive if name == f"pin:{self._id(place)}"]
            self.movers[place] = (pins or decisive or list(without))[0]

    def _under(self, rules: Sequence[Rule]) -> Rows:
        context = replace(self._draft.context, rules=tuple(rules))
        return self._with(in_order(self._order, self._draft.candidates, context).indices)

    def _advance(self, first: Rows) -> list[int]:
        self._order, earlier = self._with(first), self.places
        self.places = self._places(self._order)
        return [int(place) for place in np.flatnonzero(self.places != earlier)]

    def _with(self, first: Rows) -> Rows:
        return leading(first, self._order, len(self._order))

    def _places(self, order: Rows) -> Rows:
        return order.argsort().take(self._slate)

    def _id(self, place: int) -> str:
        return self._draft.candidates.take(self._slate[place : place + 1]).ids[0]
