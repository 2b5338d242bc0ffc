"""The log's folder, and how many processes share it.

A process appends only to journals of its own, and never waits for another. Whoever holds the
folder's lock may seal any journal, after which its writer starts a new one.
"""

import fcntl
import os
import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal

from slatewise.contract.errors import ConfigError

FORMAT = 1

Kind = Literal["decisions", "samples", "feedback", "counts"]


class Folder:
    """The `log` folder of a state folder."""

    def __init__(self, state: str | Path) -> None:
        self.state = Path(state).absolute()
        self.path = self.state / "log"
        self.live = self.path / "journals"
        self.checkpoint = self.path / "counts.checkpoint"
        # Empty, so that it can be made on a full disk. It doubles as the lock.
        self._marker = self.path / f"format-{FORMAT}"
        for marker in self.path.glob("format-*"):
            if marker != self._marker:
                raise ConfigError(
                    f"{self.path} is in log {marker.name}, and this release reads "
                    f"{self._marker.name}; upgrade slatewise"
                )

    def exists(self) -> bool:
        """Whether anything has logged here."""
        return self._marker.exists()

    def create(self) -> None:
        """Make the folder, if it is not there."""
        self.live.mkdir(parents=True, exist_ok=True)
        if not self.exists():
            self._marker.touch()
            for made in (self.path, self.state):
                sync(made)

    def journals(self, kind: Kind | Literal["*"] = "*") -> list[Path]:
        """The journals of every process, oldest first."""
        return sorted(self.live.glob(f"[0-9]*-*.{kind}"))

    def archives(self, kind: Kind) -> list[Path]:
        """The Parquet files, oldest first."""
        return sorted((self.path / kind).glob("*.parquet"))

    @contextmanager
    def locked(self, *, shared: bool = False, wait: bool = True) -> Iterator[None]:
        """Keep others from archiving. Without `wait`, raise `BlockingIOError` if one is."""
        with self._marker.open("rb" if shared else "ab") as marker:
            how = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
            fcntl.flock(marker, how if wait else how | fcntl.LOCK_NB)
            yield

    def seal(self, kind: Kind) -> list[Path]:
        """End every journal of a kind, and return them. The caller holds the lock."""
        journals = []
        for path in self.journals(kind):
            with suppress(FileNotFoundError), path.open("r+b") as journal:
                _seal_of(path).touch()
                fcntl.flock(journal, fcntl.LOCK_EX)  # waits out an append that is under way
                journals.append(path)
        return journals

    def discard(self, journals: list[Path]) -> None:
        """Delete sealed journals whose contents are stored elsewhere."""
        for path in journals:
            path.unlink(missing_ok=True)
        sync(self.live)
        for seal in self.path.glob("*.sealed"):
            if not (self.live / seal.stem).exists():
                seal.unlink()


class Journal:
    """One thread's run of append-only files."""

    def __init__(self, folder: Folder, kind: Kind) -> None:
        self._folder, self._kind = folder, kind
        self.path: Path | None = None

    def append(self, data: bytes) -> None:
        """Put `data` on disk, or raise `OSError` and leave none of it."""
        try:
            while self.path is None or not _appended(self.path, data):
                self._folder.create()
                self.path = (
                    self._folder.live / f"{int(time.time())}-{secrets.token_hex(6)}.{self._kind}"
                )
                self.path.touch(exist_ok=False)
                sync(self._folder.live)
        except OSError:
            # A reader may have seen the part that was taken back, so these offsets are spent.
            failed, self.path = self.path, None
            with suppress(OSError):
                if failed is not None and failed.stat().st_size == 0:
                    failed.unlink()
            raise


def started(journal: Path) -> int:
    """When a journal was begun, in seconds since the epoch."""
    return int(journal.name.partition("-")[0])


def sync(path: Path) -> None:
    """Make a file's contents, or a folder's entries, survive a loss of power."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a draft that takes the place of `path` whole or not at all, under the lock."""
    path.parent.mkdir(exist_ok=True)
    # One name, so that the next writer overwrites what a crash left.
    draft = path.with_name("draft")
    try:
        yield draft
        sync(draft)
        draft.replace(path)
        sync(path.parent)
    finally:
        draft.unlink(missing_ok=True)


def _seal_of(journal: Path) -> Path:
    return journal.parent.with_name(f"{journal.name}.sealed")


def _appended(path: Path, data: bytes) -> bool:
    """Append, unless the journal has been sealed."""
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_APPEND)
    except FileNotFoundError:
        return False
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        # In this order, because a journal is deleted before its seal is.
        if _seal_of(path).exists() or not (before := os.fstat(descriptor)).st_nlink:
            return False
        try:
            left = memoryview(data)
            while left:
                left = left[os.write(descriptor, left) :]
            os.fsync(descriptor)
        except OSError:
            os.ftruncate(descriptor, before.st_size)
            raise
    except BlockingIOError:
        return False
    finally:
        os.close(descriptor)
    return True
