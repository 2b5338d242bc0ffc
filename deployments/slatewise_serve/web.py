"""The HTTP calls, as a bare ASGI application: a framework would cost as much as the ranking."""

import json
from collections.abc import Awaitable, Callable, Mapping
from functools import cache, partial
from typing import Any, NamedTuple

import orjson
from starlette.types import Receive, Scope, Send

from slatewise.contract import limits
from slatewise.contract.errors import RequestError
from slatewise.contract.requests import Feedback, FeedbackBatch, RecommendRequest, RerankRequest
from slatewise_serve import openapi
from slatewise_serve.access import Access
from slatewise_serve.refusals import TooLargeError, refusal_of
from slatewise_serve.service import Caller, Service

_HINTS = {401: (("www-authenticate", "Bearer"),), 503: (("retry-after", "1"),)}


class Call(NamedTuple):
    """An HTTP request, read to its end."""

    body: bytes
    query: bytes
    caller: Caller


class Reply(NamedTuple):
    """An HTTP response."""

    body: bytes
    content_type: str = "application/json"
    status: int = 200
    headers: tuple[tuple[str, str], ...] = ()


class Route(NamedTuple):
    """What answers one path. The handler may raise `RequestError` or `UnavailableError`."""

    method: str
    handler: Callable[[Call], Awaitable[Reply]]
    public: bool = False
    """Whether it answers without the token."""


type Routes = Mapping[str, Route]


def api(service: Service) -> Routes:
    """The routes that every service has."""

    async def rank(kind: type[RecommendRequest | RerankRequest], call: Call) -> Reply:
        ranking = await service.rank(partial(kind.from_json, call.body), call.caller)
        return Reply(orjson.dumps(ranking))

    async def feedback(call: Call) -> Reply:
        return Reply(orjson.dumps(await service.feedback(partial(_events, call.body), call.caller)))

    async def probe(_: Call) -> Reply:
        # Serve routes nothing to a replica until its constructor, which warms it up, has returned.
        return Reply(b'{"status":"ok"}')

    async def describe(_: Call) -> Reply:
        return Reply(_document())

    return {
        "/v1/recommend": Route("POST", partial(rank, RecommendRequest)),
        "/v1/rerank": Route("POST", partial(rank, RerankRequest)),
        "/v1/feedback": Route("POST", feedback),
        "/healthz": Route("GET", probe, public=True),
        "/readyz": Route("GET", probe, public=True),
        "/openapi.json": Route("GET", describe),
    }


class Web:
    """An ASGI application over exact paths."""

    def __init__(self, routes: Routes, access: Access) -> None:
        self._routes, self._access = routes, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        try:
            reply = await self._answer(scope, receive)
        except Exception as error:
            refusal = refusal_of(error)
            reply = _problem(refusal.status, refusal.message, _HINTS.get(refusal.status, ()))
        headers = [
            (b"content-type", reply.content_type.encode()),
            (b"content-length", b"%d" % len(reply.body)),
            *[(name.encode(), value.encode()) for name, value in reply.headers],
        ]
        await send({"type": "http.response.start", "status": reply.status, "headers": headers})
        await send({"type": "http.response.body", "body": reply.body})

    async def _answer(self, scope: Scope, receive: Receive) -> Reply:
        method, path = scope["method"], scope["path"].removeprefix(scope.get("root_path", ""))
        route = self._routes.get(path)
        headers = {key.decode(): value.decode("latin-1") for key, value in scope["headers"]}
        if not (route and route.public):
            self._access.check(headers, (scope.get("client") or ("",))[0])
        if route is None:
            return _problem(404, f"no such path; try {', '.join(self._routes)}")
        if route.method != ("GET" if method == "HEAD" else method):
            return _problem(405, f"{path} takes {route.method}", (("allow", route.method),))
        # Timed before the body is read: a slow upload is the caller's time and not the queue's.
        caller = Caller.of(f"{method} {path}", headers)
        body = await _read(receive, headers) if method == "POST" else b""
        return await route.handler(Call(body, scope["query_string"], caller))


async def _read(receive: Receive, headers: Mapping[str, str]) -> bytes:
    chunks, size = [], 0
    while max(size, int(headers.get("content-length", 0))) <= limits.BODY_BYTES:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise RequestError("the connection closed before the body ended")
        chunks.append(message.get("body", b""))
        size += len(chunks[-1])
        if size <= limits.BODY_BYTES and not message.get("more_body"):
            return b"".join(chunks)
    raise TooLargeError(f"the body is larger than {limits.BODY_BYTES // 2**20} MiB")


def _events(body: bytes) -> FeedbackBatch:
    try:
        fields: Any = orjson.loads(body)
    except orjson.JSONDecodeError as error:
        raise RequestError(f"Invalid JSON: {error}") from None
    if isinstance(fields, dict) and "events" in fields:
        return FeedbackBatch.of(fields)
    return FeedbackBatch(events=[Feedback.of(fields)])


def _problem(status: int, message: str, headers: tuple[tuple[str, str], ...] = ()) -> Reply:
    return Reply(orjson.dumps({"error": message}), status=status, headers=headers)


@cache
def _document() -> bytes:
    return json.dumps(openapi.document()).encode()  # its bounds are past orjson's 64 bits
