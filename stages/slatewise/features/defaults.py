"""Putting declared defaults in the place of missing values."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from slatewise.contract.candidates import Candidates
from slatewise.contract.columns import Column, Labels, Mask, Rows, Value


class Defaulted:
    """A source that shows the columns of `beneath` with their gaps filled."""

    __slots__ = ("_beneath", "names")

    def __init__(self, beneath: Candidates, defaults: Mapping[str, Value]) -> None:
        self._beneath = beneath
        self.names = defaults

    def gather(self, name: str, rows: Rows) -> Column:
        beneath, default = self._beneath, self.names[name]
        if is_number(default) and not (name in beneath and isinstance(beneath[name], Labels)):
            numbers = beneath.numbers(name).take(rows)
            numbers[np.isnan(numbers)] = default
            return numbers
        return _filled(beneath.labels(name).take(rows), Labels.of([default]))


def is_number(value: Value) -> bool:
    """Whether a column of such values holds `Floats`."""
    return isinstance(value, int | float)


def gaps(column: Column) -> Mask:
    """Which items have no value."""
    return column.codes[:, 0] < 0 if isinstance(column, Labels) else np.isnan(column)


def _filled(labels: Labels, default: Labels) -> Labels:
    lacking = gaps(labels)
    if not lacking.any():
        return labels
    if None in map(labels.code, default.values):
        labels = _with_values(labels, default)
    filler = [labels.code(value) for value in default[0]]
    width = labels.codes.shape[1]
    codes = np.full((len(labels), max(width, len(filler))), -1, np.int32)
    codes[:, :width] = labels.codes
    codes[lacking, : len(filler)] = filler
    return Labels(codes, labels.values)


def _with_values(labels: Labels, other: Labels) -> Labels:
    # Only the values in use are kept, because the catalogue may know a million.
    used = np.unique(labels.codes[labels.codes >= 0])
    held = [labels.values[code] for code in used.tolist()]
    values = sorted({*held, *other.values})
    position = {value: code for code, value in enumerate(values)}
    recoded = np.array([*map(position.get, held), -1], np.int32)
    return Labels(recoded[np.where(labels.codes < 0, -1, used.searchsorted(labels.codes))], values)
