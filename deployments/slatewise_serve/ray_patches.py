"""Every private name of Ray that slatewise uses or replaces. Check each when Ray's pin moves."""

import asyncio
import logging
import os
import re
import warnings
from collections.abc import Collection
from functools import partial, wraps
from time import monotonic
from typing import Any, cast

from starlette.types import ASGIApp, Receive, Scope, Send

from slatewise_serve import haproxy

_LOOPBACK = "127.0.0.1"
_MOST_DIRECT = 100
_HARMLESS = re.compile(
    r"HTTPOptions\.host=|Proxy actor (readiness|reported not)|Failed to start .*Retrying"
)
"""Warnings about other nodes, of which there are none, and about waits that Serve ends itself."""


def confine() -> None:
    """Set up a worker process of the launcher's node: only the front door leaves loopback.

    Serve binds its gRPC and metrics ports on every interface, whatever host it is given.
    """
    from ray.serve._private import default_impl, replica
    from ray.serve._private import haproxy as proxy
    from ray.serve._private import proxy as fallback
    from ray.util.annotations import RayDeprecationWarning

    # What Serve says of itself as it starts would bury the service's own few lines.
    logging.getLogger("ray.serve").setLevel(logging.WARNING)
    logging.getLogger("ray.serve").addFilter(lambda line: not _HARMLESS.match(line.getMessage()))
    warnings.simplefilter("ignore", RayDeprecationWarning)

    def bind(server: Any, address: str) -> int:
        return int(server.add_insecure_port(f"{_LOOPBACK}:{address.rpartition(':')[2]}"))

    metrics = partial(_existing(proxy, "start_metrics_wsgi_server"), addr=_LOOPBACK)
    template = haproxy.amended(_existing(proxy, "HAPROXY_CONFIG_TEMPLATE"), os.environ)
    _replace(default_impl, "add_grpc_address", bind)
    _replace(replica, "add_port_to_grpc_server", bind)
    _replace(proxy, "start_metrics_wsgi_server", metrics)
    _replace(proxy, "HAPROXY_CONFIG_TEMPLATE", template)
    _replace(fallback, "SOCKET_REUSE_PORT_ENABLED", True)  # or it could not bind a reserved port


def expose_grpc_deadline() -> None:
    """Keep the caller's deadline in the copy of the gRPC context that Serve hands to a replica."""
    from ray.serve.grpc_util import RayServegRPCContext

    copy = RayServegRPCContext.__init__

    @wraps(copy)
    def copy_with_deadline(self: Any, original: Any) -> None:
        copy(self, original)
        if (left_s := original.time_remaining()) is not None:
            self.slatewise_deadline = monotonic() + left_s

    _replace(RayServegRPCContext, "__init__", copy_with_deadline)


def answer_directly(application: ASGIApp, paths: Collection[str]) -> None:
    """Have this replica's HTTP server give calls for `paths` straight to `application`.

    Serve's accounts of each call cost a fifth of the throughput. Calls beyond `_MOST_DIRECT` at
    once still go through them, and so meet Serve's limits. A replica that stops finishes its
    calls, as its HTTP server waits for them.
    """
    from ray.serve._private import http_util

    through_serve = _existing(http_util, "_apply_middlewares")

    def with_short_cut(*arguments: object) -> ASGIApp:
        usual: ASGIApp = through_serve(*arguments)
        places = asyncio.Semaphore(_MOST_DIRECT)

        async def route(scope: Scope, receive: Receive, send: Send) -> None:
            if scope.get("path") not in paths or places.locked():
                return await usual(scope, receive, send)
            async with places:
                return await application(scope, receive, send)

        return route

    _replace(http_util, "_apply_middlewares", with_short_cut)


def nestable_ingress(replica: type) -> type:
    """`serve.ingress()(replica)`, but fit to bind into an application with an ingress of its own.

    Serve allows an application one such class, yet looks only at the instance to serve HTTP.
    """
    from ray import serve

    def new(_: type) -> object:
        return object.__new__(serve.ingress()(replica))

    return type(replica.__name__, (replica,), {"__new__": new, "__module__": replica.__module__})


def time_left_ms(context: Any) -> float | None:
    """The time until a gRPC call's deadline. None if it has none, or came through Serve's proxy."""
    deadline = getattr(context, "slatewise_deadline", None)
    return None if deadline is None else (deadline - monotonic()) * 1000


class ClusterStore:
    """Bytes by name, on the cluster's head. A call raises `ConnectionError` if that is down."""

    def __init__(self, namespace: str) -> None:
        from ray.exceptions import RpcError
        from ray.experimental import internal_kv

        self._store, self._failure, self._namespace = internal_kv, RpcError, namespace

    def get(self, name: str) -> bytes | None:
        return cast("bytes | None", self._call(self._store._internal_kv_get, name))

    def put(self, name: str, value: bytes) -> None:
        self._call(self._store._internal_kv_put, name, value)

    def names(self, prefix: str) -> list[str]:
        return [name.decode() for name in self._call(self._store._internal_kv_list, prefix)]

    def _call(self, function: Any, *arguments: object) -> Any:
        try:
            return function(*arguments, namespace=self._namespace)
        except self._failure as error:
            raise ConnectionError(error) from error


def _existing(owner: object, name: str) -> Any:
    return getattr(owner, name)


def _replace(owner: object, name: str, value: object) -> None:
    _existing(owner, name)  # a name that Ray has dropped must stop the start, not open a port
    setattr(owner, name, value)
