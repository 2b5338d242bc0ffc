"""`slatewise train`."""

from pathlib import Path
from typing import Annotated

import typer

from slatewise.contract.errors import InputError


def command(
    config: Path,
    out: Annotated[Path, typer.Option(help="A new file for the model, such as model.json.")],
    attribute: Annotated[
        list[str] | None, typer.Option(help="What makes two items kin, if not category.")
    ] = None,
    newest: Annotated[int, typer.Option(min=1, help="How many sampled slates to use.")] = 100_000,
) -> None:
    """Fit the model of the autoregressive plugin to the log."""
    from slatewise.contract.settings import Settings
    from slatewise_tools.training import save, train

    if out.exists():
        raise InputError(f"{out} exists, and a release may be serving it; give a new name")
    model = train(Settings.load(config), attributes=attribute, newest=newest)
    save(model, out)
    print(*model.notes, f"Wrote {out}", sep="\n")
