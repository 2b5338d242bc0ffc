"""Reads items, users and interactions, and counts every row that it drops."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from slatewise.catalog import Interactions
from slatewise.contract import limits
from slatewise.contract.columns import TITLE, VECTOR, Column, Keys, Rows, Vectors
from slatewise.contract.errors import InputError
from slatewise_tools.ingest import names
from slatewise_tools.ingest.cells import Cells, in_order, vector_sql
from slatewise_tools.ingest.files import File
from slatewise_tools.ingest.options import FileReport, Reading
from slatewise_tools.ingest.tables import keys_from, return_memory, strings_of
from slatewise_tools.ingest.writing import RESERVED, checked_vectors

_BATCH = 8_192
_POSITION = "row_number() over () - 1 as position"


class Entities(NamedTuple):
    """Items or users."""

    keys: Keys
    vectors: Vectors | None
    columns: dict[str, Column]
    report: FileReport


def read_entities(
    path: Path,
    layout: names.Layout,
    reading: Reading,
    columns: Sequence[str] | None = None,
    vectors: Path | None = None,
) -> Entities:
    """Read a file of items or users. `vectors` is a .npy file with a row for each of its rows."""
    with _opened(path, layout, reading, columns) as table:
        table.drop(
            "the id stands again in a later row",
            "position not in (select max(position) from kept group by key)",
        )
        keys = keys_from(table.finish("key"))
        others = [name for name in table.positions if name not in (*layout.ids, VECTOR)]
        if len(others) > limits.ATTRIBUTES:
            raise InputError(f"{len(others)} attributes are over the limit of {limits.ATTRIBUTES}")
        attributes = {name: table.attribute(name) for name in others}
        rows = table.release()
        matrix = table.vectors(keys, rows) if VECTOR in table.positions else None
        if vectors:
            if matrix is not None:
                raise InputError(f"it has vectors, and so has {vectors}; --skip the column")
            matrix = checked_vectors(table.aligned(_load_npy(vectors), rows), keys)
        return Entities(keys, matrix, attributes, table.report)


def read_interactions(
    path: Path, reading: Reading, columns: Sequence[str] | None, items: Keys, users: Keys
) -> tuple[Interactions, Keys, FileReport]:
    """Read interactions with `items`. Also returns `users`, with those added that it lacked."""
    with _opened(path, names.INTERACTIONS, reading, columns) as table:
        item, cells = f"c{table.positions[names.ITEM_ID]}", ", ".join(table.cell_names)
        item_ids, user_ids = strings_of(items), strings_of(users)
        table.db.register("items", pa.table({"id": item_ids}))
        table.drop("the item is not among the items", f"{item} not in (from items)", item)
        table.drop(
            "the row repeats an earlier one",
            f"position not in (select min(position) from kept group by {cells})",
        )
        user_of = table.finish("key").cast(pa.large_string())
        user_ids = pc.unique(pa.chunked_array([user_ids, *user_of.chunks]))
        weights, times = np.ones(len(user_of)), np.full(len(user_of), np.nan)
        if names.WEIGHT in table.positions:
            # With an empty weight the item was seen, but nothing says that it was liked.
            weights = np.nan_to_num(table.cells(names.WEIGHT).numbers())
        if names.TIMESTAMP in table.positions:
            times = table.cells(names.TIMESTAMP).timestamps()
        rows = _positions(user_of, user_ids), _positions(table.column(item), item_ids)
        return Interactions(*rows, weights, times), keys_from(user_ids), table.report


class _Table:
    """A file's rows as the DuckDB table `kept`: `position` in the file, `key`, and text cells."""

    def __init__(
        self,
        db: duckdb.DuckDBPyConnection,
        file: File,
        layout: names.Layout,
        reading: Reading,
        report: FileReport,
    ) -> None:
        self.db, self.report, self._file, self._reading = db, report, file, reading
        self.positions = layout.assign(file.header, reading)
        self._types = [str(kind) for kind in db.table("file").types]
        self._ids = [self.positions[part] for part in layout.ids]
        report.columns = {name or "unnamed": "not used" for name in file.header}
        report.columns |= {
            file.header[at]: n for n, at in self.positions.items() if n in layout.parts
        }
        # Vectors are most of a file, so they are streamed later and not held here as text.
        held = [at for at in range(len(file.header)) if at != self.positions.get(VECTOR)]
        self.cell_names = [f"c{at}" for at in held]
        cells = ", ".join(f"{self._as_text(at)} as c{at}" for at in held)
        db.execute(
            f"""create table kept as select *, c{self._ids[0]} as key
            from (select {_POSITION}, {cells} from file)"""
        )
        file.count_malformed(report)
        self._read = len(self.column("position"))
        self.drop("the row is empty", f"coalesce({', '.join(self.cell_names)}) is null")
        self.drop("the row repeats the header", "key = $1", "key", file.header[self._ids[0]])
        self._filled = self._rows()
        for part, at in zip(layout.ids, self._ids, strict=True):
            self.drop(f"no {part}", f"c{at} is null")
            self.drop(
                f"the {part} is over {limits.ID_LENGTH} characters or holds NUL",
                f"length(c{at}) > {limits.ID_LENGTH} or contains(c{at}, chr(0))",
            )

    def drop(self, reason: str, where: str, example: str = "key", *parameters: str) -> None:
        """Delete and count the rows for which `where` holds."""
        [(count, first)] = self.db.execute(
            f"select count(*), arg_min({example}, position) from kept where {where}", parameters
        ).fetchall()
        if count:
            self.db.execute(f"delete from kept where {where}", parameters)
            self.report.drop(reason, count, first)

    def finish(self, cell: str) -> pa.ChunkedArray:
        """End the dropping of rows, and return one column."""
        column = self.column(cell)
        self.report.kept = len(column)
        if not len(column):
            raise InputError("\n".join(["no row can be used", *self.report.lines()[1:]]))
        return column

    def column(self, cell: str) -> pa.ChunkedArray:
        return in_order(self.db, cell, "kept")

    def cells(self, name: str) -> Cells:
        at = self.positions[name]
        return Cells(self.db, at, self._file.header[at], self._reading, self._file.separator == ";")

    def attribute(self, name: str) -> Column:
        """A column as numbers or as labels, whichever its cells are."""
        at, reading, cells = self.positions[name], self._reading, self.cells(name)
        given = self._file.header[at]
        if name in RESERVED:
            raise InputError(
                f"slatewise keeps the column name {name!r} for itself; pass "
                f"--rename '{given}=own_{name}' or --skip '{given}'"
            )
        piped = name == names.CATEGORY or names.listed(reading.lists, given, name)
        is_text = (
            piped
            or name == TITLE
            or names.listed(reading.text, given, name)
            or (self._file.typed and self._types[at] == "VARCHAR")
        )
        kind = "text" if is_text else cells.kind()
        self.report.columns[given] = kind if name == given else f"{name}, {kind}"
        if kind == "text":
            return cells.labels(name != TITLE, piped)
        return {"number": cells.numbers, "date": cells.dates, "boolean": cells.booleans}[kind]()

    def release(self) -> Rows:
        """Free the cells, to make room for vectors. Returns the positions of the kept rows."""
        rows = self._rows()
        self.db.execute("drop table kept")
        return_memory()
        return rows

    def vectors(self, keys: Keys, kept: Rows) -> Vectors | None:
        """The vectors of the `kept` rows, or None if no row has one."""
        at, matrix = self.positions[VECTOR], None
        row_of = np.full(self._read, -1)
        row_of[kept] = np.arange(len(keys))
        vector = vector_sql(f"c{at}", self._types[at].endswith("]"))
        query = f"select {vector}, position from (select {_POSITION}, c{at} from file)"
        for batch in self.db.sql(query).to_arrow_reader(_BATCH):
            rows = row_of[batch[1].to_numpy()]
            lengths = pc.list_value_length(batch[0]).fill_null(0).to_numpy()
            if not (wanted := (rows >= 0) & (lengths > 0)).any():
                continue
            rows, lengths = rows[wanted], lengths[wanted]
            if matrix is None:
                matrix = np.zeros((len(keys), lengths[0]), np.float32)
            if len(odd := np.flatnonzero(lengths != matrix.shape[1])):
                raise InputError(
                    f"the vector of {keys[rows[odd[0]]].decode()!r} has {lengths[odd[0]]} numbers, "
                    f"and those before it have {matrix.shape[1]}"
                )
            numbers = batch[0].filter(wanted).flatten().to_numpy(zero_copy_only=False)
            matrix[rows] = numbers.reshape(len(rows), -1)
        return None if matrix is None else checked_vectors(matrix, keys)

    def aligned(self, matrix: Vectors, kept: Rows) -> Vectors:
        """Of a matrix with a row for each filled row of the file, the rows that were kept."""
        if len(matrix) != len(self._filled) or any("columns" in why for why in self.report.dropped):
            problems = "".join(f"\n{line}" for line in self.report.lines()[2:])
            raise InputError(
                f"its {len(self._filled):,} rows cannot be paired with {len(matrix):,} vectors"
                + problems
            )
        kept = self._filled.searchsorted(kept)
        return matrix if len(kept) == len(matrix) else matrix[kept]

    def _rows(self) -> Rows:
        return np.asarray(self.column("position").to_numpy())

    def _as_text(self, at: int) -> str:
        kind, text = self._types[at], f"c{at}::text"
        if kind.endswith("]"):
            text = f"to_json(c{at})::text"
        elif at in self._ids and kind.startswith(("DOUBLE", "FLOAT", "DECIMAL")):
            text = rf"regexp_replace({text}, '\.0+$', '')"  # pandas turns ids with gaps into floats
        return f"nullif(trim({text}, ' \t\n\u00a0\u200b\ufeff'), '')"


@contextmanager
def _opened(
    path: Path, layout: names.Layout, reading: Reading, columns: Sequence[str] | None
) -> Iterator[_Table]:
    with TemporaryDirectory() as scratch:
        settings = {
            "temp_directory": scratch,
            "autoinstall_known_extensions": False,
            "enable_external_file_cache": False,  # it would hold a whole Parquet file in memory
            "allocator_bulk_deallocation_flush_threshold": "8MB",
        }
        try:
            with duckdb.connect(config=settings) as db:  # type: ignore[arg-type]
                db.execute("set TimeZone = 'UTC'; set enable_progress_bar = false")
                file = File(db, Path(scratch), path, layout, reading, columns)
                yield _Table(db, file, layout, reading, FileReport(path))
        except FileNotFoundError:
            raise InputError(f"{path}: no such file") from None
        except (InputError, OSError, duckdb.Error) as error:
            message = str(error).replace(f"{scratch}/text", path.name).partition("\n\n")[0]
            raise InputError(f"{path}: {message}") from None


def _load_npy(path: Path) -> Vectors:
    try:
        matrix: Vectors = np.lib.format.open_memmap(path, "r")
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read {path} as a .npy array of numbers: {error}") from None
    if matrix.ndim != 2 or matrix.dtype.kind not in "fiu":
        raise InputError(
            f"{path} holds {matrix.dtype} of shape {matrix.shape}, not rows of numbers"
        )
    return matrix


def _positions(values: pa.ChunkedArray, among: pa.Array) -> Rows:
    return np.asarray(pc.index_in(values, among).to_numpy(), np.int64)
