"""An exact draw from a k-DPP (Kulesza and Taskar 2011), with its probability.

L = B·Bᵀ, where row i of B is an item's unit vector times its quality. A draw chooses k of L's
eigenvectors, by the elementary symmetric polynomials e of the eigenvalues, and then k items from
the subspace that they span. P(Y) = det L[Y] / eₖ.
"""

import math
from collections.abc import Callable
from time import monotonic_ns
from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh_tridiagonal, lapack

from slatewise.kernels import expired, jit, summing
from slatewise_plugins._selector import Floats, Rows

SPANNED = 1e-10
"""A squared length below this is what rounding to float32 leaves of a dependent unit vector."""

# An eigenvalue or a gap under this share of the largest has too few correct digits.
_RESOLVED = 1e-8
# Odds of e³⁰ to 1 are certainty.
_CERTAIN = 30.0
# A round of proposals falls short less than once in twenty times.
_MOST_ROUNDS = 30


class Spectrum(NamedTuple):
    """L's eigenvalues, and its eigenvectors on demand."""

    log_values: Floats
    vectors: Callable[[Rows], Floats]
    """The eigenvectors at these ascending positions, as columns."""


def spectrum(units: Floats, log_weights: Floats, k: int) -> Spectrum | None:
    """The spectrum of L, for weights q², or None if its k-th eigenvalue is lost in rounding.

    It works on the smaller of BᵀB and BBᵀ, and only as far as the tridiagonal form: eigenvalues
    are cheap from there, and of the eigenvectors only the k chosen are ever computed.
    """
    top = log_weights.max()
    weighted = units * np.exp((log_weights - top) / 2)[:, None]
    dual = units.shape[1] < len(units)
    gram = weighted.T @ weighted if dual else weighted @ weighted.T
    if (size := len(gram)) < 2:
        return None
    reflectors, diagonal, beside, scales, _ = lapack.dsytrd(
        gram.T, lower=True, lwork=size * (32 if size > 128 else 1), overwrite_a=True
    )
    values, failed = lapack.dsterf(diagonal, beside)
    least = _RESOLVED * values[-1]
    if failed or not values[-min(k, size)] > least:
        return None

    def vectors(chosen: Rows) -> Floats:
        blocks = np.ones(size, np.int32), np.full(size, size, np.int32)
        found, failed = lapack.dstein(diagonal, beside, values[chosen], *blocks)
        if failed or _crowded(values, chosen, least):
            # Inverse iteration would find the same vector for either of two equal eigenvalues.
            found = eigh_tridiagonal(diagonal, beside)[1][:, chosen]
        found[1:] = lapack.dormqr(
            "L", "N", reflectors[1:, :-1], scales, found[1:], 64 * len(chosen)
        )[0]
        return np.asarray(weighted @ (found / np.sqrt(values[chosen])) if dual else found)

    return Spectrum(_logs(values, top), vectors)


def graded_spectrum(
    units: Floats, log_weights: Floats, k: int, deadline_ns: int
) -> Spectrum | None:
    """The spectrum when the weights span many magnitudes, or the rank is under k. None if late.

    Greedy pivoting gives B = X·D with X well conditioned and the magnitudes in the diagonal D.
    Directions far above the k-th are certain to be drawn, and those far below never are, so D can
    be cut down to a range that float64 resolves.
    """
    residuals = np.einsum("ij,ij->i", units, units)
    basis, columns = np.empty((0, units.shape[1])), []
    gains: list[float] = []
    while len(alive := np.flatnonzero(residuals > SPANNED)):
        if monotonic_ns() >= deadline_ns:
            return None
        offers = log_weights[alive] + np.log(residuals[alive])
        if len(gains) >= k and offers.max() < gains[k - 1] - _CERTAIN:
            break
        gains.append(offers.max())
        direction = units[alive[offers.argmax()]]
        for _ in range(2):
            direction = direction - basis @ direction @ basis
        basis = np.vstack((basis, direction / np.linalg.norm(direction)))
        parts = units @ basis[-1]
        columns.append(np.zeros(len(units)))
        columns[-1][alive] = parts[alive] * np.exp((log_weights[alive] - gains[-1]) / 2)
        residuals -= parts**2
    if not gains:
        return Spectrum(np.empty(0), lambda _: np.empty((len(units), 0)))
    middle = gains[min(k, len(gains)) - 1]
    above = np.array(gains) - middle
    kept = np.minimum(above, _CERTAIN)
    _, singular, rows = np.linalg.svd(np.exp(kept / 2)[:, None] * columns, full_matrices=False)
    return Spectrum(2 * np.log(singular) + middle + above - kept, lambda at: rows[at].T)


@jit
def _logs(values: Floats, offset: float) -> Floats:
    logs = np.empty(len(values))
    for place in range(len(values)):
        real = values[place] > 1e-14 * values[-1]
        logs[place] = math.log(values[place]) + offset if real else -np.inf
    return logs


@jit
def _crowded(values: Floats, chosen: Rows, gap: float) -> bool:
    for place in chosen:
        for low in range(max(place - 1, 0), min(place + 1, len(values) - 1)):
            if values[low + 1] - values[low] < gap:
                return True
    return False


@jit
def choose_eigenvalues(log_values: Floats, k: int, uniforms: Floats) -> tuple[Rows, float]:
    """Choose k positions, or all that are finite, in proportion to the product of their values.

    Also returns log eₖ, the sum of all such products.
    """
    size, rank = len(log_values), 0
    for place in range(size):
        rank += log_values[place] > -np.inf
    k = min(k, rank)
    # sums[j, m] is log e_j of the first m values.
    sums = np.empty((k + 1, size + 1))
    for count in range(k + 1):
        for known in range(size + 1):
            if count == 0 or known < count:
                sums[count, known] = 0.0 if count == 0 else -np.inf
            else:
                with_it = log_values[known - 1] + sums[count - 1, known - 1]
                sums[count, known] = np.logaddexp(sums[count, known - 1], with_it)
    chosen, left = np.empty(k, np.int64), k
    for place in range(size - 1, -1, -1):
        if left and uniforms[place] < math.exp(
            log_values[place] + sums[left - 1, place] - sums[left, place + 1]
        ):
            left -= 1
            chosen[left] = place
    return chosen, sums[k, size]


def choose_items(columns: Floats, rng: np.random.Generator, deadline_ns: int) -> Rows | None:
    """Draw one item for each of the orthonormal `columns`. None if late.

    An item is proposed by the squared length of its row, and accepted by the share of that which
    lies outside the rows drawn before (Barthelmé, Tremblay and Amblard 2023). It takes about
    k·ln k proposals, and so reads few rows twice.
    """
    k = columns.shape[1]
    lengths = np.einsum("ij,ij->i", columns, columns)
    marks, basis, items, drawn = lengths.cumsum(), np.empty((k, k)), np.empty(k, np.int64), 0
    for _ in range(_MOST_ROUNDS):
        uniforms = rng.random((k * (2 + k.bit_length()), 2))
        drawn = _accept(columns, lengths, marks, uniforms, basis, items, drawn, deadline_ns)
        if drawn == k:
            return items
        if monotonic_ns() >= deadline_ns:
            break
    return None


@jit
def _accept(
    columns: Floats,
    lengths: Floats,
    marks: Floats,
    uniforms: Floats,
    basis: Floats,
    items: Rows,
    drawn: int,
    deadline_ns: int,
) -> int:
    """Go on from `drawn` items and their `basis`, with one proposal for each pair of `uniforms`."""
    for trial in range(len(uniforms)):
        item = min(np.searchsorted(marks, uniforms[trial, 0] * marks[-1], "right"), len(marks) - 1)
        rest = basis[drawn]
        for axis in range(len(rest)):
            rest[axis] = columns[item, axis]
        if _remove(rest, basis[:drawn]) > max(uniforms[trial, 1], 1e-12) * lengths[item]:
            length = math.sqrt(_remove(rest, basis[:drawn]))  # twice, against rounding
            for axis in range(len(rest)):
                rest[axis] /= length
            items[drawn] = item
            drawn += 1
        if drawn == len(items) or (trial % 8 == 0 and expired(deadline_ns)):
            break
    return drawn


@summing
def _remove(vector: Floats, basis: Floats) -> float:
    """Take from `vector` its part along each row of `basis`. Returns its squared length then."""
    for row in range(len(basis)):
        direction, along = basis[row], 0.0
        for axis in range(len(vector)):
            along += direction[axis] * vector[axis]
        for axis in range(len(vector)):
            vector[axis] -= along * direction[axis]
    length = 0.0
    for axis in range(len(vector)):
        length += vector[axis] ** 2
    return length
