"""Calling a pipeline's scorer, and what stands in when it fails."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from slatewise import workers
from slatewise.contract.answers import Scores
from slatewise.contract.candidates import Candidates
from slatewise.contract.columns import Floats
from slatewise.contract.context import Context
from slatewise.contract.decision import Outcome
from slatewise.contract.settings.pipeline import PluginSettings


class Scored(NamedTuple):
    """One score for each candidate: the scorer's if the outcome is `ok`, else the incoming."""

    scores: Floats
    outcome: Outcome = "ok"
    detail: str = ""


class Scoring:
    """A pipeline's scorer, warm once built."""

    def __init__(self, settings: PluginSettings, base: Path, path: str) -> None:
        """`base` is the config's folder, and `path` the key that errors begin with."""
        self.host = workers.start("scorer", settings, base, path)
        self.budget_ms = self.host.info.budget_ms

    async def score(self, candidates: Candidates, context: Context) -> Scored:
        """Score by `context.deadline_ns`. Never raises."""
        if not len(candidates):
            return Scored(candidates.scores)
        answer = await self.host.call(candidates, context)
        if isinstance(answer.value, Scores):
            return Scored(np.asarray(answer.value.values), answer.outcome, answer.detail)
        return Scored(candidates.scores, answer.outcome, answer.detail)

    def close(self) -> None:
        """Release the scorer and its workers."""
        self.host.close()
