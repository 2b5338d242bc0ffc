"""Retrieval and scoring as calls, which run in this process or in another deployment alike.

A call carries row numbers, the versions that give them meaning, and the time left. It carries no
item vectors, which every replica maps for itself, and no clock readings.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from time import monotonic_ns
from typing import Literal, NamedTuple, Protocol

from opentelemetry import trace
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from slatewise.contract.candidates import NO_ITEMS
from slatewise.contract.columns import Floats, Rows, Value, Vectors
from slatewise.contract.context import NO_DEADLINE, NS_PER_MS, Context
from slatewise.contract.decision import Versions
from slatewise.contract.settings import Settings
from slatewise.contract.stopwatch import TRACER
from slatewise.pipeline.live import Live
from slatewise.pipeline.snapshot import Snapshot
from slatewise.retrieval import Query, Retrieved
from slatewise.scoring import Scored
from slatewise.workers.waiting import finished

_W3C = TraceContextTextMapPropagator()


class RetrieveCall(NamedTuple):
    """Find the candidates of one request."""

    versions: Versions
    pipeline: str
    time_left_ms: float
    traceparent: str | None
    """Set if the request is sampled and the call leaves the process."""
    query: Query

    def run(self, snapshot: Snapshot) -> Retrieved:
        route = snapshot.routes[self.pipeline]
        deadline_ns = _deadline(self.time_left_ms, route.settings.retrieve.budget_ms)
        return route.retriever.retrieve(self.query, route.allowed(), deadline_ns)


class ScoreCall(NamedTuple):
    """Score the candidates of one request. The rest is what the scorer's context is made of."""

    versions: Versions
    pipeline: str
    time_left_ms: float
    traceparent: str | None
    rows: Rows
    scores: Floats
    k: int
    seed: int
    user_id: str | None
    vector: Vectors | None
    features: Mapping[str, Value]
    history: tuple[Rows, Floats] | None
    """Rows and weights, if the scorer reads them."""
    shown: tuple[Rows, Floats] | None

    async def run(self, snapshot: Snapshot) -> Scored:
        scoring = snapshot.routes[self.pipeline].scoring
        assert scoring is not None
        context = Context(
            self.k,
            _deadline(self.time_left_ms, scoring.budget_ms),
            self.seed,
            shown=snapshot.items(*self.shown) if self.shown else NO_ITEMS,
            history=snapshot.items(*self.history) if self.history else NO_ITEMS,
            user_id=self.user_id,
            vector=self.vector,
            features=self.features,
        )
        return await scoring.score(snapshot.items(self.rows, self.scores), context)


class Stages(Protocol):
    """Stages in other processes. A call raises `TimeoutError` once its `time_left_ms` is up."""

    async def retrieve(self, call: RetrieveCall) -> Retrieved:
        """Run the call in a retrieval replica."""

    async def score(self, call: ScoreCall) -> Scored:
        """Run the call in a scoring replica."""

    async def prepare(self, versions: Versions) -> None:
        """Return once the replicas hold `versions`; raise `ConfigError` if they cannot."""


class StageHost:
    """Answers the calls of one stage, inside its replica, under whichever versions they pin."""

    def __init__(self, settings: Settings, stage: Literal["retrieve", "score"]) -> None:
        self._live = Live(settings, stage, replica=True)

    @property
    def snapshot(self) -> Snapshot:
        """The newest release that this replica holds."""
        return self._live.current

    async def retrieve(self, call: RetrieveCall) -> Retrieved:
        with _continuing(call.traceparent, "retrieval replica"):
            return call.run(await self._snapshot(call.versions, _deadline(call.time_left_ms)))

    async def score(self, call: ScoreCall) -> Scored:
        with _continuing(call.traceparent, "scoring replica"):
            return await call.run(await self._snapshot(call.versions, _deadline(call.time_left_ms)))

    async def prepare(self, versions: Versions) -> None:
        await self._snapshot(versions, NO_DEADLINE)

    def close(self) -> None:
        self._live.close()

    async def _snapshot(self, versions: Versions, deadline_ns: int) -> Snapshot:
        if (current := self._live.current).versions == versions:
            return current
        if not await finished(built := self._live.load(versions), deadline_ns):
            raise TimeoutError(f"{versions} is still loading")
        return built.result()


def traceparent() -> str | None:
    """The current span, in the form that a call carries."""
    carrier: dict[str, str] = {}
    _W3C.inject(carrier)
    return carrier.get("traceparent")


@contextmanager
def _continuing(parent: str | None, name: str) -> Iterator[None]:
    if parent is None:
        yield
        return
    context = _W3C.extract({"traceparent": parent})
    with TRACER.start_as_current_span(name, context, trace.SpanKind.SERVER):
        yield


def _deadline(*limits_ms: float) -> int:
    return monotonic_ns() + int(min(limits_ms) * NS_PER_MS)
