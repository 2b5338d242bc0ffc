"""One re-ranking step: a plugin, held to its budget, with what stands in when it fails."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from time import monotonic_ns
from typing import Any, cast
from zlib import crc32

import numpy as np

from slatewise import workers
from slatewise.contract.answers import Scores, Slate
from slatewise.contract.candidates import Candidates
from slatewise.contract.columns import Floats, Rows, missing_vectors
from slatewise.contract.context import Context
from slatewise.contract.decision import Outcome, StepReport
from slatewise.contract.errors import ConfigError
from slatewise.contract.settings.pipeline import StepSettings
from slatewise.contract.stopwatch import Stopwatch
from slatewise.reranking.ceiling import KNOB, Search
from slatewise.reranking.draft import Draft
from slatewise.reranking.orders import in_order, settled, stands

Overrides = Mapping[str, Any] | None


class Step:
    """Starts its plugin, and its fallback's, warm. `cleanup` takes over closing them."""

    def __init__(self, settings: StepSettings, base: Path, path: str, cleanup: ExitStack) -> None:
        self.settings, self.name, self.path = settings, settings.label, path
        self.host = workers.start("reranker", settings, base, path)
        cleanup.callback(self.host.close)
        self.info = self.host.info
        self.budget_ms = self.info.budget_ms
        self._stream = crc32(self.name.encode()) << 31  # each step draws from its own stream
        if settings.max_relevance_loss is not None and (
            self.info.random or KNOB not in self.info.tunables
        ):
            raise ConfigError(
                f"{path}.max_relevance_loss: needs a deterministic plugin with a tunable"
                f" `{KNOB}`, which {settings.plugin!r} is not"
            )
        self.fallback = None
        if settings.fallback:
            keys = dict(settings.fallback) | {"name": f"{self.name}.fallback"}
            self.fallback = Step(StepSettings(**keys), base, f"{path}.fallback", cleanup)

    def with_fallback(self) -> list[Step]:
        """This step, and its fallback if it has one."""
        return [self, self.fallback] if self.fallback else [self]

    def offer(self, draft: Draft, deadline_ns: int) -> tuple[Rows, Rows, Context]:
        """The incoming order, the positions that the plugin is given, and its context."""
        pool, role = self.settings.pool, self.info.role
        incoming = draft.incoming(repaired=role != "select" or pool is not None)
        offered, context = incoming[:pool], draft.context.for_step(deadline_ns, 0)
        if role == "explore":
            # Exploration swaps items; it must not pad a short slate with the reserve.
            context.k = len(draft.valid_slate().indices)
            offered = np.concatenate((offered, draft.reserve))
        return incoming, offered, context

    async def run(self, draft: Draft, overrides: Overrides, deadline_ns: int) -> list[StepReport]:
        """Move `draft` on, or leave it as it is if the plugin and its fallback both fail."""
        incoming, offered, context = self.offer(draft, deadline_ns)
        view = draft.candidates.take(offered)
        if self.info.needs.vectors and monotonic_ns() < deadline_ns:
            # Gathering is the stage's work, so it counts against the request and not the plugin.
            draft.missing_vectors = max(draft.missing_vectors, len(missing_vectors(view.vectors)))

        with Stopwatch(self.name, self.budget_ms, deadline_ns) as watch:
            if watch.span:
                watch.span.set_attributes(self._attributes(len(view)))
            context.deadline_ns = watch.deadline_ns
            context.seed = draft.context.seed ^ self._stream
            call = _Call(self, draft, view, offered, incoming, context)
            if not watch.budget_ms:
                report = watch.skipped()
            elif (ceiling := self.settings.max_relevance_loss) is None:
                report = watch.report(*await call.once(overrides))
            else:
                report = watch.report(*await call.search(ceiling, overrides))

        if self.fallback and report.outcome not in ("ok", "partial"):
            return [report, *await self.fallback.run(draft, None, deadline_ns)]
        return [report]

    def _attributes(self, candidates: int) -> dict[str, str | int]:
        return {
            "slatewise.plugin": self.settings.plugin,
            "slatewise.plugin.version": self.info.version,
            "slatewise.isolation": self.info.isolation,
            "slatewise.candidates": candidates,
        }


class _Call:
    """A step at work on one request. `view` is the draft's candidates at `offered`."""

    __slots__ = ("context", "draft", "incoming", "offered", "step", "view")

    def __init__(
        self,
        step: Step,
        draft: Draft,
        view: Candidates,
        offered: Rows,
        incoming: Rows,
        context: Context,
    ) -> None:
        self.step, self.draft, self.view = step, draft, view
        self.offered, self.incoming, self.context = offered, incoming, context

    async def once(self, overrides: Overrides) -> tuple[Outcome, str]:
        step, draft = self.step, self.draft
        answer = await step.host.call(self.view, self.context, overrides, f"params.{step.name}")
        value, random = answer.value, answer.drew or step.info.random
        if isinstance(value, Scores):
            draft.rescore(step.name, self.offered, cast("Floats", value.values), random=random)
        elif value is not None:
            random |= value.propensities is not None or value.slate_propensity is not None
            # Repair could turn another draw into this slate, even if it leaves this one alone.
            exact = step.info.keeps_rules or not self.context.rules
            slate = self._settled(value)
            draft.accept(step.name, value.indices, slate, random=random, exact=exact)
        return answer.outcome, answer.detail

    async def search(self, ceiling: float, overrides: Overrides) -> tuple[Outcome, str]:
        step, draft, context = self.step, self.draft, self.context
        overrides = {KNOB: step.settings.params.get(KNOB, 1.0), **(overrides or {})}
        reference = in_order(draft.ranked, draft.candidates, context)
        search = Search(
            draft.candidates.scores, reference, ceiling, overrides[KNOB], context.deadline_ns
        )
        drew = False
        for probe, diversity in enumerate(search):
            tried = overrides | {KNOB: diversity}
            answer = await step.host.call(self.view, context, tried, f"params.{step.name}")
            if isinstance(answer.value, Scores):
                return "invalid", "returned scores, but max_relevance_loss needs a slate"
            if answer.value is None and not probe:
                return answer.outcome, answer.detail
            drew |= answer.drew
            if answer.value is not None:
                search.offer(self._settled(answer.value))
            if answer.outcome != "ok":
                break
        draft.accept(step.name, search.best.indices, search.best, random=drew, exact=False)
        return "ok" if search.finished else "partial", f"{KNOB} {search.diversity:.3g}"

    def _settled(self, slate: Slate) -> Slate:
        slate.indices = self.offered.take(slate.indices)
        against = (self.draft.candidates, self.incoming, self.context)
        swapped = self.context.rules and self.step.info.role == "explore"
        if swapped and stands(slate, self.draft.valid_slate(), *against):
            return slate
        return settled(slate, *against)
