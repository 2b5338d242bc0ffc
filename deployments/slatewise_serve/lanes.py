"""A socket between two replicas on one machine, at a twentieth of the cost of a hop by handle.

Serve still starts, checks and finds the replicas: a stage names its socket in what it answers by
handle. The socket is in Linux's abstract namespace, so that no network reaches it and no file
outlives it, and as it carries pickles each end requires the other to run as the same user.
"""

import asyncio
import os
import pickle
import secrets
import socket
import struct
import sys
from collections.abc import Awaitable, Callable
from itertools import count
from time import perf_counter
from typing import Any, cast

_HEADER = struct.Struct("<IQ")  # the size of the pickle, and the number of the call
_CREDENTIALS = struct.Struct("iII")  # process, user, group
_SERVERS: list[asyncio.Server] = []  # uvloop closes a server that nothing refers to


class _End(asyncio.Protocol):
    """Numbered messages over a stream."""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport, self._buffer = cast("asyncio.Transport", transport), bytearray()
        peer = transport.get_extra_info("socket").getsockopt(
            socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size
        )
        if _CREDENTIALS.unpack(peer)[1] != os.geteuid():
            self.transport.abort()

    def data_received(self, data: bytes) -> None:
        self._buffer += data
        while len(self._buffer) >= _HEADER.size and not self.transport.is_closing():
            size, number = _HEADER.unpack_from(self._buffer)
            if len(self._buffer) < (end := _HEADER.size + size):
                return
            message = pickle.loads(self._buffer[_HEADER.size : end])
            del self._buffer[:end]
            self.received(number, message)

    def send(self, number: int, message: object) -> None:
        if not self.transport.is_closing():
            body = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
            self.transport.write(_HEADER.pack(len(body), number) + body)

    def received(self, number: int, message: Any) -> None:
        raise NotImplementedError


class _Answering(_End):
    def __init__(self, answer: Callable[[Any], Awaitable[Any]]) -> None:
        self._answer = answer
        self._tasks: set[asyncio.Task[None]] = set()

    def received(self, number: int, message: Any) -> None:
        self._tasks.add(task := asyncio.create_task(self._reply(number, message)))
        task.add_done_callback(self._tasks.discard)

    async def _reply(self, number: int, message: Any) -> None:
        self.send(number, await self._answer(message))


async def listen(answer: Callable[[Any], Awaitable[Any]]) -> str | None:
    """Answer lanes for as long as the loop runs. Returns their address; None except on Linux."""
    if sys.platform != "linux":
        return None
    address = f"\0slatewise-{secrets.token_hex(16)}"
    loop = asyncio.get_running_loop()
    _SERVERS.append(await loop.create_unix_server(lambda: _Answering(answer), address))
    return address


class Lane(_End):
    """The caller's end."""

    def __init__(self) -> None:
        self._numbers = count()
        self.unanswered: dict[int, tuple[float, asyncio.Future[Any]]] = {}
        """When each message was sent, oldest first, even if its caller has stopped waiting."""

    @classmethod
    async def to(cls, address: str) -> Lane | None:
        """Connect, unless the address is on another machine or its replica has gone."""
        stream = socket.socket(socket.AF_UNIX)  # uvloop cannot connect to such an address itself
        stream.setblocking(False)
        if stream.connect_ex(address):
            stream.close()
            return None
        return (await asyncio.get_running_loop().create_unix_connection(cls, sock=stream))[1]

    def ask(self, message: object) -> asyncio.Future[Any]:
        """The answer to a message, or `ConnectionError` if the replica goes first."""
        number, answer = next(self._numbers), asyncio.get_running_loop().create_future()
        self.send(number, message)
        self.unanswered[number] = perf_counter(), answer
        return answer

    def received(self, number: int, message: Any) -> None:
        if not (answer := self.unanswered.pop(number)[1]).done():
            answer.set_result(message)

    def connection_lost(self, _: Exception | None) -> None:
        for _sent, answer in self.unanswered.values():
            if not answer.done():
                answer.set_exception(ConnectionResetError())
