"""`slatewise metrics`."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer


def command(
    config: Path,
    since: Annotated[datetime | None, typer.Option(help="The period's start, in UTC.")] = None,
    until: Annotated[datetime | None, typer.Option(help="The first moment after it.")] = None,
    category: Annotated[
        str | None, typer.Option(help="The attribute that holds categories, if not `category`.")
    ] = None,
    json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Measure what each pipeline served: within slates, by user, and across the catalogue."""
    from slatewise.contract.settings import Settings
    from slatewise_tools.experiments.text import as_json
    from slatewise_tools.measures import measure

    report = measure(Settings.load(config), since=since, until=until, category=category)
    print(as_json(report) if json else report)
