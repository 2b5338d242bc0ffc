"""The gRPC calls, as Serve hands them to a replica."""

from collections.abc import Awaitable
from typing import Any

import grpc
from google.protobuf.message import DecodeError, Message

from slatewise.contract import limits
from slatewise.contract.errors import RequestError
from slatewise.contract.requests import FeedbackBatch, RecommendRequest, RerankRequest
from slatewise_serve.access import Access
from slatewise_serve.ray_patches import time_left_ms
from slatewise_serve.refusals import refusal_of
from slatewise_serve.rpc import slatewise_pb2 as pb
from slatewise_serve.rpc.messages import SERVICE, fields_of
from slatewise_serve.service import Caller, Service

# Of the caller's gRPC deadline, this much is kept for the answer's way back.
_RETURN_SHARE, _RETURN_MS = 0.1, 2.0


def add_to_server(_: object, server: Any) -> None:
    """Register the calls; name this in Serve's `grpc_servicer_functions`.

    Serve supplies the handlers. Requests reach them as bytes, so that a malformed one is refused
    as such and a caller without credentials costs no parsing.
    """
    handlers = {method.name: grpc.unary_unary_rpc_method_handler(_) for method in SERVICE.methods}
    server.add_generic_rpc_handlers(
        [grpc.method_handlers_generic_handler(SERVICE.full_name, handlers)]
    )


class Rpc:
    """The gRPC face of a service."""

    def __init__(self, service: Service, access: Access) -> None:
        self._service, self._access = service, access

    async def answer(self, method: str, body: bytes, context: Any) -> Message:
        """Answer one call, or set the status that says why not."""
        try:
            headers = dict(context.invocation_metadata())
            self._access.check(headers, context.peer().partition(":")[2].rpartition(":")[0])
            caller = Caller.of(f"{SERVICE.full_name}/{method}", headers)
            if method == "Feedback":
                return pb.Receipt(**await self._feedback(body, caller))
            return pb.Ranking(**await self._rank(method, body, caller, time_left_ms(context)))
        except Exception as error:
            refusal = refusal_of(error)
            context.set_code(grpc.StatusCode[refusal.code])
            context.set_details(refusal.message)
            return pb.Receipt()

    def _feedback(self, body: bytes, caller: Caller) -> Awaitable[dict[str, Any]]:
        fields: dict[str, Any] = {"events": []} | _decoded(pb.FeedbackRequest, body)
        return self._service.feedback(lambda: FeedbackBatch.of(fields), caller)

    def _rank(
        self, method: str, body: bytes, caller: Caller, left_ms: float | None
    ) -> Awaitable[dict[str, Any]]:
        def parse() -> RecommendRequest | RerankRequest:
            fields = _decoded(getattr(pb, f"{method}Request"), body)
            if left_ms is not None and left_ms < limits.DEADLINE_MS:
                # `deadline_ms` counts from the call's arrival, and `left_ms` from the end of the
                # wait that the caller knows of.
                usable = max(0.0, left_ms * (1 - _RETURN_SHARE) - _RETURN_MS) + caller.waited_ms
                fields["deadline_ms"] = min(fields.get("deadline_ms", limits.DEADLINE_MS), usable)
            if method == "Recommend":
                return RecommendRequest.of(fields)
            # On the wire, an empty list cannot be told from an absent one.
            if "packed" in fields:
                fields["packed"] = {"ids": [], "scores": []} | fields["packed"]
            else:
                fields.setdefault("candidates", [])
            return RerankRequest.of(fields)

        return self._service.rank(parse, caller)


def _decoded(kind: type[Message], body: bytes) -> dict[str, Any]:
    try:
        message = kind.FromString(body)
    except DecodeError:
        raise RequestError(f"not a {kind.DESCRIPTOR.full_name}, or nested too deeply") from None
    return dict(fields_of(message))
