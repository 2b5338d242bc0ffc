"""`slatewise serve`."""

from pathlib import Path
from typing import Annotated

import typer

Port = Annotated[int, typer.Option(min=0, max=65535, help="The HTTP port; 0 is any free one.")]


def command(
    config: Annotated[Path, typer.Argument(help="The config file.")],
    port: Port = 8000,
    grpc_port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="1000 above the HTTP port, unless given.")
    ] = None,
    host: Annotated[
        str, typer.Option(help="The address to listen on. Any but loopback needs SLATEWISE_TOKEN.")
    ] = "127.0.0.1",
    allow_anonymous: Annotated[
        bool, typer.Option("--allow-anonymous", help="Serve anyone, with no token.")
    ] = False,
    explorer: Annotated[
        bool, typer.Option("--explorer", help="Also serve the explorer's pages.")
    ] = False,
) -> None:
    """Serve a config over HTTP and gRPC until interrupted."""
    from slatewise_serve.launcher import serving, until_interrupted

    with (
        until_interrupted(),
        serving(
            config,
            port=port,
            grpc_port=grpc_port,
            host=host,
            allow_anonymous=allow_anonymous,
            explorer=explorer,
        ) as service,
    ):
        print(f"Serving {config} at {service.http} and {service.grpc}", flush=True)
        service.wait()
