"""The first half of a request: from its fields to eligible, scored candidates."""

from abc import ABC, abstractmethod
from collections.abc import Mapping

import numpy as np

from slatewise.catalog import User
from slatewise.contract.candidates import Candidates
from slatewise.contract.columns import Rows, Value
from slatewise.contract.context import Context
from slatewise.contract.decision import StepReport
from slatewise.contract.requests import Request
from slatewise.contract.stopwatch import Stopwatch
from slatewise.pipeline.offer import Offer
from slatewise.pipeline.snapshot import Route, Snapshot
from slatewise.pipeline.stages import Stages
from slatewise.retrieval.queries import NO_ROWS

_NOBODY = User(None, NO_ROWS, np.empty(0), {})


class Gathering[R: Request](ABC):
    """One request on its way to re-ranking. It fills in `context`, `steps` and `missing`."""

    def __init__(
        self, snapshot: Snapshot, route: Route, stages: Stages | None, request: R, context: Context
    ) -> None:
        self.snapshot, self.route, self.stages = snapshot, route, stages
        self.request, self.context = request, context
        self.steps: list[StepReport] = []
        self.missing: dict[str, int] = {}
        catalog, user_id = snapshot.catalog, request.user_id
        self.user = _NOBODY
        if catalog is not None and user_id is not None:
            self.user = catalog.user(user_id) or _NOBODY

    @abstractmethod
    async def candidates(self) -> Candidates:
        """Every candidate that passes the filters and exclusions, with its score."""

    async def _with_features(
        self, candidates: Candidates, rows: Rows | None, offer: Offer | None = None
    ) -> Candidates:
        """Add what the store holds, then what the caller says, then the defaults."""
        features, request = self.snapshot.features, self.request
        user: Mapping[str, Value] = self.user.features
        if features.remote:
            with Stopwatch("features", features.budget_ms, self.context.deadline_ns) as watch:
                fetched = await features.fetch(request.user_id, candidates, rows, watch.deadline_ns)
                self.steps.append(watch.report(fetched.outcome, fetched.detail))
            candidates, user = fetched.candidates, {**user, **fetched.user}
        if offer:
            candidates = offer.over(candidates)
        candidates, self.context.features, self.missing = features.complete(
            candidates, user, request.context
        )
        return candidates
