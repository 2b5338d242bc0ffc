"""The candidates of a `rerank` call: the caller's own, completed from what is stored."""

from collections.abc import Sequence

import numpy as np

from slatewise.contract.candidates import Candidates
from slatewise.contract.columns import ID, Floats, Mask, Rows, Table, keys_of
from slatewise.contract.requests import RerankRequest
from slatewise.contract.rules import passing
from slatewise.contract.stopwatch import Stopwatch
from slatewise.pipeline.gathering import Gathering
from slatewise.pipeline.offer import Offer
from slatewise.retrieval import query_vector
from slatewise.retrieval.queries import NO_ROWS
from slatewise.scoring import Scoring


class FromCaller(Gathering[RerankRequest]):
    """Everything runs in this process, so the call makes no hop in either topology."""

    async def candidates(self) -> Candidates:
        offer, route = Offer.of(self.request), self.route
        self._describe_user(offer)
        candidates, rows = self._stored(offer.ids, offer.scores)
        candidates = await self._with_features(candidates, rows, offer)
        eligible = self._eligible(offer.ids, candidates, rows)
        if not eligible.all():
            candidates = candidates.take(np.flatnonzero(eligible))
        if route.scoring and not route.by_dot:
            return candidates.with_scores(await self._score(route.scoring, candidates))
        return candidates

    def _stored(self, ids: Sequence[str], scores: Floats) -> tuple[Candidates, Rows | None]:
        catalog, keys = self.snapshot.catalog, keys_of(ids)
        own = Table({ID: keys}), np.arange(len(ids))
        if catalog is None:
            return Candidates(scores, (own,)), None
        rows = catalog.rows(keys)
        return Candidates(scores, (own, (catalog, rows))), rows

    def _describe_user(self, offer: Offer) -> None:
        snapshot, request, context, user = self.snapshot, self.request, self.context, self.user
        recent = NO_ROWS
        if len(user.history):
            context.history = snapshot.items(user.history, user.weights)
        if request.history:
            ids = context.history.ids + request.history
            weights = np.concatenate((user.weights, np.ones(len(request.history))))
            context.history, rows = self._described(ids, weights, offer)
            recent = NO_ROWS if rows is None else rows[len(user.history) :]
        if request.shown:
            context.shown, _ = self._described(request.shown, np.ones(len(request.shown)), offer)
        if snapshot.catalog is not None:
            context.vector = query_vector(snapshot.catalog, user, recent, None)

    def _described(
        self, ids: Sequence[str], weights: Floats, offer: Offer
    ) -> tuple[Candidates, Rows | None]:
        """Items that will not be served, with what the store and the call's candidates say."""
        items, rows = self._stored(ids, weights)
        return offer.about(ids).over(self.snapshot.features.attach(items, rows)), rows

    def _eligible(self, ids: Sequence[str], candidates: Candidates, rows: Rows | None) -> Mask:
        request, catalog = self.request, self.snapshot.catalog
        eligible = passing(self.route.filters, candidates)
        barred = {*(request.exclude or ()), *(request.shown or ())}
        if self.route.settings.exclude_seen:
            barred.update(request.history or ())
            if rows is not None and len(self.user.history):
                eligible &= ~np.isin(rows, self.user.history)
        if barred:
            eligible &= np.array([item not in barred for item in ids], np.bool_)
        if rows is not None and catalog is not None and catalog.blocked is not None:
            eligible &= ~(catalog.blocked.take(rows) & (rows >= 0))
        return eligible

    async def _score(self, scoring: Scoring, candidates: Candidates) -> Floats:
        context = self.context
        with Stopwatch("score", scoring.budget_ms, context.deadline_ns) as watch:
            if not watch.budget_ms:
                self.steps.append(watch.skipped())
                return candidates.scores
            own = context.for_step(watch.deadline_ns, context.seed)
            scored = await scoring.score(candidates, own)
            self.steps.append(watch.report(scored.outcome, scored.detail))
        return scored.scores
