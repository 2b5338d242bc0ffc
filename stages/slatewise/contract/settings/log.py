"""The keys of the decision log."""

from slatewise.contract.config import Config


class LogSettings(Config):
    """What is recorded about served slates."""

    enabled: bool = True
