"""The keys that only the Ray Serve deployments read."""

from slatewise.contract.config import Config


class ServingSettings(Config):
    """Replicas and admission."""
