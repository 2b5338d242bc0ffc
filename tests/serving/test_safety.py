"""`slatewise serve` as a user starts it, on one of two machines made of network namespaces."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

import psutil
import pytest

from slatewise.contract.settings import Settings
from slatewise_serve.access import Access, is_loopback
from slatewise_serve.ports import RAYS_OWN, reserved
from slatewise_serve.refusals import AccessError
from slatewise_tools import log
from tests.support.hosts import eventually
from tests.support.machines import NEIGHBOUR, SERVER, two_machines
from tests.support.needs import program, require_loopback_only
from tests.support.pipelines import rewrite, route, step
from tests.support.service import TOKEN

SLATEWISE = Path(sys.executable).with_name("slatewise")
CALL = """
import sys
from slatewise_serve.client import Client
for url, token in zip(sys.argv[1::2], sys.argv[2::2]):
    try:
        print(Client(url, token=token, timeout_s=60).rerank(["A"], [1]).trace_id or "served")
    except Exception as error:
        print(type(error).__name__)
"""
KNOCK = """
import socket, sys
print(*[port for port in sys.argv[2:] if not socket.socket().connect_ex((sys.argv[1], int(port)))])
"""


@pytest.fixture
def machines():
    with two_machines() as both:
        yield both


@contextmanager
def started(command, errors, **environment):
    """Yields the command's process once it serves, and afterwards checks that nothing is left."""
    with errors.open("w") as stderr:
        process = subprocess.Popen(
            command,
            env=os.environ | environment,
            stdout=subprocess.PIPE,
            stderr=stderr,
            text=True,
            start_new_session=True,
        )
    with process:
        try:
            assert process.stdout.readline().startswith("Serving"), errors.read_text()
            family = psutil.Process(process.pid).children(recursive=True)
            assert len(family) > 8
            yield process
            assert process.wait(30) == 0
        finally:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGTERM)
    eventually(lambda: not any(map(_alive, family)), 5)
    assert "Traceback" not in errors.read_text()


def _alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_by_default_nothing_leaves_the_machine_or_answers_another(machines, own_shop, tmp_path):
    server, neighbour = machines
    calls = tmp_path / "calls"
    strace = [program("strace"), "-f", "--seccomp-bpf", "-qq", "-o", calls]
    strace += ["-e", "trace=connect,sendto,sendmsg,sendmmsg", "-e", "signal=none", "-s", "0"]
    command = [*server.enter, *strace, SLATEWISE, "serve", own_shop]
    with started(command, tmp_path / "errors") as tracer:
        urls = "http://127.0.0.1:8000", "", "grpc://127.0.0.1:9000", ""
        assert server.python(CALL, *urls) == ["served"] * 2
        hosts, ports = zip(*server.listeners(), strict=True)
        assert [host for host in hosts if not is_loopback(host)] == []
        assert neighbour.python(KNOCK, SERVER, *ports) == []
        psutil.Process(tracer.pid).children()[0].terminate()

    addresses = re.findall(r'inet_addr\("(.+?)"\)|AF_INET6, "(.+?)"', calls.read_text())
    assert {is_loopback(v4 or v6) for v4, v6 in addresses} == {True}
    with log.connect(Settings.load(own_shop).state) as database:
        assert database.execute("select count(*) from decisions").fetchone() == (2,)


def test_on_another_address_only_the_front_door_opens_and_only_to_the_token(
    machines, unruly, tmp_path
):
    """Also: a deaf collector holds nothing up; Ctrl-C finishes calls and ends a plugin in order."""
    server, neighbour = machines
    closed, errors = tmp_path / "closed", tmp_path / "errors"
    failing = step("unruly", {"does": "raise", "on_close": str(closed)})
    slow = step("unruly", {"does": "sleep", "seconds": 3}, budget_ms=20_000)
    pipelines = {"default": route(failing), "slow": route(slow)}
    config = rewrite(tmp_path / "slatewise.yaml", pipelines=pipelines)
    command = [*server.enter, SLATEWISE, "serve", config, "--host", SERVER, "--port", "8100"]
    silent = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1:4318",
        "OTEL_BSP_SCHEDULE_DELAY": "1",
    }
    deaf = "import socket, sys; s = socket.create_server(('127.0.0.1', 4318)); sys.stdin.read()"
    with (
        subprocess.Popen([*server.enter, sys.executable, "-c", deaf], stdin=subprocess.PIPE),
        started(command, errors, SLATEWISE_TOKEN=TOKEN, **silent) as process,
    ):
        ports = {port for _, port in server.listeners()}
        assert sorted(neighbour.python(KNOCK, SERVER, *ports)) == ["8100", "9100"]
        urls = f"http://{SERVER}:8100", f"grpc://{SERVER}:9100"
        assert neighbour.python(CALL, urls[0], "", urls[1], "") == ["AccessError"] * 2
        traces = neighbour.python(CALL, urls[0], TOKEN, urls[1], TOKEN)
        eventually(lambda: f"trace_id={traces[0]}" in errors.read_text())
        assert all(re.fullmatch("[0-9a-f]{32}", trace) for trace in traces)

        body = json.dumps({"pipeline": "slow", "candidates": [{"id": "A", "score": 1}]})
        with neighbour.here():
            flying = HTTPConnection(SERVER, 8100)
            flying.request("POST", "/v1/rerank", body, {"authorization": f"Bearer {TOKEN}"})
        began = time.monotonic()
        os.killpg(process.pid, signal.SIGINT)
        with closing(flying):
            assert json.load(flying.getresponse())["degraded"] is False
        process.wait(30)
        assert time.monotonic() - began < 15  # the exporter alone would try for longer
        errors.write_text("")  # the plugin's own traceback is there by design
    assert closed.exists()


def refusal(*arguments):
    require_loopback_only()
    run = subprocess.run([SLATEWISE, "serve", *arguments], capture_output=True, text=True)
    assert (run.returncode, run.stdout) == (1, "")
    [line] = run.stderr.splitlines()
    return line


def test_another_address_needs_a_token_or_an_opt_out(shop):
    assert "set SLATEWISE_TOKEN" in refusal(shop, "--host", "0.0.0.0")


@pytest.mark.parametrize("flag", ["--port", "--grpc-port"])
def test_a_busy_port_is_named(shop, flag):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert refusal(shop, "--port", "0", flag, str(port)) == (
            f"error: cannot listen on 127.0.0.1 port {port}: Address already in use;"
            f" choose another with {flag}"
        )


def test_one_port_for_both_protocols_is_refused(shop):
    assert "cannot share port 8123" in refusal(shop, "--port", "8123", "--grpc-port", "8123")


def test_a_reserved_port_goes_to_no_other_socket_but_a_server_may_ask_for_it():
    def any_port():
        with socket.socket() as other:
            other.bind(("127.0.0.1", 0))
            return other.getsockname()

    with reserved("127.0.0.1") as address:
        assert address not in {any_port() for _ in range(100_000)}
        with socket.create_server(address), socket.create_connection(address) as call:
            assert call.getpeername() == address


def test_no_port_is_reserved_that_ray_will_ask_for_by_number():
    from ray._private.ray_constants import DEFAULT_DASHBOARD_AGENT_LISTEN_PORT
    from ray.autoscaler._private.constants import AUTOSCALER_METRIC_PORT
    from ray.dashboard.consts import DASHBOARD_METRIC_PORT

    def one():
        with reserved("127.0.0.1") as (_, port):
            return port

    fixed = {AUTOSCALER_METRIC_PORT, DASHBOARD_METRIC_PORT, DEFAULT_DASHBOARD_AGENT_LISTEN_PORT}
    assert fixed == set(RAYS_OWN)
    assert fixed.isdisjoint(one() for _ in range(50_000))


def test_a_bad_config_stops_the_start_with_its_own_message(tmp_path):
    config = rewrite(tmp_path / "slatewise.yaml", pipelines={"default": {"rerank": ["mrr"]}})
    assert re.match(r"error: pipelines.default.rerank\[0\].*'mmr'", refusal(config, "--port", "0"))


@pytest.mark.parametrize(
    ("environment", "peer", "served"),
    [
        ({}, "127.0.0.1", True),
        ({}, "%5B::1%5D", True),
        ({}, NEIGHBOUR, False),
        ({"RAY_SERVE_ENABLE_HA_PROXY": "1"}, "127.0.0.1", False),
        ({"SLATEWISE_TOKEN": " "}, NEIGHBOUR, False),
        ({"SLATEWISE_ALLOW_ANONYMOUS": "1"}, NEIGHBOUR, True),
        ({"SLATEWISE_ALLOW_ANONYMOUS": "1", "SLATEWISE_TOKEN": TOKEN}, "127.0.0.1", False),
    ],
)
def test_on_any_cluster_a_replica_serves_strangers_only_when_told_to(environment, peer, served):
    with ExitStack() as expected:
        if not served:
            expected.enter_context(pytest.raises(AccessError))
        Access(environment).check({}, peer)
