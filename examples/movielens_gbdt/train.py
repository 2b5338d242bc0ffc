"""Train a gradient-boosted ranker on MovieLens, and write a folder that serves it.

    python examples/movielens_gbdt/train.py path/to/ml-latest-small out/movies

Each user's ratings are split by time. The first 60% make the catalogue: its vectors and the
features of films and users. The next 30% train the model, which so never sees a feature computed
from its own labels. The last 10% test it.
"""

import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import numpy as np
import yaml
from skl2onnx import to_onnx
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.metrics import roc_auc_score

from slatewise.catalog import Catalog
from slatewise_tools.ingest import ingest

CONFIG = Path(__file__).with_name("slatewise.yaml")

TABLES = r"""
create table rated as
    select userId as user_id, movieId as item_id, rating, timestamp,
           percent_rank() over (partition by userId order by timestamp, movieId) as part
    from ratings order by user_id, part;
create table interactions as select user_id, item_id, rating, timestamp from rated where part < 0.6;
create table items as
    select movieId as item_id, title, genres as category,
           try_cast(regexp_extract(title, '\((\d{4})\)\s*$', 1) as integer) as year,
           avg(rating) as mean_rating, count(rating) as raters
    from movies left join interactions on item_id = movieId group by all order by item_id;
create table users as
    select user_id, avg(rating) as mean_rating, count(*) as films
    from interactions group by all order by user_id;
"""

# The config's `inputs` name the same features for serving, in the same order.
EXAMPLES = """
select user_id::text as user_id, item_id::text as item_id,
       rating >= 4 as liked, part < 0.9 as trains,
       coalesce(year, $year) as year,
       coalesce(items.mean_rating, $mean_rating) as mean_rating, raters,
       contains(category, 'Drama') as drama, contains(category, 'Comedy') as comedy,
       users.mean_rating as user_mean_rating, films, timestamp // 3600 % 24 as hour
from rated join items using (item_id) join users using (user_id)
where part >= 0.6 order by user_id, part
"""


def train(data, out):
    """Write the catalogue, the model and the config into `out`. Returns the fitted model."""
    db = duckdb.connect()
    for name in ("movies", "ratings"):
        db.read_csv(str(data / f"{name}.csv")).create(name)
    db.execute(TABLES)
    out.mkdir(parents=True, exist_ok=True)
    shutil.copy(CONFIG, out)
    with TemporaryDirectory() as scratch:
        files = {
            name: Path(scratch, f"{name}.parquet") for name in ("items", "interactions", "users")
        }
        for name, path in files.items():
            db.table(name).write_parquet(str(path))
        ingest(out=out, **files)

    defaults = yaml.safe_load(CONFIG.read_text())["features"]["defaults"]["item"]
    examples = db.execute(EXAMPLES, defaults).fetchnumpy()
    users, items, liked, trains, *features = examples.values()
    scores = dot_products(Catalog.open(out), users, items)
    inputs = np.column_stack([scores, *features]).astype(np.float32)

    model = GradientBoostingClassifier(n_estimators=60, max_depth=4, max_features=3, random_state=0)
    model.fit(inputs[trains], liked[trains].astype(int))
    exported = to_onnx(model, inputs[:1], options={"zipmap": False})
    (out / "ranker.onnx").write_bytes(exported.SerializeToString())

    predicted = model.predict_proba(inputs[~trains])[:, 1]
    for name, values in (("the dot product", scores[~trains]), ("the model", predicted)):
        auc = roc_auc_score(liked[~trains], values)
        print(f"AUC of {name} for a rating of 4 or more: {auc:.3f}")
    return model


def dot_products(catalog, users, items):
    """What retrieval scores each pair, and so what the model is given as `score`."""
    vectors = {user: catalog.user(user).vector for user in set(users)}
    of_items = catalog.vectors(catalog.rows(items.astype(bytes)))
    return np.einsum("ij,ij->i", [vectors[user] for user in users], of_items)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    train(Path(sys.argv[1]), Path(sys.argv[2]))
