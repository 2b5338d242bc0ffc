"""The features of one snapshot, wherever they come from."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from slatewise.contract.candidates import Candidates
from slatewise.contract.columns import TITLE, Rows, Value
from slatewise.contract.decision import Outcome
from slatewise.contract.errors import ConfigError, unknown
from slatewise.contract.plugin import Needs
from slatewise.contract.settings.features import RESERVED, FeatureSettings
from slatewise.features.defaults import Defaulted, gaps

if TYPE_CHECKING:
    from slatewise.catalog import Catalog


class Fetched(NamedTuple):
    candidates: Candidates
    user: dict[str, Value]
    outcome: Outcome
    detail: str


class Completed(NamedTuple):
    """A request's features with defaults in their gaps."""

    candidates: Candidates
    values: dict[str, Value]
    """The user's and the request's features."""
    missing: dict[str, int]
    """How many values were missing, by the name that a scorer knows the feature by."""


class Features:
    """Item, user and request features by name. Warm once built."""

    def __init__(
        self,
        settings: FeatureSettings,
        catalog: Catalog | None,
        state: Path | None = None,
        *,
        users: bool = True,
    ) -> None:
        declared = settings.defaults
        self.budget_ms = settings.budget_ms
        self.remote = False
        self.staleness_s = None
        self.generation: Hashable = 0
        self.stored: frozenset[str] = frozenset()
        self.item_names = (
            frozenset([*(catalog.names if catalog else ()), *declared.item]) - RESERVED
        )
        self.user_names = frozenset([*(catalog.user_names if catalog else ()), *declared.user])
        self.request_names = frozenset(declared.request)
        self._counted = tuple(declared.item)
        self._defaults = {n: value for n, value in declared.item.items() if value is not None}
        self._expected = [(n, f"user.{n}", v) for n, v in declared.user.items()]
        self._expected += [(n, f"request.{n}", v) for n, v in declared.request.items()]

    def check(self, needs: Needs, path: str) -> None:
        """Raise `ConfigError`, beginning with the key `path`, if `needs` names the unknown."""
        if self.item_names:
            _require(needs.columns or (), self.item_names | RESERVED | {TITLE}, path, "item")
        _require(needs.features, self.user_names | self.request_names, path, "user or request")

    def attach(self, candidates: Candidates, rows: Rows | None) -> Candidates:
        return self._with_defaults(candidates)

    async def fetch(
        self, user_id: str | None, candidates: Candidates, rows: Rows | None, deadline_ns: int
    ) -> Fetched:
        return Fetched(candidates, {}, "ok", "")

    def complete(
        self,
        candidates: Candidates,
        user: Mapping[str, Value],
        context: Mapping[str, Value] | None = None,
    ) -> Completed:
        """Count what is still missing once every source has spoken, and fill in the defaults."""
        values = dict(user)
        if context:
            values |= {name: value for name, value in context.items() if value is not None}
        missing = {}
        for name, counted_as, default in self._expected:
            if values.get(name) is None:
                missing[counted_as] = 1
                values[name] = default
        for name in self._counted:
            held = name in candidates
            if count := int(np.count_nonzero(gaps(candidates[name])) if held else len(candidates)):
                missing[name] = count
        return Completed(
            self._with_defaults(candidates) if missing else candidates, values, missing
        )

    def close(self) -> None:
        pass

    def _with_defaults(self, candidates: Candidates) -> Candidates:
        if not self._defaults:
            return candidates
        filled = Defaulted(candidates, self._defaults)
        return candidates.with_layer(filled, np.arange(len(candidates)))


def _require(names: Collection[str], known: frozenset[str], path: str, whose: str) -> None:
    for name in names:
        if name not in known:
            under = "features.defaults." + whose.rpartition(" ")[2]
            problem = unknown(f"{whose} feature", name, known - RESERVED)
            raise ConfigError(f"{path}: {problem} (if requests supply it, declare it in {under})")
