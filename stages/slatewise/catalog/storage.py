"""Where a catalogue's versions lie, and how their files are checked and mapped."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np
import orjson
from numpy.typing import NDArray
from pydantic import BaseModel

from slatewise.contract.errors import ConfigError

FORMAT = 1
POINTER = "CURRENT"
VERSIONS = "versions"
MANIFEST = "manifest.json"
_WINDOW = 2**24

type Arrays = Mapping[str, NDArray[Any]]
type Kinds = dict[str, Literal["number", "text"]]


class Model(BaseModel):
    """How the vectors were learnt."""

    regularization: float
    alpha: float


class Manifest(BaseModel):
    """What one version holds."""

    format: int = FORMAT
    items: Kinds = {}
    users: Kinds = {}
    model: Model | None = None
    recall: dict[int, float] = {}
    """The index's recall by candidate count, on the hardest kind of query; empty with no index."""
    files: dict[str, str] = {}
    """The checksum of each file."""


def current_version(root: str | Path) -> str:
    """The version that the catalogue in the folder `root` points to."""
    try:
        return (Path(root) / POINTER).read_text(errors="replace").strip()
    except OSError as error:
        raise ConfigError(
            f"no catalogue in {root} ({error.strerror}); write one with `slatewise ingest`"
        ) from None


def folder_of(root: str | Path, version: str) -> Path:
    """The folder of one version."""
    folder = Path(root) / VERSIONS / version
    if not (re.fullmatch(r"[\w-]{1,64}", version) and folder.is_dir()):
        raise ConfigError(f"the catalogue in {root} has no version {version[:64]!r}")
    return folder


def checksum(path: Path) -> str:
    """A file's size and the sum of its 64-bit words, which is found at the speed of memory."""
    size, total = path.stat().st_size, 0
    for start in range(0, size, _WINDOW):  # a window at a time, to keep little of it resident
        data = np.memmap(path, np.uint8, "r", start, min(_WINDOW, size - start))
        whole = len(data) // 8 * 8
        total += int(data[:whole].view("<u8").sum()) + int.from_bytes(data[whole:].tobytes())
    return f"{size}:{total % 2**64:x}"


def load(folder: Path, only: str = "") -> tuple[Manifest, Arrays]:
    """Check a version's files, or those whose names begin with `only`, and map its arrays."""
    name, arrays = MANIFEST, {}
    try:
        stored = orjson.loads((folder / MANIFEST).read_bytes())
        if stored["format"] > FORMAT:
            raise ConfigError(
                f"the catalogue in {folder} has format {stored['format']}, and this slatewise "
                f"reads format {FORMAT}; upgrade it, or ingest again into another folder"
            )
        manifest = Manifest.model_validate(stored)
        for name, expected in manifest.files.items():
            if not name.startswith(only):
                continue
            if checksum(folder / name) != expected:
                raise ValueError("its checksum differs")
            if name.endswith(".npy"):
                # A plain view: every operation on NumPy's memmap class runs Python code.
                arrays[name.removesuffix(".npy")] = np.asarray(np.load(folder / name, "r"))
    except ConfigError:
        raise
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise damaged(folder, f"{name}: {error}") from None
    return manifest, arrays


def damaged(folder: Path, cause: str) -> ConfigError:
    """The error for a version that cannot be trusted."""
    return ConfigError(f"the catalogue in {folder} is damaged ({cause}); ingest again")
