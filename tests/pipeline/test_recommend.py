"""From a user, a history, an item or a vector to a slate, and what happens when a stage fails."""

import asyncio
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import slatewise
from slatewise import RequestError
from slatewise.catalog import Catalog
from slatewise.contract.settings import Settings
from slatewise.metrics import intra_list_diversity
from slatewise.pipeline.stages import StageHost
from tests.support.pipelines import outcomes, route, step

IN_STOCK = {"type": "filter", "attribute": "in_stock", "equals": True}


def seen_by(catalog, user):
    return {key.decode() for key in catalog.gather("id", catalog.user(user).history)}


def test_a_film_lover_gets_ten_unseen_films_more_diverse_than_the_top_ten(pipeline_of, movielens):
    plain = pipeline_of(catalog=movielens.parent).recommend(user_id=1)
    decision = pipeline_of(step("dpp"), catalog=movielens.parent).recommend(user_id=1)
    assert len(set(decision.ids) - seen_by(Catalog.open(movielens.parent), "1")) == 10
    assert intra_list_diversity(decision.slate.vectors) > intra_list_diversity(plain.slate.vectors)
    assert outcomes(decision) == {"retrieve": "ok", "score": "ok", "dpp": "ok"}


def test_a_vector_gets_the_items_with_the_highest_dot_product(pipeline_of, shop):
    catalog = Catalog.open(shop.parent)
    vectors = catalog.vectors(np.arange(len(catalog)))
    scores = vectors @ vectors[17]
    decision = pipeline_of(catalog=shop.parent).recommend(vector=vectors[17].tolist(), k=8)
    assert decision.ids == [f"p{row + 1:04}" for row in np.argsort(-scores)[:8]]
    assert [item.score for item in decision.items] == pytest.approx(np.sort(scores)[::-1][:8], 1e-5)


@pytest.mark.parametrize("query", [{"item_id": "p0001"}, {"history": ["p0001", "unknown"]}])
def test_an_item_leads_to_its_other_colours_and_not_to_itself(pipeline_of, shop, query):
    decision = pipeline_of(catalog=shop.parent).recommend(k=5, **query)
    assert sorted(decision.ids) == ["p0002", "p0003", "p0004", "p0005", "p0006"]


def test_a_pinned_item_is_served_though_retrieval_would_not_find_it(pipeline_of, shop):
    pin = {"type": "pin", "item_id": "p1200", "position": 7}
    keys = {"catalog": shop.parent, "rules": [pin], "retrieve": {"candidates": 20}}
    pipeline = pipeline_of(step("mmr"), **keys)
    first = pipeline.recommend(item_id="p0001", k=5).ids
    second = pipeline.recommend(item_id="p0001", k=5, shown=first).ids
    assert (first + second).index("p1200") == 6
    assert len(set(first + second)) == 10


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"item_id": "nothing"}, "item_id: 'nothing' is not in the catalogue"),
        ({"vector": [1.0]}, "vector: has 1 dimensions, but the catalogue's have 32"),
    ],
)
def test_a_query_that_fits_no_item_is_refused(pipeline_of, shop, fields, message):
    with pytest.raises(RequestError, match=message):
        pipeline_of(catalog=shop.parent).recommend(**fields)


def test_recommend_needs_a_catalogue(pipeline_of):
    with pytest.raises(RequestError, match="needs a `catalog`"):
        pipeline_of().recommend(user_id=1)


def test_threads_and_tasks_get_the_slate_of_a_plain_call(pipeline_of, shop, unruly):
    pipeline = pipeline_of(step("reverse"), step("explore", {"share": 0.5}), catalog=shop.parent)
    calls = [{"user_id": number, "seed": number} for number in range(1, 25)]
    expected = [pipeline.recommend(**call).ids for call in calls]

    async def together():
        return await asyncio.gather(*(pipeline.arecommend(**call) for call in calls))

    assert [decision.ids for decision in asyncio.run(together())] == expected
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(lambda call: pipeline.recommend(**call).ids, calls)) == expected


class Elsewhere:
    """Stages behind a pickle, as in another deployment. `broken` names how one fails."""

    def __init__(self, settings):
        self.hosts = {stage: StageHost(settings, stage) for stage in ("retrieve", "score")}
        self.broken = {}

    async def _call(self, stage, call):
        if stage in self.broken:
            raise self.broken[stage]
        answer = await getattr(self.hosts[stage], stage)(pickle.loads(pickle.dumps(call)))
        return pickle.loads(pickle.dumps(answer))

    async def retrieve(self, call):
        return await self._call("retrieve", call)

    async def score(self, call):
        return await self._call("score", call)


@pytest.fixture
def chained(shop):
    keys = route(step("dpp"), step("explore", {"share": 0.3}), rules=[IN_STOCK])
    settings = Settings.of({"catalog": shop.parent, "pipelines": {"default": keys}})
    stages = Elsewhere(settings)
    with slatewise.Pipeline(settings, stages=stages) as pipeline:
        yield pipeline, stages, settings
    for host in stages.hosts.values():
        host.close()


def test_stages_in_other_deployments_give_the_same_slate(chained):
    pipeline, _, settings = chained
    with slatewise.Pipeline(settings) as whole:
        for user in (1, 2, "stranger"):
            fields = {"user_id": user, "seed": 5, "record": False}
            apart = asyncio.run(pipeline.arecommend(**fields))
            assert apart.items == whole.recommend(**fields).items


@pytest.mark.parametrize("stage", ["retrieve", "score"])
@pytest.mark.parametrize(
    ("fault", "outcome"), [(TimeoutError(), "timeout"), (OSError("a secret"), "error")]
)
def test_a_failed_stage_degrades_the_answer_and_exclusions_hold(chained, stage, fault, outcome):
    pipeline, stages, _ = chained
    stages.broken[stage] = fault
    excluded = asyncio.run(pipeline.arecommend(user_id=1)).ids
    decision = asyncio.run(pipeline.arecommend(user_id=1, exclude=excluded))
    assert outcomes(decision)[stage] == outcome
    assert len(set(decision.ids) - set(excluded) - seen_by(pipeline.snapshot.catalog, "1")) == 10
    assert decision.slate["in_stock"].all()
    assert "secret" not in str(decision.to_dict())
