"""The process that holds Feast's client. `reader.Reader` starts it and describes the calls."""

import os
import pickle
import socket
import sys
from pathlib import Path
from threading import Thread
from typing import TYPE_CHECKING, Any, BinaryIO

from slatewise.contract.columns import Keys
from slatewise.contract.errors import ConfigError
from slatewise.features import table

if TYPE_CHECKING:
    from slatewise.features.repo import Repo


def _send(line: BinaryIO, status: str, value: Any = None) -> None:
    pickle.dump((status, value), line, pickle.HIGHEST_PROTOCOL)
    line.flush()


def _open(line: BinaryIO) -> Repo | None:
    settings = pickle.load(line)
    try:
        from slatewise.features.repo import Repo

        repo = Repo(settings)
    except ConfigError as error:
        _send(line, "refused", str(error))
    except Exception as error:
        _send(line, "refused", f"cannot open {settings.repo}: {type(error).__name__}: {error}")
    else:
        _send(line, "done", repo.schema)
        return repo
    return None


def _serve(repo: Repo, line: BinaryIO) -> None:
    def sweep(keys: Keys, path: Path, staleness_s: float) -> None:
        table.write(repo.items, repo.schema, keys, path, staleness_s, lambda: _send(line, "alive"))

    calls: dict[str, Any] = {"user": repo.user, "items": repo.items, "sweep": sweep}
    try:
        while True:
            name, *arguments = pickle.load(line)
            try:
                value = calls[name](*arguments)
            except Exception as error:
                _send(line, "failed", f"{type(error).__name__}: {error}")
            else:
                _send(line, "done", value)
    finally:
        os._exit(0)


def _leave_with_parent() -> None:
    # The parent never writes to this pipe, and however it ends, the pipe closes.
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


def main() -> None:
    """Answer calls on the sockets whose descriptors are the arguments, one thread for each."""
    Thread(target=_leave_with_parent).start()
    lines: list[Any] = [socket.socket(fileno=int(fd)).makefile("rwb") for fd in sys.argv[1:]]
    if repo := _open(lines[0]):
        for line in lines:
            Thread(target=_serve, args=(repo, line)).start()


if __name__ == "__main__":
    main()
