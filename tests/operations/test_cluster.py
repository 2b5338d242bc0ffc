"""One service on two Ray nodes, from `slatewise serve-config` to the loss of a node.

The tests share the cluster, and each leaves it fit for the next but the last, which loses a node.
"""

import json
import math
import subprocess
import time
from collections import Counter
from contextlib import ExitStack

import httpx
import pytest
import yaml

import slatewise
from slatewise.contract.settings import Settings
from tests.support.cluster import ray_service, two_nodes
from tests.support.feast_repos import Repo
from tests.support.machines import NEIGHBOUR, SERVER
from tests.support.needs import program
from tests.support.pipelines import AMPLE_MS, rewrite, route, step
from tests.support.prometheus import ADDRESS, MANIFESTS, prometheus, total
from tests.support.service import ample

HEAD = f"http://{SERVER}:8000"
STOREFRONT = f"{HEAD}/shop"
RECOMMEND = "slatewise.v1.Slatewise/Recommend"
PATIENCE_S = 180


def until(condition):
    end = time.monotonic() + PATIENCE_S
    while not (found := condition()):
        assert time.monotonic() < end, "the condition never held"
        time.sleep(0.25)
    return found


class Deployed:
    """The service at `/`, and beside it the example that binds another into its own application."""

    def __init__(self, cluster, config, inner):
        self.cluster, self.config, self.inner = cluster, config, inner
        self.token_file = Settings.load(config).state / "token"
        self.written = cluster.run("slatewise", "serve-config", config)
        self.token = self.token_file.read_text().strip()
        storefront = {
            "name": "storefront",
            "route_prefix": "/shop",
            "import_path": "examples.storefront.storefront:build",
            "args": {"config": str(inner)},
        }
        keys = yaml.safe_load(self.written)
        keys["applications"].append(storefront)
        (hold := config.with_name("hold")).touch()
        cluster.run("serve", "deploy", rewrite(config.with_name("serve.yaml"), **keys))
        warming = until(self._held_in_setup)
        self.ready_while_warming = self.is_ready()
        hold.unlink()
        for worker in warming:
            worker.resume()
        until(self.is_running)

    def _held_in_setup(self):
        """A plugin's workers, once both ingress replicas wait for theirs. Any other may go on."""
        self.is_running()
        held = []
        for node in (self.cluster.head, self.cluster.worker):
            for worker in node.stopped():
                ingress = {replica.pid for replica in node.replicas("rerank")}
                if ingress.intersection(parent.pid for parent in worker.parents()):
                    held.append(worker)
                else:
                    worker.resume()
        return held if len(held) == 2 else None

    def is_ready(self):
        try:
            return self.cluster.send("GET", f"{HEAD}/readyz", timeout=1).is_success
        except httpx.TimeoutException:
            return False

    def is_running(self):
        applications = self.cluster.applications().values()
        for each in applications:
            assert "FAILED" not in each["status"], each["message"]
        return [each["status"] for each in applications] == ["RUNNING"] * 2

    def nodes_of(self, deployment):
        replicas = self.cluster.applications()["slatewise"]["deployments"][deployment]["replicas"]
        return sorted(each["node_ip"] for each in replicas if each["state"] == "RUNNING")

    def recommend(self, node=SERVER, **fields):
        url = f"http://{node}:8000/v1/recommend"
        return self.cluster.send("POST", url, self.token, json=fields)

    def total(self, name, node=SERVER, **labels):
        page = self.cluster.send("GET", f"http://{node}:8000/metrics", self.token)
        return total(page.raise_for_status().text, name, **labels)

    def ask_prometheus(self, query):
        url = f"http://{ADDRESS}/api/v1/query"
        found = self.cluster.send("GET", url, params={"query": query}).raise_for_status().json()
        values = [float(series["value"][1]) for series in found["data"]["result"]]
        return [value for value in values if not math.isnan(value)]


def with_feast(folder, catalog):
    from feast.types import Float64, String

    repo = Repo(folder / "feast")
    repo.view("stock", {"item_id": String}, {"units": Float64})
    features = {"feast": {"repo": "feast", "features": ["stock:units"]}, "budget_ms": AMPLE_MS}
    return rewrite(
        folder / "inner.yaml",
        catalog=catalog,
        topology="fused",
        features=features,
        pipelines={"default": ample(step("mmr"))},
        serving={"rerank": {"cpus": 0}},
    )


@pytest.fixture(scope="module")
def deployed(shop, unruly, tmp_path_factory):
    folder, catalog = tmp_path_factory.mktemp("cluster"), str(shop.parent)
    one_each = {"type": "cap", "attribute": "category", "max": 1}
    explore = step("explore", {"share": 0.2})
    heavy = step("unruly", {"does": "spin", "seconds": 0.2})
    broken = {"does": "raise", "in_setup": "stop", "only_if": str(folder / "hold")}
    pipelines = {
        "default": ample(step("mmr")),
        "counted": ample(step("mmr")),
        "varied": ample(step("dpp", shadow=True), step("mmr"), explore, rules=[one_each]),
        "heavy": route(score=heavy),
        "broken": ample(step("unruly", broken, breaker={"cooldown_s": 3600})),
    }
    two = {"replicas": 2, "cpus": 0.1}
    elastic = {"max_replicas": 2, "target_cpu": 0.15, "shrink_after_s": 0, "cpus": 0.1}
    config = rewrite(
        folder / "slatewise.yaml",
        catalog=catalog,
        pipelines=pipelines,
        serving={"retrieve": two, "score": elastic, "rerank": two},
    )
    with ExitStack() as stack:
        cluster = stack.enter_context(two_nodes())
        service = Deployed(cluster, config, with_feast(folder, catalog))
        jobs = {"slatewise": "/metrics", "storefront": "/shop/metrics"}
        stack.enter_context(prometheus(cluster.head.machine, folder, service.token_file, jobs))
        yield service


def in_process(config):
    keys = {"state": None, "pipelines": {"default": Settings.load(config).pipelines["default"]}}
    return slatewise.Pipeline(Settings.load(config).model_copy(update=keys))


def ids(answer):
    return [item["id"] for item in answer.raise_for_status().json()["items"]]


def test_replicas_spread_over_the_nodes_and_either_gives_the_slate_of_the_library(deployed):
    assert deployed.nodes_of("retrieve") == deployed.nodes_of("rerank") == [SERVER, NEIGHBOUR]
    with in_process(deployed.config) as pipeline:
        expected = pipeline.recommend(user_id="7", seed=1).ids
    for node in (SERVER, NEIGHBOUR):
        answer = deployed.recommend(node, user_id="7", seed=1)
        assert (ids(answer), answer.json()["degraded"]) == (expected, False)


def test_readiness_waits_for_the_plugins_and_kubernetes_can_probe_without_a_token(deployed):
    assert (deployed.ready_while_warming, deployed.is_ready()) == (False, True)
    cluster = ray_service()["rayClusterConfig"]
    for node, group in (
        (SERVER, cluster["headGroupSpec"]),
        (NEIGHBOUR, *cluster["workerGroupSpecs"]),
    ):
        [container] = group["template"]["spec"]["containers"]
        for probe in (container["livenessProbe"], container["readinessProbe"]):
            url = "http://{node}:{port}{path}".format(node=node, **probe["httpGet"])
            assert deployed.cluster.send("GET", url).status_code == 200


def test_the_cluster_serves_only_holders_of_a_token_that_its_config_does_not_hold(deployed):
    cluster = deployed.cluster
    assert deployed.token not in deployed.written + json.dumps(cluster.applications())
    for node in (SERVER, NEIGHBOUR, "127.0.0.1"):
        calls = ("POST", "/v1/recommend"), ("GET", "/metrics"), ("GET", "/readyz")
        answers = [cluster.send(method, f"http://{node}:8000{path}") for method, path in calls]
        assert [answer.status_code for answer in answers] == [401, 401, 200]

    def grpcurl(*options):
        command = [*cluster.head.machine.enter, program("grpcurl"), "-plaintext", *options]
        command += ["-H", "application: slatewise", "-d", '{"k": 3}', f"{NEIGHBOUR}:9000"]
        return subprocess.run([*command, RECOMMEND], capture_output=True, text=True)

    assert "Unauthenticated" in grpcurl().stderr
    served = grpcurl("-H", f"authorization: Bearer {deployed.token}")
    assert len(json.loads(served.stdout)["items"]) == 3


def test_inside_a_fastapi_application_it_answers_by_handle(deployed):
    send = deployed.cluster.send
    slate = send("GET", f"{STOREFRONT}/home/7").json()
    with in_process(deployed.config) as pipeline:
        assert slate["items"] == pipeline.recommend(user_id="7").ids
    click = send("POST", f"{STOREFRONT}/click/{slate['slate_id']}/{slate['items'][0]}")
    assert click.json() == {"accepted": 1}
    refused = send("GET", f"{STOREFRONT}/home/7?k=-1")
    assert (refused.status_code, refused.json()["detail"][:2]) == (422, "k:")
    assert send("POST", f"{STOREFRONT}/v1/recommend", json={}).status_code == 404

    page = send("GET", f"{STOREFRONT}/metrics").text
    assert total(page, "refusals_total", status="422") == 1
    assert total(page, "log_events_total", event="feedback_written") == 1
    assert 0 < total(page, "feature_age_seconds") < total(page, "feature_age_limit_seconds") == 300


def test_every_query_of_the_dashboard_returns_data_and_a_broken_plugin_raises_its_alert(deployed):
    dashboard = json.loads((MANIFESTS / "dashboard.json").read_text())
    queries = {target["expr"] for panel in dashboard["panels"] for target in panel["targets"]}

    def answered(query):
        query = query.replace("$pipeline", ".*").replace("$__rate_interval", "1m")
        jobs = ("slatewise", "storefront")  # only the second has a feature store
        return any(deployed.ask_prometheus(query.replace("$job", job)) for job in jobs)

    def all_answered():
        for pipeline in ["varied", "broken"] * 8:
            deployed.recommend(pipeline=pipeline, user_id="7", k=20).raise_for_status()
        deployed.cluster.send("GET", f"{STOREFRONT}/home/7").raise_for_status()
        queries.difference_update(list(filter(answered, queries)))
        return not queries

    deployed.config.with_name("hold").touch()  # the plugin misbehaves while this exists
    until(all_answered)
    deployed.config.with_name("hold").unlink()
    until(lambda: deployed.ask_prometheus('ALERTS{alertname="SlatewiseBreakerOpen",step="unruly"}'))
    assert deployed.total("breaker_open", step="mmr") == 0
    assert deployed.total("explored_items_total", pipeline="varied") > 0


def test_counts_are_exact_from_either_node_and_outlive_a_replica(deployed):
    def counted(slates):
        return all(
            deployed.total("requests_total", node, pipeline="counted") == slates
            for node in (SERVER, NEIGHBOUR)
        )

    for node in [SERVER] * 3 + [NEIGHBOUR] * 4:
        deployed.recommend(node, pipeline="counted").raise_for_status()
    until(lambda: counted(7))

    def replicas():  # Serve may put a replacement on either node
        nodes = deployed.cluster.head, deployed.cluster.worker
        return [replica for node in nodes for replica in node.replicas("rerank")]

    before = replicas()
    before[-1].kill()
    until(lambda: set(replicas()) - set(before))
    assert counted(7)
    until(lambda: len(deployed.nodes_of("rerank")) == 2)
    for node in [SERVER, NEIGHBOUR] * 3:
        deployed.recommend(node, pipeline="counted").raise_for_status()
    until(lambda: counted(13))
    assert deployed.total("steps_total", pipeline="counted") == 13 * 3
    assert deployed.total("items_total", pipeline="counted") == 13 * 10
    assert deployed.total("replicas", deployment="rerank") == 2


def test_a_busy_stage_grows_alone_and_shrinks_when_it_is_idle(deployed):
    def sizes():
        return [len(deployed.nodes_of(stage)) for stage in ("retrieve", "score", "rerank")]

    def sizes_under_load():
        for _ in range(5):
            deployed.recommend(pipeline="heavy").raise_for_status()
        return sizes()

    until(lambda: sizes() == [2, 1, 2])
    until(lambda: sizes_under_load() == [2, 2, 2])
    until(lambda: sizes() == [2, 1, 2])


def test_when_a_node_is_lost_every_call_to_the_other_gets_a_full_slate(deployed):
    before, served = deployed.total("requests_total", pipeline="default"), Counter()
    deployed.cluster.worker.unplug()

    def mended():
        answer = deployed.recommend(user_id="7")
        assert len(ids(answer)) == 10
        served[degraded := answer.json()["degraded"]] += 1
        nodes = [deployed.nodes_of(stage) for stage in ("retrieve", "score", "rerank")]
        return not degraded and nodes == [[SERVER] * 2, [SERVER], [SERVER] * 2]

    until(mended)
    until(lambda: deployed.total("requests_total", pipeline="default") == before + served.total())
    assert set(deployed.ask_prometheus("resets(slatewise_requests_total[1h])")) == {0}
