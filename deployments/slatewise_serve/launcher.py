"""Runs a service on this machine, on a Ray node of its own, and leaves nothing behind.

Ray reads its switches from the environment as it is imported, so the node lives in a child
process, `slatewise_serve.node`. The caller's process imports no Ray and keeps its environment.
"""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

import psutil

from slatewise.contract.errors import ConfigError, InputError
from slatewise.contract.settings import Settings
from slatewise_serve.access import ALLOW_ANONYMOUS, LOOPBACK_ONLY, TOKEN, is_loopback
from slatewise_serve.ports import reserved

LOOPBACK = "127.0.0.1"
_GRPC_OFFSET = 1000
_STOP_S = 40


@dataclass(frozen=True)
class Plan:
    """What the node is to serve, and where."""

    config: str
    host: str
    port: int
    grpc_port: int
    explorer: bool


@dataclass(frozen=True)
class Running:
    """A service that is ready."""

    http: str
    """Its HTTP address, such as `http://127.0.0.1:8000`."""
    grpc: str
    """Its gRPC address, such as `grpc://127.0.0.1:9000`."""
    node: subprocess.Popen[bytes] = field(repr=False)

    def wait(self) -> None:
        """Block for as long as the service runs. It ends by itself only if Ray fails."""
        raise InputError(f"the service's Ray node ended with status {self.node.wait()}")


@contextmanager
def serving(
    config: str | Path,
    *,
    port: int = 8000,
    grpc_port: int | None = None,
    host: str = LOOPBACK,
    allow_anonymous: bool = False,
    explorer: bool = False,
) -> Iterator[Running]:
    """Serve a config until the block ends. Raises `InputError` if the service cannot start.

    Port 0 is any free one. The gRPC port is 1000 above the HTTP port unless given.
    """
    Settings.load(config)
    environment = os.environ | _access(host, allow_anonymous)
    if grpc_port is None:
        grpc_port = port + _GRPC_OFFSET if 0 < port < 2**16 - _GRPC_OFFSET else 0
    if grpc_port == port != 0:
        raise InputError(f"HTTP and gRPC cannot share port {port}; choose another with --grpc-port")
    with ExitStack() as held:
        address, port = _bind(held, host, port, "--port")
        _, grpc_port = _bind(held, host, grpc_port, "--grpc-port")
        plan = Plan(str(config), address, port, grpc_port, explorer)
        node = held.enter_context(_node(plan, environment))
        shown = {"0.0.0.0": LOOPBACK, "[::]": "[::1]"}.get(address, address)
        yield Running(f"http://{shown}:{port}", f"grpc://{shown}:{grpc_port}", node)


@contextmanager
def until_interrupted() -> Iterator[None]:
    """For a command: Ctrl-C, SIGTERM or a hang-up leaves the block in order, and quietly."""
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
        signal.signal(signal.SIGHUP, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        yield


def end_session(leader: int) -> None:
    """Kill whatever is left of the processes that the node `leader` started."""
    left = []
    for process in psutil.process_iter():
        with suppress(OSError, psutil.Error):
            if process.pid != os.getpid() and os.getsid(process.pid) == leader:
                process.kill()
                left.append(process)
    psutil.wait_procs(left, timeout=1)


def _access(host: str, allow_anonymous: bool) -> dict[str, str]:
    if allow_anonymous:
        return {ALLOW_ANONYMOUS: "1"}
    if is_loopback(host):
        return {LOOPBACK_ONLY: "1"}
    if not os.environ.get(TOKEN, "").strip() and os.environ.get(ALLOW_ANONYMOUS) != "1":
        raise InputError(
            f"on {host} other machines can call the service: set {TOKEN} to a secret that they"
            " must send as a bearer token, or pass --allow-anonymous"
        )
    return {}


def _bind(held: ExitStack, host: str, port: int, flag: str) -> tuple[str, int]:
    """Make sure of a port now: Ray would try for a minute, and then blame its proxy."""
    try:
        address, port = held.enter_context(reserved(host, port))
    except (OSError, OverflowError) as error:
        cause = getattr(error, "strerror", error)
        raise InputError(
            f"cannot listen on {host} port {port}: {cause}; choose another with {flag}"
        ) from None
    return f"[{address}]" if ":" in address else address, port


@contextmanager
def _node(plan: Plan, environment: dict[str, str]) -> Iterator[subprocess.Popen[bytes]]:
    """The node answers with one line, empty if it is ready. It stops when its input closes."""
    command = [sys.executable, "-P", "-m", "slatewise_serve.node", json.dumps(asdict(plan))]
    # In a session of its own, Ctrl-C does not reach Ray's processes, which must stop in order.
    with subprocess.Popen(
        command,
        env=environment,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        start_new_session=True,
    ) as node:
        assert node.stdin is not None
        assert node.stdout is not None
        try:
            line = node.stdout.readline()
            if problem := json.loads(line) if line else "the service did not start; see above":
                raise ConfigError(problem)
            yield node
        finally:
            try:
                node.stdin.close()
                with suppress(subprocess.TimeoutExpired):
                    node.wait(_STOP_S)
            finally:
                end_session(node.pid)
