"""`slatewise simulate`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from slatewise.contract import limits
from slatewise.contract.errors import InputError, describe

Changes = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="A parameter of the users, as tiring=0.8."),
]


def command(
    config: Path,
    out: Annotated[Path, typer.Option(help="A new folder for the simulated log.")],
    users: Annotated[int, typer.Option(min=1)] = 1_000,
    days: Annotated[int, typer.Option(min=1, max=3_650)] = 7,
    k: Annotated[int, typer.Option(min=1, max=limits.K, help="Items on a page.")] = 10,
    changes: Changes = None,
    seed: Annotated[int, typer.Option(min=0, help="Decides the users and their luck.")] = 0,
    sample: Annotated[float, typer.Option(min=0, max=1, help="Stands in for log.sample.")] = 1.0,
) -> None:
    """Serve simulated users, who tire of similar items, and write a log of its own."""
    from pydantic import ValidationError

    from slatewise.contract.settings import Settings
    from slatewise_tools.experiments import report
    from slatewise_tools.simulation import Behaviour, simulate

    try:
        behaviour = Behaviour.model_validate(dict(c.partition("=")[::2] for c in changes or ()))
    except ValidationError as error:
        raise InputError(f"--set: {describe(error)}") from None
    settings = Settings.load(config)
    simulation = simulate(
        settings,
        out,
        users=users,
        days=days,
        k=k,
        behaviour=behaviour,
        seed=seed,
        sample=sample,
        progress=lambda day: print(f"day {day} of {days}", file=sys.stderr),
    )
    print(simulation)
    if settings.experiment:
        print(f"\n{report(Settings.load(simulation.config))}")
