"""`slatewise plugins`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from slatewise.contract import limits
from slatewise.contract.errors import InputError

command = typer.Typer(help="List, create and test plugins.")


@command.callback(invoke_without_command=True)
def _list_by_default(context: typer.Context) -> None:
    if context.invoked_subcommand is None:
        list_plugins()


@command.command("list")
def list_plugins(
    timeout: Annotated[float, typer.Option(min=0.1, help="Seconds to allow each import.")] = 30,
) -> None:
    """Show each installed plugin's package, budget and parameters, or what is wrong with it."""
    from slatewise_tools.kit.listing import listing

    for block in listing(timeout):
        print(block, flush=True)


@command.command()
def new(
    name: str,
    out: Annotated[Path | None, typer.Option(help="The folder to write; NAME if unset.")] = None,
) -> None:
    """Write an installable package with a working re-ranker and its tests."""
    from slatewise_tools.kit.scaffolding import write_package

    folder = out or Path(name)
    write_package(name, folder)
    target = shlex.quote(f"{folder.absolute()}[test]")
    print(f"Wrote {folder}. Next:\n  pip install -e {target}\n  slatewise plugins test {name}")


@command.command("test")
def check_plugin(
    name: str,
    params: Annotated[str, typer.Option(help="As in a config, such as '{diversity: 0.5}'.")] = "{}",
    scorer: Annotated[bool, typer.Option("--scorer", help="If a re-ranker shares NAME.")] = False,
    candidates: Annotated[int, typer.Option(min=1, max=limits.CANDIDATES)] = 500,
    dimensions: Annotated[int, typer.Option(min=1, max=limits.DIMENSIONS)] = 64,
    k: Annotated[int, typer.Option(min=1, max=limits.K)] = 10,
) -> None:
    """Check a plugin against the contract, and time it against its budget at the given size."""
    import yaml

    from slatewise.testing import Trial
    from slatewise.workers import registry
    from slatewise_tools.kit.checking import check

    try:
        given = dict(yaml.safe_load(params))
    except yaml.YAMLError, TypeError, ValueError:
        raise InputError("--params takes a mapping, such as '{diversity: 0.5}'") from None
    kinds = {e.kind for kind in registry.BASES for e in registry.installed(kind) if e.name == name}
    kind: registry.Kind = "scorer" if scorer or kinds == {"scorer"} else "reranker"
    with Trial(name, given, kind=kind) as trial:
        if not check(trial, (candidates, dimensions, k), print):
            raise typer.Exit(1)
