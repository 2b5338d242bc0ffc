"""`slatewise estimate`."""

from pathlib import Path
from typing import Annotated

import typer


def command(
    config: Annotated[Path, typer.Argument(help="The config whose log is read.")],
    target: Annotated[Path, typer.Argument(help="The config to estimate; it may be the same.")],
    pipeline: Annotated[str | None, typer.Option(help="The target's, if not default.")] = None,
    logged: Annotated[str | None, typer.Option(help="The log's pipeline, if not default.")] = None,
    version: Annotated[
        str | None, typer.Option(help="The log's config version, if not the latest.")
    ] = None,
    json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Estimate from the log how another config would do, or say why the log cannot tell."""
    from slatewise.contract.settings import Settings
    from slatewise_tools.estimates import estimate
    from slatewise_tools.experiments.text import as_json

    result = estimate(
        Settings.load(config), Settings.load(target), pipeline, logged=logged, version=version
    )
    print(as_json(result) if json else result)
