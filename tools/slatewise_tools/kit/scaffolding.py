"""Writes a new plugin's package."""

import re
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from string import Template

from slatewise.contract.errors import InputError
from slatewise.contract.plugin import CONTRACT
from slatewise.workers import registry

_STAGES = ("retrieve", "features", "score")


def write_package(name: str, folder: Path) -> None:
    """Write an installable re-ranker called `name` into `folder`, which must not hold anything."""
    if not re.fullmatch(r"[a-z][a-z0-9]*([_-][a-z0-9]+)*", name):
        raise InputError(f"{name!r} cannot name a plugin; use lower-case words joined by - or _")
    words = re.split("[_-]", name)
    module = "_".join(["slatewise", *words])
    taken = {*_STAGES, *(entry.name for entry in registry.installed("reranker"))}
    if name in taken or find_spec(module):
        raise InputError(f"the name {name!r} is taken; choose another")
    names = {
        "name": name,
        "package": module.replace("_", "-"),
        "module": module,
        "Class": "".join(map(str.capitalize, words)) + "Reranker",
        "contract": CONTRACT,
    }
    paths = {
        "pyproject.toml": "pyproject.toml",
        "README.md": "README.md",
        "plugin.py": f"{module}.py",
        "test.py": f"tests/test_{module}.py",
    }
    try:
        if folder.exists() and any(folder.iterdir()):
            raise InputError(f"{folder} is not empty; choose another folder with --out")
        (folder / "tests").mkdir(parents=True)
        for source, path in paths.items():
            template = files(__package__).joinpath("scaffold", f"{source}.in").read_text("utf-8")
            (folder / path).write_text(Template(template).substitute(names), "utf-8")
    except OSError as error:
        raise InputError(f"cannot write {folder}: {error.strerror}") from None
