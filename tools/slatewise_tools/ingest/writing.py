"""Writes a whole catalogue from arrays and columns."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from slatewise.catalog import Interactions, storage
from slatewise.contract import limits
from slatewise.contract.columns import (
    COUNTS,
    EXPLORE_ONLY,
    ID,
    VECTOR,
    Column,
    Keys,
    Labels,
    Value,
    Vectors,
    column_of,
    keys_of,
)
from slatewise.contract.errors import InputError
from slatewise_tools.ingest.indexing import lengths_of, save_index
from slatewise_tools.ingest.versions import Draft, locked, point_to

RESERVED = (ID, VECTOR, EXPLORE_ONLY, *COUNTS)
_NO_INTERACTIONS = Interactions(np.empty(0, int), np.empty(0, int), np.empty(0), np.empty(0))

Columns = Mapping[str, Column | Sequence[Value]]


class Table(NamedTuple):
    """Items or users."""

    keys: Keys
    vectors: Vectors
    columns: Columns

    @classmethod
    def of(
        cls, ids: Keys | Sequence[str], vectors: ArrayLike | None, columns: Columns | None
    ) -> Self:
        keys = _keys(ids)
        return cls(keys, checked_vectors(vectors, keys), columns or {})


class Contents(NamedTuple):
    """All that a catalogue is made from."""

    items: Table
    users: Table
    interactions: Interactions | None
    model: storage.Model | None


def write_catalog(
    root: str | Path,
    ids: Keys | Sequence[str],
    vectors: ArrayLike | None = None,
    attributes: Columns | None = None,
    *,
    user_ids: Keys | Sequence[str] = (),
    user_vectors: ArrayLike | None = None,
    user_features: Columns | None = None,
    interactions: Interactions | None = None,
    model: storage.Model | None = None,
    progress: Callable[[str], object] = lambda _: None,
) -> str:
    """Write a new version into the folder `root`, make it the current one, and return its name.

    Items and users keep the order given, and `interactions` refers to them by position. A vector
    of zeros is a missing one. `model` says how the vectors were learnt, if by `learn_vectors`.
    """
    items = Table.of(ids, vectors, attributes)
    users = Table.of(user_ids, user_vectors, user_features)
    return write_from(Path(root), lambda: Contents(items, users, interactions, model), progress)


def write_from(root: Path, read: Callable[[], Contents], progress: Callable[[str], object]) -> str:
    """As `write_catalog`. What `read` returns is let go before indexing, which maps the files."""
    contents = read()
    _check(contents)
    with locked(root):
        progress(
            f"Writing {len(contents.items.keys):,} items and {len(contents.users.keys):,} users"
        )
        draft = Draft(root)
        _save(draft, contents)
        del contents
        save_index(draft, progress)
        draft.save_blocks(_blocked_before(root))
        point_to(root, version := draft.finish())
    return version


def checked_vectors(vectors: ArrayLike | None, keys: Keys) -> Vectors:
    """One finite float32 row for each key."""
    if vectors is None:
        return np.zeros((len(keys), 0), np.float32)
    with np.errstate(over="ignore"):
        matrix = np.ascontiguousarray(vectors, np.float32)
    if matrix.ndim != 2 or len(matrix) != len(keys):
        raise InputError(f"expected {len(keys):,} vectors, not an array of shape {matrix.shape}")
    if matrix.shape[1] > limits.DIMENSIONS:
        raise InputError(f"a vector may have {limits.DIMENSIONS} numbers, not {matrix.shape[1]}")
    if len(bad := np.flatnonzero(~np.isfinite(np.einsum("ij,ij->i", matrix, matrix)))):
        raise InputError(f"the vector of {keys[bad[0]].decode()!r} holds NaN or a huge number")
    return matrix


def _check(contents: Contents) -> None:
    items, users = contents.items, contents.users
    if not len(items.keys):
        raise InputError("a catalogue needs at least one item")
    if (width := users.vectors.shape[1]) not in (0, items.vectors.shape[1]):
        raise InputError(f"users' vectors have {width} numbers and items' {items.vectors.shape[1]}")
    if reserved := sorted(set(items.columns) & set(RESERVED)):
        raise InputError(f"the attribute name {reserved[0]!r} is reserved; choose another")


def _save(draft: Draft, contents: Contents) -> None:
    items, users, interactions, draft.manifest.model = contents
    _save_table(draft, "items", *items)
    _save_table(draft, "users", *users)
    _save_history(draft, interactions or _NO_INTERACTIONS, len(users.keys), len(items.keys))
    draft.save("items.lengths", lengths_of(items.vectors), 1)


def _blocked_before(root: Path) -> Keys:
    if not (root / storage.POINTER).exists():
        return keys_of(())
    folder = storage.folder_of(root, storage.current_version(root))
    return storage.load(folder, only="blocked.ids")[1]["blocked.ids"]


def _keys(ids: Keys | Sequence[str]) -> Keys:
    return ids if isinstance(ids, np.ndarray) and ids.dtype.kind == "S" else keys_of(map(str, ids))


def _save_table(draft: Draft, table: str, keys: Keys, vectors: Vectors, given: Columns) -> None:
    columns = {name: _column(values) for name, values in given.items()}
    for name, column in columns.items():
        if len(column) != len(keys):
            raise InputError(f"{name!r} has {len(column):,} values for {len(keys):,} {table}")
    draft.save_ids(table, keys)
    draft.save(f"{table}.vectors", vectors, 0)
    draft.save_columns(table, columns)


def _column(values: Any) -> Column:
    if isinstance(values, Labels) or (
        isinstance(values, np.ndarray) and values.dtype.kind in "biuf"
    ):
        return values
    return column_of(values)


def _save_history(draft: Draft, given: Interactions, users: int, items: int) -> None:
    # An unknown time counts as the oldest, and equal times keep the order given.
    times = np.nan_to_num(np.asarray(given.timestamps, np.float64), nan=-np.inf)
    order = np.lexsort((times, given.users))
    draft.save("history.offsets", np.r_[0, np.bincount(given.users, minlength=users).cumsum()])
    draft.save("history.items", np.asarray(given.items, np.int64)[order])
    draft.save("history.weights", np.asarray(given.weights, np.float64)[order])
    draft.save("history.timestamps", np.asarray(given.timestamps, np.float64)[order])
    first_seen = np.full(items, np.inf)
    np.minimum.at(first_seen, given.items, times)
    counts = np.bincount(given.items, given.weights > 0, items)
    draft.save("popularity", (1 + np.log1p(counts)) / (1 + np.log1p(counts.max())), 0)
    draft.save("order.popular", np.argsort(-counts, kind="stable"))
    draft.save("order.new", np.argsort(first_seen, kind="stable")[::-1])
