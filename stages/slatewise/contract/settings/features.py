"""The keys that say where features come from."""

from typing import Annotated, Self

from pydantic import Field, PositiveFloat, model_validator

from slatewise.contract import limits
from slatewise.contract.columns import COUNTS, EXPLORE_ONLY, ID, VECTOR
from slatewise.contract.config import Config, File
from slatewise.contract.requests import Attribute

RESERVED = frozenset({ID, VECTOR, EXPLORE_ONLY, *COUNTS})
"""The columns that the stage provides itself, and which no item feature may be called."""

Reference = Annotated[str, Field(pattern=r"^[^:]+:[^:]+$")]
"""`view:feature`."""


class FeastSettings(Config):
    """Features from the online store of a Feast repo."""

    repo: File
    """The folder that holds `feature_store.yaml`."""
    service: str | None = None
    """A feature service, all of whose features are read."""
    features: tuple[Reference, ...] = ()
    """Features to read besides those of the service."""
    vector: Reference | None = None
    """The feature that holds items' vectors, for a service with no catalogue."""
    item_key: str = "item_id"
    """The join key of the views that describe items."""
    user_key: str = "user_id"
    """The join key of the views that describe users."""
    refresh_s: PositiveFloat = 60.0
    """How often item features are read again."""
    staleness_s: PositiveFloat = 300.0
    """An item feature that was last read longer ago than this counts as missing."""
    cache_items: int = Field(100_000, ge=limits.CANDIDATES)
    """How many items from outside the catalogue are remembered."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if not (self.service or self.features or self.vector):
            raise ValueError("give service, features or vector")
        if self.item_key == self.user_key:
            raise ValueError("item_key and user_key must differ")
        if self.staleness_s < 2 * self.refresh_s:
            raise ValueError(
                f"staleness_s ({self.staleness_s:g}) must be at least twice refresh_s "
                f"({self.refresh_s:g}), so that a refresh ends before the values lapse"
            )
        return self


class Defaults(Config):
    """What stands in for a missing value, by feature. `null` declares a feature without one."""

    item: dict[str, Attribute] = Field(default_factory=dict)
    user: dict[str, Attribute] = Field(default_factory=dict)
    request: dict[str, Attribute] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _names_are_free(self) -> Self:
        if taken := RESERVED & self.item.keys():
            raise ValueError(f"{min(taken)!r} is the stage's own column and takes no default")
        if twice := self.user.keys() & self.request.keys():
            raise ValueError(f"{min(twice)!r} has a default under both user and request")
        return self


class FeatureSettings(Config):
    """The feature store. The catalogue's own tables serve unless another is named."""

    budget_ms: PositiveFloat = 10.0
    """How long a request waits for the store."""
    feast: FeastSettings | None = None
    defaults: Defaults = Field(default_factory=Defaults)
