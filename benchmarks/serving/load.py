"""A load generator for HTTP/1.1 and gRPC that is light enough to share two cores with a server.

It writes ready-made bytes, one call at a time on each connection, and reads only enough of an
answer to sort it: good, degraded, refused or failed.
"""

import asyncio
import itertools
import re
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from time import perf_counter
from urllib.parse import urlsplit

import numpy as np
import uvloop

from slatewise_serve.rpc import slatewise_pb2 as pb

_LENGTH = re.compile(rb"content-length: (\d+)", re.IGNORECASE)
_LAST_CHUNK = b"\r\n0\r\n\r\n"
_DATA, _HEADERS, _SETTINGS, _WINDOW = 0, 1, 4, 8
_END_STREAM = _ACK = 1
_END_HEADERS = 4
_DRAIN_S = 5
_MOST_CONNECTIONS = 2000


@dataclass
class Tally:
    """When each call was due and how long it took, by how it ended."""

    seconds: float
    calls: dict[str, list[tuple[float, float]]] = field(
        default_factory=lambda: {"good": [], "degraded": [], "refused": [], "failed": []}
    )

    def rate(self, kind: str = "good") -> float:
        return sum(due + took <= self.seconds for due, took in self.calls[kind]) / self.seconds

    def ms(self, percentile: float, *kinds: str) -> float:
        took = [took for kind in kinds or ("good", "degraded") for _, took in self.calls[kind]]
        return float(np.percentile(took, percentile)) * 1000 if took else float("nan")

    @property
    def not_good(self) -> int:
        return sum(len(calls) for kind, calls in self.calls.items() if kind != "good")


class _Connection(asyncio.Protocol):
    answered: Callable[[str], None] | None = None
    closed = False

    def connection_made(self, transport) -> None:
        self.transport, self.buffer = transport, b""

    def connection_lost(self, _) -> None:
        self.closed = True
        self.finish("failed")

    def finish(self, kind: str) -> None:
        answered, self.answered = self.answered, None
        if answered:
            answered(kind)


class _Http(_Connection):
    def write(self, path: str, body: bytes) -> None:
        head = f"POST {path} HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\n"
        self.transport.write(f"{head}content-length: {len(body)}\r\n\r\n".encode() + body)

    def data_received(self, data: bytes) -> None:
        self.buffer += data
        head, ended, body = self.buffer.partition(b"\r\n\r\n")
        length = _LENGTH.search(head)
        if ended and (len(body) >= int(length[1]) if length else body.endswith(_LAST_CHUNK)):
            self.buffer = b""
            served = "degraded" if b'"degraded":true' in body else "good"
            self.finish({b"200": served, b"503": "refused"}.get(head[9:12], "failed"))


class _Grpc(_Connection):
    """Just enough HTTP/2 for small unary calls. An answer without a message counts as refused."""

    def connection_made(self, transport) -> None:
        super().connection_made(transport)
        self.streams, self.message = itertools.count(1, 2), b""
        window = _frame(_WINDOW, 0, 0, struct.pack(">I", 2**31 - 2**16))
        transport.write(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + _frame(_SETTINGS, 0, 0) + window)

    def write(self, path: str, body: bytes) -> None:
        headers = {":method": "POST", ":scheme": "http", ":path": path, ":authority": "localhost"}
        headers |= {"content-type": "application/grpc", "te": "trailers"}
        block = "".join(f"\0{len(k):c}{k}{len(v):c}{v}" for k, v in headers.items()).encode()
        stream, message = next(self.streams), struct.pack(">BI", 0, len(body)) + body
        opening = _frame(_HEADERS, _END_HEADERS, stream, block)
        self.transport.write(opening + _frame(_DATA, _END_STREAM, stream, message))

    def data_received(self, data: bytes) -> None:
        self.buffer += data
        while len(self.buffer) >= (end := 9 + int.from_bytes(self.buffer[:3])):
            (kind, flags), payload = self.buffer[3:5], self.buffer[9:end]
            self.buffer = self.buffer[end:]
            if kind == _SETTINGS and not flags & _ACK:
                self.transport.write(_frame(_SETTINGS, _ACK, 0))
            elif kind == _DATA:
                self.message += payload
            if kind in (_HEADERS, _DATA) and flags & _END_STREAM:
                message, self.message = self.message[5:], b""
                served = "degraded" if pb.Ranking.FromString(message).degraded else "good"
                self.finish(served if message else "refused")


def _frame(kind: int, flags: int, stream: int, payload: bytes = b"") -> bytes:
    return len(payload).to_bytes(3) + struct.pack(">BBI", kind, flags, stream) + payload


class _Run:
    def __init__(self, url: str, bodies: Sequence[bytes], seconds: float) -> None:
        self.url, self.bodies, self.tally = urlsplit(url), itertools.cycle(bodies), Tally(seconds)
        self.idle: list[_Connection] = []
        self.connections: list[_Connection] = []
        self.began, self.out = perf_counter(), 0

    async def connect(self) -> _Connection:
        protocol = _Grpc if self.url.scheme == "grpc" else _Http
        opening = asyncio.get_running_loop().create_connection
        _, connection = await opening(protocol, self.url.hostname, self.url.port)
        self.connections.append(connection)
        return connection

    def send(self, connection: _Connection, due: float, then: Callable[..., None]) -> None:
        def answered(kind: str) -> None:
            self.out -= 1
            self.tally.calls[kind].append((due - self.began, perf_counter() - due))
            if not connection.closed:
                then(connection)

        self.out += 1
        connection.answered = answered
        connection.write(self.url.path, next(self.bodies))

    async def end(self) -> Tally:
        await asyncio.sleep(self.began + self.tally.seconds - perf_counter())
        while self.out and perf_counter() < self.began + self.tally.seconds + _DRAIN_S:
            await asyncio.sleep(0.01)
        for connection in self.connections:
            connection.finish("failed")
            connection.transport.abort()
        return self.tally


def closed_loop(url: str, bodies: Sequence[bytes], connections: int, seconds: float) -> Tally:
    """Each connection sends its next call as soon as it has an answer."""

    async def drive() -> Tally:
        run = _Run(url, bodies, seconds)

        def again(connection: _Connection) -> None:
            if (now := perf_counter()) < run.began + seconds:
                run.send(connection, now, again)

        for _ in range(connections):
            again(await run.connect())
        return await run.end()

    return uvloop.run(drive())


def open_loop(url: str, bodies: Sequence[bytes], per_second: float, seconds: float) -> Tally:
    """Calls arrive at random at a mean rate, whatever the answers, and are timed from when due."""

    async def drive() -> Tally:
        run = _Run(url, bodies, seconds)
        gaps = np.random.default_rng(0).exponential(1 / per_second, int(per_second * seconds))
        async with asyncio.TaskGroup() as opening:
            for due in (run.began + gaps.cumsum()).tolist():
                while (early := due - perf_counter()) > 0:
                    await asyncio.sleep(max(early, 0.001))
                while run.idle and run.idle[-1].closed:
                    run.idle.pop()
                if run.idle:
                    run.send(run.idle.pop(), due, run.idle.append)
                elif run.out < _MOST_CONNECTIONS:
                    opening.create_task(on_new_connection(run, due))
                else:
                    run.tally.calls["failed"].append((due - run.began, 0.0))
        return await run.end()

    async def on_new_connection(run: _Run, due: float) -> None:
        run.send(await run.connect(), due, run.idle.append)

    return uvloop.run(drive())
