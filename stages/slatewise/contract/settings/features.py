"""The keys that say where features come from."""

from pydantic import PositiveFloat

from slatewise.contract.config import Config


class FeatureSettings(Config):
    """The feature store. The catalogue's own tables serve unless another is named."""

    budget_ms: PositiveFloat = 5.0
