"""Runs shadow steps behind the response, and measures them against the served slate."""

import logging
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from functools import partial
from threading import Semaphore
from typing import NamedTuple

from slatewise.contract.columns import Rows
from slatewise.contract.context import NO_DEADLINE
from slatewise.contract.decision import StepReport
from slatewise.contract.stopwatch import TRACER
from slatewise.metrics.relevance import relevance_loss
from slatewise.reranking.chain import Ranked
from slatewise.reranking.draft import Draft
from slatewise.reranking.step import Step
from slatewise.workers.waiting import run_blocking

_MOST_WAITING = 8
_log = logging.getLogger("slatewise")


class ShadowReport(NamedTuple):
    """How a shadow step did on one request. The measures are None if it gave no answer."""

    pipeline: str
    step: StepReport
    overlap: float | None = None
    """The share of the served items that its slate holds too."""
    relevance_loss: float | None = None
    """The share of the served slate's relevance that its slate gives up; negative for a gain."""


class Shadows:
    """One background thread. When it falls behind, shadow steps are skipped, never queued up."""

    def __init__(self, observer: Callable[[ShadowReport], None] | None) -> None:
        self._observer = observer or (lambda _: None)
        self._thread = ThreadPoolExecutor(1, "slatewise-shadow")
        self._room = Semaphore(_MOST_WAITING)

    def follow(self, pipeline: str, ranked: Ranked) -> None:
        """Start the shadow steps of a request, under its trace."""
        for step, draft in ranked.shadows:
            if self._room.acquire(blocking=False):
                work = partial(self._measure, pipeline, step, draft, ranked.positions)
                done = self._thread.submit(copy_context().run, work)
                done.add_done_callback(self._ended)
            else:
                skipped = StepReport(step.name, step.budget_ms, 0.0, "skipped", "fell behind")
                self._observer(ShadowReport(pipeline, skipped))

    def close(self) -> None:
        """Wait for the steps that have been started."""
        self._thread.shutdown()

    def _ended(self, done: Future[None]) -> None:
        self._room.release()
        if error := done.exception():
            _log.error("a shadow step could not be measured", exc_info=error)

    def _measure(self, pipeline: str, step: Step, draft: Draft, served: Rows) -> None:
        scores = draft.candidates.scores
        with TRACER.start_as_current_span(f"shadow {step.name}") as span:
            first, *_ = run_blocking(step.run(draft, None, NO_DEADLINE))
            report = ShadowReport(pipeline, first)
            if first.outcome in ("ok", "partial") and len(served):
                own = draft.valid_slate().indices
                overlap = len(set(own.tolist()) & set(served.tolist())) / len(served)
                loss = relevance_loss(scores[own], scores[served])
                span.set_attribute("slatewise.overlap", overlap)
                span.set_attribute("slatewise.relevance_loss", loss)
                report = ShadowReport(pipeline, first, overlap, loss)
        self._observer(report)
