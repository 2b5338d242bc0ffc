"""What a caller gets from the running service, over HTTP and gRPC alike."""

import csv
import json
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import slatewise
from slatewise.catalog import Catalog
from slatewise.contract.columns import keys_of
from slatewise.contract.settings import Settings
from slatewise_serve.client import Feedback
from slatewise_tools import log
from tests.support.hosts import eventually
from tests.support.needs import data_set, program
from tests.support.pipelines import FOUR, letters, outcomes
from tests.support.service import BUILT_IN

IDS, SCORES, VECTORS = ([item[name] for item in FOUR] for name in ("id", "score", "vector"))


def grpcurl(service, *arguments, body=None):
    address = service.grpc.removeprefix("grpc://")
    data = [] if body is None else ["-d", json.dumps(body)]
    command = [program("grpcurl"), "-plaintext", *data, address, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def embedded(service):
    """The service's config in this process, leaving its state alone."""
    return slatewise.Pipeline(Settings.load(service.config).model_copy(update={"state": None}))


def test_user_1_gets_ten_unseen_films_more_diverse_than_the_top_ten(client, movielens):
    with (data_set("ml-latest-small") / "ratings.csv").open() as ratings:
        seen = {row["movieId"] for row in csv.DictReader(ratings) if row["userId"] == "1"}
    catalog = Catalog.open(movielens.parent)

    def mean_cosine(ids):
        vectors = catalog.vectors(catalog.rows(keys_of(ids)))
        units = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
        return (units @ units.T)[np.triu_indices(len(ids), 1)].mean()

    slate, top = client.recommend(user_id=1), client.recommend(user_id=1, pipeline="by_score")
    assert len(set(slate.ids) - seen) == 10
    assert outcomes(slate) == {"retrieve": "ok", "score": "ok", "mmr": "ok"}
    assert mean_cosine(slate.ids) < mean_cosine(top.ids)


def test_each_stage_is_a_deployment_of_its_own_unless_fused(service, shop_service):
    stages = "retrieve", "score", "rerank"
    assert [len(service.replicas(stage)) for stage in stages] == [1, 1, 1]
    assert [len(shop_service.replicas(stage)) for stage in stages] == [0, 0, 1]


@pytest.mark.parametrize(
    ("fixture", "users", "pipelines"),
    [("service", ["1", "2", "nobody"], BUILT_IN), ("shop_service", range(1, 40), ["default"])],
)
def test_a_seed_gives_the_slate_that_it_gives_in_process(request, fixture, users, pipelines):
    service = request.getfixturevalue(fixture)
    with embedded(service) as local, service.client() as http, service.client("grpc") as grpc:
        for seed, (user, name) in enumerate((u, name) for u in users for name in pipelines):
            fields = {"user_id": user, "pipeline": name, "seed": seed, "k": 8}
            expected = local.recommend(**fields, record=False)
            assert not expected.degraded
            for served in (http.recommend(**fields), grpc.recommend(**fields)):
                assert (name, served.ids) == (name, expected.ids)
                assert [i.score for i in served.items] == [i.score for i in expected.items]
                assert served.slate_propensity == expected.slate_propensity


def test_callers_at_once_each_get_their_own_slate(client):
    users = range(1, 49)
    alone = [client.recommend(user_id=user).ids for user in users]
    with ThreadPoolExecutor(24) as pool:
        assert list(pool.map(lambda user: client.recommend(user_id=user).ids, users)) == alone


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"k": 4}, "ACDB"),
        ({"k": 3}, "ACD"),
        ({"k": 0}, ""),
        ({"k": 8}, "ACDB"),
        ({"k": 4, "exclude": ["C"]}, "ADB"),
        ({"k": 4, "pipeline": "dpp", "params": {"dpp": {"similarity": "cosine"}}}, "ACDB"),
    ],
)
def test_the_four_items_come_back_in_the_textbook_order(client, fields, expected):
    fields = {"pipeline": "textbook"} | fields
    assert letters(client.rerank(IDS, SCORES, VECTORS, **fields)) == expected


def test_negative_gains_still_fill_the_slate(client):
    lowered = np.array(SCORES) - 5
    assert letters(client.rerank(IDS, lowered, VECTORS, pipeline="textbook")) == "ACDB"


def test_a_parameter_holds_for_its_own_request_only(client):
    flat = {"mmr": {"diversity": 0}}
    assert letters(client.rerank(IDS, SCORES, VECTORS, pipeline="textbook", params=flat)) == "ABCD"
    assert letters(client.rerank(IDS, SCORES, VECTORS, pipeline="textbook")) == "ACDB"


def test_a_missing_vector_is_served_and_counted(client):
    vectors = np.array(VECTORS) * [[1], [1], [0], [1]]
    slate = client.rerank(IDS, SCORES, vectors, pipeline="textbook")
    assert (sorted(slate.ids), slate.missing) == (IDS, {"vector": 1})


def test_a_pick_is_explained(client):
    why = (
        client.rerank(IDS, SCORES, VECTORS, pipeline="textbook", explain=True).items[3].explanation
    )
    assert (why.nearest, why.similarity, why.gain) == pytest.approx(("A", 1, -0.1), abs=1e-6)


def test_coverage_prefers_an_unrelated_item_to_a_duplicate(client):
    slate = client.rerank(IDS[:3], [0.2, 0.2, 0.12], VECTORS[:3], k=2, pipeline="coverage")
    assert letters(slate) == "AC"


@pytest.mark.parametrize("categories", [["x", "x", "y", "y"], [["x"], ["x", "z"], ["y"], None]])
def test_attributes_reach_the_rules(shop_service, categories):
    """The shop caps a category at five."""
    ids = [f"new{n}" for n in range(16)]
    for protocol in ("http", "grpc"):
        with shop_service.client(protocol) as client:
            slate = client.rerank(
                ids,
                np.arange(16, 0, -1),
                attributes={"category": np.repeat(np.array(categories, object), 4)},
                k=6,
                params={"explore": {"share": 0}},
            )
        assert slate.ids == [*ids[:5], ids[8]]


def test_no_candidates_give_an_empty_slate(client):
    assert client.rerank([], []).items == []


def test_objects_over_plain_http_and_grpcurl_give_the_same_slate(service):
    body = {"candidates": FOUR, "pipeline": "textbook"}
    over_http = service.send("POST", "/v1/rerank", json=body).json()
    over_grpc = json.loads(grpcurl(service, "slatewise.v1.Slatewise/Rerank", body=body))
    assert [i["id"] for i in over_http["items"]] == [i["id"] for i in over_grpc["items"]]
    assert [(i["id"], i["score"]) for i in over_grpc["items"][:2]] == [("A", 0.9), ("C", 0.6)]


def test_reflection_lists_the_calls(service):
    listed = grpcurl(service, "list", "slatewise.v1.Slatewise").split()
    assert [name.rpartition(".")[2] for name in listed] == ["Feedback", "Recommend", "Rerank"]


def test_the_grpc_deadline_bounds_the_budgets(service):
    with service.client("grpc", timeout_s=1.5) as client:
        slate = client.recommend(user_id=1)
    assert max(step.budget_ms for step in slate.steps) < 1500  # each is 2000 or more otherwise


def test_time_queued_counts_against_the_deadline(service):
    [ingress] = service.replicas("rerank")
    body = {"candidates": FOUR, "deadline_ms": 200}
    with ThreadPoolExecutor() as pool, service.client("grpc") as client:
        client.rerank(IDS, SCORES)
        ingress.suspend()
        try:
            over_http = pool.submit(service.send, "POST", "/v1/rerank", json=body)
            over_grpc = pool.submit(client.rerank, IDS, SCORES, deadline_ms=200)
            time.sleep(1)
        finally:
            ingress.resume()
        assert over_http.result().json()["steps"][-1]["outcome"] == "skipped"
        assert (outcomes(over_grpc.result()), letters(over_grpc.result())) == (
            {"mmr": "skipped"},
            "ABCD",
        )


def test_feedback_is_stored_once_however_it_is_sent(client, service):
    slate = client.recommend(user_id=3)
    first, second, third = slate.ids[:3]
    client.feedback(slate.slate_id, first)
    events = [Feedback(slate_id=slate.slate_id, item_id=item) for item in (first, second)]
    assert client.feedback_batch(events) == 2
    alone = {"slate_id": slate.slate_id, "item_id": third, "event": "buy", "value": 9.5}
    assert service.send("POST", "/v1/feedback", json=alone).json() == {"accepted": 1}

    def stored():
        with log.connect(Settings.load(service.config).state) as database:
            query = "select item_id, event, value from feedback where slate_id = ?"
            return set(database.execute(query, [slate.slate_id]).fetchall())

    assert eventually(stored) == {(first, "click", 1), (second, "click", 1), (third, "buy", 9.5)}
