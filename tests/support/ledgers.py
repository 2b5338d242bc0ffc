"""Decisions made without a pipeline, for the tests of the log."""

import secrets
import time
from contextlib import ExitStack, closing

import numpy as np
import pytest

from slatewise import Candidates, Context, Decision
from slatewise.contract.decision import Item, StepReport, Versions
from slatewise.contract.requests import Feedback, RecommendRequest
from slatewise.contract.settings.log import LogSettings
from slatewise_tools.log import connect


def decision(ids=("a", "b"), *, explored=(), user_id="u", candidates=None, context=None, **fields):
    """A served slate of `ids`, with scores that fall from 1."""
    if candidates is None:
        candidates = Candidates.of(np.ones(len(ids)), ids=ids)
    given = {
        "slate_id": secrets.token_hex(16),
        "items": [Item(id_, 1 / (at + 1), 1.0, id_ in explored) for at, id_ in enumerate(ids)],
        "slate_propensity": 1.0,
        "relaxed": (),
        "steps": [StepReport("mmr", 5.0, 0.1, "ok")],
        "missing": {},
        "pipeline": "default",
        "experiment": None,
        "arm": None,
        "versions": Versions("c1", None),
        "trace_id": None,
        "time": time.time(),
        "elapsed_ms": 0.5,
        "seed": 7,
        "mixture_propensity": None,
        "request": RecommendRequest(user_id=user_id),
        "candidates": candidates,
        "slate": candidates,
        "context": context or Context(len(ids), user_id=user_id),
    }
    return Decision(**given | fields)


def click(served, item_id="a", **fields):
    return Feedback(slate_id=served.slate_id, item_id=item_id, **fields)


def counts(ledger, item_id):
    """An item's impressions, explorations and clicks, as a plugin would read them."""
    candidates = ledger.with_counts(Candidates.of([1.0], ids=[item_id]))
    return tuple(candidates[name].item() for name in ("impressions", "explorations", "clicks"))


def rows(state, query):
    with connect(state) as db:
        return db.sql(query).fetchall()


@pytest.fixture
def state(tmp_path):
    """A state folder whose name means something to SQL, to a glob and to Hive."""
    return tmp_path / "it's [a] k=*.state"


@pytest.fixture
def ledgers(state):
    """Opens ledgers over `state`, as replicas would, with these keys of `log`."""
    from slatewise.decisions import Ledger

    with ExitStack() as cleanup:
        yield lambda **keys: cleanup.enter_context(closing(Ledger(LogSettings(**keys), state)))
