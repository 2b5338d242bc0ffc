"""Serves simulated users, day by day, through a real pipeline with a state folder of its own."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import yaml

from slatewise.contract import limits
from slatewise.contract.columns import Floats, keys_of
from slatewise.contract.errors import InputError
from slatewise.contract.requests import Feedback
from slatewise.contract.settings import Settings
from slatewise.pipeline import Pipeline
from slatewise.retrieval.queries import NO_ROWS
from slatewise_tools.simulation import marker
from slatewise_tools.simulation.users import Behaviour, Population, User, contentment

_DAY_S = 86_400
_PAGE_S = 30
_SLATES_PER_FLUSH = 100


@dataclass(frozen=True)
class Simulation:
    """A finished run. Each array has an entry for each user."""

    config: Path
    """A config whose log is the simulated one, for the other commands to read."""
    population: Population
    sessions: Floats
    slates: Floats
    clicks: Floats

    def __str__(self) -> str:
        return (
            f"{marker.NOTICE}\n{len(self.slates):,} users, {self.sessions.sum():,.0f} sessions,"
            f" {self.slates.sum():,.0f} slates, {self.clicks.sum():,.0f} clicks.\n"
            f"The log is that of {self.config}"
        )


def simulate(
    settings: Settings,
    out: Path,
    *,
    users: int = 1_000,
    days: int = 7,
    k: int = 10,
    behaviour: Behaviour | None = None,
    seed: int = 0,
    sample: float = 1.0,
    progress: Callable[[int], None] = lambda day: None,
) -> Simulation:
    """Serve `settings` for the `days` that ended last midnight, writing only into the new `out`."""
    config = _write_config(settings, out, sample)
    world = _World(k)
    with Pipeline.from_config(config, clock=lambda: world.now) as pipeline:
        assert pipeline.snapshot.catalog is not None
        population = Population(pipeline.snapshot.catalog, behaviour or Behaviour(), seed)
        # A stream for each user, so that two configs meet the same luck as well as the same users.
        visitors = [
            _Visitor(population.user(number), np.random.default_rng([seed, number, 2]))
            for number in range(users)
        ]
        midnight = time.time() // _DAY_S * _DAY_S
        for day in range(days):
            chance = population.behaviour.visits if day else 1.0
            coming = [(each.rng.random(), each) for each in visitors if each.comes(chance)]
            for moment, visitor in sorted(coming, key=lambda visit: visit[0]):
                world.now = midnight + (day - days + 0.95 * moment) * _DAY_S
                world.session(pipeline, population, visitor)
            progress(day + 1)
        world.flush(pipeline)
    totals = [(each.sessions, each.slates, len(each.clicked)) for each in visitors]
    return Simulation(config, population, *np.array(totals, np.float64).T)


@dataclass
class _Visitor:
    """A user, and what has become of them."""

    user: User
    rng: np.random.Generator
    clicked: list[str] = field(default_factory=list)
    sessions: int = 0
    slates: int = 0
    gone: bool = False

    def comes(self, chance: float) -> bool:
        return not self.gone and self.rng.random() < chance


@dataclass
class _World:
    """The clock, and the clicks that have yet to be sent."""

    k: int
    now: float = 0.0
    slates: int = 0
    events: list[Feedback] = field(default_factory=list)

    def session(self, pipeline: Pipeline, population: Population, visitor: _Visitor) -> None:
        user, rng, behaviour = visitor.user, visitor.rng, population.behaviour
        shown: list[str] = []
        earlier, moods = NO_ROWS, []
        while len(shown) <= limits.SHOWN:
            decision = pipeline.recommend(
                user_id=user.id,
                k=self.k,
                vector=user.vector.tolist(),
                history=(user.history + visitor.clicked)[-limits.IDS_IN_LIST :],
                context=user.features,
                shown=shown,
            )
            ids = decision.ids
            page = population.catalog.rows(keys_of(ids))
            chances, freshness = population.reaction(user, page, earlier)
            clicked = [ids[at] for at in np.flatnonzero(rng.random(len(ids)) < chances)]
            self.events += [Feedback(slate_id=decision.slate_id, item_id=item) for item in clicked]
            visitor.clicked += clicked
            shown, earlier = shown + ids, np.concatenate((earlier, page))
            moods.append(contentment(freshness, len(clicked)))
            self.now += _PAGE_S
            if rng.random() >= behaviour.patience * moods[-1]:
                break
        visitor.sessions += 1
        visitor.slates += len(moods)
        visitor.gone = rng.random() < behaviour.churn * (1 - sum(moods) / len(moods))
        self.slates += len(moods)
        if self.slates >= _SLATES_PER_FLUSH:
            self.flush(pipeline)

    def flush(self, pipeline: Pipeline) -> None:
        """Send the clicks, and wait for the log, which would rather drop entries than wait."""
        for start in range(0, len(self.events), limits.FEEDBACK_EVENTS):
            pipeline.feedback(self.events[start : start + limits.FEEDBACK_EVENTS])
        pipeline.ledger.flush()
        self.events, self.slates = [], 0


def _write_config(settings: Settings, out: Path, sample: float) -> Path:
    if settings.catalog is None:
        raise InputError("catalog: simulated users need a catalogue to choose from")
    keys = settings.model_dump(mode="json", exclude_unset=True, exclude={"state", "serving"})
    keys |= {"base": str(settings.base), "log": {"sample": sample}}
    config = out / "slatewise.yaml"
    try:
        out.mkdir(parents=True, exist_ok=True)
        if any(out.iterdir()):
            raise InputError(f"{out} is not empty; a simulated log needs a folder of its own")
        marker.mark(config.with_suffix(".state"))
        config.write_text(yaml.safe_dump(keys, sort_keys=False))
    except OSError as error:
        raise InputError(f"cannot write to {out}: {error.strerror}") from None
    return config
