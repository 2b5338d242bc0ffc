"""Keeps a port for a server that another process will start later."""

import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

RAYS_OWN = (44217, 44227, 52365)
"""Ray's fixed ports for its monitor, dashboard and agent, which the kernel may offer as free."""


@contextmanager
def reserved(host: str, port: int = 0) -> Iterator[tuple[str, int]]:
    """An address that the kernel gives to no other socket until the block ends.

    A port that was merely found free may go to any of the dozens of sockets that Ray opens as it
    starts. This one is bound but not listening, so a server with SO_REUSEADDR can still have it.
    """
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with ExitStack() as held:
        while True:
            holder = held.enter_context(socket.socket(family))
            holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            holder.bind((host, port))
            if port or holder.getsockname()[1] not in RAYS_OWN:
                break
        yield holder.getsockname()[:2]
