"""Learns vectors from interactions by alternating least squares."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from slatewise.catalog import Interactions
from slatewise.catalog.storage import Model
from slatewise.contract.columns import Vectors
from slatewise.contract.errors import InputError

DIMENSION = 64
ITERATIONS = 15


class Learnt(NamedTuple):
    """Vectors by row; zeros for an item or user with no interaction of positive weight."""

    items: Vectors
    users: Vectors
    model: Model


def learn_vectors(
    interactions: Interactions,
    users: int,
    items: int,
    dimension: int = DIMENSION,
    *,
    regularization: float = 60.0,
    alpha: float = 6.0,
    progress: Callable[[str], object] = lambda _: None,
) -> Learnt:
    """Fit implicit ALS (Hu, Koren and Volinsky 2008). The same input gives the same vectors."""
    from implicit.cpu.als import AlternatingLeastSquares
    from scipy.sparse import csr_matrix
    from threadpoolctl import threadpool_limits

    liked = interactions.take(interactions.weights > 0)
    if not len(liked.weights):
        raise InputError("no interaction has a weight above 0, so no vectors can be learnt")
    matrix = csr_matrix((liked.weights, (liked.users, liked.items)), (users, items))
    # The logarithm tames play counts, and the median frees alpha of the weights' scale.
    matrix.data = 1 + alpha * np.log2(1 + matrix.data / np.median(liked.weights))

    def report(iteration: int, *_: object) -> None:
        if iteration % 5 == 0:
            progress(f"Learning vectors: round {iteration + 1} of {ITERATIONS}")

    with threadpool_limits(1, "blas"):  # implicit runs its own threads
        als = AlternatingLeastSquares(
            dimension, regularization, iterations=ITERATIONS, random_state=0
        )
        als.fit(matrix.astype(np.float32), show_progress=False, callback=report)
    return Learnt(
        als.item_factors, als.user_factors, Model(regularization=regularization, alpha=alpha)
    )
