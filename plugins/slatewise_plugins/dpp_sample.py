"""An exact sample from the k-DPP whose most likely slate `dpp` looks for.

P(Y) = det L[Y] / Σ det L[Z] over the sets Z of the same size, with L as in `dpp`. It draws
min(k, rank) items, orders them by score, and fills by score. With m = min(n, d), a draw takes
O(n·d·m + k³·log k) time and O(n·(d + k)) memory.
"""

import math
from time import monotonic_ns, thread_time_ns

import numpy as np

import slatewise
from slatewise.kernels import Selection, Space, jit, packed, repair, scale, select, space_of
from slatewise_plugins._kdpp import (
    SPANNED,
    Spectrum,
    choose_eigenvalues,
    choose_items,
    graded_spectrum,
    spectrum,
)
from slatewise_plugins._selector import Comparing, Floats, Rows, Selector, Similarity, weigh
from slatewise_plugins._volume import room_for_shown

# Below this, α·score has too few digits left for a probability to be exact.
_LEAST_DIVERSITY = 1e-9
# What the graded spectrum costs, in ordinary ones.
_GRADED_COST = 8


class DppSample(Selector):
    """Draw a diverse slate at random, and report its probability."""

    random = True

    class Config(Comparing):
        similarity: Similarity = "shifted"
        """The signed cosine, or `shifted`: (1 + cosine) / 2."""

    config: Config
    _ns_per_operation = 0.0

    def setup(self) -> None:
        super().setup()
        # LAPACK cannot be stopped at the deadline, so measure it, and start only what will fit.
        n, d, k = 512, 96, 10
        rng = np.random.default_rng(0)
        items, probe = slatewise.Candidates.of(rng.random(n), rng.normal(size=(n, d))), DppSample()
        times = []
        for _ in range(3):
            started = thread_time_ns()
            probe.rerank(items, slatewise.Context(k))
            times.append(thread_time_ns() - started)
        self._ns_per_operation = min(times) / _operations(n, d, k)

    def rerank(
        self, candidates: slatewise.Candidates, context: slatewise.Context
    ) -> slatewise.Slate:
        k = min(context.k, len(candidates))
        if k == 0 or self.config.diversity < _LEAST_DIVERSITY:
            slate = select(_nothing, candidates, context)
            slate.propensities, slate.slate_propensity = np.ones(len(slate.indices)), 1.0
            return slate
        if (draw := self._draw(candidates, context, k)) is None:
            slate = select(_nothing, candidates, context)
            slate.partial, slate.note = True, "no time to draw, so score order"
            return slate

        drawn, log_chance = draw
        drawn.sort()
        order = drawn[(-candidates.scores[drawn]).argsort(kind="stable")]
        if len(order) < k or context.rules:
            ranked = (-candidates.scores).argsort(kind="stable")
            order = np.concatenate((order, ranked[~np.isin(ranked, drawn)]))
        slate = repair(candidates, context, order)
        # The slate begins with the draw, so it has the draw's probability. Under rules, other
        # draws may be repaired into the same slate, and the sum over them is not known.
        if not context.rules:
            slate.slate_propensity = math.exp(min(log_chance, 0.0)) or None
        return slate

    def _draw(
        self, candidates: slatewise.Candidates, context: slatewise.Context, k: int
    ) -> tuple[Rows, float] | None:
        """The items drawn and the logarithm of their probability, or None if time is short."""
        config, n = self.config, len(candidates)
        space = space_of(candidates, context.shown, config.compare)
        shifted = config.similarity == "shifted"
        width = space.vectors.shape[1] + len(space.columns) - 1 + shifted
        seeds = min(len(context.shown), room_for_shown(space, shifted, k))
        cost_ns = int(self._ns_per_operation * _operations(n + seeds, width, k + 2 * seeds))
        if monotonic_ns() + cost_ns >= context.deadline_ns:
            return None

        # log q² = 2α·score
        sharpness = (1 - config.diversity) / config.diversity
        minmax = config.score_scaling == "minmax"
        log_weights = _log_weights(packed(candidates.scores, np.float64), minmax, sharpness)
        units = _units(space, seeds, width, shifted)
        units = _beyond(units[:n], units[n:]) if seeds else units
        found = spectrum(units, log_weights, k) or graded_spectrum(
            units, log_weights, k, context.deadline_ns - _GRADED_COST * cost_ns
        )
        loners = np.flatnonzero(space.scales[:n] == 0)
        return found and _sample(found, units, log_weights, loners, k, context)


def _sample(
    found: Spectrum,
    units: Floats,
    log_weights: Floats,
    loners: Rows,
    k: int,
    context: slatewise.Context,
) -> tuple[Rows, float] | None:
    # An item with no vector is an eigenvector by itself, whose eigenvalue is its weight.
    size = len(found.log_values)
    log_values = np.concatenate((found.log_values, log_weights[loners]))
    chosen, log_total = choose_eigenvalues(log_values, k, context.rng.random(len(log_values)))
    spanning = int(chosen.searchsorted(size))
    drawn, log_volume = loners[chosen[spanning:] - size], 0.0
    if spanning:
        columns = np.ascontiguousarray(found.vectors(chosen[:spanning]))
        if (items := choose_items(columns, context.rng, context.deadline_ns)) is None:
            return None
        log_volume = np.linalg.slogdet(units[items] @ units[items].T)[1]
        drawn = np.concatenate((items, drawn))
    return drawn, log_weights[drawn].sum() + log_volume - log_total


def _operations(n: int, d: int, k: int) -> int:
    """Roughly what a draw costs, in multiplications at the speed of a matrix product."""
    size = min(n, d)
    return (
        n * d * (size + k + 100) + 10 * size**3 + 50 * min(k, size) ** 3 + 2000 * (3 * n + size * k)
    )


def _beyond(units: Floats, shown: Floats) -> Floats:
    """The parts of `units` outside the span of `shown`, which conditions the process on it."""
    _, singular, rows = np.linalg.svd(shown, full_matrices=False)
    basis = rows[singular**2 > SPANNED]
    rest: Floats = units - units @ basis.T @ basis
    rest[np.einsum("ij,ij->i", rest, rest) <= SPANNED] = 0
    return rest


def _nothing(_: Selection) -> bool:
    """A kernel that leaves the whole slate to the fill by score."""
    return False


@jit
def _log_weights(scores: Floats, minmax: bool, sharpness: float) -> Floats:
    log_weights = np.empty(len(scores))
    weigh(scores, minmax, sharpness, log_weights)
    return log_weights


@jit
def _units(space: Space, seeds: int, width: int, shifted: bool) -> Floats:
    """The candidates and the latest `seeds` shown items as unit vectors, or zeros if missing."""
    n, d = space.vectors.shape
    units = np.empty((n + seeds, width))
    for place in range(n + seeds):
        item = place if place < n else len(space.scales) - seeds + place - n
        factor, unit = scale(space, item) * (math.sqrt(0.5) if shifted else 1.0), units[place]
        if d:
            vector = space.vectors[item] if item < n else space.shown_vectors[item - n]
            for axis in range(d):
                unit[axis] = factor * vector[axis]
        for axis in range(d, width):
            unit[axis] = 0.0
        for slot in range(space.codes.shape[1]):
            if space.codes[item, slot] >= 0:
                unit[space.codes[item, slot]] = factor
        if shifted and factor:
            unit[-1] = math.sqrt(0.5)
    return units
