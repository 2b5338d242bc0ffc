"""The keys of an experiment."""

from typing import Literal

from pydantic import Field, PositiveFloat

from slatewise.contract.config import Config


class ExperimentSettings(Config):
    """Splits the requests that name no pipeline, seed or parameters among several pipelines."""

    name: str = Field(min_length=1)
    """Salts the assignment: a new name deals users afresh."""
    arms: dict[str, PositiveFloat] = Field(min_length=2)
    """The weight of each arm, by the name of its pipeline."""
    unit: Literal["user", "request"] = "user"
    """`user` keeps a user in one arm; `request` draws afresh, for off-policy estimates."""
