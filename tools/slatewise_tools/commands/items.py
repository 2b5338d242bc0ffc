"""`slatewise items`."""

from pathlib import Path
from typing import Annotated

import typer

from slatewise.contract.settings import Settings
from slatewise_tools.commands import ingest as flags

command = typer.Typer(no_args_is_help=True, help="Change a few items while they are served.")

Config = Annotated[Path, typer.Argument(help="The config that is served.")]
Ids = Annotated[list[str], typer.Argument(help="Item ids.")]


@command.command()
def block(config: Config, ids: Ids) -> None:
    """Stop serving items, in this and every later version of the catalogue."""
    from slatewise_tools.ingest.editing import set_blocked

    print(f"Blocked, in version {set_blocked(Settings.load(config), ids, blocked=True)}.")


@command.command()
def unblock(config: Config, ids: Ids) -> None:
    """Serve blocked items again."""
    from slatewise_tools.ingest.editing import set_blocked

    print(f"Unblocked, in version {set_blocked(Settings.load(config), ids, blocked=False)}.")


@command.command()
def blocked(config: Config) -> None:
    """List the blocked ids."""
    from slatewise_tools.ingest.editing import live_catalog

    for key in live_catalog(Settings.load(config)).arrays["blocked.ids"].tolist():
        print(key.decode())


@command.command()
def put(
    config: Config,
    file: Annotated[Path, typer.Argument(help="Items, as `slatewise ingest` reads them.")],
    separator: flags.Separator = None,
    encoding: flags.Encoding = None,
    quotes: flags.Quotes = True,
    decimal: flags.Decimal = None,
    date_format: flags.DateFormat = None,
    rename: flags.Rename = None,
    skip: flags.Skip = None,
    lists: flags.Lists = None,
) -> None:
    """Add items, or update those that exist. An empty cell changes nothing."""
    from slatewise_tools.ingest import editing

    options = flags.reading_options(
        separator, encoding, quotes, decimal, date_format, rename, skip, None, lists
    )
    version, report = editing.put(Settings.load(config), file, **options)
    print(*report.lines(), f"Stored in version {version}.", sep="\n")


@command.command()
def prune(
    configs: Annotated[list[Path], typer.Argument(help="Every config that serves the catalogue.")],
    keep: Annotated[int, typer.Option(min=0, help="How many rollbacks stay possible.")] = 10,
) -> None:
    """Delete old versions of the catalogue. Logged samples of them can no longer be replayed."""
    from slatewise_tools.ingest import editing

    deleted = editing.prune([Settings.load(config) for config in configs], keep)
    print(*deleted, f"Versions deleted: {len(deleted)}.", sep="\n")
