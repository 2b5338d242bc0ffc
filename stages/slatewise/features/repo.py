"""Reading a Feast repo. Only the reader's process imports this module, and with it Feast."""

import hashlib
import math
import re
from collections.abc import Iterator, Sequence
from statistics import mode
from time import time
from typing import Any, NamedTuple

import numpy as np
from feast import FeatureStore, FeatureView
from feast.protos.feast.types.EntityKey_pb2 import EntityKey
from feast.protos.feast.types.Value_pb2 import Value as StoredValue
from numpy.typing import NDArray

from slatewise.contract import limits
from slatewise.contract.columns import VECTOR, Value, label
from slatewise.contract.errors import ConfigError, unknown
from slatewise.contract.settings.features import RESERVED, FeastSettings
from slatewise.features.schema import NEVER, Batch, Kind, Schema, blank

_TYPES: dict[Kind, str] = {
    "number": r"INT32|INT64|FLOAT|DOUBLE|BOOL|UNIX_TIMESTAMP",
    "text": r"STRING|(TIME_)?UUID|(STRING|INT32|INT64)_(LIST|SET)",
    "vector": r"(FLOAT|DOUBLE)_LIST",
}
_KEY_BITS = {"INT32": 32, "INT64": 64}
_NO_TIME = -(2**63)


class Feature(NamedTuple):
    name: str
    stored_as: str
    kind: Kind


class Repo:
    """The features that `settings` selects, as the registry defined them when it was opened."""

    def __init__(self, settings: FeastSettings) -> None:
        """Raises `ConfigError`."""
        self._store = store = FeatureStore(repo_path=str(settings.repo))
        self._settings = settings
        self._views = {view.name: view for view in store.list_all_feature_views()}
        self._items: dict[str, list[Feature]] = {}
        self._users: dict[str, list[Feature]] = {}
        references = tuple(dict.fromkeys((*self._of_service(), *settings.features)))
        references = tuple(each for each in references if each != settings.vector)
        for reference in references:
            self._select(reference)
        if settings.vector:
            self._select(settings.vector)
        lives = [(name, self._views[name].ttl) for name in self._items]
        origin = repr((store.project, store.config.online_store, lives)).encode()
        self.schema = Schema(
            _kinds(self._items), _kinds(self._users), references, hashlib.sha256(origin).hexdigest()
        )

    def items(self, ids: Sequence[str]) -> Batch:
        """The features of the items `ids`, in that order."""
        batch = Batch({}, {})
        for feature, values, expires in self._read(self._items, ids):
            batch.values[feature.name] = _array(feature.kind, values)
            batch.expires[feature.name] = np.array(expires, np.uint32)
        return batch

    def user(self, user_id: str) -> dict[str, Value]:
        """The features of one user; None where the value is missing or past its TTL."""
        return {
            feature.name: value if time() < expires else None
            for feature, [value], [expires] in self._read(self._users, [user_id])
        }

    def _of_service(self) -> list[str]:
        name = self._settings.service
        if name is None:
            return []
        services = {service.name: service for service in self._store.list_feature_services()}
        if name not in services:
            raise ConfigError(unknown("feature service", name, services))
        references = []
        for view in services[name].feature_view_projections:
            if view.join_key_map or view.version_tag is not None:
                raise ConfigError(
                    f"the service {name!r} remaps the join key of {view.name!r} or pins its "
                    "version, which is not supported; list the features instead"
                )
            references += [f"{view.name}:{field.name}" for field in view.features]
        return references

    def _select(self, reference: str) -> None:
        view_name, _, stored_as = reference.partition(":")
        view = self._view(view_name)
        types = {field.name: _type(field) for field in view.features}
        if stored_as not in types:
            raise ConfigError(f"{view_name}: {unknown('feature', stored_as, types)}")
        of_items = view.join_keys == [self._settings.item_key]
        kind = next((k for k, each in _TYPES.items() if re.fullmatch(each, types[stored_as])), None)
        name = VECTOR if reference == self._settings.vector else stored_as
        if reference == self._settings.vector:
            if not (of_items and kind == "vector"):
                raise ConfigError(f"vector: {reference} is not an item's list of floats")
        elif of_items and kind == "vector":
            raise ConfigError(f"{reference} is a list of floats, which only `vector` may name")
        elif of_items and name in RESERVED:
            raise ConfigError(f"{reference}: {name!r} is the stage's own column; rename it")
        if kind is None:
            raise ConfigError(f"{reference} has the type {types[stored_as]}, which is not served")
        selected = self._items if of_items else self._users
        if name in _kinds(selected):
            raise ConfigError(f"two views have a feature called {name!r}; select only one")
        selected.setdefault(view_name, []).append(Feature(name, stored_as, kind))

    def _view(self, name: str) -> Any:
        if name not in self._views:
            raise ConfigError(unknown("feature view", name, self._views))
        view, settings = self._views[name], self._settings
        if not (isinstance(view, FeatureView) and view.online and view.enabled):
            raise ConfigError(
                f"the view {name!r} is on-demand, offline or disabled; only stored values are read"
            )
        if view.join_keys not in ([settings.item_key], [settings.user_key]):
            raise ConfigError(
                f"the view {name!r} is keyed by {', '.join(view.join_keys)}, which is neither "
                f"item_key ({settings.item_key}) nor user_key ({settings.user_key})"
            )
        if (key_type := _type(view.entity_columns[0])) not in ("STRING", *_KEY_BITS):
            raise ConfigError(f"the view {name!r} has {key_type} keys, not text or integers")
        return view

    def _read(
        self, selected: dict[str, list[Feature]], ids: Sequence[str]
    ) -> Iterator[tuple[Feature, list[Value], list[int]]]:
        for name, features in selected.items():
            view = self._views[name]
            ttl = view.ttl.total_seconds() if view.ttl else math.inf
            rows = self._rows(view, features, ids)
            expires = [max(0, int(min(at.timestamp() + ttl, NEVER))) if at else 0 for at, _ in rows]
            for feature in features:
                values = [_plain(row.get(feature.stored_as)) if row else None for _, row in rows]
                yield feature, values, expires

    def _rows(self, view: Any, features: list[Feature], ids: Sequence[str]) -> list[Any]:
        # The provider's read is beneath `get_online_features`, which would build a response
        # several times as costly, and may stop to reload the registry or to log to MLflow.
        join_keys, bits = view.join_keys, _KEY_BITS.get(_type(view.entity_columns[0]))
        keys = {
            each: EntityKey(join_keys=join_keys, entity_values=[value])
            for each in ids
            if (value := _key(each, bits)) is not None
        }
        found = {}
        if keys:
            names = [feature.stored_as for feature in features]
            rows = self._store.provider.online_read(
                self._store.config, view, [*keys.values()], names
            )
            found = dict(zip(keys, rows, strict=True))
        return [found.get(each, (None, None)) for each in ids]


def _kinds(selected: dict[str, list[Feature]]) -> dict[str, Kind]:
    return {feature.name: feature.kind for view in selected.values() for feature in view}


def _type(field: Any) -> str:
    return str(field.dtype.to_value_type().name)


def _key(text: str, bits: int | None) -> Any:
    """An id as the store's key, or None if no key of that type is written so: `007` is not 7."""
    if bits is None:
        return StoredValue(string_val=text)
    if not (re.fullmatch(r"0|-?[1-9][0-9]{0,18}", text) and abs(int(text)) < 2 ** (bits - 1)):
        return None
    return StoredValue(int64_val=int(text)) if bits == 64 else StoredValue(int32_val=int(text))


def _plain(stored: Any) -> Any:
    field = None if stored is None else stored.WhichOneof("val")
    if field is None or field == "null_val":
        return None
    value = getattr(stored, field)
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, str | int):
        return None if value == _NO_TIME else value
    return list(value.val)


def _array(kind: Kind, values: list[Any]) -> NDArray[Any]:
    if kind == "number":
        return np.array(values, np.float64)
    if kind == "text":
        return np.fromiter(map(_texts, values), object, len(values))
    lengths = [len(each) for each in values if each and len(each) <= limits.DIMENSIONS]
    vectors = blank(kind, len(values), mode(lengths or [0]))
    with np.errstate(over="ignore"):
        for row, vector in zip(vectors, values, strict=True):
            if vector and len(vector) == len(row):
                row[:] = vector
    vectors[~np.isfinite(vectors).all(axis=1)] = 0
    return vectors


def _texts(value: Any) -> tuple[str, ...]:
    if isinstance(value, str):
        return (value,)
    return tuple(map(label, (value or ())[: limits.LABELS_PER_ITEM]))
