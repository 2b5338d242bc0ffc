"""Which pipeline answers a request."""

from hashlib import blake2b

from slatewise.contract.candidates import Candidates
from slatewise.contract.context import Context
from slatewise.contract.errors import RequestError, unknown
from slatewise.contract.requests import Request
from slatewise.contract.settings import DEFAULT_PIPELINE, Settings
from slatewise.contract.settings.experiment import ExperimentSettings
from slatewise.contract.stopwatch import TRACER
from slatewise.pipeline.snapshot import Snapshot
from slatewise.reranking.chain import Ranked


def assign(experiment: ExperimentSettings, unit: str) -> str:
    """The arm of a user or of a request: a pure function, so every replica agrees."""
    digest = blake2b(f"{experiment.name}\0{unit}".encode(), digest_size=8).digest()
    point = int.from_bytes(digest) / 2**64 * sum(experiment.arms.values())
    for arm, weight in experiment.arms.items():
        if (point := point - weight) < 0:
            return arm
    return arm


def arm_of(settings: Settings, request: Request, slate_id: str) -> str | None:
    """The request's arm, or None if it stays out of the experiment."""
    experiment = settings.experiment
    if not experiment or request.pipeline is not None or request.seed is not None or request.params:
        return None
    unit = request.user_id if experiment.unit == "user" else slate_id
    return None if unit is None else assign(experiment, unit)


def pipeline_of(settings: Settings, request: Request) -> str:
    """The pipeline of a request outside the experiment: as named, `default`, or else the first."""
    pipelines = settings.pipelines
    if request.pipeline is None:
        return DEFAULT_PIPELINE if DEFAULT_PIPELINE in pipelines else next(iter(pipelines))
    if request.pipeline not in pipelines:
        raise RequestError(f"pipeline: {unknown('pipeline', request.pipeline, pipelines)}")
    return request.pipeline


async def mixture(
    snapshot: Snapshot, arm: str, candidates: Candidates, context: Context, served: Ranked
) -> float | None:
    """The summed weight of the arms that give the `served` slate, if arms are drawn by request.

    None if any arm's answer depended on its time or on chance, since the sum is then not exact.
    """
    experiment = snapshot.settings.experiment
    if not experiment or experiment.unit != "request":
        return None
    agreeing = 0.0
    for name, weight in experiment.arms.items():
        ranked = served
        if name != arm:
            with TRACER.start_as_current_span(f"arm {name}"):
                ranked = await snapshot.routes[name].reranking.run(candidates, context)
        if ranked.draft.random or any(step.outcome != "ok" for step in ranked.steps):
            return None
        agreeing += weight * (ranked.positions.tolist() == served.positions.tolist())
    return agreeing / sum(experiment.arms.values())
