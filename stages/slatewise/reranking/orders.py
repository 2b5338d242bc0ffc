"""Orders of candidates, as positions, and how an answer becomes a valid slate."""

import numpy as np

from slatewise.contract.answers import Slate
from slatewise.contract.candidates import Candidates
from slatewise.contract.columns import Floats, Rows
from slatewise.contract.context import Context
from slatewise.kernels import broken_by_slate, repair

NOTHING: Rows = np.empty(0, np.int64)


def by_score(scores: Floats, among: Rows | None = None) -> Rows:
    """Positions from the highest score down, the earlier first on a tie."""
    if among is None:
        return (-scores).argsort(kind="stable")
    return among.take(by_score(scores.take(among)))


def leading(first: Rows, order: Rows, n: int) -> Rows:
    """`first`, then what else `order` holds. Both are positions among n candidates."""
    rest = np.ones(n, np.bool_)
    rest[first] = False
    return np.concatenate((first, order[rest.take(order)]))


def settled(answer: Slate, candidates: Candidates, incoming: Rows, context: Context) -> Slate:
    """Fill a checked `answer` from the `incoming` order, and repair it to the rules.

    An answer that was valid comes back itself. Any other loses its propensities, which were those
    of a different list.
    """
    picks = answer.indices
    if not context.rules and len(picks) >= min(context.k, len(incoming)):
        return answer
    order = leading(picks, incoming, len(candidates))
    repaired = repair(candidates.take(order), context)
    indices = order.take(repaired.indices)
    if indices.tolist() == picks.tolist():
        answer.relaxed = repaired.relaxed
        return answer
    slate = Slate(indices, partial=answer.partial, relaxed=repaired.relaxed, note=answer.note)
    origin = np.minimum(repaired.indices, len(picks))  # what was filled reads the appended entry
    if answer.gains is not None:
        slate.gains = np.append(answer.gains, np.nan)[origin]
    if answer.explored is not None:
        slate.explored = np.append(answer.explored, False)[origin]
    return slate


def stands(
    answer: Slate, before: Slate, candidates: Candidates, incoming: Rows, context: Context
) -> bool:
    """Whether a full `answer` breaks only rules that the slate `before` did. Sets `relaxed`.

    Repair looks ahead and may reorder such a slate, at the cost of its propensities.
    """
    if len(answer.indices) != context.k:
        return False
    order = leading(answer.indices, incoming, len(candidates))
    answer.relaxed = broken_by_slate(candidates.take(order), context)
    return set(answer.relaxed) <= set(before.relaxed)


def in_order(order: Rows, candidates: Candidates, context: Context) -> Slate:
    """The slate that follows `order` as closely as the rules allow."""
    return settled(Slate(order[: context.k]), candidates, order, context)
