"""The Serve application: which deployments there are, and how each scales."""

from collections.abc import Mapping
from os import PathLike, fspath
from typing import Any

from ray import serve

from slatewise.contract.errors import ConfigError
from slatewise.contract.settings import Settings
from slatewise.contract.settings.serving import ScaleSettings
from slatewise.pipeline.live import release
from slatewise_serve.cluster import QUIET
from slatewise_serve.ray_patches import nestable_ingress
from slatewise_serve.replicas import Ingress, Stage
from slatewise_serve.scaling import size_of

# Replicas queue and shed for themselves, by time. Serve's limits, by count, are a backstop.
_MOST_CALLS = 1000


def build(config: str | PathLike[str] | Settings | Mapping[str, str]) -> serve.Application:
    """Check and publish a config, and return its application, to run or to bind into another.

    `config` is a path, settings, or the `args` of a Serve config: `{"config": PATH}`.
    """
    if isinstance(config, Mapping):
        if set(config) != {"config"}:
            raise ConfigError("the application's `args` should be {config: PATH}")
        config = config["config"]
    return application_of(config if isinstance(config, Settings) else Settings.load(fspath(config)))


def application_of(settings: Settings, *, explorer: bool = False) -> serve.Application:
    """`build` with options: Serve imports no builder that has a second parameter."""
    release(settings)
    serving, stages = settings.serving, []
    if settings.topology == "chained" and settings.catalog:
        stages = [
            _deployment(Stage, name, getattr(serving, name)).bind(settings, name)
            for name in ("retrieve", "score")
        ]
    ingress = _deployment(nestable_ingress(Ingress), "rerank", serving.rerank)
    return ingress.bind(settings, *stages, explorer=explorer)


def _deployment(replica: Any, name: str, scale: ScaleSettings) -> serve.Deployment:
    deployment: serve.Deployment = serve.deployment(
        name=name,
        ray_actor_options={"num_cpus": scale.cpus},
        max_ongoing_requests=_MOST_CALLS,
        max_queued_requests=_MOST_CALLS,
        # Serve's defaults suit calls of seconds: 10 s to notice a death, 90 s a silence, and
        # 25 ms to route again.
        health_check_period_s=1,
        health_check_timeout_s=5,
        request_router_config={"initial_backoff_s": 0.002},
        graceful_shutdown_wait_loop_s=0.1,
        max_constructor_retry_count=3,
        logging_config=QUIET,
        **size_of(scale),
    )(replica)
    return deployment
