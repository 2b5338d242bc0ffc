"""`slatewise ingest`."""

import sys
import time
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from slatewise.contract.errors import InputError


def _reading(text: str, *flags: str, metavar: str | None = None) -> Any:
    return typer.Option(*flags, help=text, metavar=metavar, rich_help_panel="Reading the files")


Vectors = Annotated[Path | None, typer.Option(help="A .npy file with a row for each item.")]
Separator = Annotated[str | None, _reading("Between cells, if not one of , ; | :: and tab.")]
Encoding = Annotated[str | None, _reading("Such as cp1252, if not Unicode.")]
Quotes = Annotated[bool, _reading('Whether " encloses a cell or is ordinary text.')]
Decimal = Annotated[Literal[".", ","] | None, _reading("The decimal mark, where it is in doubt.")]
DateFormat = Annotated[str | None, _reading("Such as %d/%m/%Y, for dates not in ISO 8601.")]
Rename = Annotated[list[str] | None, _reading("Such as isbn=item_id.", metavar="OLD=NEW")]
Skip = Annotated[list[str] | None, _reading("Leave out a column.", metavar="COLUMN")]
Text = Annotated[list[str] | None, _reading("Keep a column as text.", metavar="COLUMN")]
Lists = Annotated[list[str] | None, _reading("Split cells at |.", "--list", metavar="COLUMN")]
Columns = Annotated[
    str | None, _reading("The columns of a file that has no header.", metavar="NAME,NAME")
]


def command(
    items: Annotated[Path, typer.Option(help="item_id, and any of title, category, vector, more.")],
    out: Annotated[Path, typer.Option(help="The catalogue's folder.")],
    interactions: Annotated[
        Path | None, typer.Option(help="user_id, item_id, and any of weight, timestamp.")
    ] = None,
    users: Annotated[Path | None, typer.Option(help="user_id, and any of vector, more.")] = None,
    vectors: Vectors = None,
    user_vectors: Annotated[
        Path | None, typer.Option(help="A .npy file with a row for each row of --users.")
    ] = None,
    dimension: Annotated[int, typer.Option(min=1, max=1024, help="Of learnt vectors.")] = 64,
    item_columns: Columns = None,
    interaction_columns: Columns = None,
    user_columns: Columns = None,
    separator: Separator = None,
    encoding: Encoding = None,
    quotes: Quotes = True,
    decimal: Decimal = None,
    date_format: DateFormat = None,
    rename: Rename = None,
    skip: Skip = None,
    text: Text = None,
    lists: Lists = None,
) -> None:
    """Turn CSV, TSV, Parquet or JSON Lines files into a catalogue and a config."""
    from slatewise_tools.ingest import ingest

    started = time.monotonic()
    report = ingest(
        items,
        out,
        interactions,
        users,
        vectors=vectors,
        user_vectors=user_vectors,
        dimension=dimension,
        item_columns=split(item_columns),
        interaction_columns=split(interaction_columns),
        user_columns=split(user_columns),
        progress=lambda step: print(
            f"[{time.monotonic() - started:5.1f} s] {step}", file=sys.stderr
        ),
        **reading_options(
            separator, encoding, quotes, decimal, date_format, rename, skip, text, lists
        ),
    )
    print(report)


def split(names: str | None) -> list[str] | None:
    """The names in a list with commas."""
    return [name.strip() for name in names.split(",")] if names else None


def reading_options(
    separator: Separator,
    encoding: Encoding,
    quotes: Quotes,
    decimal: Decimal,
    date_format: DateFormat,
    rename: Rename,
    skip: Skip,
    text: Text,
    lists: Lists,
) -> dict[str, Any]:
    """The flags as the fields of `Reading`."""
    pairs = [pair.rpartition("=") for pair in rename or ()]
    if not all(old and new for old, _, new in pairs):
        raise InputError("--rename takes OLD=NEW, such as isbn=item_id")
    return {
        "separator": separator and separator.replace("\\t", "\t"),
        "encoding": encoding,
        "quotes": quotes,
        "decimal": decimal,
        "date_format": date_format,
        "rename": {old: new for old, _, new in pairs},
        "skip": skip or (),
        "text": text or (),
        "lists": lists or (),
    }
