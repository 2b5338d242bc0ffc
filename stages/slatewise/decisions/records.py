"""The lines of the journals, and the columns that they are read into."""

import time
from collections.abc import Sequence
from typing import Any

import orjson

from slatewise.contract.decision import Decision
from slatewise.contract.requests import Feedback, RerankRequest
from slatewise.decisions.files import Kind

_WHO = {"slate_id": "VARCHAR", "time": "DOUBLE", "user_id": "VARCHAR"}

COLUMNS: dict[Kind, dict[str, str]] = {
    "decisions": {
        **_WHO,
        "call": "VARCHAR",
        "k": "INTEGER",
        "shown": "INTEGER",
        "pipeline": "VARCHAR",
        "experiment": "VARCHAR",
        "arm": "VARCHAR",
        "config_version": "VARCHAR",
        "catalog_version": "VARCHAR",
        "seed": "UBIGINT",
        "set_seed": "BOOLEAN",
        "set_params": "BOOLEAN",
        "set_pipeline": "BOOLEAN",
        "elapsed_ms": "DOUBLE",
        "relaxed": "VARCHAR[]",
        "steps": "VARCHAR[][]",
        "items": "VARCHAR[][]",
        "slate_propensity": "DOUBLE",
        "mixture_propensity": "DOUBLE",
        "trace_id": "VARCHAR",
        "sampled": "BOOLEAN",
    },
    "samples": {**_WHO, "inputs": "JSON"},
    "feedback": {
        "time": "DOUBLE",
        "events": "STRUCT(slate_id VARCHAR, item_id VARCHAR, event VARCHAR, value DOUBLE)[]",
    },
}

TUPLES = {
    "steps": {
        "name": "VARCHAR",
        "budget_ms": "DOUBLE",
        "elapsed_ms": "DOUBLE",
        "outcome": "VARCHAR",
        "detail": "VARCHAR",
    },
    "items": {"id": "VARCHAR", "score": "DOUBLE", "propensity": "DOUBLE", "explored": "BOOLEAN"},
}
"""A journal leaves out the names of these fields, which would double its size and its cost."""

_AS_LINE = orjson.OPT_APPEND_NEWLINE | orjson.OPT_SERIALIZE_NUMPY


def line(record: dict[str, Any]) -> bytes:
    """A record as one line of JSON."""
    return orjson.dumps(record, option=_AS_LINE)


def decision_line(decision: Decision, sampled: bool) -> bytes:
    """What is kept of every decision."""
    request = decision.request
    return line(
        {
            "slate_id": decision.slate_id,
            "time": decision.time,
            "user_id": request.user_id,
            "call": "rerank" if type(request) is RerankRequest else "recommend",
            "k": request.k,
            "shown": len(request.shown or ()),
            "pipeline": decision.pipeline,
            "experiment": decision.experiment,
            "arm": decision.arm,
            "config_version": decision.versions.config,
            "catalog_version": decision.versions.catalog,
            "seed": decision.seed,
            "set_seed": request.seed is not None,
            "set_params": bool(request.params),
            "set_pipeline": request.pipeline is not None,
            "elapsed_ms": decision.elapsed_ms,
            "relaxed": decision.relaxed,
            "steps": [
                (step.name, step.budget_ms, step.elapsed_ms, step.outcome, step.detail)
                for step in decision.steps
            ],
            "items": [
                (item.id, item.score, item.propensity, item.explored) for item in decision.items
            ],
            "slate_propensity": decision.slate_propensity,
            "mixture_propensity": decision.mixture_propensity,
            "trace_id": decision.trace_id,
            "sampled": sampled,
        }
    )


def feedback_line(events: Sequence[Feedback]) -> bytes:
    """A whole batch, so that a torn write loses all of it and not a part."""
    return line({"time": time.time(), "events": [vars(event) for event in events]})
