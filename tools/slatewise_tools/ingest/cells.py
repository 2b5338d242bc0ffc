"""Turns columns of text into numbers, dates, labels and vectors, or says why it cannot."""

from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from slatewise.contract import limits
from slatewise.contract.columns import Floats, Labels
from slatewise.contract.errors import InputError
from slatewise_tools.ingest.options import Reading
from slatewise_tools.ingest.tables import labels_of

_ABSENT = "('na', 'n/a', '#n/a', 'nan', 'null', 'none', '\\n', '-')"
_PLAIN = r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"
# Leading zeros, or more digits than a float holds, make a code and not a quantity.
_CODE = r"0\d+|\d{16,}"
_NUMBER_LIKE = r"[-+−(]?[$€£¥]?[\pZ-]?\d[\d.,'’\pZ]*[$€£¥%)-]?"
_DATE_LIKE = r"\d{1,2}[./ -](\d{1,2}|\pL{3,9})[./ -]\d{2,4}( .*)?|\pL{3,9}\.? \d{1,2},? \d{4}( .*)?"
_ISO_DATE = r"\d{4}[-/]\d\d?[-/]\d\d?([ T].*)?"
_GROUPED = {
    ".": r"[-+]?\d{1,3}([,'’\pZ]\d{3})+(\.\d*)?",
    ",": r"[-+]?\d{1,3}([.'’\pZ]\d{3})+(,\d*)?",
}
_ARRAY = r"""(?s)\[\s*(["'].*|[-\d].*|null.*)?\]"""
_NEARLY_ALL = 0.9


class Cells:
    """One column of the table `kept`, which holds trimmed text, or null for an empty cell."""

    def __init__(
        self, db: duckdb.DuckDBPyConnection, at: int, name: str, reading: Reading, european: bool
    ) -> None:
        """In a `european` file, separated by semicolons, 1.234 may well be a thousand and more."""
        self._db, self._cell, self._name = db, f"c{at}", name
        self._reading, self._european = reading, european
        value = f"if(lower(c{at}) in {_ABSENT}, null, c{at})"
        self._values = f"(select position, {value} as v from kept)"

    def kind(self) -> str:
        """What the cells hold: "number", "boolean", "date" or "text"."""
        shapes = (
            _PLAIN,
            _CODE,
            _NUMBER_LIKE,
            _ISO_DATE,
            f"{_ISO_DATE}|{_DATE_LIKE}",
            "(?i)true|false",
        )
        plain, code, number_like, iso, date_like, boolean = self._shares(*shapes)
        if self._reading.date_format and self._one(
            "avg((try_strptime(v, $1) is not null)::int) filter (v is not null) >= $2",
            self._reading.date_format,
            _NEARLY_ALL,
        ):
            return "date"
        if max(iso, date_like) >= _NEARLY_ALL:
            return "date"
        if boolean == 1:
            return "boolean"
        return "number" if max(plain, number_like) >= _NEARLY_ALL and not code else "text"

    def booleans(self) -> Floats:
        """1 for true and 0 for false."""
        return self._floats("v::boolean::double", "true or false", "")

    def numbers(self) -> Floats:
        """Finite numbers, and NaN for an empty cell."""
        mark = self._reading.decimal or self._evident_mark()
        digits = "v"
        if mark:
            ungrouped = f"regexp_replace(v, '[^-+0-9{mark}]', '', 'g')"
            grouped = duckdb.ConstantExpression(_GROUPED[mark])
            digits = f"if(regexp_full_match(v, {grouped}), {ungrouped}, v)"
        if mark == ",":
            digits = f"translate({digits}, ',.', '.?')"
        fix = "give the decimal mark with --decimal . or --decimal , or mend the cell"
        return self._floats(f"try_cast({digits} as double)", "a number", fix)

    def dates(self) -> Floats:
        """Seconds since the epoch. A time without a zone is taken as UTC."""
        moment = f"if(regexp_full_match(v, '{_ISO_DATE}'), try_cast(v as timestamptz), null)"
        if self._reading.date_format:
            form = duckdb.ConstantExpression(self._reading.date_format)
            moment = f"coalesce(try_strptime(v, {form})::timestamptz, {moment})"
        fix = "give its form, such as --date-format '%d/%m/%Y %H:%M'"
        return self._floats(f"epoch({moment})", "an ISO 8601 date", fix)

    def timestamps(self) -> Floats:
        """Dates, or seconds, milliseconds, microseconds or nanoseconds since the epoch."""
        if self._shares(_PLAIN)[0] < _NEARLY_ALL or (
            self._reading.date_format and self.kind() == "date"
        ):
            return self.dates()
        times = self.numbers()
        for _ in range(3):
            times = np.where(abs(times) > 1e11, times / 1000, times)  # 1e11 s is the year 5138
        return times

    def labels(self, arrays: bool, piped: bool) -> Labels:
        """Text. A JSON array, or cells joined by `|`, may hold several values."""
        cell = self._cell
        several = f"string_split({cell}, '|')" if piped else f"[{cell}]"
        if arrays:
            # JSON's escapes need its own parser; the cast reads what Python prints for a list.
            array = f"""coalesce(try(from_json({cell}, '["text"]')), try_cast({cell} as text[]))"""
            is_array = f"regexp_full_match({cell}, {duckdb.ConstantExpression(_ARRAY)})"
            several = f"coalesce(if({is_array}, {array}, null), {several})"
        cleaned = f"list_filter(list_transform({several}, lambda x: trim(x)), lambda x: x != '')"
        distinct = "list_filter(l, lambda x, i: list_position(l, x) = i)"
        split = f"(select position, {cleaned} as l from kept)"
        lists = in_order(self._db, distinct, split).combine_chunks()
        lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
        if lengths.max() > limits.LABELS_PER_ITEM:
            raise InputError(
                f"a cell of {self._name!r} has {lengths.max()} values, and the limit is "
                f"{limits.LABELS_PER_ITEM}; leave it out with --skip '{self._name}'"
            )
        return labels_of(lists.flatten(), lengths)

    def _evident_mark(self) -> str | None:
        """The decimal mark, where the cells leave no doubt: 4,5 shows it, and 1,234 does not."""
        point, comma, doubtful = self._shares(
            r".*\.(\d{1,2}|\d{4,})|[-+]?(0|\d{4,}|.*,\d{3})\.\d{3}",
            r".*,(\d{1,2}|\d{4,})|[-+]?(0|\d{4,}|.*\.\d{3}),\d{3}",
            r"[-+]?[1-9]\d{0,2}\.\d{3}",
        )
        if bool(point) != bool(comma):
            return "." if point else ","
        if doubtful and self._european and not point:
            raise InputError(
                f"{self._name!r} holds numbers such as 1.234, whose point may mark decimals or "
                "thousands; give the decimal mark with --decimal . or --decimal ,"
            )
        return None

    def _shares(self, *patterns: str) -> list[float]:
        """The share of the filled cells that match each pattern."""
        each = ", ".join(f"avg(regexp_full_match(v, ${n + 1})::int)" for n in range(len(patterns)))
        return [share or 0.0 for share in self._one(f"[{each}]", *patterns)]

    def _one(self, aggregate: str, *parameters: object) -> Any:
        return self._db.execute(f"select {aggregate} from {self._values}", parameters).fetchall()[
            0
        ][0]

    def _floats(self, expression: str, expected: str, fix: str) -> Floats:
        # Infinity marks a cell that is filled but could not be read.
        number = f"if(v is null, 'nan', coalesce({expression}, 'inf'))::double"
        floats: Floats = in_order(self._db, number, self._values).to_numpy()
        if len(bad := np.flatnonzero(np.isinf(floats))):
            [(value, key)] = self._db.execute(
                f"select {self._cell}, key from kept order by position limit 1 offset $1",
                [int(bad[0])],
            ).fetchall()
            raise InputError(
                f"{value[:60]!r} in the column {self._name!r} (at id {key!r}) is not {expected}; "
                f"{fix}, or keep an attribute as it is with --text '{self._name}'"
            )
        return floats


def in_order(db: duckdb.DuckDBPyConnection, expression: str, rows: str) -> pa.ChunkedArray:
    """A value for each of `rows`, in the file's order, which any join would lose.

    DuckDB makes joins of its own, as of a long IN list.
    """
    return db.sql(f"select {expression} from {rows} order by position").to_arrow_table().column(0)


def vector_sql(cell: str, is_list: bool) -> str:
    """A cell as a list of floats. In text, commas beside another separator are decimal marks."""
    if is_list:
        return f"try_cast({cell} as float[])"
    bare = f"trim({cell}::text, '[](){{}} \n')"
    pointed = rf"if(regexp_matches({bare}, '\d[\s;|]+-?\d'), replace({bare}, ',', '.'), {bare})"
    split = rf"regexp_split_to_array({pointed}, '[\s,;|]+')"
    return f"if({bare} = '' or lower({bare}) in {_ABSENT}, null, try_cast({split} as float[]))"
