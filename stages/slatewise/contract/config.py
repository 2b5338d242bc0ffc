"""The base of every typed config: a plugin's parameters and the service's own keys."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from slatewise.contract.errors import RequestError, describe, unknown

_T = TypeVar("_T")
_TUNABLE = "slatewise.tunable"


def _beside_config(path: Path, info: ValidationInfo) -> Path:
    base: Path = (info.context or {}).get("base", Path())
    return (base / path.expanduser()).resolve()


Tunable = Annotated[_T, _TUNABLE]
"""Marks a parameter that a request may override."""

File = Annotated[Path, AfterValidator(_beside_config)]
"""A path, relative to the config file that gives it."""


class Config(BaseModel):
    """Frozen, validated parameters. An unknown key is refused with the nearest known one."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        defer_build=True,
        serialize_by_alias=True,
        use_attribute_docstrings=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        if isinstance(given, Mapping):
            known = {field.alias or name for name, field in cls.__pydantic_fields__.items()}
            for key in given:
                if key not in known:
                    raise ValueError(unknown("key", str(key), known))
        return given

    @classmethod
    def tunables(cls) -> list[str]:
        """The names of the fields that a request may override."""
        return [name for name, field in cls.model_fields.items() if _TUNABLE in field.metadata]

    def overridden(self, overrides: Mapping[str, Any], under: str = "params") -> Self:
        """A copy with a request's `overrides`, validated afresh; `under` is their path."""
        tunables = self.tunables()
        for name in overrides:
            if name in tunables:
                continue
            if name in type(self).model_fields:
                raise RequestError(f"{under}.{name}: only the config may set this parameter")
            raise RequestError(f"{under}: {unknown('parameter', name, tunables)}")
        try:
            return self.model_validate(self.model_dump(exclude_unset=True) | dict(overrides))
        except ValidationError as error:
            raise RequestError(describe(error, under)) from None
