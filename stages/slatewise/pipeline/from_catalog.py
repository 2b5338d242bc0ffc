"""The candidates of a `recommend` call: retrieved, given their features, and scored."""

import logging
from collections.abc import Sequence
from time import monotonic_ns, time
from zlib import crc32

import numpy as np

from slatewise.catalog import Catalog
from slatewise.contract.candidates import Candidates
from slatewise.contract.columns import EXPLORE_ONLY, Floats, Rows, Table
from slatewise.contract.context import NS_PER_MS
from slatewise.contract.decision import Outcome, Versions
from slatewise.contract.errors import RequestError
from slatewise.contract.requests import RecommendRequest
from slatewise.contract.rules import passing
from slatewise.contract.stopwatch import Stopwatch
from slatewise.pipeline.gathering import Gathering
from slatewise.pipeline.stages import RetrieveCall, ScoreCall, traceparent
from slatewise.retrieval import Query, Retrieved, query_vector
from slatewise.retrieval.queries import NO_ROWS
from slatewise.scoring import Scored, Scoring

_log = logging.getLogger("slatewise")
_FLAG = Table({EXPLORE_ONLY: np.array([0.0, 1.0])})


class FromCatalog(Gathering[RecommendRequest]):
    """If retrieval fails, popular items stand in; if scoring does, retrieval's scores."""

    _history: tuple[Rows, Floats] | None = None
    _shown: tuple[Rows, Floats] | None = None

    async def candidates(self) -> Candidates:
        catalog, route = self.snapshot.catalog, self.route
        if catalog is None:
            raise RequestError("recommend needs a `catalog` in the config; this one only re-ranks")
        query = self._query(catalog)
        rows, scores, held_back, _ = await self._retrieve(query)

        candidates = Candidates(scores, ((catalog, rows),))
        if held_back:
            flags = np.zeros(len(rows), np.int64)
            flags[-held_back:] = 1
            candidates = candidates.with_layer(_FLAG, flags)
        candidates = await self._with_features(candidates, rows)
        if route.filters_on_store:  # the retrieval replica's copy may be a moment older
            kept = np.flatnonzero(passing(route.filters, candidates))
            candidates, rows = candidates.take(kept), rows.take(kept)
        if route.scoring and not (route.by_dot and query.cosine):
            return candidates.with_scores(await self._score(route.scoring, rows, candidates.scores))
        return candidates

    def _query(self, catalog: Catalog) -> Query:
        request, context, user, route = self.request, self.context, self.user, self.route
        recent, shown = _rows(catalog, request.history), _rows(catalog, request.shown)
        history, weights = user.history, user.weights
        if len(recent):
            history = np.concatenate((history, recent))
            weights = np.concatenate((weights, np.ones(len(recent))))
        if len(history):
            self._history = history, weights
            context.history = self.snapshot.items(history, weights)
        if len(shown):
            self._shown = shown, np.ones(len(shown))
            context.shown = self.snapshot.items(*self._shown)

        item = NO_ROWS if request.item_id is None else _rows(catalog, [request.item_id])
        if len(item) and item[0] < 0:
            raise RequestError(f"item_id: {request.item_id!r} is not in the catalogue")
        if request.vector is None:
            context.vector = query_vector(catalog, user, recent, item.item() if len(item) else None)
        elif len(request.vector) == catalog.dimension:
            context.vector = np.array(request.vector, np.float32)
        else:
            raise RequestError(
                f"vector: has {len(request.vector)} dimensions,"
                f" but the catalogue's have {catalog.dimension}"
            )

        seen = history if route.settings.exclude_seen else NO_ROWS
        exclude = np.concatenate((seen, shown, item, _rows(catalog, request.exclude)))
        return Query(
            context.vector,
            exclude,
            route.pinned,
            request.k,
            self._reserve_seed() if route.explores else 0,
            cosine=bool(len(item)),
            explore=route.explores,
        )

    def _reserve_seed(self) -> int:
        """Picks the items offered to exploration. Were it random, no propensity would be exact."""
        request, vector = self.request, self.context.vector
        hour = time() // 3600 if request.seed is None else 0
        who = crc32(f"{hour} {request.user_id}".encode())
        return who if vector is None else crc32(vector.tobytes(), who)

    async def _retrieve(self, query: Query) -> Retrieved:
        with self._stopwatch("retrieve", self.route.settings.retrieve.budget_ms) as watch:
            if not watch.budget_ms:
                self.steps.append(watch.skipped())
            else:
                call = RetrieveCall(*self._envelope(watch), query)
                try:
                    stages = self.stages
                    found = await stages.retrieve(call) if stages else call.run(self.snapshot)
                except Exception as error:
                    self.steps.append(watch.report(*_failure("retrieval", error)))
                else:
                    self.steps.append(watch.report("partial" if found.partial else "ok"))
                    return found
        return self.route.retriever.fallback(query, self.route.allowed())

    async def _score(self, scoring: Scoring, rows: Rows, scores: Floats) -> Floats:
        context = self.context
        with self._stopwatch("score", scoring.budget_ms) as watch:
            if not watch.budget_ms:
                self.steps.append(watch.skipped())
                return scores
            call = ScoreCall(
                *self._envelope(watch),
                rows,
                scores,
                context.k,
                context.seed,
                context.user_id,
                context.vector,
                context.features,
                self._history if scoring.host.info.needs.history else None,
                self._shown,
            )
            try:
                scored = await (self.stages.score(call) if self.stages else call.run(self.snapshot))
            except Exception as error:
                scored = Scored(scores, *_failure("scoring", error))
            self.steps.append(watch.report(scored.outcome, scored.detail))
        return scored.scores

    def _stopwatch(self, name: str, budget_ms: float) -> Stopwatch:
        deadline_ns = self.context.deadline_ns
        if self.stages:
            # A hop may use half of the time that no step claims, but a stage that never answers
            # must leave some for re-ranking.
            budget_ms += self.route.slack_ms / 2
            reserve_ns = int(self.route.reranking_ms * NS_PER_MS)
            deadline_ns -= min(reserve_ns, max(deadline_ns - monotonic_ns(), 0) // 4)
        return Stopwatch(name, budget_ms, deadline_ns)

    def _envelope(self, watch: Stopwatch) -> tuple[Versions, str, float, str | None]:
        parent = traceparent() if self.stages and watch.span else None
        return self.snapshot.versions, self.route.name, watch.budget_ms, parent


def _rows(catalog: Catalog, ids: Sequence[str] | None) -> Rows:
    return catalog.rows_of(ids) if ids else NO_ROWS


def _failure(stage: str, error: Exception) -> tuple[Outcome, str]:
    if isinstance(error, TimeoutError):
        return "timeout", f"{stage} gave no answer in time"
    _log.error("%s failed: %r", stage, error)
    return "error", f"{stage} failed with {type(error).__name__}"
