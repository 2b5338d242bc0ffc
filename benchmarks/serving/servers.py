"""Starts the servers under test."""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import psutil

from slatewise_serve.launcher import end_session, serving
from slatewise_serve.node import TUNED
from tests.support.needs import free_port

_START_S = 300


@dataclass
class Server:
    """A server and the session that holds all its processes."""

    http: str
    grpc: str | None
    session: int

    def processes(self) -> list[psutil.Process]:
        leader = psutil.Process(self.session)
        return [leader, *leader.children(recursive=True)]

    def memory_mb(self) -> float:
        """What the processes hold of their own, leaving out mapped files."""
        held = 0
        for process in self.processes():
            with suppress(psutil.Error):
                held += (memory := process.memory_info()).rss - memory.shared
        return held / 2**20


@contextmanager
def slatewise(config: Path) -> Iterator[Server]:
    with serving(config, port=0) as service:
        yield Server(service.http, service.grpc, service.node.pid)


@contextmanager
def peer(kind: str, folder: Path, *, tuned: bool = False) -> Iterator[Server]:
    port = free_port()
    with TemporaryDirectory(dir="/tmp", prefix="") as home:
        # This file spares Ray its search for a cloud.
        (Path(home) / "ray_bootstrap_config.yaml").write_text("{}")
        environment = os.environ | {"HOME": home, "RAY_TMPDIR": home, "OMP_NUM_THREADS": "1"}
        environment |= {"RAY_USAGE_STATS_ENABLED": "0", **(TUNED if tuned else {})}
        command = [sys.executable, "-m", "benchmarks.serving.peers", kind, folder, str(port)]
        with subprocess.Popen(
            command, env=environment, stderr=subprocess.DEVNULL, start_new_session=True
        ) as process:
            try:
                _await_answer(url := f"http://127.0.0.1:{port}", process)
                yield Server(url, None, process.pid)
            finally:
                end_session(process.pid)


def _await_answer(url: str, process: subprocess.Popen) -> None:
    for _ in range(_START_S * 2):
        with suppress(httpx.TransportError):
            if httpx.post(f"{url}/v1/recommend", json={"user_id": 0, "k": 10}).is_success:
                return
        if process.poll() is not None:
            break
        time.sleep(0.5)
    sys.exit(f"this did not start: {' '.join(map(str, process.args))}")


@contextmanager
def collector() -> Iterator[None]:
    """Take the services' traces and drop them, so that sampling and export are paid for."""

    class Sink(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            self.rfile.read(int(self.headers["content-length"]))
            self.send_response_only(200)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Sink) as sink:
        threading.Thread(target=sink.serve_forever, daemon=True).start()
        os.environ["OTEL_EXPORTER_OTLP_ENDPOINT"] = f"http://127.0.0.1:{sink.server_port}"
        yield
        sink.shutdown()
