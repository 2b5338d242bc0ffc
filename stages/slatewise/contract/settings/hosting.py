"""The keys that say where a plugin runs."""

from pydantic import Field, PositiveFloat, PositiveInt

from slatewise.contract.config import Config
from slatewise.contract.plugin import Isolation


class BreakerSettings(Config):
    """When a failing plugin is no longer called, and for how long."""

    failures: PositiveInt = 5
    """How many calls in a row must fail."""
    cooldown_s: PositiveFloat = 1.0
    """The wait until one call probes the plugin. Each failed probe doubles it, up to 16 times."""


class HostSettings(Config):
    """How a plugin is kept from harming the service."""

    isolation: Isolation | None = None
    """`inline` for built-ins and `process` for every other plugin, unless set."""
    breaker: BreakerSettings = Field(default_factory=BreakerSettings)
    workers: int = Field(2, ge=1, le=64)
    """How many processes of each replica take calls. This key and the next need `process`."""
    spares: int = Field(1, ge=0, le=64)
    """How many more stand by, warm, to replace one that is killed."""
    memory_mb: int | None = Field(2048, ge=128, le=2**30)
    """How much a worker may allocate, interpreter included, in MiB; null for no limit."""
    start_timeout_s: PositiveFloat = 60.0
    """How long a worker may take to import the plugin and run its `setup`."""
    grace_ms: PositiveFloat = 500.0
    """How long past its budget a worker may run and still be reused instead of killed."""
