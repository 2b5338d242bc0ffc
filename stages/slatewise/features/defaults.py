"""Filling the gaps in a column, from declared defaults or from another column."""

from collections.abc import Mapping

import numpy as np

from slatewise.contract.candidates import Candidates
from slatewise.contract.columns import Column, Labels, Mask, Rows, Value


class Defaulted:
    """A source that shows the columns of `beneath` with a default in each gap."""

    __slots__ = ("_beneath", "names")

    def __init__(self, beneath: Candidates, defaults: Mapping[str, Column]) -> None:
        """Each of `defaults` is a column of one value."""
        self._beneath = beneath
        self.names = defaults

    def gather(self, name: str, rows: Rows) -> Column:
        beneath, default = self._beneath, self.names[name]
        # A caller may send text for a feature whose default is a number, or the reverse.
        if isinstance(default, Labels):
            return filled(beneath.labels(name).take(rows), default)
        if name in beneath and isinstance(beneath[name], Labels):
            return filled(beneath[name].take(rows), Labels.of(default.tolist()))
        return filled(beneath.numbers(name).take(rows), default)


def is_text(value: Value) -> bool:
    """Whether a column of such values is `Labels`."""
    return not (value is None or isinstance(value, int | float))


def gaps(column: Column) -> Mask:
    """Which items have no value."""
    return column.codes[:, 0] < 0 if isinstance(column, Labels) else np.isnan(column)


def filled(column: Column, filler: Column) -> Column:
    """`column`, with its gaps taken from `filler`: of the same kind, and as long or of length 1."""
    lacking = gaps(column)
    if not (isinstance(column, Labels) and isinstance(filler, Labels)):
        return np.where(lacking, np.asarray(filler), np.asarray(column))
    if not lacking.any():
        return column
    # Only the values in use are kept, because the catalogue may know a million.
    sides = [(side, np.unique(side.codes[side.codes >= 0])) for side in (column, filler)]
    held = [[side.values[code] for code in used.tolist()] for side, used in sides]
    values = sorted({*held[0], *held[1]})
    position = {value: code for code, value in enumerate(values)}
    width = max(column.codes.shape[1], filler.codes.shape[1])
    recoded = []
    for (side, used), texts in zip(sides, held, strict=True):
        new = np.array([-1, *map(position.get, texts)], np.int32)
        codes = np.full((len(side), width), -1, np.int32)
        codes[:, : side.codes.shape[1]] = new[used.searchsorted(side.codes, "right")]
        recoded.append(codes)
    return Labels(np.where(lacking[:, None], recoded[1], recoded[0]), values)
