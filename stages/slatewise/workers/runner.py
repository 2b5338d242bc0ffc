"""Sets a plugin up and calls it. The same code runs inline and inside a worker."""

import copy
import logging
import traceback
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from slatewise.contract.answers import InvalidAnswerError, Scores, Slate, checked
from slatewise.contract.candidates import Candidates
from slatewise.contract.context import Context
from slatewise.contract.decision import Outcome
from slatewise.contract.errors import ConfigError, RequestError, describe
from slatewise.contract.plugin import Isolation, Needs, Plugin, Role
from slatewise.workers.registry import Entry

type Overrides = Mapping[str, Any] | None

_TEXT_END = 4000

log = logging.getLogger("slatewise.workers")


class Spec(NamedTuple):
    """All that it takes to set a plugin up, in any process."""

    entry: Entry
    params: dict[str, Any]
    budget_ms: float | None
    base: Path
    path: str
    """The config key that errors name."""

    def load(self) -> type[Plugin]:
        """Import the plugin's class."""
        try:
            return self.entry.load()
        except ConfigError as error:
            raise ConfigError(f"{self.path}.plugin: {error}") from error.__cause__


@dataclass(frozen=True, slots=True)
class PluginInfo:
    """What the stage knows of a plugin that it may never import."""

    name: str
    package: str
    version: str
    budget_ms: float
    """The config's budget, or else the one that the plugin declares."""
    role: Role
    random: bool
    keeps_rules: bool
    needs: Needs
    tunables: tuple[str, ...]
    isolation: Isolation


class Raised(NamedTuple):
    """An exception as text, for the operator's eyes only."""

    type: str
    message: str
    stacktrace: str


class Answer(NamedTuple):
    """How a call ended."""

    outcome: Outcome
    value: Slate | Scores | None = None
    """Checked against the contract. None unless the outcome is `ok` or `partial`."""
    detail: str = ""
    """What went wrong, or the plugin's note. Safe to show to a caller."""
    drew: bool = False
    """Whether the plugin used `context.rng`."""
    raised: Raised | None = None


class Runner:
    """One plugin, set up."""

    def __init__(self, spec: Spec, isolation: Isolation) -> None:
        entry, plugin = spec.entry, spec.load()
        try:
            self._plugin = plugin(_configured(plugin, spec))
            self._plugin.setup()
            needs = _checked_needs(self._plugin.needs())
        except _ParamsError as error:
            raise ConfigError(error) from None
        except ConfigError as error:
            raise ConfigError(f"{spec.path}: {entry}: {error}") from None
        except (Exception, SystemExit) as error:
            log.exception("%s failed in set-up", entry)
            raise ConfigError(f"{spec.path}: {entry} failed in set-up: {error!r}") from error
        self._scores = entry.kind == "scorer"
        self.info = PluginInfo(
            entry.name,
            entry.package,
            entry.version,
            float(spec.budget_ms or plugin.budget_ms),
            getattr(plugin, "role", "rescore"),
            bool(getattr(plugin, "random", False)),
            bool(getattr(plugin, "keeps_rules", False)),
            needs,
            tuple(plugin.Config.tunables()),
            isolation,
        )

    def run(
        self, candidates: Candidates, context: Context, overrides: Overrides, under: str
    ) -> Answer:
        """Call the plugin. Raises only `RequestError`, for bad overrides."""
        plugin: Any = self._plugin
        called = False
        try:
            if overrides:
                plugin = copy.copy(plugin)
                plugin.config = plugin.config.overridden(overrides, under)
            called = True
            if self._scores:
                given = plugin.score(candidates, context)
                given = given if isinstance(given, Scores) else Scores(given)
            else:
                given = plugin.rerank(candidates, context)
            return answer_of(checked(given, len(candidates), context.k), context.drew)
        except InvalidAnswerError as error:
            return Answer("invalid", None, str(error))
        except (Exception, SystemExit) as error:
            if isinstance(error, RequestError) and not called:
                raise
            name = type(error).__name__
            raised = Raised(name, printable(str(error)), printable(traceback.format_exc()))
            return Answer("error", None, f"raised {name}", raised=raised)

    def close(self) -> None:
        """Let the plugin release what it holds."""
        try:
            self._plugin.close()
        except Exception:
            log.exception("plugin %r failed to close", self.info.name)


def answer_of(value: Slate | Scores, drew: bool) -> Answer:
    """The answer that carries a checked value."""
    if isinstance(value, Scores):
        return Answer("ok", value, "", drew)
    note = value.note and printable(value.note)
    return Answer("partial" if value.partial else "ok", value, note, drew)


def printable(text: str) -> str:
    """A plugin's text, cut in the middle if it is long, and safe to encode."""
    if len(text) > 2 * _TEXT_END:
        text = f"{text[:_TEXT_END]} … {text[-_TEXT_END:]}"
    return text.encode(errors="replace").decode()


class _ParamsError(Exception):
    """The config's parameters are wrong, as opposed to the plugin's own code."""


def _configured(plugin: type[Plugin], spec: Spec) -> Any:
    try:
        return plugin.Config.model_validate(spec.params, context={"base": spec.base})
    except ValidationError as error:
        raise _ParamsError(describe(error, f"{spec.path}.params")) from None


def _checked_needs(needs: object) -> Needs:
    if not isinstance(needs, Needs) or any(
        isinstance(names, str) for names in (needs.columns, needs.features)
    ):
        raise ConfigError("`needs` must return slatewise.Needs, with names in tuples")
    columns = None if needs.columns is None else tuple(needs.columns)
    return Needs(columns, tuple(needs.features), bool(needs.vectors), bool(needs.history))
