"""Keeps the log small and its files few, in a process of its own so that no request waits."""

import logging
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress

from slatewise.contract.settings.log import LogSettings
from slatewise.decisions.counts import fold
from slatewise.decisions.files import Folder, started

MOST_BYTES = 256 * 2**20
MOST_JOURNALS = 256
MOST_SECONDS = 3_600
"""The journals are archived when, taken together, they pass any of these."""

_CHECK_SECONDS = 10
_RETRY_SECONDS = 300

_logger = logging.getLogger("slatewise.log")


def compact(folder: Folder, settings: LogSettings, *, wait: bool = True) -> None:
    """Archive every journal, and delete what the settings no longer keep."""
    from slatewise.decisions import archive  # a serving process never loads DuckDB

    with folder.locked(wait=wait), archive.database(threads=1) as db:
        try:
            fold(folder)
            archive.absorb(db, folder)
        finally:
            archive.expire(db, folder, settings)


def is_due(folder: Folder) -> bool:
    """Whether the journals have grown large, many or old."""
    journals = folder.journals()
    return bool(journals) and (
        len(journals) > MOST_JOURNALS
        or started(journals[0]) < time.time() - MOST_SECONDS
        or sum(path.stat().st_size for path in journals) > MOST_BYTES
    )


class Upkeep:
    """Starts `compact` whenever it is due and no other process is at it."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._process: subprocess.Popen[bytes] | None = None
        self._next_check = 0.0

    def tend(self, settings: LogSettings) -> None:
        """Call this often; it never waits."""
        now = time.monotonic()
        if now < self._next_check or (self._process and self._process.poll() is None):
            return
        self._next_check = now + _CHECK_SECONDS
        ended, self._process = self._process, None
        if ended and ended.returncode:
            _logger.warning("could not archive the journals in %s", self._folder.live)
            self._next_check = now + _RETRY_SECONDS
            return
        with suppress(BlockingIOError, FileNotFoundError):
            if is_due(self._folder):
                with self._folder.locked(wait=False):
                    arguments = [str(self._folder.state), settings.model_dump_json()]
                self._process = subprocess.Popen(
                    [sys.executable, "-P", "-m", __name__, *arguments], stdin=subprocess.DEVNULL
                )

    def close(self) -> None:
        """Stop a run that is under way. The next one picks up where it left off."""
        if self._process is not None:
            self._process.kill()
            self._process.wait()


if __name__ == "__main__":
    os.nice(10)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C is meant for the service
    with suppress(BlockingIOError):
        compact(Folder(sys.argv[1]), LogSettings.model_validate_json(sys.argv[2]), wait=False)
