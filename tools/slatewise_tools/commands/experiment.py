"""`slatewise experiment`."""

from pathlib import Path
from typing import Annotated

import typer


def command(
    config: Path,
    name: Annotated[str | None, typer.Option(help="An earlier experiment in the log.")] = None,
    control: Annotated[str | None, typer.Option(help="The arm to compare with.")] = None,
    topic: Annotated[str | None, typer.Option(help="The attribute, if not category.")] = None,
    json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Compare the arms of an experiment, from the log."""
    from slatewise.contract.settings import Settings
    from slatewise_tools.experiments import report
    from slatewise_tools.experiments.text import as_json

    result = report(Settings.load(config), name, control=control, topic=topic)
    print(as_json(result) if json else result)
