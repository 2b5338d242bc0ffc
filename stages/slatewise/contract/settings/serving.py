"""The keys that only the Ray Serve deployments read. They take effect at a start."""

from typing import Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from slatewise.contract.config import Config


class ScaleSettings(Config):
    """How many replicas a deployment has."""

    replicas: PositiveInt = 1
    """The number of replicas, or the least if `max_replicas` is set."""
    max_replicas: PositiveInt | None = None
    """Add replicas under load, up to this many."""
    target_cpu: PositiveFloat = 0.6
    """The cores that autoscaling aims for each replica to use, its plugins' workers included."""
    shrink_after_s: NonNegativeFloat = 600.0
    """How long fewer replicas must have been enough before any is removed."""
    cpus: NonNegativeFloat = 1.0
    """What each replica reserves of a cluster. `slatewise serve` reserves nothing."""

    @model_validator(mode="after")
    def _range_is_ordered(self) -> Self:
        if self.max_replicas is not None and self.max_replicas < self.replicas:
            raise ValueError("max_replicas is less than replicas")
        return self


class ServingSettings(Config):
    """Replicas and admission."""

    retrieve: ScaleSettings = Field(default_factory=ScaleSettings)
    score: ScaleSettings = Field(default_factory=ScaleSettings)
    rerank: ScaleSettings = Field(default_factory=ScaleSettings)
    """The deployment that takes the calls; with `topology: fused`, the only one."""
    concurrency: PositiveInt = 16
    """How many ranking calls a `rerank` replica works on at once. The rest queue."""
    max_queue_ms: PositiveFloat | None = None
    """Refuse a call that would queue for longer: half the longest `deadline_ms`, unless set."""
