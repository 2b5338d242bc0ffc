"""The `slatewise` command. A command's module is imported only when it is needed."""

import sys
from importlib import import_module

import typer

from slatewise.contract.errors import InputError

# Each module in `commands` holds a `command`: a function, or a `typer.Typer` for a group.
COMMANDS = (
    "demo",
    "ingest",
    "serve",
    "check",
    "publish",
    "rollback",
    "items",
    "plugins",
    "tune",
    "metrics",
    "log",
    "experiment",
    "estimate",
    "simulate",
    "train",
    "serve-config",
)


def main() -> None:
    """Run the command line. An error that the user can mend prints as one message."""
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback(help="Diverse slates inside enforced latency budgets.")(lambda: None)
    for name in [name for name in COMMANDS if name in sys.argv[1:2]] or COMMANDS:
        command = import_module(f"slatewise_tools.commands.{name.replace('-', '_')}").command
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name)
        else:
            app.command(name)(command)
    try:
        app(prog_name="slatewise")
    except InputError as error:
        sys.exit(f"error: {error}")
