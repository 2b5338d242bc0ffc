"""`slatewise demo`."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer

from slatewise.contract.errors import InputError


def command(
    once: Annotated[bool, typer.Option("--once", help="Show the slates, then stop.")] = False,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, help="8000, or any free one with --once.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="Keep the shop in this new folder.")] = None,
) -> None:
    """Serve a generated shop, and show a slate before and after re-ranking."""
    from slatewise_serve.launcher import serving, until_interrupted
    from slatewise_tools.demo.shop import write_shop
    from slatewise_tools.demo.tour import compare, invite

    if out and out.exists() and (out.is_file() or any(out.iterdir())):
        raise InputError(f"{out} is not empty; name a new folder, or use `slatewise serve`")
    if port is None:
        port = 0 if once else 8000
    with until_interrupted(), TemporaryDirectory(prefix="slatewise-demo-") as scratch:
        print("Generating a shop, and starting the service. The first start compiles kernels.")
        config = write_shop(out or Path(scratch))
        with serving(config, port=port, explorer=True) as service:
            compare(service.http, config.parent)
            invite(service.http, service.grpc, staying=not once)
            if not once:
                service.wait()
