"""Keeps a port for a server that another process will start later."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def reserved(host: str, port: int = 0) -> Iterator[tuple[str, int]]:
    """An address that the kernel gives to no other socket until the block ends.

    A port that was merely found free may go to any of the dozens of sockets that Ray opens as it
    starts. This one is bound but not listening, so a server with SO_REUSEADDR can still have it.
    """
    with socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind((host, port))
        yield holder.getsockname()[:2]
