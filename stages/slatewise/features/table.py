"""The store's features of a whole catalogue, in one file that every replica maps.

The file is a line of JSON, then one record for each row of the catalogue and a spare one of
missing values for row −1. It is replaced whole and never changed.
"""

import mmap
import os
from bisect import bisect_right
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from time import time
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from slatewise.contract.columns import Column, Keys, Labels, Rows
from slatewise.features.schema import BATCH, NEVER, Batch, Schema, blank, labels_of, without

FORMAT = 1
_ALIGNMENT = 64
_RETRIES = 2


def write(
    read: Callable[[Sequence[str]], Batch],
    schema: Schema,
    keys: Keys,
    path: Path,
    staleness_s: float,
    alive: Callable[[], None],
) -> None:
    """Read every item and replace the file at `path`, calling `alive` as the work goes on."""
    read_at = time()
    values = {name: blank(kind, len(keys) + 1) for name, kind in schema.items.items()}
    expires = {name: np.full(len(keys) + 1, NEVER, np.uint32) for name in values}
    for start in range(0, len(keys), BATCH):
        ids = [key.decode() for key in keys[start : start + BATCH].tolist()]
        batch = _patiently(read, ids)
        for name in values:
            values[name][start : start + len(ids)] = batch.values[name]
            expires[name][start : start + len(ids)] = batch.expires[name]
        alive()

    fields, texts, changes = {}, {}, {read_at + staleness_s}
    for name, kind in schema.items.items():
        ends = expires[name]
        column = without(
            labels_of(values[name]) if kind == "text" else values[name], ends <= read_at
        )
        if isinstance(column, Labels):
            texts[name], column = column.values, column.codes
        fields[f"value:{name}"] = column
        # A request checks TTLs only for the features in which one ends before the table does.
        if len(soon := np.unique(ends[(ends > read_at) & (ends < read_at + staleness_s)])):
            fields[f"expires:{name}"] = ends
            changes.update(soon.tolist())
        alive()
    header = {"format": FORMAT, "read_at": read_at, "changes": sorted(changes), "texts": texts}
    _save(path, header, fields)


def _patiently(read: Callable[[Sequence[str]], Batch], ids: Sequence[str]) -> Batch:
    # A million items take 2,000 reads: a store that fails 1 in 1,000 would end most sweeps.
    for _ in range(_RETRIES):
        with suppress(Exception):
            return read(ids)
    return read(ids)


def _save(path: Path, header: dict[str, Any], fields: dict[str, NDArray[Any]]) -> None:
    layout = [(name, column.dtype.str, column.shape[1:]) for name, column in fields.items()]
    records = np.zeros(len(next(iter(fields.values()))), np.dtype(layout, align=True))
    for name, column in fields.items():
        records[name] = column
    line = orjson.dumps(header | {"layout": layout, "rows": len(records)})
    partial = path.with_suffix(f".{os.getpid()}.partial")
    with partial.open("wb") as file:
        file.write(line + b" " * (~len(line) % _ALIGNMENT) + b"\n")
        records.tofile(file)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)


class Table:
    """One reading of every item."""

    def __init__(self, path: Path) -> None:
        """Raises `OSError` or `ValueError` if the file is absent, damaged or of another format."""
        with path.open("rb") as file:
            header = orjson.loads(file.readline())
            if header.get("format") != FORMAT:
                raise ValueError(f"{path} has format {header.get('format')}, not {FORMAT}")
            layout = [(name, kind, tuple(shape)) for name, kind, shape in header["layout"]]
            data = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            records = np.frombuffer(data, np.dtype(layout, align=True), header["rows"], file.tell())
        self.read_at: float = header["read_at"]
        """When the first item was read, in seconds since the epoch."""
        self._fields = {name: records[name] for name, _, _ in layout}
        self._texts: dict[str, list[str]] = header["texts"]
        self._changes: list[float] = header["changes"]

    def period(self, now: float) -> int:
        """A number that grows whenever a value lapses."""
        return bisect_right(self._changes, now)

    def is_fresh(self, now: float) -> bool:
        """Whether the reading is within the staleness."""
        return self.read_at <= now < self._changes[-1]

    def gather(self, name: str, rows: Rows, now: float) -> Column:
        """The feature `name` at `rows`, less the values that are past their TTL at `now`."""
        # Indexing, because `take` would first copy the whole strided field.
        values = self._fields[f"value:{name}"][rows]
        column = Labels(values, self._texts[name]) if name in self._texts else values
        if (expires := self._fields.get(f"expires:{name}")) is not None:
            return without(column, expires[rows] <= now)
        return column
