"""Writes a new version of a catalogue, so that a crash at any point leaves the others whole."""

import fcntl
import os
import secrets
import shutil
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slatewise.catalog import Catalog, storage
from slatewise.catalog.tables import Ids, hashes
from slatewise.contract.columns import Column, Keys, Labels
from slatewise.contract.errors import InputError
from slatewise_tools.ingest.tables import strings_of, texts_of

DRAFT = ".draft"


@contextmanager
def locked(root: Path) -> Iterator[None]:
    """Be the catalogue's only writer. The lock ends with the process, however that ends."""
    try:
        (root / storage.VERSIONS).mkdir(parents=True, exist_ok=True)
        with (root / ".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            try:
                yield
            finally:
                _discard_draft(root)
    except OSError as error:
        raise InputError(
            f"cannot write the catalogue in {root}: {error.strerror or error}"
        ) from None


class Draft:
    """A version in the making, which no reader sees. Use it while `locked`."""

    def __init__(self, root: Path, base: Catalog | None = None) -> None:
        """Begin with nothing, or with hard links to the files of `base`."""
        _discard_draft(root)
        self.folder = root / storage.VERSIONS / DRAFT
        self.folder.mkdir()
        self.manifest = base.manifest.model_copy(deep=True) if base else storage.Manifest()
        if base:
            for name in self.manifest.files:
                (self.folder / name).hardlink_to(base.folder / name)

    def drop(self, name: str) -> None:
        """Leave a file out of this version."""
        self.manifest.files.pop(name, None)
        (self.folder / name).unlink(missing_ok=True)

    def record(self, name: str) -> None:
        """Make a file that was written into `folder` part of the version."""
        _sync(self.folder / name)
        self.manifest.files[name] = storage.checksum(self.folder / name)

    def save(self, name: str, array: NDArray[Any], spare: Any = None) -> None:
        """Write an array, followed by a row of the value `spare` if one is given."""
        name += ".npy"
        self.drop(name)  # writing through a hard link would change what replicas have mapped
        tail = array[:0] if spare is None else np.full((1, *array.shape[1:]), spare, array.dtype)
        shape = (len(array) + len(tail), *array.shape[1:])
        header = {"descr": array.dtype.str, "fortran_order": False, "shape": shape}
        with (self.folder / name).open("wb") as file:
            np.lib.format.write_array_header_1_0(file, header)
            file.write(np.ascontiguousarray(array).data)
            file.write(tail.tobytes())
        self.record(name)

    def load(self, name: str) -> NDArray[Any]:
        """Map an array of this version."""
        return np.asarray(np.load(self.folder / f"{name}.npy", "r"))

    def save_ids(self, table: str, keys: Keys) -> None:
        """Write the ids of "items" or "users", which must be distinct."""
        rng = np.random.default_rng(0)
        while True:
            factors = rng.integers(2**64, size=-(-keys.itemsize // 4), dtype=np.uint64)
            hashed = hashes(keys, factors)
            order = hashed.argsort()
            if not len(equal := np.flatnonzero(np.diff(hashed[order]) == 0)):
                break
            if (key := keys[order[equal[0]]]) == keys[order[equal[0] + 1]]:
                raise InputError(f"two {table} have the id {key.decode()!r}")
        self.save(f"{table}.ids", keys, b"")
        self.save(f"{table}.ids.factors", factors)
        self.save(f"{table}.ids.hashes", hashed[order])
        self.save(f"{table}.ids.rows", order, -1)

    def save_blocks(self, keys: Keys) -> None:
        """Block these ids and no others. One that is no item stays listed, in case it returns."""
        self.save("blocked.ids", keys)
        ids = Ids({f"items.{part}": self.load(f"items.{part}") for part in Ids.PARTS}, "items")
        mask = np.zeros(len(ids.keys), np.bool_)
        mask[ids.rows(keys)] = True
        if mask[:-1].any():
            self.save("blocked.mask", mask[:-1])
        else:
            self.drop("blocked.mask.npy")

    def save_columns(self, table: str, columns: Mapping[str, Column]) -> None:
        """Write or replace attributes of "items" or "users"."""
        kinds: storage.Kinds = getattr(self.manifest, table)
        for name, column in columns.items():
            kinds[name] = "text" if isinstance(column, Labels) else "number"
            stem = f"{table}.{list(kinds).index(name)}"
            if isinstance(column, Labels):
                values = texts_of(strings_of(column.values))
                self.save(stem, column.codes, -1)
                self.save(f"{stem}.text", values.data)
                self.save(f"{stem}.offsets", values.offsets)
            else:
                self.save(stem, np.asarray(column, np.float64), np.nan)

    def finish(self) -> str:
        """Give the version its name, which is returned. `point_to` makes it the current one."""
        write_atomically(self.folder / storage.MANIFEST, self.manifest.model_dump_json(indent=1))
        version = f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{secrets.token_hex(3)}"
        self.folder.rename(self.folder.with_name(version))
        _sync(self.folder.parent)
        return version


def point_to(root: Path, version: str) -> None:
    """Make `version` the current one."""
    write_atomically(root / storage.POINTER, f"{version}\n")


def write_atomically(path: Path, text: str) -> None:
    """Replace a file, so that a reader or a crash finds either the old text or the new."""
    partial = path.with_name(f".{path.name}.partial")
    partial.write_text(text, encoding="utf-8")
    _sync(partial)
    partial.replace(path)
    _sync(path.parent)


def _discard_draft(root: Path) -> None:
    shutil.rmtree(root / storage.VERSIONS / DRAFT, ignore_errors=True)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
