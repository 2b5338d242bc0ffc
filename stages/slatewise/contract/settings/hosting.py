"""The keys that say where a plugin runs."""

from slatewise.contract.config import Config
from slatewise.contract.plugin import Isolation


class HostSettings(Config):
    """How a plugin is kept from harming the service."""

    isolation: Isolation | None = None
    """`inline` for built-ins and `process` for every other plugin, unless set."""
