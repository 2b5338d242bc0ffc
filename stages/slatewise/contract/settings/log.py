"""The keys of the decision log."""

from pydantic import Field, PositiveFloat

from slatewise.contract.config import Config


class LogSettings(Config):
    """What is recorded about served slates, and for how long."""

    enabled: bool = True
    """Whether to store decisions and feedback. The counts by item are kept either way."""
    sample: float = Field(0.01, ge=0, le=1)
    """The share of decisions that are stored with their candidates, so that they replay."""
    keep_days: PositiveFloat | None = None
    """Delete what is older than this. Nothing is deleted unless this or `max_gb` is set."""
    max_gb: PositiveFloat | None = None
    """Delete the oldest archives once they take more than this."""
