"""Runs plugins within their budgets: inline, or in worker processes that can be killed."""

from pathlib import Path

from slatewise.contract.errors import ConfigError
from slatewise.contract.settings.pipeline import PluginSettings
from slatewise.workers import registry
from slatewise.workers.host import Host, InlineHost
from slatewise.workers.runner import Answer, PluginInfo, Spec

__all__ = ["Answer", "Host", "PluginInfo", "start"]


def start(kind: registry.Kind, settings: PluginSettings, base: Path, path: str) -> Host:
    """Host a plugin, and block until it is warm. A `ConfigError` begins with the key `path`."""
    try:
        entry = registry.find(kind, settings.plugin)
    except ConfigError as error:
        raise ConfigError(f"{path}.plugin: {error}") from None
    spec = Spec(entry, settings.params, settings.budget_ms, base, path)
    default = "process"
    if entry.built_in and not settings.isolation:
        default = spec.load().isolation or "inline"
    if (settings.isolation or default) == "inline":
        return InlineHost(spec, settings)
    # Imported here because each worker imports this package too, and must start quickly.
    from slatewise.workers.isolated import IsolatedHost

    return IsolatedHost(spec, settings)
