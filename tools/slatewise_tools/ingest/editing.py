"""Small changes to a live catalogue. Each is a new version that shares the other files."""

import shutil
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from slatewise.catalog import Catalog, current_version, storage
from slatewise.contract.columns import Column, Keys, Labels, Rows, Vectors, keys_of
from slatewise.contract.errors import ConfigError, InputError, unknown
from slatewise.contract.settings import Settings
from slatewise.pipeline import releases
from slatewise_tools.ingest import names
from slatewise_tools.ingest.indexing import lengths_of
from slatewise_tools.ingest.options import FileReport, Reading
from slatewise_tools.ingest.reading import Entities, read_entities
from slatewise_tools.ingest.tables import padded, strings_of, texts_of
from slatewise_tools.ingest.versions import DRAFT, Draft, locked, point_to

MOST_PATCHED = 20_000
"""Vectors changed since the ingest are outside the index, and every search scores them all."""


def live_catalog(settings: Settings) -> Catalog:
    """The version that is served; the current one if the config has never been."""
    release = _live_release(settings)
    return Catalog.open(_root(settings), release.versions.catalog if release else None)


def set_blocked(settings: Settings, ids: Sequence[str], blocked: bool) -> str:
    """Stop serving these items, or serve them again. Returns the new version."""
    keys, live = keys_of(ids), live_catalog(settings)
    known = (live.rows(keys) >= 0) | np.isin(keys, live.arrays["blocked.ids"])
    if not known.all():
        raise InputError(
            f"the catalogue has no item {keys[~known][0].decode()!r}; nothing was changed"
        )
    combine: Callable[[Keys, Keys], Keys] = np.union1d if blocked else np.setdiff1d
    return _change(
        settings, lambda draft, base: draft.save_blocks(combine(base.arrays["blocked.ids"], keys))
    )


def put(settings: Settings, path: Path, **options: Any) -> tuple[str, FileReport]:
    """Add the file's items, or update those that exist. An empty cell changes nothing."""
    reading = Reading(**options)
    labels = {n: c for n, c in live_catalog(settings).attributes.items() if isinstance(c, Labels)}
    several = [name for name, column in labels.items() if column.codes.shape[1] > 1]
    reading = replace(reading, text=[*reading.text, *labels], lists=[*reading.lists, *several])
    items = read_entities(path, names.ITEMS, reading)
    return _change(settings, lambda draft, base: _put(draft, base, items)), items.report


def prune(configs: Sequence[Settings], keep: int) -> list[str]:
    """Delete the versions that are not current, live, or within `keep` rollbacks of live."""
    root = _root(configs[0])
    if any(_root(settings) != root for settings in configs):
        raise InputError("these configs name different catalogues; prune them one at a time")
    with locked(root):
        used = {current_version(root)}.union(*(_recent(settings, keep) for settings in configs))
        folders = sorted((root / storage.VERSIONS).glob("[!.]*"))
        unused = [folder for folder in folders if folder.name not in used]
        for folder in unused:  # renamed first, so that no version is ever half there
            shutil.rmtree(folder.with_name(DRAFT), ignore_errors=True)
            folder.rename(folder.with_name(DRAFT))
    return [folder.name for folder in unused]


def _recent(settings: Settings, keep: int) -> set[str | None]:
    if not (settings.state and (release := _live_release(settings))):
        return set()
    # After a rollback, replicas may still be on the release before it.
    recent = [releases.get(settings.state, max(release.number - 1, 1)), release]
    while len(recent) < keep + 2 and (previous := recent[-1].previous):
        recent.append(releases.get(settings.state, previous))
    return {release.versions.catalog for release in recent}


def _root(settings: Settings) -> Path:
    if settings.catalog is None:
        raise ConfigError("catalog: the config names no catalogue")
    return settings.catalog


def _live_release(settings: Settings) -> releases.Release | None:
    return releases.newest(settings.state) if settings.state else None


def _change(settings: Settings, edit: Callable[[Draft, Catalog], None]) -> str:
    root = _root(settings)

    def edited(version: str) -> str:
        base = Catalog.open(root, version)
        edit(draft := Draft(root, base), base)
        return draft.finish()

    with locked(root):
        current, release = current_version(root), _live_release(settings)
        version = edited((release and release.versions.catalog) or current)
        # An ingest that waits to be published is neither published by this change nor misses it.
        waits = release and current not in (release.versions.catalog, release.published.catalog)
        point_to(root, edited(current) if waits else version)
        if settings.state:
            releases.publish_catalog(settings.state, version)
    return version


def _put(draft: Draft, base: Catalog, items: Entities) -> None:
    rows = base.rows(items.keys)
    is_new = rows < 0
    rows[is_new] = added = len(base) + np.arange(np.count_nonzero(is_new))
    size, arrays = len(base) + len(added), base.arrays
    for name in items.columns.keys() - base.attributes.keys():
        problem = unknown("attribute", name, base.attributes)
        raise InputError(f"{problem} (a new one needs `slatewise ingest`)")
    for name in base.attributes:
        if len(added) or name in items.columns:
            old = padded(base.gather(name, np.arange(len(base))), size)
            new = _updated(name, old, rows, items.columns[name]) if name in items.columns else old
            draft.save_columns("items", {name: new})
    vectors = items.vectors
    if vectors is None:
        vectors = np.zeros((len(rows), base.dimension), np.float32)
    if (patched := is_new | vectors.any(axis=1)).any():
        _patch(draft, base, size, rows[patched], vectors[patched])
    if len(added):
        draft.save_ids("items", np.concatenate((arrays["items.ids"][:-1], items.keys[is_new])))
        popularity = np.pad(arrays["popularity"][:-1], (0, len(added)), "minimum")
        draft.save("popularity", popularity, 0)
        draft.save("order.popular", np.concatenate((arrays["order.popular"], added)))
        draft.save("order.new", np.concatenate((added[::-1], arrays["order.new"])))
        draft.save_blocks(arrays["blocked.ids"])


def _patch(draft: Draft, base: Catalog, size: int, rows: Rows, vectors: Vectors) -> None:
    if vectors.shape[1] != base.dimension:
        raise InputError(
            f"the vectors have {vectors.shape[1]} numbers, and the catalogue's {base.dimension}"
        )
    earlier = np.setdiff1d(base.arrays.get("patch.rows", rows), rows)
    rows, vectors = np.concatenate((earlier, rows)), np.vstack((base.vectors(earlier), vectors))
    if len(rows) > MOST_PATCHED:
        raise InputError(
            f"{len(rows):,} items would be new or have a new vector since the last ingest, and "
            f"{MOST_PATCHED:,} is the limit; run `slatewise ingest`"
        )
    slots = np.full(size, -1, np.int32)
    slots[rows] = np.arange(len(rows))
    lengths = np.resize(base.arrays["items.lengths"], size)
    lengths[rows] = lengths_of(vectors)
    draft.save("patch.rows", rows)
    draft.save("patch.vectors", vectors, 0)
    draft.save("patch.slots", slots, len(rows))
    draft.save("items.lengths", lengths, 1)


def _updated(name: str, old: Column, rows: Rows, given: Column) -> Column:
    if isinstance(old, Labels):
        assert isinstance(given, Labels), "a column of text is read as text"
        return _updated_labels(old, rows, given)
    if not isinstance(given, Labels):
        old[rows] = np.where(np.isnan(given), old[rows], given)
    elif len(given.values):
        raise InputError(f"{name!r} holds numbers or dates, and the file has text in it")
    return old


def _updated_labels(old: Labels, rows: Rows, given: Labels) -> Labels:
    """The old values are never decoded: there may be a million titles."""
    fresh = [value for value in given.values if old.code(value) is None]
    places = np.array([bisect_left(old.values, value) for value in fresh], np.int64)
    order = np.insert(np.arange(len(old.values)), places, len(old.values) + np.arange(len(fresh)))
    values = pa.concat_arrays([strings_of(old.values), strings_of(fresh)]).take(order)
    moved = np.append(np.flatnonzero(order < len(old.values)), -1)  # padding stays padding
    width = max(old.codes.shape[1], given.codes.shape[1])
    codes = np.full((len(old), width), -1, np.int32)
    codes[:, : old.codes.shape[1]] = moved[old.codes]
    merged = Labels(codes, texts_of(values))
    recoded = np.array([*map(merged.code, given.values), -1])[given.codes]
    filled = recoded[:, 0] >= 0
    codes[rows[filled]] = -1
    codes[rows[filled], : recoded.shape[1]] = recoded[filled]
    return merged
