"""The pipeline as its callers see it, embedded or inside a replica."""

import asyncio
import logging
import os
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from opentelemetry import trace

from slatewise.contract.candidates import Candidates
from slatewise.contract.context import NS_PER_MS, Context
from slatewise.contract.decision import Decision, Item
from slatewise.contract.errors import ConfigError, UnavailableError
from slatewise.contract.requests import (
    Feedback,
    FeedbackBatch,
    RecommendRequest,
    Request,
    RerankRequest,
)
from slatewise.contract.settings import Settings
from slatewise.contract.stopwatch import TRACER, milliseconds
from slatewise.decisions import Ledger
from slatewise.pipeline import arms
from slatewise.pipeline.from_caller import FromCaller
from slatewise.pipeline.from_catalog import FromCatalog
from slatewise.pipeline.gathering import Gathering
from slatewise.pipeline.live import Live
from slatewise.pipeline.snapshot import Part, Snapshot
from slatewise.pipeline.stages import Stages
from slatewise.pipeline.trial import rerouted, steps_with
from slatewise.reranking.chain import Ranked
from slatewise.reranking.explain import explain
from slatewise.reranking.shadows import ShadowReport, Shadows
from slatewise.reranking.step import Step
from slatewise.workers.waiting import finished, run_blocking

_log = logging.getLogger("slatewise")
_PREPARE_S = 120
_FEEDBACK_MS = 10_000


class Pipeline:
    """Serves a config, and follows its later releases. Safe to call from any thread or task.

    The ranking calls take a request or its fields. With `record=False` a call stays out of the
    log, the counts and the experiment; `queued_ms` is time already spent against the deadline.
    """

    def __init__(
        self,
        settings: Settings,
        *,
        stages: Stages | None = None,
        replica: bool = False,
        observers: Sequence[Callable[[Decision], None]] = (),
        on_shadow: Callable[[ShadowReport], None] | None = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        """With `stages`, retrieval and scoring run elsewhere, and only the async calls work."""
        self._stages, self._clock = stages, clock
        self._loop: asyncio.AbstractEventLoop | None = None
        self._closed = False
        with ExitStack() as cleanup:
            self.ledger = Ledger(settings.log, settings.state)
            cleanup.callback(self.ledger.close)
            part: Part = "rerank" if stages else "all"
            self._live = Live(settings, part, replica=replica, before_switch=self._prepare)
            cleanup.callback(self._live.close)
            self.ledger.settings = self.snapshot.settings.log
            self._shadows = Shadows(on_shadow)
            cleanup.callback(self._shadows.close)
            self._cleanup = cleanup.pop_all()
        self._observers = (self.ledger.record, *observers)

    @classmethod
    def from_config(cls, path: str | Path, **options: Any) -> Self:
        """Serve a config file. Raises `ConfigError` if it cannot be served."""
        return cls(Settings.load(path), **options)

    @property
    def snapshot(self) -> Snapshot:
        """The config and catalogue that a request arriving now would pin."""
        return self._live.current

    def recommend(self, request: RecommendRequest | None = None, /, **fields: Any) -> Decision:
        """Retrieve, score and re-rank items of the catalogue."""
        return run_blocking(self.arecommend(request, **fields))

    def rerank(self, request: RerankRequest | None = None, /, **fields: Any) -> Decision:
        """Re-rank the caller's own candidates."""
        return run_blocking(self.arerank(request, **fields))

    def feedback(self, events: Sequence[Feedback | Mapping[str, Any]] = (), /, **one: Any) -> int:
        """Store several events, or one given by its fields. Returns how many, once durable."""
        return run_blocking(self.afeedback(events, **one))

    async def arecommend(
        self,
        request: RecommendRequest | None = None,
        /,
        *,
        queued_ms: float = 0.0,
        record: bool = True,
        trial: Step | None = None,
        **fields: Any,
    ) -> Decision:
        """`recommend`, without blocking the event loop. A call with a `trial` is not recorded."""
        request = request or RecommendRequest.of(fields)
        record = record and not trial
        return await self._traced("recommend", FromCatalog, request, queued_ms, record, trial)

    async def arerank(
        self,
        request: RerankRequest | None = None,
        /,
        *,
        queued_ms: float = 0.0,
        record: bool = True,
        **fields: Any,
    ) -> Decision:
        """`rerank`, without blocking the event loop."""
        request = request or RerankRequest.of(fields)
        return await self._traced("rerank", FromCaller, request, queued_ms, record)

    async def afeedback(
        self, events: Sequence[Feedback | Mapping[str, Any]] = (), /, **one: Any
    ) -> int:
        """`feedback`, without blocking the event loop."""
        batch = [Feedback.of(one)] if one else FeedbackBatch.of({"events": events}).events
        stored = self.ledger.feedback(batch)
        if not await finished(stored, time.monotonic_ns() + _FEEDBACK_MS * NS_PER_MS):
            raise UnavailableError("feedback could not be stored in time; send it again")
        return stored.result()

    def close(self) -> None:
        """End the workers, and write out what the log still holds."""
        self._closed = True
        self._cleanup.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def _traced[R: Request](
        self,
        call: str,
        source: type[Gathering[R]],
        request: R,
        queued_ms: float,
        record: bool,
        trial: Step | None = None,
    ) -> Decision:
        if self._closed:
            raise UnavailableError("the pipeline is closed")
        if self._stages:
            self._loop = asyncio.get_running_loop()
        parent = trace.get_current_span()
        if parent.get_span_context().is_valid and not parent.get_span_context().trace_flags.sampled:
            return await self._decide(source, request, queued_ms, record, trial, parent)
        with TRACER.start_as_current_span(call) as span:
            return await self._decide(source, request, queued_ms, record, trial, span)

    async def _decide[R: Request](
        self,
        source: type[Gathering[R]],
        request: R,
        queued_ms: float,
        record: bool,
        trial: Step | None,
        span: trace.Span,
    ) -> Decision:
        started_ns = time.monotonic_ns() - int(queued_ms * NS_PER_MS)
        now, snapshot, entropy = self._clock(), self._live.current, os.urandom(18)
        settings = snapshot.settings
        slate_id = f"{int(now * 1000):012x}{entropy[:10].hex()}"
        seed = int.from_bytes(entropy[10:]) >> 1 if request.seed is None else request.seed
        arm = arms.arm_of(settings, request, slate_id) if record else None
        route = snapshot.routes[arm or arms.pipeline_of(settings, request)]
        if trial:
            route = rerouted(route, steps_with(route, trial))
        deadline_ms = route.settings.deadline_ms
        if request.deadline_ms is not None:
            deadline_ms = min(deadline_ms, request.deadline_ms)
        deadline_ns = started_ns + int(deadline_ms * NS_PER_MS)
        context = Context(
            request.k, deadline_ns, seed, route.reranking.rules, user_id=request.user_id
        )

        gathering = source(snapshot, route, self._stages, request, context)
        candidates = self.ledger.with_counts(await gathering.candidates())
        ranked = await route.reranking.run(candidates, context, request.params)

        slate = candidates.take(ranked.positions)
        items = _items(slate, ranked)
        if request.explain:
            reasons = explain(candidates, route.reranking.boosts, ranked.draft)
            for item, reason in zip(items, reasons, strict=True):
                item.explanation = reason
        if ranked.draft.missing_vectors:
            gathering.missing["vector"] = ranked.draft.missing_vectors
        trace_id = span.get_span_context().trace_id
        decision = Decision(
            slate_id=slate_id,
            items=items,
            slate_propensity=ranked.slate_propensity,
            relaxed=ranked.relaxed,
            steps=gathering.steps + ranked.steps,
            missing=gathering.missing,
            pipeline=route.name,
            experiment=settings.experiment.name if arm and settings.experiment else None,
            arm=arm,
            versions=snapshot.versions,
            trace_id=f"{trace_id:032x}" if trace_id else None,
            time=now,
            seed=seed,
            mixture_propensity=(
                await arms.mixture(snapshot, arm, candidates, context, ranked) if arm else None
            ),
            elapsed_ms=milliseconds(time.monotonic_ns() - started_ns),
            request=request,
            candidates=candidates,
            slate=slate,
            context=context,
        )
        if span.is_recording():
            span.set_attributes(decision.span_attributes())
        if record:
            for observer in self._observers:
                observer(decision)
            self._shadows.follow(route.name, ranked)
        return decision

    def _prepare(self, snapshot: Snapshot) -> None:
        """Let the other deployments load a release before any request pins it."""
        if self._stages and self._loop:
            loading = self._stages.prepare(snapshot.versions)
            try:
                asyncio.run_coroutine_threadsafe(loading, self._loop).result(_PREPARE_S)
            except ConfigError:
                raise
            except Exception as error:  # a stage that is down serves the old release no better
                _log.warning("switching to %s without every stage: %r", snapshot.versions, error)
        self.ledger.settings = snapshot.settings.log


def _items(slate: Candidates, ranked: Ranked) -> list[Item]:
    chances = [None] * len(slate) if ranked.propensities is None else ranked.propensities.tolist()
    return list(map(Item, slate.ids, slate.scores.tolist(), chances, ranked.explored, strict=True))
