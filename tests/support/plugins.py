"""Installs misbehaving plugins as a real package, outside the environment.

`unruly` (a re-ranker, and a scorer of the same name) takes the tunable parameters `does` and
`seconds`; see DEEDS and LIES in unruly/unruly.py. `reverse` is healthy.
"""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.needs import ROOT

_ENTRY_POINTS = """
[slatewise.rerankers]
reverse = unruly:Reverse
unruly = unruly:Unruly
shuffle = unruly:Shuffle
witness = unruly:Witness
from_the_future = unruly:Future
awaiting = unruly:Awaiting
unbudgeted = unruly:Unbudgeted
hangs_on_import = unruly_hangs:Plugin
fails_on_import = unruly_fails:Plugin

[slatewise.scorers]
unruly = unruly:UnrulyScorer
"""


def declare(folder, package, entry_points):
    """Write the record that an installer leaves of a package."""
    record = folder / f"{package}-1.0.dist-info"
    record.mkdir(parents=True)
    (record / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n")
    (record / "entry_points.txt").write_text(entry_points)


@contextmanager
def on_path(folder):
    """Make what is installed in `folder` visible here and in processes started from here."""

    # Fixtures of different scopes end in any order, so each takes back only its own entry.
    def entries():
        return filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))

    sys.path.append(entry := str(folder))
    os.environ["PYTHONPATH"] = os.pathsep.join([entry, *entries()])
    try:
        yield folder
    finally:
        sys.path.remove(entry)
        os.environ["PYTHONPATH"] = os.pathsep.join(each for each in entries() if each != entry)


def installed(folder):
    """Install the package into `folder`, and return a context in which it is on the path."""
    declare(folder, "unruly", _ENTRY_POINTS)
    shutil.copy(Path(__file__).parent / "unruly" / "unruly.py", folder)
    (folder / "unruly_hangs.py").write_text("import time\ntime.sleep(120)\n")
    (folder / "unruly_fails.py").write_text("import a_module_that_is_missing\n")
    return on_path(folder)


def pip_install(project, folder):
    """Build a project and install it into `folder`, with this environment's build backend."""
    install = ["uv", "pip", "install", "-q", "--offline", "--no-deps", "--no-build-isolation"]
    subprocess.run([sys.executable, "-m", *install, "--target", folder, project], check=True)
    return on_path(folder)


@pytest.fixture(scope="session")
def freshness(tmp_path_factory):
    """The example plugin, installed for real, and on `sys.path` and PYTHONPATH from now on."""
    with pip_install(ROOT / "examples/freshness", tmp_path_factory.mktemp("freshness")) as folder:
        yield folder


@pytest.fixture(scope="session")
def unruly(tmp_path_factory):
    """The folder of the installed package, which is on `sys.path` and PYTHONPATH from now on."""
    with installed(tmp_path_factory.mktemp("unruly")) as folder:
        yield folder
