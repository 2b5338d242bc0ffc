"""`slatewise serve-config`."""

import sys
from pathlib import Path
from typing import Annotated

import typer
import yaml

from slatewise.contract.errors import InputError


def command(
    config: Annotated[Path, typer.Argument(help="The config file, at its path on every node.")],
    port: Annotated[int, typer.Option(min=1, max=65535, help="The HTTP port.")] = 8000,
    grpc_port: Annotated[int, typer.Option(min=1, max=65535, help="The gRPC port.")] = 9000,
    name: Annotated[str, typer.Option(help="The application's name in Serve.")] = "slatewise",
    route_prefix: Annotated[str, typer.Option(help="What the HTTP paths begin with.")] = "/",
    token_file: Annotated[
        Path | None,
        typer.Option(help="The nodes' file of the callers' token; made for you, unless given."),
    ] = None,
    allow_anonymous: Annotated[
        bool, typer.Option("--allow-anonymous", help="Serve anyone, with no token.")
    ] = False,
) -> None:
    """Print the file that `serve deploy` takes, to run a config on an existing Ray cluster."""
    from slatewise.contract.settings import Settings, state_of
    from slatewise_serve.cluster import serve_config, token_in

    Settings.load(config)
    if allow_anonymous and token_file:
        raise InputError("pass either --token-file or --allow-anonymous")
    if port == grpc_port:
        raise InputError(f"HTTP and gRPC cannot share port {port}; choose another with --grpc-port")
    if not allow_anonymous:
        token_file = token_file or token_in(state_of(config))
        print(f"Callers must send the token in {token_file}", file=sys.stderr)
    prefix = "/" + route_prefix.strip("/")
    keys = serve_config(
        config, token_file, name=name, route_prefix=prefix, port=port, grpc_port=grpc_port
    )
    yaml.safe_dump(keys, sys.stdout, sort_keys=False)
