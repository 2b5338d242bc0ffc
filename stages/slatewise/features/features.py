"""The features of one snapshot, wherever they come from."""

from collections.abc import Hashable, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from slatewise.catalog import Catalog
from slatewise.contract.candidates import Candidates
from slatewise.contract.columns import ID, TITLE, Rows, Value, column_of
from slatewise.contract.errors import ConfigError, unknown
from slatewise.contract.plugin import Needs
from slatewise.contract.settings.features import RESERVED, FeatureSettings
from slatewise.features.defaults import Defaulted, gaps, is_text
from slatewise.features.schema import Kind
from slatewise.features.store import Fetched, Store


class Completed(NamedTuple):
    """A request's features, with defaults in their gaps."""

    candidates: Candidates
    values: dict[str, Value]
    """The user's features, and the request's over them."""
    missing: dict[str, int]
    """How many values were missing, under names such as `price`, `user.age` and `request.hour`."""


class Features:
    """Item, user and request features by name. Warm once built; raises `ConfigError`.

    A request calls `fetch` if the store is `remote`, lays its own values on top, and then calls
    `complete`. Whatever needs item features outside a request's budget calls `attach`.
    """

    def __init__(
        self,
        settings: FeatureSettings,
        catalog: Catalog | None,
        state: Path | None = None,
        *,
        users: bool = True,
    ) -> None:
        """Replicas with one `state` share their item features. `users=False` reads no users."""
        feast, declared = settings.feast, settings.defaults
        self.budget_ms = settings.budget_ms
        self.remote = feast is not None
        self.staleness_s = feast and feast.staleness_s
        self._store = None
        if feast:
            keys = None if catalog is None else np.asarray(catalog.gather(ID, _all_rows(catalog)))
            self._store = Store(feast, keys, state, users)
        of_items, of_users = self._store.schema[:2] if self._store else ({}, {})
        item_kinds: dict[str, Kind] = {**(catalog.manifest.items if catalog else {}), **of_items}
        user_kinds: dict[str, Kind] = {**(catalog.manifest.users if catalog else {}), **of_users}
        try:
            _check_defaults("item", declared.item, item_kinds)
            _check_defaults("user", declared.user, user_kinds)
        except ConfigError:
            self.close()
            raise

        self.stored = frozenset(of_items) - RESERVED
        """The item features that come from the store."""
        self.item_names = frozenset([*item_kinds, *declared.item]) - RESERVED
        self.user_names = frozenset([*user_kinds, *declared.user])
        self.request_names = frozenset(declared.request)
        self._items_are_known = catalog is not None or bool(self.item_names)
        self._counted = sorted(self.stored.union(declared.item))
        self._defaults = {
            name: column_of([value]) for name, value in declared.item.items() if value is not None
        }
        expected = {"user": dict.fromkeys(of_users) | declared.user, "request": declared.request}
        self._expected = {
            name: (f"{owner}.{name}", default)
            for owner, defaults in expected.items()
            for name, default in defaults.items()
        }

    @property
    def generation(self) -> Hashable:
        """Changes whenever the features of the catalogue's items may have."""
        return self._store and self._store.generation

    @property
    def age_s(self) -> float | None:
        """The time since the store's features of the catalogue were read, if it has any."""
        return self._store.age_s if self._store else None

    def check(self, needs: Needs, path: str) -> None:
        """Raise `ConfigError`, beginning with the key `path`, if `needs` names an unknown feature.

        A service that knows of no item feature at all accepts any: its callers bring them.
        """
        if self._items_are_known:
            columns = (name for name in needs.columns or () if name not in {TITLE, *RESERVED})
            _require(columns, self.item_names, path, "item attribute or feature", "item")
        known = self.user_names | self.request_names
        _require(needs.features, known, path, "user or request feature", "request")

    def attach(self, candidates: Candidates, rows: Rows | None) -> Candidates:
        """Add the item features in memory, and defaults. `rows` are the catalogue's, or −1."""
        return self._defaulted(self._store.attach(candidates, rows) if self._store else candidates)

    async def fetch(
        self, user_id: str | None, candidates: Candidates, rows: Rows | None, deadline_ns: int
    ) -> Fetched:
        """Add what the store has for one request. Never raises, and returns by the deadline."""
        if self._store is None:
            return Fetched(candidates, {})
        return await self._store.fetch(user_id, candidates, rows, deadline_ns)

    def complete(
        self,
        candidates: Candidates,
        user: Mapping[str, Value],
        context: Mapping[str, Value] | None = None,
    ) -> Completed:
        """Count what no source has supplied, and put the defaults in its place."""
        missing = {}
        for name in self._counted:
            held = name in candidates
            if count := np.count_nonzero(gaps(candidates[name])) if held else len(candidates):
                missing[name] = int(count)
        if missing:
            candidates = self._defaulted(candidates)
        values = dict(user)
        if context:
            values |= {name: value for name, value in context.items() if value is not None}
        for name, (counted_as, default) in self._expected.items():
            if values.get(name) is None:
                values[name], missing[counted_as] = default, 1
        return Completed(candidates, values, missing)

    def close(self) -> None:
        """End the store's processes and threads."""
        if self._store:
            self._store.close()

    def _defaulted(self, candidates: Candidates) -> Candidates:
        if not self._defaults:
            return candidates
        return candidates.with_layer(Defaulted(candidates, self._defaults), _all_rows(candidates))


def _all_rows(items: Catalog | Candidates) -> Rows:
    return np.arange(len(items))


def _check_defaults(owner: str, defaults: Mapping[str, Value], kinds: Mapping[str, Kind]) -> None:
    for name, default in defaults.items():
        if kinds.get(name) == "number" and is_text(default):
            raise ConfigError(
                f"features.defaults.{owner}.{name}: the feature is a number, and {default!r} is not"
            )


def _require(names: Iterable[str], known: frozenset[str], path: str, kind: str, key: str) -> None:
    for name in names:
        if name not in known:
            raise ConfigError(
                f"{path}: {unknown(kind, name, known)}"
                f" (if requests supply it, declare it under features.defaults.{key})"
            )
