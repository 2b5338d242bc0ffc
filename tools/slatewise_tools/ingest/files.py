"""Presents a file to DuckDB as the view `file`, with columns c0, c1 and so on.

Columns go by position, so no name from a file ever stands in a query.
"""

import csv
import glob
import io
import itertools
import json
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

import duckdb
import pyarrow as pa

from slatewise.contract.errors import InputError
from slatewise_tools.ingest.names import Layout
from slatewise_tools.ingest.options import FileReport, Reading

_SEPARATORS = (",", "\t", ";", "::", "|")
_HEADER_WITHIN = 50
_MOST_KEYS = 1_000


class File:
    """A CSV, TSV, Parquet or JSON Lines file."""

    def __init__(
        self,
        db: duckdb.DuckDBPyConnection,
        scratch: Path,
        path: Path,
        layout: Layout,
        reading: Reading,
        columns: Sequence[str] | None,
    ) -> None:
        """`columns` names those of a text file that has no header."""
        self._db, self._path, self._layout, self._reading = db, path, layout, reading
        self._copy = scratch / "text"
        self._lines_above = 0
        self.separator: str | None = None
        suffixes = {suffix.lower() for suffix in path.suffixes[-2:]}
        self.typed = path.is_dir() or bool(suffixes & {".parquet", ".pq"})
        if suffixes & {".xlsx", ".xls", ".ods", ".npy"}:
            raise InputError("expected CSV, TSV, Parquet or JSON Lines; save the table as one")
        if self.typed:
            self.header = self._parquet()
        elif suffixes & {".jsonl", ".ndjson", ".json"}:
            self.header = self._json()
        else:
            self.header = self._delimited(columns)

    def count_malformed(self, report: FileReport) -> None:
        """After one pass over the view, count the lines with the wrong number of cells."""
        if not self.separator:
            return
        for cause, count, line, text in self._db.execute(
            """select cause, count(*), min(line), arg_min(text, line) from (
                select line, min(error_type::text) as cause, any_value(csv_line) as text
                from reject_errors group by line
            ) group by cause"""
        ).fetchall():
            where = f"line {line + self._lines_above}"
            if "COLUMNS" not in cause:
                # An open quote swallows the lines after it, so they could not be counted.
                raise InputError(
                    f"{where} is malformed ({cause.lower()}): {text.strip()[:60]!r}; "
                    "if quotes are ordinary text in this file, pass --no-quotes"
                )
            report.drop(cause.lower(), count, f"{where}: {text.strip()}")

    def _parquet(self) -> list[str]:
        self._path.stat()
        pattern = glob.escape(str(self._path.resolve()))
        source = self._db.read_parquet(pattern + "/**/*.parquet" * self._path.is_dir())
        self._view(source, [f"#{at + 1}" for at in range(len(source.columns))])
        return [name.strip() for name in source.columns]

    def _json(self) -> list[str]:
        with self._text() as text, self._copy.open("w", encoding="utf-8") as copy:
            shutil.copyfileobj(text, copy)
        # Read as text, like CSV: guessed types would change ids that look like dates or UUIDs.
        source = self._db.table_function("read_json_objects", [str(self._copy)])
        keys = source.query(
            "objects",
            f"""select key from (
                select unnest(keys) as key, generate_subscripts(keys, 1) as place
                from (select json_keys(json) as keys from objects)
            ) group by key order by min(place), key limit {_MOST_KEYS}""",
        )
        assert keys is not None
        names = [key for (key,) in keys.fetchall()]
        if not names:
            raise InputError("expected one JSON object on each line")
        pointers = ["/" + name.replace("~", "~0").replace("/", "~1") for name in names]
        cells = duckdb.FunctionExpression(
            "json_extract_string",
            duckdb.ColumnExpression("json"),
            duckdb.ConstantExpression(pointers),
        )
        self._view(
            source.select(cells.alias("cells")), [f"cells[{n + 1}]" for n in range(len(names))]
        )
        return [name.strip() for name in names]

    def _delimited(self, columns: Sequence[str] | None) -> list[str]:
        # DuckDB's own guess can take data for a title, or for comments, and skip it uncounted.
        with self._text() as text, self._copy.open("w", encoding="utf-8") as copy:
            head = list(itertools.islice(text, _HEADER_WITHIN))
            header = self._without_header(head, columns) if columns else self._find_header(head)
            copy.writelines(head[self._lines_above :])
            shutil.copyfileobj(text, copy)
        quote = '"' if self._reading.quotes else ""
        self._db.read_csv(
            str(self._copy),
            auto_detect=False,
            header=False,
            columns={f"c{at}": "text" for at in range(len(header))},
            delimiter=self.separator,
            quotechar=quote,
            escapechar=quote,
            store_rejects=True,
        ).create_view("file")
        return header

    def _find_header(self, head: list[str]) -> list[str]:
        """The header is the first line to name an id column; any above it are a title."""
        for number, line in enumerate(head, 1):
            for separator, cells in self._splits(line):
                if self._layout.is_header(cells, self._reading):
                    self.separator, self._lines_above = separator, number
                    return cells
        if not head:
            raise InputError("the file is empty")
        raise InputError(
            f"no header names the column {self._layout.ids[0]}; the file begins "
            f"{head[0].strip()[:100]!r}. Name it with --rename COLUMN={self._layout.ids[0]}, give "
            f"--separator, or if there is no header list --{self._layout.name}-columns"
        )

    def _without_header(self, head: list[str], columns: Sequence[str]) -> list[str]:
        first = next((line for line in head if line.strip()), "")
        for separator, cells in self._splits(first):
            if len(cells) == len(columns):
                if self._layout.is_header(cells, Reading()):
                    raise InputError("the file has a header; map its names with --rename")
                self.separator = separator
                return list(columns)
        raise InputError(
            f"--{self._layout.name}-columns names {len(columns)} columns, which the first line "
            f"does not have: {first.strip()[:100]!r}; is --separator needed?"
        )

    def _splits(self, line: str) -> list[tuple[str, list[str]]]:
        """A line's cells under each possible separator, those that divide it first."""
        splits = []
        for separator in [self._reading.separator] if self._reading.separator else _SEPARATORS:
            # The csv module takes separators of one character only.
            marked = line[: csv.field_size_limit()].replace(separator, "\x1f")
            cells = next(csv.reader([marked], delimiter="\x1f", skipinitialspace=True), [])
            splits.append((separator, [cell.replace("\x1f", separator).strip() for cell in cells]))
        return sorted(splits, key=lambda split: len(split[1]) == 1)

    @contextmanager
    def _text(self) -> Iterator[TextIO]:
        with io.BufferedReader(pa.input_stream(self._path)) as data:
            encoding = self._reading.encoding or json.detect_encoding(data.peek(4))
            try:
                yield io.TextIOWrapper(data, encoding)
            except LookupError:
                raise InputError(f"unknown encoding {encoding!r}") from None
            except UnicodeError as error:
                raise InputError(
                    f"the file is not in {encoding} ({error}); name its encoding, "
                    "such as --encoding cp1252"
                ) from None

    def _view(self, source: duckdb.DuckDBPyRelation, cells: list[str]) -> None:
        source.project(", ".join(f"{c} as c{at}" for at, c in enumerate(cells))).create_view("file")
