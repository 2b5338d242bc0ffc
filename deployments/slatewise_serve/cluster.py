"""The Serve config that puts a service on an existing Ray cluster. It holds no secret."""

import os
import secrets
from pathlib import Path
from typing import Any

from slatewise.contract.errors import InputError
from slatewise_serve.access import ALLOW_ANONYMOUS, TOKEN_FILE

GRPC_SERVICER = "slatewise_serve.rpc.server.add_to_server"
"""What Serve's `grpc_servicer_functions` must name for the application to answer gRPC."""
QUIET = {"enable_access_log": False, "log_level": "WARNING"}


def serve_config(
    config: Path,
    token_file: Path | None,
    *,
    name: str,
    route_prefix: str,
    port: int,
    grpc_port: int,
) -> dict[str, Any]:
    """What `serve deploy` takes. Without a `token_file`, anyone may call."""
    access = {TOKEN_FILE: str(token_file.absolute())} if token_file else {ALLOW_ANONYMOUS: "1"}
    application = {
        "name": name,
        "route_prefix": route_prefix,
        "import_path": "slatewise_serve:build",
        "args": {"config": str(config.absolute())},
        "runtime_env": {"env_vars": access},
    }
    return {
        "proxy_location": "EveryNode",
        "http_options": {"host": "0.0.0.0", "port": port},
        "grpc_options": {"port": grpc_port, "grpc_servicer_functions": [GRPC_SERVICER]},
        "logging_config": QUIET,
        "applications": [application],
    }


def token_in(state: Path) -> Path:
    """The file that holds a service's token, which is made, for its owner alone, only once."""
    path = state / "token"
    try:
        if not path.exists():
            state.mkdir(parents=True, exist_ok=True)
            with open(path, "x", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                print(secrets.token_urlsafe(32), file=file)
    except OSError as error:
        raise InputError(
            f"cannot write {path}: {error.strerror}; name another file with --token-file"
        ) from None
    return path
