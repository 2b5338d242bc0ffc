"""Data sets and programs that tests depend on. In CI a missing one fails the test."""

import atexit
import os
import shutil
from contextlib import ExitStack
from pathlib import Path

import pytest

from slatewise_serve.ports import reserved

ROOT = Path(__file__).resolve().parents[2]
_PORTS = ExitStack()
atexit.register(_PORTS.close)


def missing(what):
    if os.environ.get("CI"):
        pytest.fail(f"{what} is missing")
    pytest.skip(f"{what} is missing")


def data_set(name):
    """The folder of a public data set, under $SLATEWISE_DATA."""
    folder = Path(os.environ.get("SLATEWISE_DATA", ROOT.parent / "shared" / "data")) / name
    return folder if folder.is_dir() else missing(f"the data set {name}")


def program(name):
    """The path of a program, on PATH or among those that `make test` installs."""
    path = f"{os.environ['PATH']}{os.pathsep}{ROOT / '.tools' / 'bin'}"
    return shutil.which(name, path=path) or missing(f"the program {name}")


def require_loopback_only():
    """Call before starting Ray, which left to itself probes cloud metadata addresses."""
    # A new network namespace lists the kernel's unconfigured tunnel devices, but has no route.
    routes = Path("/proc/net/route")
    if not routes.exists() or routes.read_text().splitlines()[1:]:
        missing("a loopback-only network namespace (run the tests with `make test`)")


def free_port():
    return _PORTS.enter_context(reserved("127.0.0.1"))[1]
