"""Run sampled decisions again, under the config and catalogue that served them."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import NamedTuple

from slatewise.pipeline import releases
from slatewise.reranking.chain import Reranking
from slatewise.workers.waiting import run_blocking
from slatewise_tools.log.reading import Sample

_UNHURRIED_MS = 5_000.0


class Replay(NamedTuple):
    """A decision, and what its re-ranking gives now."""

    sample: Sample
    ids: list[str]
    propensities: list[float | None]
    cut_short: bool
    """Whether the clock stopped a step part of the way, which no replay can repeat."""

    @property
    def exact(self) -> bool:
        """Whether the items, their order and their propensities are those that were served."""
        served = [(item.id, item.propensity) for item in self.sample.items]
        return served == list(zip(self.ids, self.propensities, strict=True))


def replay(state: str | Path, samples: Iterable[Sample]) -> Iterator[Replay]:
    """Re-rank each sample from its stored candidates, counts, features and seed.

    A step that failed is passed over again, and any other is given ample time.
    """
    with ExitStack() as cleanup:

        @cache
        def started(config_version: str, pipeline: str) -> Reranking:
            settings = releases.settings_of(Path(state), config_version)
            path = f"pipelines.{pipeline}"
            return Reranking(settings.pipelines[pipeline], settings.base, path, cleanup)

        for sample in samples:
            yield _replayed(sample, started(sample.versions.config, sample.pipeline))


def _replayed(sample: Sample, reranking: Reranking) -> Replay:
    logged = {step["name"]: step["outcome"] for step in sample.decision["steps"]}
    steps = [each for step in reranking.serving for each in step.with_fallback()]
    for step in steps:
        step.budget_ms = _UNHURRIED_MS if logged.get(step.name) in ("ok", "partial") else 0
    ranked = run_blocking(reranking.run(sample.candidates, sample.context, sample.request.params))
    ids = sample.candidates.take(ranked.positions).ids
    chances = [None] * len(ids) if ranked.propensities is None else ranked.propensities.tolist()
    return Replay(sample, ids, chances, any(logged.get(step.name) == "partial" for step in steps))
