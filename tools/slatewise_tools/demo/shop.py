"""Generates a shop in which every product comes in several colours: near-duplicates."""

from importlib.resources import files
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import parquet

from slatewise_tools.ingest import ingest

_RANGES = {
    "trainers": ("running trainers", "trail trainers", "canvas trainers", "tennis trainers"),
    "jackets": ("rain jacket", "down jacket", "fleece jacket", "windbreaker"),
    "bags": ("day pack", "duffel bag", "tote bag", "hip pack"),
    "tops": ("running vest", "merino T-shirt", "hoodie", "flannel shirt"),
    "trousers": ("running shorts", "leggings", "walking trousers", "joggers"),
    "camping": ("tent", "sleeping bag", "camp stove", "hammock"),
    "cycling": ("bike helmet", "pannier", "bike lock", "cycling gloves"),
    "audio": ("earbuds", "headphones", "portable speaker", "pocket radio"),
    "kitchen": ("kettle", "frying pan", "flask", "lunch box"),
    "watches": ("sports watch", "field watch", "diving watch", "fitness band"),
}
_BRANDS = ("Alder", "Brook", "Cairn", "Dune", "Ember")
_COLOURS = ("black", "navy", "grey", "red", "green", "sand")
_DIMENSION = 32
_USERS = 300
_PURCHASES = 30
_NEW_SHARE = 0.05
_DAY_S = 86_400
_TODAY = np.datetime64("2026-01-01", "s")

_Array = NDArray[np.float64]


def write_shop(folder: Path) -> Path:
    """Ingest the shop, the same each time, into `folder`. Returns the path of its config."""
    rng = np.random.default_rng(0)
    styles = _unit(rng.normal(size=(len(_RANGES), _DIMENSION)))
    items, vectors, new = _items(rng, styles)
    # Each shopper cares about a few categories, and most about one.
    tastes = _unit(rng.dirichlet(np.full(len(_RANGES), 0.5), _USERS) @ styles)
    user_ids = [str(number) for number in range(1, _USERS + 1)]
    appeal = 5 * tastes @ vectors.T + rng.gumbel(size=(_USERS, len(vectors)))
    bought = np.argsort(-np.where(new, -np.inf, appeal))[:, :_PURCHASES].ravel()
    tables = {
        "items": items,
        "users": pa.table({"user_id": user_ids, "vector": list(tastes)}),
        "interactions": pa.table(
            {
                "user_id": np.repeat(user_ids, _PURCHASES),
                "item_id": items["item_id"].take(bought),
                "timestamp": _TODAY - rng.integers(90 * _DAY_S, size=len(bought)),
            }
        ),
    }
    with TemporaryDirectory() as scratch:
        paths = {name: Path(scratch, f"{name}.parquet") for name in tables}
        for name, table in tables.items():
            parquet.write_table(table, paths[name])
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "slatewise.yaml").write_bytes((files(__package__) / "shop.yaml").read_bytes())
        return ingest(paths["items"], folder, paths["interactions"], paths["users"]).config


def _items(rng: np.random.Generator, styles: _Array) -> tuple[pa.Table, _Array, NDArray[np.bool_]]:
    def scatter(length: float) -> _Array:
        return length * _unit(rng.normal(size=_DIMENSION))

    rows, vectors = [], []
    for style, (category, kinds) in zip(styles, _RANGES.items(), strict=True):
        centres = {kind: style + scatter(0.6) for kind in kinds}
        for kind, brand in product(kinds, _BRANDS):
            line, price = centres[kind] + scatter(0.5), round(rng.lognormal(4, 0.5)) - 0.01
            for colour in _COLOURS:
                title = f"{brand} {kind}, {colour}"
                rows.append({"title": title, "category": category, "brand": brand, "price": price})
                vectors.append(line + scatter(0.08))
    n = len(rows)
    new = rng.random(n) < _NEW_SHARE
    age_days = np.where(new, rng.integers(0, 7, n), rng.integers(90, 730, n))
    unit = _unit(np.array(vectors))
    table = pa.table(
        {"item_id": [f"p{number:04}" for number in range(1, n + 1)]}
        | {name: [row[name] for row in rows] for name in rows[0]}
        | {"in_stock": rng.random(n) < 0.9, "added": _TODAY - age_days * _DAY_S}
        | {"vector": list(unit)}
    )
    return table, unit, new


def _unit(vectors: _Array) -> _Array:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True))
