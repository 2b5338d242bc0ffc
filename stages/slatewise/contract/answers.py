"""What a plugin may return, and the check that it did."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from slatewise.contract.columns import Floats, Mask, Rows

_UNORDERED_OR_TEXT = (set, frozenset, dict, str, bytes)


class InvalidAnswerError(ValueError):
    """A plugin returned something that the contract does not allow."""


@dataclass(slots=True)
class Slate:
    """An ordered selection of candidates. Each array has one entry for each index."""

    indices: Rows
    """Positions in the candidates, in slate order."""
    propensities: Floats | None = None
    """The probability that this call puts this item at this position."""
    gains: Floats | None = None
    """What each item added to the plugin's objective when it was picked; NaN if it was filled."""
    partial: bool = False
    """Whether the plugin stopped itself at the deadline."""
    slate_propensity: float | None = None
    """The probability that this call returns this whole list."""
    explored: Mask | None = None
    """Which items are there to be learned about rather than on merit."""
    relaxed: tuple[str, ...] = ()
    """The names of the rules that had to give way. The stage works this out for itself."""
    note: str = ""
    """A remark for the step's report, such as why exploration fell short."""


@dataclass(slots=True)
class Scores:
    """New scores, one for each candidate, which later steps use."""

    values: ArrayLike


def checked(answer: object, n: int, k: int) -> Slate | Scores:
    """Bring an answer over n candidates to its plain form, or raise `InvalidAnswerError`.

    A slate comes back cut to k entries. At most k are drawn from an iterator.
    """
    if isinstance(answer, Scores):
        return Scores(_floats("scores", answer.values, n, finite=True))
    if not isinstance(slate := answer, Slate):
        return Slate(_positions(answer, n, k))
    indices = _positions(slate.indices, n, k)
    size = len(indices)
    plain = Slate(indices, None, None, bool(slate.partial))
    if slate.note:
        plain.note = str(slate.note)[:200]
    if slate.gains is not None:
        plain.gains = _floats("gains", slate.gains, size, cut=True)
    if slate.explored is not None:
        plain.explored = _floats("explored", slate.explored, size, cut=True) != 0
    if slate.propensities is not None:
        plain.propensities = _chances("propensities", slate.propensities, size)
    # The probability of a longer list says nothing about its first k entries.
    if slate.slate_propensity is not None and np.size(slate.indices) == size:
        [plain.slate_propensity] = _chances(
            "slate_propensity", [slate.slate_propensity], 1
        ).tolist()
    return plain


def _positions(given: Any, n: int, k: int) -> Rows:
    if type(given) is list:
        positions = given[:k]
    elif isinstance(given, np.ndarray) and given.ndim == 1:
        positions = given[:k].tolist()
    else:
        positions = list(islice(_iterator(given), k))
    for position in positions:
        if type(position) is not int and not isinstance(position, np.integer):
            raise InvalidAnswerError(f"returned a {type(position).__name__} as a position")
        if not 0 <= position < n:
            raise InvalidAnswerError(f"returned position {position} for {n} candidates")
    if len(set(positions)) < len(positions):
        raise InvalidAnswerError("returned the same position twice")
    return np.array(positions, np.int64)


def _iterator(given: Any) -> Iterator[Any]:
    try:
        if isinstance(given, _UNORDERED_OR_TEXT):
            raise TypeError
        return iter(given)  # type: ignore[no-any-return]
    except TypeError:
        raise InvalidAnswerError(
            f"returned {type(given).__name__}; return a list of positions, a Slate or Scores"
        ) from None


def _floats(name: str, given: Any, size: int, *, finite: bool = False, cut: bool = False) -> Floats:
    try:
        values = np.asarray(given, np.float64)
    except TypeError, ValueError, OverflowError:
        raise InvalidAnswerError(f"returned {name} that are not numbers") from None
    if values.ndim != 1 or len(values) < size or (len(values) > size and not cut):
        raise InvalidAnswerError(f"returned {name} of shape {values.shape} for {size} items")
    if finite and not np.isfinite(values).all():
        raise InvalidAnswerError(f"returned NaN or infinite {name}")
    return values[:size]


def _chances(name: str, given: Any, size: int) -> Floats:
    values = _floats(name, given, size, cut=True)
    if not all(0 < value <= 1 for value in values.tolist()):
        raise InvalidAnswerError(f"returned {name} outside (0, 1]")
    return values
