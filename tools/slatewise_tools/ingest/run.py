"""From the user's files to a catalogue and a config."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from slatewise.catalog import storage
from slatewise.contract.columns import Column, Vectors, keys_of
from slatewise.contract.errors import InputError
from slatewise_tools.ingest import names
from slatewise_tools.ingest.learning import DIMENSION, learn_vectors
from slatewise_tools.ingest.options import FileReport, Reading
from slatewise_tools.ingest.reading import read_entities, read_interactions
from slatewise_tools.ingest.tables import padded
from slatewise_tools.ingest.versions import write_atomically
from slatewise_tools.ingest.writing import Contents, Table, write_from

CONFIG_NAME = "slatewise.yaml"
_CONFIG = """\
# Written by `slatewise ingest`, which never changes it again. Test edits with `slatewise check`.
catalog: .  # relative to this file
topology: chained  # or fused: every replica runs all the stages
pipelines:
  default:
    deadline_ms: 100
    retrieve: {candidates: 500}
    # rules:
    #   - {type: cap, attribute: category, max: 3}
    rerank:
      - plugin: mmr
        params: {penalty: sum, diversity: 0.3}  # diversity runs from 0, score order, to 1
"""


@dataclass
class Report:
    """What an ingest did."""

    config: Path
    version: str
    files: dict[str, FileReport]
    """By "items", "interactions" and "users"."""
    notes: list[str]

    def __str__(self) -> str:
        return "\n".join([*(line for f in self.files.values() for line in f.lines()), *self.notes])


def ingest(
    items: str | Path,
    out: str | Path,
    interactions: str | Path | None = None,
    users: str | Path | None = None,
    *,
    vectors: Path | None = None,
    user_vectors: Path | None = None,
    item_columns: Sequence[str] | None = None,
    interaction_columns: Sequence[str] | None = None,
    user_columns: Sequence[str] | None = None,
    dimension: int = DIMENSION,
    progress: Callable[[str], object] = lambda _: None,
    **options: Any,
) -> Report:
    """Write a new version of the catalogue in `out`. `options` are the fields of `Reading`."""
    out, reading = Path(out), Reading(**options)
    if user_vectors and not users:
        raise InputError("--user-vectors needs --users, whose rows say whose vectors they are")
    files, notes = dict[str, FileReport](), list[str]()

    def read() -> Contents:
        progress(f"Reading {items}")
        keys, matrix, attributes, files["items"] = read_entities(
            Path(items), names.ITEMS, reading, item_columns, vectors
        )
        events, model = None, None
        user_keys, user_matrix, features = keys_of(()), None, dict[str, Column]()
        if users:
            progress(f"Reading {users}")
            user_keys, user_matrix, features, files["users"] = read_entities(
                Path(users), names.USERS, reading, user_columns, user_vectors
            )
        if interactions:
            progress(f"Reading {interactions}")
            events, user_keys, files["interactions"] = read_interactions(
                Path(interactions), reading, interaction_columns, keys, user_keys
            )
            features = {name: padded(column, len(user_keys)) for name, column in features.items()}
            if user_matrix is not None:
                user_matrix = np.pad(user_matrix, ((0, len(user_keys) - len(user_matrix)), (0, 0)))
        origin = "given"
        if matrix is None and events and user_matrix is None:
            origin = "learnt from the interactions"
            matrix, user_matrix, model = learn_vectors(
                events, len(user_keys), len(keys), dimension, progress=progress
            )
        notes.append(_about_vectors(matrix, origin))
        tables = Table.of(keys, matrix, attributes), Table.of(user_keys, user_matrix, features)
        return Contents(*tables, events, model)

    version = write_from(out, read, progress)
    notes.append(_about_index(out, version))
    if (config := out / CONFIG_NAME).exists():
        notes.append(f"Wrote version {version}. To serve it: slatewise publish {config}")
    else:
        write_atomically(config, _CONFIG)
        notes.append(f"Wrote version {version}. To serve it: slatewise serve {config}")
    return Report(config, version, files, notes)


def _about_vectors(matrix: Vectors | None, origin: str) -> str:
    if matrix is None:
        return "vectors: none, and no interactions to learn them from; items come in file order"
    lacking = len(matrix) - np.count_nonzero(matrix.any(axis=1))
    return f"vectors: {matrix.shape[1]} dimensions, {origin}; {lacking:,} items have none"


def _about_index(root: Path, version: str) -> str:
    manifest, _ = storage.load(storage.folder_of(root, version), only=storage.MANIFEST)
    recalls = ", ".join(f"{share:.3f} at {count:,}" for count, share in manifest.recall.items())
    return f"search: indexed, with recall {recalls} candidates" if recalls else "search: exact"
