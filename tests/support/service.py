"""Running services that tests share, as each takes many seconds to start. Change neither."""

import json
import os
import shutil
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from importlib.metadata import entry_points
from pathlib import Path
from unittest.mock import patch

import httpx
import psutil
import pytest
import yaml

from tests.support.browser import MARKUP
from tests.support.needs import require_loopback_only
from tests.support.pipelines import AMPLE_MS, rewrite, route, step, textbook_mmr

TOKEN = "a-token-for-tests"
STUCK_BUDGET_MS = 50
BUILT_IN = sorted(
    point.name
    for point in entry_points(group="slatewise.rerankers")
    if point.dist.name == "slatewise" and point.name != "autoregressive"  # it needs a trained model
)


@dataclass
class Served:
    """A running service."""

    config: Path
    http: str
    grpc: str
    pid: int
    token: str = ""

    def client(self, protocol="http", **options):
        from slatewise_serve.client import Client

        return Client(getattr(self, protocol), **{"token": self.token, "timeout_s": 60} | options)

    def send(self, method, path, headers=None, **body):
        """One plain HTTP call, with the token if there is one."""
        own = {"authorization": f"Bearer {self.token}"} if self.token else {}
        headers = own | (headers or {})
        return httpx.request(method, self.http + path, headers=headers, timeout=60, **body)

    def replicas(self, deployment):
        return replicas_under(self.pid, deployment)


def replicas_under(pid, deployment):
    """The processes of a deployment's replicas."""
    processes = psutil.Process(pid).children(recursive=True)
    return [p for p in processes if f"ServeReplica:slatewise:{deployment}" in _title(p)]


def _title(process):
    try:
        return " ".join(process.cmdline())
    except psutil.Error:
        return ""


@contextmanager
def served(config, environment=None, **options):
    """Serve a config on free ports, with more variables in its environment."""
    from slatewise_serve.launcher import serving

    require_loopback_only()
    environment = environment or {}
    with ExitStack() as stack:
        with patch.dict(os.environ, environment):
            running = stack.enter_context(serving(config, port=0, **options))
        token = environment.get("SLATEWISE_TOKEN", "")
        yield Served(config, running.http, running.grpc, running.node.pid, token)


def traced_into(jaeger):
    """The variables that send every trace to `jaeger` at once."""
    return {
        "OTEL_EXPORTER_OTLP_ENDPOINT": jaeger.otlp,
        "OTEL_BSP_SCHEDULE_DELAY": "100",
        "OTEL_TRACES_SAMPLER": "parentbased_always_on",
    }


def ample(*steps, **keys):
    """A pipeline whose every stage has time to spare."""
    return route(*steps, score=step("dot"), **keys)


@pytest.fixture(scope="session")
def service(movielens, jaeger, unruly, tmp_path_factory):
    """Chained deployments over MovieLens, traced into `jaeger`, with a pipeline for each plugin."""
    stuck = step("unruly", {"does": "spin", "seconds": 1e9}, budget_ms=STUCK_BUDGET_MS, spares=1)
    pipelines = {
        "default": ample(step("mmr")),
        "by_score": ample(),
        "textbook": ample(textbook_mmr()),
        "stuck": ample(stuck, step("mmr")),
        **{name: ample(step(name)) for name in BUILT_IN},
    }
    config = tmp_path_factory.mktemp("service") / "slatewise.yaml"
    rewrite(config, catalog=str(movielens.parent), pipelines=pipelines)
    tracing = traced_into(jaeger) | {"SLATEWISE_JAEGER_URL": jaeger.url}
    with served(config, tracing, explorer=True) as running:
        yield running


@pytest.fixture(scope="session")
def shop_service(shop, jaeger, freshness, tmp_path_factory):
    """One fused replica over the demo's shop, with the explorer, behind the token `TOKEN`.

    The pipeline `markup` pins an item whose title is `MARKUP`; `fresh` runs the example plugin.
    """
    from slatewise.contract.settings import Settings
    from slatewise_tools.ingest.editing import put

    folder = tmp_path_factory.mktemp("shop_service")
    shutil.copytree(shop.parent, folder / "shop", ignore=shutil.ignore_patterns("*.state"))
    (title := folder / "title.jsonl").write_text(json.dumps({"item_id": "p0001", "title": MARKUP}))
    put(Settings.load(folder / "shop" / shop.name), title)
    keys = yaml.safe_load(shop.read_text()) | {"catalog": "shop", "topology": "fused"}
    pin = {"type": "pin", "item_id": "p0001", "position": 1}
    keys["pipelines"]["markup"] = {"rules": [pin], "rerank": []}
    keys["pipelines"]["fresh"] = {"rerank": [step("freshness")]}
    for name, pipeline in keys["pipelines"].items():
        steps = [each | {"budget_ms": AMPLE_MS} for each in pipeline["rerank"]]
        keys["pipelines"][name] = pipeline | ample(*steps)
    config = rewrite(folder / "slatewise.yaml", **keys)
    with served(config, traced_into(jaeger) | {"SLATEWISE_TOKEN": TOKEN}, explorer=True) as running:
        yield running


@pytest.fixture(params=["http", "grpc"])
def client(request, service):
    """A client of `service`, for each protocol in turn."""
    with service.client(request.param) as connected:
        yield connected
