"""Finds plugins by their entry points, and checks them against the contract."""

import inspect
import math
from functools import cache
from importlib.metadata import entry_points
from pkgutil import resolve_name
from typing import Literal, NamedTuple, get_args

from slatewise.contract.config import Config
from slatewise.contract.errors import ConfigError, unknown
from slatewise.contract.plugin import CONTRACT, Plugin, Reranker, Role, Scorer

Kind = Literal["reranker", "scorer"]

BASES: dict[Kind, type[Plugin]] = {"reranker": Reranker, "scorer": Scorer}
_METHODS = ("setup", "needs", "rerank", "score", "close")


class Entry(NamedTuple):
    """A plugin as its package declares it. Knowing this much imports nothing."""

    kind: Kind
    name: str
    target: str
    package: str
    version: str

    @property
    def built_in(self) -> bool:
        """Whether it ships with slatewise."""
        return self.package == "slatewise"

    def __str__(self) -> str:
        return f"plugin {self.name!r} ({self.package} {self.version})"

    def load(self) -> type[Plugin]:
        """Import the plugin's class, and check it."""
        try:
            plugin: type[Plugin] = resolve_name(self.target)
        except (Exception, SystemExit) as error:
            raise ConfigError(f"{self} cannot be imported: {error!r}") from error
        if breach := _breach(plugin, BASES[self.kind]):
            raise ConfigError(f"{self} {breach}")
        return plugin


def installed(kind: Kind) -> list[Entry]:
    """Every plugin of a kind, by name."""
    return sorted(
        Entry(kind, point.name, point.value, point.dist.name, point.dist.version)
        for point in entry_points(group=f"slatewise.{kind}s")
        if point.dist
    )


@cache
def find(kind: Kind, name: str) -> Entry:
    """The one plugin of this name."""
    entries = installed(kind)
    named = [entry for entry in entries if entry.name == name]
    if not named:
        raise ConfigError(unknown(kind, name, {entry.name for entry in entries}))
    if len(named) > 1:
        packages = " and ".join(entry.package for entry in named)
        raise ConfigError(f"plugin {name!r} is declared by {packages}; uninstall or rename one")
    return named[0]


@cache
def load(kind: Kind, name: str) -> type[Plugin]:
    """The class of the plugin of this name, imported into this process."""
    return find(kind, name).load()


def _breach(plugin: object, base: type[Plugin]) -> str | None:
    # The version comes first: under another contract, everything below may differ too.
    if (contract := getattr(plugin, "contract", CONTRACT)) != CONTRACT:
        return f"was written for contract {contract!r}, but this slatewise serves {CONTRACT}"
    if not (isinstance(plugin, type) and issubclass(plugin, base)):
        return f"is not a subclass of slatewise.{base.__name__}"
    if inspect.isabstract(plugin):
        return f"does not define {', '.join(sorted(plugin.__abstractmethods__))}"
    if any(inspect.iscoroutinefunction(getattr(plugin, name, None)) for name in _METHODS):
        return "has an `async` method; slatewise calls a plugin as a plain function"
    budget = getattr(plugin, "budget_ms", None)
    if not (isinstance(budget, int | float) and 0 < budget < math.inf):
        return "must declare `budget_ms`, a positive number of milliseconds"
    if not (isinstance(plugin.Config, type) and issubclass(plugin.Config, Config)):
        return "has a `Config` that is not a subclass of slatewise.Config"
    if issubclass(plugin, Reranker) and plugin.role not in get_args(Role):
        return f"has an {unknown('role', str(plugin.role), get_args(Role))}"
    return None
