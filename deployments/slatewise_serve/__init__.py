"""The service: Ray Serve deployments, their HTTP and gRPC faces, a launcher and a client."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from slatewise_serve.deployments import build

__all__ = ["build"]


def __getattr__(name: str) -> object:
    # Ray takes seconds to import, and the client needs none of it.
    if name != "build":
        raise AttributeError(f"module 'slatewise_serve' has no attribute {name!r}")
    from slatewise_serve.deployments import build

    return build
