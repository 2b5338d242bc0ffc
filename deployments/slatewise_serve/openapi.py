"""The OpenAPI document, derived from the types that validate requests and describe answers."""

from importlib.metadata import version
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from slatewise.contract.requests import Feedback, FeedbackBatch, RecommendRequest, RerankRequest
from slatewise_serve.schema import Problem, Ranking, Receipt

_REFERENCE = "#/components/schemas/{model}"
_CALLS: dict[str, tuple[list[type[BaseModel]], type[BaseModel]]] = {
    "recommend": ([RecommendRequest], Ranking),
    "rerank": ([RerankRequest], Ranking),
    "feedback": ([Feedback, FeedbackBatch], Receipt),
}
_REFUSALS = {
    "401": "The token is missing or wrong.",
    "413": "The body is too large.",
    "422": "The request is malformed; the message names the field.",
    "503": "The service is overloaded; try again shortly.",
}
_SECURITY: list[dict[str, list[str]]] = [{}, {"token": []}]
_PROBES = {"healthz": "A replica is alive.", "readyz": "A replica is warm and takes calls."}


def document() -> dict[str, Any]:
    """The description of the HTTP API."""
    models: list[Any] = [Problem]
    models += [model for takes, gives in _CALLS.values() for model in (*takes, gives)]
    _, schemas = models_json_schema([(m, "validation") for m in models], ref_template=_REFERENCE)
    calls = {f"/v1/{name}": {"post": _call(name, *types)} for name, types in _CALLS.items()}
    probes = {
        f"/{name}": {"get": {"operationId": name, "responses": {"200": {"description": meaning}}}}
        for name, meaning in _PROBES.items()
    }
    metrics = {
        "operationId": "metrics",
        "security": _SECURITY,
        "responses": {
            "200": {
                "description": "Prometheus metrics of all replicas.",
                "content": {"text/plain": {}},
            },
            **_refusals("401", "503"),
        },
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "slatewise", "version": version("slatewise")},
        "paths": calls | probes | {"/metrics": {"get": metrics}},
        "components": {
            "schemas": schemas["$defs"],
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _call(name: str, takes: list[type[BaseModel]], gives: type[BaseModel]) -> dict[str, Any]:
    return {
        "operationId": name,
        "summary": takes[0].__doc__,
        "security": _SECURITY,
        "requestBody": {"required": True, **_json(*takes)},
        "responses": {
            "200": {"description": gives.__doc__, **_json(gives)},
            **_refusals(*_REFUSALS),
        },
    }


def _refusals(*statuses: str) -> dict[str, Any]:
    return {status: {"description": _REFUSALS[status], **_json(Problem)} for status in statuses}


def _json(*models: type[BaseModel]) -> dict[str, Any]:
    choices = [{"$ref": _REFERENCE.format(model=model.__name__)} for model in models]
    schema = choices[0] if len(choices) == 1 else {"oneOf": choices}
    return {"content": {"application/json": {"schema": schema}}}
