"""Weighed slates, and whether they can bear an estimate."""

from array import array
from dataclasses import dataclass, field

import numpy as np

from slatewise.contract.columns import Floats
from slatewise.contract.errors import InputError
from slatewise_tools.estimates.estimators import Terms

MOST_UNSUPPORTED = 0.01
"""As a share of what the target changes: a small change with no support is still all unknown."""
FEWEST_CLICKS = 20


class DeclinedError(InputError):
    """The log cannot answer the question."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"no estimate: {reason}")
        self.reason = reason


@dataclass
class Evidence:
    """Gathers slates under one way of weighing them.

    Support and precision are judged over all that each request might have shown. The weights that
    happened to occur would not do: a log that missed every rare, heavy weight looks the steadiest.
    """

    changed: float = 0.0
    """How much probability the target moves."""
    unsupported: float = 0.0
    """How much of that it moves to where the log has none."""
    _second: float = 0.0
    _fourth: float = 0.0
    _rows: array[float] = field(default_factory=lambda: array("d"))

    def weigh(self, logged: Floats, target: Floats, clicks: Floats) -> Floats:
        """The weight of each outcome, given its two probabilities and its expected clicks."""
        possible = logged > 0
        weights = np.divide(target, logged, out=np.zeros_like(target), where=possible)
        self.changed += float(np.maximum(target - logged, 0).sum())
        self.unsupported += float(target[~possible].sum())
        spread = np.square(weights - 1)
        variance = logged * clicks * spread
        self._second += float(variance.sum())
        self._fourth += float((variance * spread).sum())
        return weights

    def add(self, terms: Terms) -> None:
        """Keep the terms of more slates."""
        self._rows.frombytes(np.column_stack(terms).tobytes())

    @property
    def terms(self) -> Terms:
        """Those of all slates so far."""
        return Terms(*np.array(self._rows).reshape(-1, len(Terms._fields)).T)

    @property
    def unsupported_share(self) -> float:
        """How much of the target's change the log could never have shown."""
        return self.unsupported / self.changed if self.changed else 0.0

    def fault(self, outcomes: str, remedy: str) -> str | None:
        """Why no estimate should be given, if none should."""
        if self.unsupported_share > MOST_UNSUPPORTED:
            return (
                f"the log lacks support: {self.unsupported_share:.0%} of what the target changes"
                f" goes to {outcomes} that the logged config would never show. {remedy}"
            )
        # The number of equally weighted clicks whose sum would be as close to normal.
        clicks = self._second**2 / self._fourth if self._fourth else 0.0
        if self.changed and clicks < FEWEST_CLICKS:
            return (
                f"too little data: the difference would rest on about {clicks:.2g} clicks, and an"
                f" interval needs {FEWEST_CLICKS}"
            )
        return None
