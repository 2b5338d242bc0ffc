"""Define a small Feast repo in this folder, and write a few made-up rows to its online store."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import pandas as pd
from feast import Entity, FeatureService, FeatureStore, FeatureView, Field, FileSource, ValueType
from feast.types import Array, Bool, Float32, Float64, String

item = Entity(name="item_id", value_type=ValueType.STRING)
user = Entity(name="user_id", value_type=ValueType.STRING)


def view(name, entity, **types):
    return FeatureView(
        name=name,
        entities=[entity],
        schema=[Field(name=field, dtype=dtype) for field, dtype in types.items()]
        + [Field(name=entity.join_key, dtype=String)],
        source=FileSource(name=name, path=f"{name}.parquet", timestamp_field="at"),
        ttl=timedelta(days=7),
    )


def write(name, columns, *rows):
    store.write_to_online_store(
        name, pd.DataFrame(rows, columns=columns).assign(at=datetime.now(UTC))
    )


products = view("products", item, ctr=Float64, in_stock=Bool, embedding=Array(Float32))
shoppers = view("shoppers", user, loyalty=Float64)
store = FeatureStore(repo_path=str(Path(__file__).parent))
store.apply(
    [item, user, products, shoppers, FeatureService(name="ranking", features=[products, shoppers])]
)

write(
    "products",
    ["item_id", "ctr", "in_stock", "embedding"],
    ("black-boots", 0.09, True, [1.0, 0.0]),
    ("brown-boots", 0.08, True, [1.0, 0.1]),
    ("wool-hat", 0.06, True, [0.0, 1.0]),
    ("umbrella", 0.20, False, [0.5, 0.5]),
)
write("shoppers", ["user_id", "loyalty"], ("42", 0.5))
