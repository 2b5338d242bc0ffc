"""Two machines made of network namespaces, joined by a cable and to nothing else."""

import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.support.needs import program, require_loopback_only

SERVER, NEIGHBOUR = "10.99.0.1", "10.99.0.2"


class Machine:
    """A network namespace, which lasts as long as the process that holds it."""

    def __init__(self, stack):
        holder = ["unshare", "--net", "sh", "-c", "echo; exec cat"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.holder = stack.enter_context(subprocess.Popen(holder, **pipes))
        self.holder.stdout.readline()
        self._namespace = Path(f"/proc/{self.holder.pid}/ns/net")
        self.enter = ["nsenter", f"--net={self._namespace}"]

    def run(self, *command):
        return subprocess.check_output([*self.enter, *map(str, command)], text=True)

    def python(self, code, *arguments):
        return self.run(sys.executable, "-c", code, *arguments).split()

    def listeners(self):
        """The address and port of every TCP and UDP listener."""
        lines = self.run(program("ss"), "-Hltun").splitlines()
        return [tuple(line.split()[4].rsplit(":", 1)) for line in lines]

    @contextmanager
    def here(self):
        """Sockets that this thread opens in the block are on this machine."""
        with Path("/proc/thread-self/ns/net").open() as home, self._namespace.open() as away:
            os.setns(away)
            try:
                yield
            finally:
                os.setns(home)


@contextmanager
def two_machines():
    """The machines at `SERVER` and `NEIGHBOUR`. The device `cable` joins them."""
    require_loopback_only()
    with ExitStack() as stack:
        server, neighbour, ip = Machine(stack), Machine(stack), program("ip")
        peer = "peer", "name", "cable", "netns", neighbour.holder.pid
        server.run(ip, "link", "add", "cable", "type", "veth", *peer)
        for machine, address in ((server, SERVER), (neighbour, NEIGHBOUR)):
            machine.run(ip, "address", "add", f"{address}/24", "dev", "cable")
            for device in ("lo", "cable"):
                machine.run(ip, "link", "set", device, "up")
        yield server, neighbour
