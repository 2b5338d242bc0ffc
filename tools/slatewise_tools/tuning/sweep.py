"""Re-ranks every case under every setting, and measures each slate."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, field
from math import nan
from typing import NamedTuple

import numpy as np

from slatewise import Candidates, metrics
from slatewise.contract.columns import Floats
from slatewise.pipeline.snapshot import Route
from slatewise.pipeline.trial import rerouted
from slatewise.reranking.ceiling import KNOB
from slatewise.reranking.orders import in_order
from slatewise.reranking.step import Step
from slatewise.workers.waiting import run_blocking
from slatewise_tools.progress import Track
from slatewise_tools.tuning.cases import PATIENCE_MS, Case


class Measures(NamedTuple):
    """Of one slate. Its last two say how its steps ran."""

    relevance_lost: float
    intra_list_diversity: float
    category_entropy: float
    ndcg: float
    recall: float
    elapsed_ms: float = nan
    failed: float = nan


@dataclass
class Setting:
    """One way to re-rank, and what it gave."""

    steps: list[Step]
    trial: Step | None = None
    """The one of `steps` that is swept. None for the pipeline as it is."""
    diversity: float | None = None
    measured: Floats = field(init=False)
    """A row of `Measures` for each case."""
    served: list[bytes] = field(default_factory=list)
    failure: str = ""

    @property
    def measured_steps(self) -> list[Step]:
        """All but exploration, which has a price of its own and would only add noise."""
        return [step for step in self.steps if step.info.role != "explore"]

    def column(self, name: str) -> Floats:
        """One measure of every case."""
        return self.measured[:, Measures._fields.index(name)]


def sweep(
    route: Route,
    settings: Sequence[Setting],
    cases: Sequence[Case],
    category: str | None,
    track: Track,
) -> None:
    """Fill in `settings`. They take turns on each case, so a slow spell hits them all alike."""
    chains = [rerouted(route, _unhurried(each.measured_steps)).reranking for each in settings]
    for setting in settings:
        setting.measured = np.empty((len(cases), len(Measures._fields)))
    for row, case in enumerate(track(cases, f"Re-ranking under {len(settings)} settings")):
        known: dict[bytes, tuple[Measures, list[bytes]]] = {}
        reference = None
        for setting, chain in zip(settings, chains, strict=True):
            overrides = {setting.trial.name: {KNOB: setting.diversity}} if setting.trial else None
            ranked = run_blocking(chain.run(case.candidates, case.context, overrides))
            # As for `max_relevance_loss`: scores after boosts, against their order under the rules.
            scored = ranked.draft.candidates
            if reference is None:
                best = in_order(ranked.draft.ranked, scored, ranked.draft.context)
                reference = scored.scores.take(best.indices)
            if (key := ranked.positions.tobytes()) not in known:
                known[key] = _measured(scored.take(ranked.positions), reference, case, category)
            measures, served = known[key]
            failures = [step for step in ranked.steps if step.outcome != "ok"]
            elapsed_ms = sum(step.elapsed_ms for step in ranked.steps)
            setting.measured[row] = (*measures[:-2], elapsed_ms, bool(failures))
            setting.served += served
            if failures and not setting.failure:
                setting.failure = f"{failures[0].name}: {failures[0].detail}"


def _measured(
    slate: Candidates, reference: Floats, case: Case, category: str | None
) -> tuple[Measures, list[bytes]]:
    served = slate.keys.tolist()
    measures = Measures(
        metrics.relevance_loss(slate.scores, reference),
        metrics.intra_list_diversity(slate.vectors),
        metrics.category_entropy(slate.labels(category)) if category else nan,
        metrics.ndcg(served, case.liked, case.context.k),
        metrics.recall(served, case.liked),
    )
    return measures, served


def _unhurried(steps: list[Step]) -> list[Step]:
    kept = [copy(step) for step in steps]
    for step in kept:
        step.budget_ms = PATIENCE_MS
    return kept
