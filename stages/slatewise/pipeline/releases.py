"""Releases: the numbered record, in a state folder, of which config and catalogue are live.

`configs/HASH.json` holds each config that was ever served, and `releases/N.json` names one of them
and a catalogue version. Files are written once and never changed; the highest N is live.
"""

import hashlib
import json
import os
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

from slatewise import catalog
from slatewise.contract.decision import Versions
from slatewise.contract.errors import ConfigError
from slatewise.contract.settings import Settings

FORMAT = 1
START_ONLY = {"state", "topology", "serving"}
"""The keys that are read when a service starts, and so are no part of a release."""


class Release(NamedTuple):
    """One change of what is served."""

    number: int
    versions: Versions
    published: Versions
    """What the user's files held when they were last published. A rollback leaves this alone,
    so that a restart can tell an edit from the very files that were rolled back."""
    previous: int | None
    """The release that a rollback returns to."""

    def __str__(self) -> str:
        config, version = self.versions
        catalogue = f", catalogue {version}" if version else ""
        return f"release {self.number} is live: config {config}{catalogue}"


def config_version(settings: Settings) -> str:
    """A hash of all in a config that a release can change."""
    return hashlib.sha256(_encoded(settings)).hexdigest()[:12]


def versions_of(settings: Settings) -> Versions:
    """The versions of a config as it stands, and of its catalogue's newest."""
    root = settings.catalog
    return Versions(config_version(settings), catalog.current_version(root) if root else None)


def settings_of(state: Path, config_version: str) -> Settings:
    """A config that was published in `state`."""
    keys = _read(state / "configs" / f"{config_version}.json")["settings"]
    return Settings.of(keys | {"state": state}, state)


def get(state: Path, number: int) -> Release:
    """The release with this number."""
    keys = _read(_path(state, number))
    versions, published = Versions(**keys["versions"]), Versions(**keys["published"])
    return Release(number, versions, published, keys["previous"])


def newest(state: Path, after: int = 0) -> Release | None:
    """The live release, if it is later than `after`. Costs one `stat` when it is not."""
    if after and not _path(state, after + 1).exists():
        return None
    numbers = [int(path.stem) for path in (state / "releases").glob("[0-9]*.json")]
    return get(state, max(numbers)) if numbers else None


def upcoming(settings: Settings) -> Versions:
    """What a start should serve: the user's files, except where they were rolled back."""
    files = versions_of(settings)
    live = settings.state and newest(settings.state)
    if not live:
        return files
    return Versions(
        live.versions.config if files.config == live.published.config else files.config,
        live.versions.catalog if files.catalog == live.published.catalog else files.catalog,
    )


def publish(settings: Settings, versions: Versions | None = None) -> Release:
    """Make `versions` live, by default those of the user's files. The caller has checked them."""
    state, files = _state(settings), versions_of(settings)
    _create(state / "configs" / f"{files.config}.json", _encoded(settings))
    while True:
        live = newest(state)
        if live and (live.versions, live.published) == (versions or files, files):
            return live
        if release := _append(state, live, versions or files, files):
            return release


def publish_catalog(state: Path, version: str) -> Release | None:
    """Make a catalogue version live under the live config. None if nothing was ever served."""
    while live := newest(state):
        versions, published = live.versions, live.published
        changed = versions._replace(catalog=version), published._replace(catalog=version)
        if release := _append(state, live, *changed):
            return release
    return None


def before(state: Path) -> tuple[Release, Release]:
    """The live release, and the one that a rollback would return to."""
    live = newest(state)
    if not live or live.previous is None:
        raise ConfigError(f"{state} holds no earlier release to return to")
    return live, get(state, live.previous)


def restore(state: Path, live: Release, earlier: Release) -> Release:
    """Make `earlier` live again in place of `live`. A further rollback goes further back."""
    release = Release(live.number + 1, earlier.versions, live.published, earlier.previous)
    if not _write(state, release):
        raise ConfigError("another release was published meanwhile; look at it and try again")
    return release


def _append(
    state: Path, live: Release | None, versions: Versions, published: Versions
) -> Release | None:
    number, previous = (live.number + 1, live.number) if live else (1, None)
    if live and live.versions == versions:
        previous = live.previous
    release = Release(number, versions, published, previous)
    return release if _write(state, release) else None


def _write(state: Path, release: Release) -> bool:
    keys = {
        "format": FORMAT,
        "versions": release.versions._asdict(),
        "published": release.published._asdict(),
        "previous": release.previous,
    }
    return _create(_path(state, release.number), json.dumps(keys).encode())


def _encoded(settings: Settings) -> bytes:
    # Paths are stored relative to the state folder, so that a project can be moved whole.
    anchor = settings.state or settings.base
    keys = {"format": FORMAT, "settings": settings.model_dump(exclude=START_ONLY)}
    return json.dumps(keys, default=lambda path: os.path.relpath(path, anchor)).encode()


def _create(path: Path, content: bytes) -> bool:
    """Write a whole file under a name that is free. False if another process took it first."""
    if path.exists():
        return False
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as scratch:
            with (whole := Path(scratch, path.name)).open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            path.hardlink_to(whole)
    except OSError as error:
        if path.exists():
            return False
        raise ConfigError(
            f"state: cannot write to {path.parent} ({error.strerror});"
            " set `state` to a writable folder"
        ) from None
    return True


def _read(path: Path) -> dict[str, Any]:
    try:
        keys: dict[str, Any] = json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise ConfigError(f"cannot read {path}: {error}") from None
    if keys["format"] > FORMAT:
        raise ConfigError(f"{path} has format {keys['format']}; upgrade slatewise to read it")
    return keys


def _path(state: Path, number: int) -> Path:
    return state / "releases" / f"{number:06}.json"


def _state(settings: Settings) -> Path:
    if settings.state is None:
        raise ConfigError("state: publishing needs a state folder")
    return settings.state
