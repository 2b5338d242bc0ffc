"""A pipeline's re-ranking steps, run in order."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from slatewise import kernels
from slatewise.contract.candidates import NO_ITEMS, Candidates
from slatewise.contract.columns import Floats, Rows
from slatewise.contract.context import Context
from slatewise.contract.decision import StepReport
from slatewise.contract.errors import RequestError, unknown
from slatewise.contract.rules import Boost, Rule, boosted
from slatewise.contract.settings.pipeline import PipelineSettings
from slatewise.reranking.draft import Draft
from slatewise.reranking.nearest import nearest
from slatewise.reranking.step import Step

Params = Mapping[str, Mapping[str, Any]]


class Ranked(NamedTuple):
    """The slate that the steps arrived at."""

    positions: Rows
    """Positions in the candidates, in slate order."""
    propensities: Floats | None
    slate_propensity: float | None
    explored: list[bool]
    relaxed: tuple[str, ...]
    steps: list[StepReport]
    draft: Draft
    shadows: list[tuple[Step, Draft]]
    """The shadow steps, which have yet to run, each with the draft that it would have met."""


class Reranking:
    """Starts the steps of the pipeline at config key `path`. `cleanup` takes over closing them."""

    def __init__(
        self, settings: PipelineSettings, base: Path, path: str, cleanup: ExitStack
    ) -> None:
        self.boosts = [rule for rule in settings.rules if isinstance(rule, Boost)]
        self.rules = tuple(rule for rule in settings.rules if isinstance(rule, Rule))
        self.steps = [
            Step(step, base, f"{path}.rerank[{number}]", cleanup)
            for number, step in enumerate(settings.rerank)
        ]
        self.serving = [step for step in self.steps if not step.settings.shadow]
        """The steps that make the slate."""
        self.budgets = {
            each.name: each.budget_ms for step in self.serving for each in step.with_fallback()
        }
        kernels.warm_up()
        nearest(NO_ITEMS, NO_ITEMS)  # so that the first explanation compiles nothing

    async def run(
        self, candidates: Candidates, context: Context, overrides: Params | None = None
    ) -> Ranked:
        """Re-rank eligible `candidates`, in any order, under this pipeline's rules.

        `context` carries the request's own deadline and seed; each step derives its own.
        """
        overrides = overrides or {}
        for name in overrides:
            if name not in (names := [step.name for step in self.serving]):
                raise RequestError(f"params: {unknown('step', name, names)}")
        if context.rules is not self.rules:
            context = replace(context, rules=self.rules)
        if self.boosts:
            candidates = candidates.with_scores(boosted(self.boosts, candidates))

        draft, reports, shadows = Draft(candidates, context), [], []
        for step in self.steps:
            if step.settings.shadow:
                shadows.append((step, draft.fork()))
            else:
                reports += await step.run(draft, overrides.get(step.name), context.deadline_ns)

        slate, explored = draft.valid_slate(), draft.explored()
        return Ranked(
            slate.indices,
            draft.propensities if draft.random else np.ones(len(slate.indices)),
            draft.slate_propensity if draft.random else 1.0,
            [position in explored for position in slate.indices.tolist()],
            slate.relaxed,
            reports,
            draft,
            shadows,
        )
