"""A Ray cluster of two nodes on Serve's default switches, as `ray start` makes it."""

import os
import secrets
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import psutil
import yaml

from slatewise_serve.launcher import end_session
from tests.support.machines import NEIGHBOUR, SERVER, two_machines
from tests.support.needs import ROOT, program
from tests.support.prometheus import MANIFESTS
from tests.support.service import replicas_under

BIN = Path(sys.executable).parent


class Node:
    """Ray on one machine."""

    def __init__(self, stack, machine, address, environment, *role):
        self.machine, self.address = machine, address
        command = [*machine.enter, BIN / "ray", "start", *role, "--block", "--num-cpus=1"]
        command += [f"--node-ip-address={address}", f"--object-store-memory={80 * 2**20}"]
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        self.process = stack.enter_context(
            subprocess.Popen(command, env=environment, start_new_session=True, **output)
        )
        stack.callback(self.kill)
        said = ""
        while "Ray runtime started" not in said:
            line = self.process.stdout.readline()
            assert line, said
            said += line

    def replicas(self, deployment):
        return replicas_under(self.process.pid, deployment)

    def stopped(self):
        """The processes that are held by SIGSTOP."""
        found = []
        for process in psutil.Process(self.process.pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                found += [process] * (process.status() == psutil.STATUS_STOPPED)
        return found

    def kill(self):
        end_session(self.process.pid)

    def unplug(self):
        """Go as in a power cut: the cable first, so that no connection is seen to close."""
        self.machine.run(program("ip"), "link", "set", "cable", "down")
        self.kill()


class Cluster:
    """`head` and `worker`, with Ray's own ports behind Ray's own token."""

    def __init__(self, stack):
        first, second = stack.enter_context(two_machines())
        # Short, as Ray keeps sockets in it.
        self.folder = Path(stack.enter_context(TemporaryDirectory(prefix="sw", dir="/tmp")))
        self.environment = os.environ | {
            "HOME": str(self.folder),
            "PYTHONPATH": f"{ROOT}{os.pathsep}{os.environ.get('PYTHONPATH', ROOT)}",
            "PYTHONUNBUFFERED": "1",
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_SERVE_PROXY_READY_CHECK_TIMEOUT_S": "60",  # for a loaded machine
            # Ray would take a minute to give up on a silent node.
            "RAY_health_check_period_ms": "500",
            "RAY_health_check_timeout_ms": "2000",
        }
        role = "--head", f"--temp-dir={self.folder}"
        self.head = Node(stack, first, SERVER, self.environment, *role)
        self.worker = Node(stack, second, NEIGHBOUR, self.environment, f"--address={SERVER}:6379")
        self._client = stack.enter_context(
            httpx.Client(timeout=60, limits=httpx.Limits(max_keepalive_connections=0))
        )

    def run(self, name, *arguments):
        """Run a program of this environment on the head, and return what it prints."""
        command = [*self.head.machine.enter, BIN / name, *arguments]
        return subprocess.check_output(command, env=self.environment, text=True)

    def send(self, method, url, token=None, **options):
        """One HTTP call from the head's machine."""
        headers = {"authorization": f"Bearer {token}"} if token else {}
        with self.head.machine.here():
            return self._client.request(method, url, headers=headers, **options)

    def applications(self):
        """What `serve status` reads."""
        url = "http://127.0.0.1:8265/api/serve/applications/"
        return self.send("GET", url, self.environment["RAY_AUTH_TOKEN"]).json()["applications"]


@contextmanager
def two_nodes():
    with ExitStack() as stack:
        yield Cluster(stack)


def ray_service():
    """The `spec` of the RayService that the project ships."""
    *_, service = yaml.safe_load_all((MANIFESTS / "kuberay.yaml").read_text())
    return service["spec"]
