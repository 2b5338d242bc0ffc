import csv
import runpy
from collections import defaultdict
from statistics import mean

import numpy as np
import pytest
import yaml

from slatewise import Pipeline
from slatewise.contract.settings import Settings
from tests.support.needs import ROOT, data_set


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """The fitted model, and the example's pipeline beside one that keeps retrieval's scores."""
    out = tmp_path_factory.mktemp("movies")
    train = runpy.run_path(ROOT / "examples" / "movielens_gbdt" / "train.py")["train"]
    model = train(data_set("ml-latest-small"), out)
    keys = yaml.safe_load((out / "slatewise.yaml").read_text())
    patient = {"deadline_ms": 60_000, "retrieve": {"budget_ms": 10_000}, "rerank": []}
    scorer = keys["pipelines"]["default"]["score"] | {
        "budget_ms": 10_000,
        "workers": 1,
        "spares": 0,
    }
    keys["pipelines"] = {"default": patient | {"score": scorer}, "plain": patient | {"score": None}}
    pipeline = Pipeline(Settings.of(keys, out))
    yield model, pipeline
    pipeline.close()


@pytest.fixture(scope="module")
def inputs_of():
    """The model's inputs worked out from the raw files, with neither slatewise nor the example."""

    def rows(name):
        with (data_set("ml-latest-small") / name).open(encoding="utf-8") as file:
            return list(csv.reader(file))[1:]

    movies = {
        item: (title.strip(), genres.split("|")) for item, title, genres in rows("movies.csv")
    }
    histories, of_user, of_item = defaultdict(list), defaultdict(list), defaultdict(list)
    for user, item, rating, at in rows("ratings.csv"):
        histories[user].append((int(at), int(item), float(rating)))
    for user, history in histories.items():
        for rank, (_, item, rating) in enumerate(sorted(history)):
            if rank / (len(history) - 1) < 0.6:
                of_user[user].append(rating)
                of_item[str(item)].append(rating)

    def inputs(user, item, score, hour):
        title, genres = movies[item]
        year = int(title[-5:-1]) if title[-6:-5] == "(" and title[-5:-1].isdigit() else 1995
        film = [year, mean(of_item[item] or [3.3]), len(of_item[item])]
        viewer = [mean(of_user[user] or [3.6]), len(of_user[user])]
        return [score, *film, "Drama" in genres, "Comedy" in genres, *viewer, hour]

    return inputs


@pytest.mark.parametrize(("user", "hour"), [("1", 3), ("414", 21), ("stranger", None)])
def test_served_scores_equal_the_models_own(served, inputs_of, user, hour):
    model, pipeline = served
    request = {"user_id": user, "k": 500, "context": {"hour": hour}}
    retrieved = pipeline.recommend(pipeline="plain", **request).items
    inputs = [inputs_of(user, each.id, each.score, hour or 20) for each in retrieved]
    expected = model.predict_proba(np.float32(inputs))[:, 1]
    assert len(set(expected)) > 100

    candidates = [{"id": each.id, "score": each.score} for each in retrieved]
    for decision in (
        pipeline.recommend(**request),
        pipeline.rerank(candidates=candidates, **request),
    ):
        assert not decision.degraded
        scores = {each.id: each.score for each in decision.items}
        assert [scores[each.id] for each in retrieved] == pytest.approx(expected, abs=1e-6)
