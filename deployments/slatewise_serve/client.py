"""A typed client for either protocol. It does not import Ray."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NoReturn, Self, TypedDict, Unpack
from urllib.parse import urlsplit

import grpc
import httpx
import numpy as np
from numpy.typing import ArrayLike
from opentelemetry import propagate

from slatewise.contract import limits
from slatewise.contract.columns import Value
from slatewise.contract.errors import RequestError, UnavailableError
from slatewise.contract.requests import (
    Feedback,
    FeedbackBatch,
    Message,
    RecommendRequest,
    RerankRequest,
)
from slatewise_serve.access import TOKEN
from slatewise_serve.refusals import STATUSES, AccessError
from slatewise_serve.rpc import slatewise_pb2 as pb
from slatewise_serve.rpc.messages import SERVICE, column_of, fields_of
from slatewise_serve.schema import Ranking, Receipt

__all__ = ["AccessError", "Client", "Feedback", "Ranking", "RequestError", "UnavailableError"]

type Id = str | int


class Options(TypedDict, total=False):
    """What both ranking calls take."""

    k: int
    user_id: Id | None
    history: Sequence[Id] | None
    context: Mapping[str, Value] | None
    shown: Sequence[Id] | None
    exclude: Sequence[Id] | None
    pipeline: str | None
    deadline_ms: float | None
    seed: int | None
    explain: bool
    params: Mapping[str, Mapping[str, Value]] | None


class Client:
    """Calls a service at `http://`, `https://`, `grpc://` or `grpcs://`, from any thread.

    Calls continue the current OpenTelemetry trace. They raise `RequestError` for a bad request,
    `AccessError` for a bad token, and `UnavailableError` when trying again may help.
    """

    def __init__(self, url: str, *, token: str | None = None, timeout_s: float = 10.0) -> None:
        """`token` defaults to the variable `SLATEWISE_TOKEN`."""
        token = (os.environ.get(TOKEN, "") if token is None else token).strip()
        self._headers = {"authorization": f"Bearer {token}"} if token else {}
        scheme = urlsplit(url).scheme
        if scheme not in ("http", "https", "grpc", "grpcs"):
            raise ValueError(f"{url!r} should begin with http://, https://, grpc:// or grpcs://")
        self._transport = (_Http if scheme.startswith("http") else _Grpc)(url, timeout_s)

    def recommend(
        self,
        *,
        item_id: Id | None = None,
        vector: ArrayLike | None = None,
        **options: Unpack[Options],
    ) -> Ranking:
        """A slate from the catalogue, for a user, a history, an item or a vector."""
        fields = {"item_id": item_id, "vector": vector, **options}
        request = RecommendRequest.of(_listed(fields))
        return Ranking.model_validate(self._call("Recommend", request))

    def rerank(
        self,
        ids: Iterable[Id],
        scores: ArrayLike,
        vectors: ArrayLike | None = None,
        *,
        attributes: Mapping[str, Sequence[Value]] | None = None,
        explore_only: Sequence[Id] | None = None,
        **options: Unpack[Options],
    ) -> Ranking:
        """A slate from the caller's own candidates. `attributes` are columns by name."""
        packed = _listed({"ids": ids, "scores": scores, "explore_only": explore_only})
        packed["attributes"] = _listed(attributes or {})
        if vectors is not None:
            packed["vectors"] = _packed(vectors, len(packed["ids"]))
        request = RerankRequest.of({"packed": packed, **_listed(options)})
        return Ranking.model_validate(self._call("Rerank", request))

    def feedback(self, slate_id: str, item_id: Id, event: str = "click", value: float = 1) -> None:
        """Report one event. It is stored when this returns."""
        fields = {"slate_id": slate_id, "item_id": item_id, "event": event, "value": value}
        self.feedback_batch([Feedback.of(fields)])

    def feedback_batch(self, events: Iterable[Feedback]) -> int:
        """Report several events, stored together or not at all. Returns how many there were."""
        batch = FeedbackBatch.of({"events": list(events)})
        return Receipt.model_validate(self._call("Feedback", batch)).accepted

    def close(self) -> None:
        """Close the connections."""
        self._transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _call(self, method: str, request: Message) -> Any:
        headers = dict(self._headers)
        propagate.inject(headers)
        return self._transport.call(method, request, headers)


class _Http:
    def __init__(self, url: str, timeout_s: float) -> None:
        json = {"content-type": "application/json"}
        self._client = httpx.Client(base_url=url, timeout=timeout_s, headers=json)
        self.close = self._client.close

    def call(self, method: str, request: Message, headers: dict[str, str]) -> Any:
        body = request.model_dump_json(exclude_defaults=True)
        try:
            response = self._client.post(f"/v1/{method.lower()}", content=body, headers=headers)
        except httpx.TransportError as error:
            raise UnavailableError(f"{self._client.base_url}: {error}") from error
        if not response.is_success:
            ours = response.headers.get("content-type") == "application/json"
            _raise(response.status_code, response.json().get("error") if ours else response.text)
        return response.json()


class _Grpc:
    def __init__(self, url: str, timeout_s: float) -> None:
        scheme, address = urlsplit(url)[:2]
        options = [("grpc.max_receive_message_length", limits.BODY_BYTES)]
        if scheme == "grpcs":
            channel = grpc.secure_channel(address, grpc.ssl_channel_credentials(), options)
        else:
            channel = grpc.insecure_channel(address, options)
        self._timeout_s = timeout_s
        self._methods = {
            method.name: channel.unary_unary(
                f"/{SERVICE.full_name}/{method.name}",
                response_deserializer=getattr(pb, method.output_type.name).FromString,
            )
            for method in SERVICE.methods
        }
        self.close = channel.close

    def call(self, method: str, request: Message, headers: dict[str, str]) -> Any:
        fields = request.model_dump(exclude_defaults=True)
        if columns := fields.get("packed", {}).get("attributes"):
            fields["packed"]["attributes"] = {n: column_of(v) for n, v in columns.items()}
        body = getattr(pb, f"{method}Request")(**fields).SerializeToString()
        try:
            return fields_of(self._methods[method](body, self._timeout_s, tuple(headers.items())))
        except grpc.RpcError as error:
            _raise(error.code().name, error.details())


def _raise(status: int | str, message: str) -> NoReturn:
    if status in ("UNAVAILABLE", "DEADLINE_EXCEEDED", 502, 504):
        raise UnavailableError(message) from None
    for kind, statuses in STATUSES.items():
        if status in statuses:
            raise kind(message) from None
    raise RuntimeError(f"the service answered {status}: {message}") from None


def _listed(fields: Mapping[str, Any]) -> dict[str, Any]:
    """Turn NumPy's and pandas's arrays and scalars into Python's."""
    return {name: v.tolist() if hasattr(v, "tolist") else v for name, v in fields.items()}


def _packed(vectors: ArrayLike, rows: int) -> bytes:
    array = np.asarray(vectors, "<f4")
    if array.ndim != 2 or len(array) != rows:
        raise RequestError(f"vectors: expected one row for each of {rows} ids, got {array.shape}")
    return array.tobytes()
