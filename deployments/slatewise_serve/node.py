"""The launcher's child: a private Ray node that serves one config until its input closes."""

import json
import logging
import os
import secrets
import signal
import site
import sys
import threading
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

from slatewise.contract import limits
from slatewise.contract.errors import InputError
from slatewise.contract.settings import Settings
from slatewise_serve import haproxy
from slatewise_serve.admission import patience_ms
from slatewise_serve.cluster import GRPC_SERVICER, QUIET
from slatewise_serve.launcher import LOOPBACK, Plan, end_session
from slatewise_serve.ports import reserved

TUNED = {
    "RAY_SERVE_THROUGHPUT_OPTIMIZED": "1",
    "RAY_SERVE_ENABLE_HA_PROXY": "1",
    "RAY_SERVE_HAPROXY_NBTHREAD": "1",
    # These metrics cost a Python process one datagram for each call.
    "RAY_SERVE_HAPROXY_METRICS_ENABLED": "0",
    "RAY_SERVE_GRPC_MAX_MESSAGE_SIZE": str(limits.BODY_BYTES),
    "RAY_SERVE_REPLICA_GRPC_MAX_MESSAGE_LENGTH": str(limits.BODY_BYTES),
}
"""Ray's fast mode. It is read at import, so it must be set in every process of a cluster."""

_LOCAL = {
    "RAY_AUTH_MODE": "token",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this keeps the node on loopback
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_SERVE_LOG_TO_STDERR": "1",
    "RAY_worker_niceness": "0",  # at Ray's 15, any other busy process would starve the replicas
    "RAY_DEDUP_LOGS": "0",
    "RAY_COLOR_PREFIX": "0",
    "SERVE_SOCKET_REUSE_PORT_ENABLED": "0",
    # No load balancer has to hear of a replica's leaving but this node's HAProxy.
    "RAY_SERVE_DIRECT_INGRESS_MIN_DRAINING_PERIOD_S": "0.5",
}
_APPLICATION = "slatewise"
_PRIVATE_PORTS = ("HAPROXY_METRICS", "FALLBACK_PROXY_HTTP", "FALLBACK_PROXY_GRPC")
_PRIVATE_FILES = {
    "CONFIG_FILE_LOC": "cfg",
    "SOCKET_PATH": "admin",
    "EXPORTER_SOCKET_PATH": "export",
    "SERVER_STATE_FILE": "state",
    "SERVER_STATE_BASE": "",
}
# Ray puts sockets some 80 characters deep in the folder, and a socket's path holds 107.
_LONGEST_TEMP = 10
_OBJECT_STORE_BYTES = 80 * 2**20  # the least that Ray allows; hops do not use it


def main() -> None:
    """Run the plan given as the one argument."""
    answer = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=_interrupt_at_end_of_input, daemon=True).start()
    temp = gettempdir() if len(gettempdir()) <= _LONGEST_TEMP else "/tmp"
    with suppress(KeyboardInterrupt), ExitStack() as cleanup:
        private = Path(cleanup.enter_context(TemporaryDirectory(prefix="sw", dir=temp)))
        cleanup.callback(end_session, os.getpid())
        try:
            _start(Plan(**json.loads(sys.argv[1])), private, cleanup)
            print(json.dumps(""), file=answer)
            while True:
                signal.pause()
        except InputError as error:
            print(json.dumps(str(error)), file=answer)
        finally:
            signal.signal(signal.SIGINT, signal.SIG_IGN)


def _interrupt_at_end_of_input() -> None:
    os.read(0, 1)
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGINT)


def _start(plan: Plan, private: Path, cleanup: ExitStack) -> None:
    settings = _reserving_nothing(Settings.load(plan.config))
    os.environ.update(_environment(plan, settings, private))
    for name in _PRIVATE_PORTS:
        _, port = cleanup.enter_context(reserved(LOOPBACK))
        os.environ[f"RAY_SERVE_{name}_PORT"] = str(port)
    import ray
    from ray import serve

    from slatewise_serve.deployments import application_of

    application = application_of(settings, explorer=plan.explorer)

    # A head asks the clouds' metadata addresses where it runs, unless it finds this file at home.
    real = {"HOME": str(Path.home()), "PYTHONUSERBASE": site.getuserbase()}
    (private / "ray_bootstrap_config.yaml").write_text("{}")
    os.environ.update(real, HOME=str(private))
    cleanup.callback(ray.shutdown)
    ray.init(
        address="local",
        num_cpus=0,
        include_dashboard=False,
        object_store_memory=_OBJECT_STORE_BYTES,
        logging_level=logging.ERROR,
        runtime_env={
            "env_vars": real,
            "worker_process_setup_hook": "slatewise_serve.ray_patches.confine",
        },
        _temp_dir=str(private),
    )
    logging.getLogger("ray.serve").addFilter(lambda record: record.levelno >= logging.WARNING)
    serve.start(
        http_options={"host": LOOPBACK, "port": plan.port},
        grpc_options={"port": plan.grpc_port, "grpc_servicer_functions": [GRPC_SERVICER]},
        logging_config=QUIET,
    )
    cleanup.callback(serve.delete, _APPLICATION)  # replicas finish their calls and close their logs
    try:
        serve.run(application, name=_APPLICATION)
    except RuntimeError as error:
        raise InputError(f"a replica could not start: {error}") from None


def _reserving_nothing(settings: Settings) -> Settings:
    """The node is the service's alone, and a replica must not wait for a core that it lacks."""
    serving = settings.serving
    stages = {
        name: getattr(serving, name).model_copy(update={"cpus": 0})
        for name in ("retrieve", "score", "rerank")
    }
    return settings.model_copy(update={"serving": serving.model_copy(update=stages)})


def _environment(plan: Plan, settings: Settings, private: Path) -> dict[str, str]:
    token = private / "token"
    token.write_text(secrets.token_hex(32))
    os.environ.pop("RAY_AUTH_TOKEN", None)
    return {
        **TUNED,
        **_LOCAL,
        **{f"RAY_SERVE_HAPROXY_{n}": str(private / file) for n, file in _PRIVATE_FILES.items()},
        "RAY_AUTH_TOKEN_PATH": str(token),
        haproxy.HOST: plan.host,
        haproxy.MOST_CALLS: str(round(1.5 * settings.serving.concurrency)),
        haproxy.PATIENCE_MS: str(round(patience_ms(settings))),
    }


if __name__ == "__main__":
    main()
