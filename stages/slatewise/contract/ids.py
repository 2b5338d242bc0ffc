"""Ids of items and users: text, so that `007` is not `7`."""

from typing import Annotated, Any

from pydantic import GetPydanticSchema
from pydantic_core import CoreSchema, core_schema

from slatewise.contract import limits


def _schema(*_: Any) -> CoreSchema:
    # NUL is refused because it pads ids in a fixed-width array.
    text = core_schema.str_schema(
        strict=True, min_length=1, max_length=limits.ID_LENGTH, pattern=r"^[^\x00]*$"
    )
    whole = core_schema.int_schema(strict=True, gt=-(10**38), lt=10**38)
    return core_schema.union_schema(
        [text, core_schema.no_info_after_validator_function(str, whole)],
        mode="left_to_right",
        custom_error_type="id",
        custom_error_message=f"An id is an integer, or text of 1 to {limits.ID_LENGTH} characters",
        serialization=core_schema.simple_ser_schema("str"),
    )


Id = Annotated[str, GetPydanticSchema(_schema)]
"""Text, or an integer taken as its digits."""
