"""What was served and what came of it: the decision log, feedback, and counts by item."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from slatewise.decisions.ledger import Ledger

__all__ = ["Ledger"]


def __getattr__(name: str) -> object:
    # The ledger loads numba, which reading the log does not need.
    if name != "Ledger":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from slatewise.decisions.ledger import Ledger

    return Ledger
