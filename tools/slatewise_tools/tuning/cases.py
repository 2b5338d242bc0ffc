"""The requests that a sweep re-ranks: a catalogue's users, or samples of the log."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np

from slatewise import Candidates, Context, Pipeline
from slatewise.catalog import Catalog
from slatewise.contract import limits
from slatewise.contract.columns import ID, Rows
from slatewise.contract.context import NO_DEADLINE
from slatewise.contract.errors import InputError
from slatewise.contract.settings import Settings
from slatewise_tools.log import samples
from slatewise_tools.progress import Track
from slatewise_tools.simulation.marker import caveats
from slatewise_tools.tuning.split import Split

PATIENCE_MS = 5_000.0
"""Every step's budget while it is measured, so that a busy machine changes no slate."""


class Case(NamedTuple):
    """The input of one re-ranking."""

    user: str
    """Cases of one user are not independent, so intervals count them as one."""
    candidates: Candidates
    context: Context
    liked: frozenset[bytes] = frozenset()
    """The ids of the items that the user went on to like."""


@dataclass
class Cases:
    """Cases, and what a reader of the results must know about them."""

    each: list[Case]
    what: str
    notes: list[str]


@contextmanager
def of_users(
    settings: Settings, name: str, most: int, k: int, holdout: float, track: Track
) -> Iterator[Cases]:
    """What the pipeline `name` retrieves and scores for up to `most` users, drawn at random."""
    if settings.catalog is None:
        raise InputError("this config has no `catalog`, so there are no users; try --from-log")
    catalog = Catalog.open(settings.catalog)
    split = Split.of(catalog, holdout)
    with TemporaryDirectory() as scratch:
        for earlier in track([split], "Leaving out the latest interactions") if split else ():
            earlier.write(catalog, Path(scratch))
            settings = settings.model_copy(update={"catalog": Path(scratch)})
        with Pipeline(_gathering_only(settings, name)) as pipeline:
            requests = list(islice(_requests(catalog, split), most))
            each = [
                case
                for user, request, liked in track(requests, "Retrieving candidates")
                if (case := _gathered(pipeline, catalog, user, request | {"k": k}, liked))
            ]
            what = "users" if catalog.user_ids() else "requests for similar items"
            yield Cases(each, what, _notes(catalog, split, settings, name))


def of_log(settings: Settings, name: str, most: int) -> Cases:
    """Those of the `most` newest samples of the log that the pipeline `name` served."""
    assert settings.state is not None
    each = [
        Case(sample.user_id or sample.slate_id, sample.candidates, sample.context)
        for sample in samples(settings.state, newest=most)
        if sample.pipeline == name
    ]
    note = (
        "Each request has the candidates, scores and vectors that it was served with, so nothing"
        " later leaks in. There is no NDCG or recall: users could click only on what was served."
    )
    return Cases(each, "logged requests", [*caveats(settings.state), note])


def _requests(catalog: Catalog, split: Split | None) -> Iterator[tuple[str, dict[str, Any], Rows]]:
    rng, user_ids, nothing = np.random.default_rng(0), catalog.user_ids(), np.empty(0, np.int64)
    for user in rng.permutation(len(user_ids)).tolist():
        told, liked = split.future_of(user) if split else (nothing, nothing)
        history = _items(catalog, told[-limits.IDS_IN_LIST :]).ids
        yield user_ids[user], {"user_id": user_ids[user], "history": history}, liked
    for row in rng.permutation(0 if user_ids else len(catalog)):
        [item] = _items(catalog, row[None]).ids
        yield item, {"item_id": item}, nothing


def _gathered(
    pipeline: Pipeline, catalog: Catalog, user: str, request: dict[str, Any], liked: Rows
) -> Case | None:
    """None for a user of whom nothing is known, since all such users get the same candidates."""
    decision = pipeline.recommend(record=False, **request)
    for step in decision.steps:
        if step.outcome != "ok":
            raise InputError(f"{step.name} ended with {step.outcome} for {user!r}: {step.detail}")
    candidates, context = decision.candidates, decision.context
    if context.vector is None and not len(context.history):
        return None
    if catalog.blocked is not None:  # the earlier catalogue does not know of blocks
        candidates = candidates.take(
            np.flatnonzero(~catalog.blocked[catalog.rows(candidates.keys)])
        )
    wanted = frozenset(_items(catalog, liked)[ID].tolist())
    if wanted and pipeline.snapshot.routes[decision.pipeline].settings.exclude_seen:
        wanted -= frozenset(context.history.keys.tolist())
    seed = crc32(user.encode())
    return Case(user, candidates, replace(context, deadline_ns=NO_DEADLINE, seed=seed), wanted)


def _items(catalog: Catalog, rows: Rows) -> Candidates:
    return Candidates(np.zeros(len(rows)), ((catalog, rows),))


def _gathering_only(settings: Settings, name: str) -> Settings:
    """The one pipeline, unhurried and with no re-ranking. With no state, nothing is written."""
    given, patient = settings.pipelines[name], {"budget_ms": PATIENCE_MS}
    pipeline = given.model_copy(
        update={
            "deadline_ms": limits.DEADLINE_MS,
            "retrieve": given.retrieve.model_copy(update=patient),
            "score": given.score and given.score.model_copy(update=patient),
            "rerank": (),
        }
    )
    return settings.model_copy(
        update={
            "pipelines": {name: pipeline},
            "features": settings.features.model_copy(update=patient),
            "state": None,
            "experiment": None,
        }
    )


def _notes(catalog: Catalog, split: Split | None, settings: Settings, name: str) -> list[str]:
    if split is None:
        return ["No interactions were held out by time, so there is no NDCG or recall."]
    when = f"{datetime.fromtimestamp(split.time, UTC):%Y-%m-%d %H:%M} UTC"
    notes = [
        f"The {len(split.after.items):,} interactions from {when} on were held out. A user who"
        " first came after that brings the earlier half of theirs as history."
    ]
    if catalog.manifest.model:
        notes.append(
            f"The vectors were learnt again from the {len(split.before.items):,} interactions"
            " before it, so nothing that was held out shaped them."
        )
    else:
        notes.append(
            "The vectors are your own, so they could not be learnt again and were used as they"
            f" are. If they were trained on anything from {when} on, NDCG and recall are too high."
            " Relevance lost and diversity need no held-out data, and stand either way."
        )
    score = settings.pipelines[name].score
    if score and score.plugin != "dot":
        notes.append(
            f"The scorer {score.plugin!r} and its features were used as they are today, and may"
            " know of later events. A scorer fitted to the catalogue's vectors does not suit"
            " relearnt ones: use --holdout 0 or --from-log for it."
        )
    return notes
