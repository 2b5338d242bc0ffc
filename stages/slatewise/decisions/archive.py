"""Reads journals with DuckDB, and moves them into a few Parquet files.

A row remembers its journal, so it is never read twice: not after a crash between archiving a
journal and deleting it, nor by a reader that opened the log before it was archived.
"""

import glob
import math
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

import duckdb

from slatewise.contract.settings.log import LogSettings
from slatewise.decisions.files import Folder, Kind, replacing
from slatewise.decisions.records import COLUMNS, TUPLES

FULL_BYTES = 8 * 2**20
"""The newest archive is written again, with more journals, until it is this large."""

_LONGEST_LINE = 2**25
_SECONDS_A_DAY = 86_400
_SPAN = "SELECT coalesce(epoch(max(time)), 0), coalesce(epoch(min(time)), 0)"


def database(**options: str | int) -> duckdb.DuckDBPyConnection:
    """An empty database that fetches no extension and spills outside the working directory."""
    spill = Path(tempfile.gettempdir()) / f"slatewise-{time.time_ns()}"
    return duckdb.connect(
        config={"autoinstall_known_extensions": False, "temp_directory": str(spill), **options}
    )


def journal_rows(kind: Kind, journals: list[Path]) -> str:
    """SQL for the rows of journals. A line that a crash tore is passed over."""
    columns = COLUMNS[kind]
    if journals:
        types = ", ".join(f"'{name}': '{type_}'" for name, type_ in columns.items())
        source = f"""read_json({_files(journals)}, columns = {{{types}}}, filename = true,
            format = 'newline_delimited', ignore_errors = true, hive_partitioning = false,
            maximum_object_size = {_LONGEST_LINE})"""
    else:
        nulls = ", ".join(f'NULL::{type_} AS "{name}"' for name, type_ in columns.items())
        source = f"(SELECT {nulls}, '' AS filename)"
    typed = ["make_timestamp((time * 1e6)::BIGINT) AS time"]
    typed += [_named(column) for column in TUPLES if column in columns]
    rows = f"""SELECT * EXCLUDE (filename) REPLACE ({", ".join(typed)}),
            parse_filename(filename) AS journal
        FROM {source} WHERE time IS NOT NULL"""
    if kind == "feedback":
        return f"SELECT unnest(events, recursive := true), time, journal FROM ({rows})"
    return rows


def archive_rows(kind: Kind, archives: list[Path]) -> str:
    """SQL for the rows of archives."""
    if not archives:
        return journal_rows(kind, [])
    return f"SELECT * FROM read_parquet({_files(archives)}, hive_partitioning = false)"


def write(db: duckdb.DuckDBPyConnection, kind: Kind, rows: str, path: Path) -> None:
    """Put the result of a query in the place of an archive."""
    # A sample is some hundred times the size of any other row.
    group = 2_048 if kind == "samples" else 32_768
    with replacing(path) as draft:
        db.execute(
            f"""COPY ({rows}) TO {quoted(str(draft))}
            (FORMAT parquet, COMPRESSION zstd, ROW_GROUP_SIZE {group}, USE_TMP_FILE false)"""
        )


def add(db: duckdb.DuckDBPyConnection, folder: Folder, kind: Kind, rows: str) -> None:
    """Add the result of a query to the archives. The caller holds the lock."""
    newest = folder.archives(kind)[-1:]
    # An archive spans a day at most, so that old rows can be deleted by the file.
    today = time.strftime("%Y-%m-%d", time.gmtime())
    if newest and newest[0].stat().st_size < FULL_BYTES and newest[0].name >= today:
        write(db, kind, f"{archive_rows(kind, newest)} UNION ALL {rows}", newest[0])
        return
    day, _, number = newest[0].stem.partition("_") if newest else ("", "", "")
    name = f"{today}_00000" if day < today else f"{day}_{int(number) + 1:05}"
    write(db, kind, rows, folder.path / kind / f"{name}.parquet")


def absorb(db: duckdb.DuckDBPyConnection, folder: Folder) -> None:
    """Move every journal into the archives. The caller holds the lock."""
    for kind in COLUMNS:
        (folder.path / kind / "draft").unlink(missing_ok=True)
        if not (journals := folder.seal(kind)):
            continue
        newest = archive_rows(kind, folder.archives(kind)[-1:])
        held = {name for (name,) in db.sql(f"SELECT DISTINCT journal FROM ({newest})").fetchall()}
        folder.discard([path for path in journals if path.name in held])
        if journals := [path for path in journals if path.name not in held]:
            add(db, folder, kind, journal_rows(kind, journals))
            folder.discard(journals)


def expire(db: duckdb.DuckDBPyConnection, folder: Folder, settings: LogSettings) -> None:
    """Delete the archives that the settings no longer keep. The caller holds the lock."""
    if settings.keep_days is None and settings.max_gb is None:
        return
    cutoff = time.time() - (settings.keep_days or math.inf) * _SECONDS_A_DAY
    room = (settings.max_gb or math.inf) * 1e9
    spans = [
        (end, start, kind, path)
        for kind in COLUMNS
        for path in folder.archives(kind)
        for end, start in db.sql(f"{_SPAN} FROM ({archive_rows(kind, [path])})").fetchall()
    ]
    oldest_kept = math.inf
    for end, start, kind, path in sorted(spans, reverse=True):
        room -= path.stat().st_size
        if room >= 0 and end >= cutoff:
            oldest_kept = min(oldest_kept, start if kind == "decisions" else math.inf)
        # Slates that outlived their feedback would read as slates that nobody clicked.
        elif kind != "feedback" or end < oldest_kept:
            path.unlink()


def scalar(db: duckdb.DuckDBPyConnection, query: str) -> int:
    """The one number that a query gives, or 0 for null."""
    return int(db.sql(query).fetchall()[0][0] or 0)


def quoted(text: str) -> str:
    """Text as an SQL literal, for the statements that take no parameters."""
    return "'" + text.replace("'", "''") + "'"


def _named(column: str) -> str:
    fields = enumerate(TUPLES[column].items(), 1)
    struct = ", ".join(f"'{name}': entry[{at}]::{type_}" for at, (name, type_) in fields)
    return f"[{{{struct}}} FOR entry IN {column}] AS {column}"


def _files(paths: Iterable[Path]) -> str:
    return "[" + ", ".join(quoted(glob.escape(str(path))) for path in paths) + "]"
