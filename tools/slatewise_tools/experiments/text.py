"""Reports as text for people and as JSON for programs."""

from collections.abc import Sequence

import orjson

from slatewise_tools.experiments.intervals import Interval


def table(rows: Sequence[Sequence[str]]) -> str:
    """Rows of cells, in aligned columns that never wrap."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("   ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows)


def as_json(report: object) -> str:
    """A dataclass as JSON, with null for NaN."""
    options = orjson.OPT_INDENT_2 | orjson.OPT_NAIVE_UTC | orjson.OPT_SERIALIZE_NUMPY
    return orjson.dumps(report, Interval._asdict, options).decode()
