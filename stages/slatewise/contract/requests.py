"""The calls that the service answers. HTTP, gRPC and Python all validate through these types."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Annotated, Any, NotRequired, Self, TypeVar

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    GetCoreSchemaHandler,
    GetPydanticSchema,
    ValidationError,
    model_validator,
    with_config,
)
from pydantic_core import CoreSchema, core_schema, from_json
from typing_extensions import TypedDict

from slatewise.contract import limits
from slatewise.contract.errors import RequestError, describe, unknown
from slatewise.contract.ids import Id

_FLOAT32_MAX = 3.4e38

# Lists fail fast, so that a huge body of bad members does not cost an error for each.
_T = TypeVar("_T")
_PerCandidate = Annotated[list[_T], Field(max_length=limits.CANDIDATES, fail_fast=True)]
Number = Annotated[float, Field(strict=True)]
Component = Annotated[float, Field(strict=True, ge=-_FLOAT32_MAX, le=_FLOAT32_MAX)]
Vector = Annotated[
    list[Component], Field(min_length=1, max_length=limits.DIMENSIONS, fail_fast=True)
]
Ids = Annotated[list[Id], Field(max_length=limits.IDS_IN_LIST, fail_fast=True)]
_Scalar = (
    Annotated[str, Field(strict=True)]
    | Annotated[bool, Field(strict=True)]
    | Annotated[int, Field(strict=True, gt=-(2**63), lt=2**63)]
    | Number
)


def _one_message(source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
    # A union would otherwise report one failure for each of its members.
    message = f"Should be text, a finite number or a list of up to {limits.LABELS_PER_ITEM} of them"
    return core_schema.custom_error_schema(handler(source), "value", custom_error_message=message)


Attribute = Annotated[
    _Scalar
    | Annotated[list[_Scalar], Field(max_length=limits.LABELS_PER_ITEM, fail_fast=True)]
    | None,
    GetPydanticSchema(_one_message),
]
Attributes = Annotated[dict[str, Attribute], Field(max_length=limits.ATTRIBUTES)]

_CHECKS = ConfigDict(extra="forbid", allow_inf_nan=False)


class Message(BaseModel):
    """A validated body. Both constructors raise `RequestError`, naming the field."""

    model_config = _CHECKS | ConfigDict(
        frozen=True,
        defer_build=True,
        use_attribute_docstrings=True,
        val_json_bytes="base64",
        ser_json_bytes="base64",
    )

    @classmethod
    def of(cls, fields: Mapping[str, Any]) -> Self:
        """Validate Python values."""
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            raise cls._refusal(error, lambda: fields) from None

    @classmethod
    def from_json(cls, body: bytes) -> Self:
        """Validate a JSON document."""
        try:
            return cls.model_validate_json(body)
        except ValidationError as error:
            raise cls._refusal(error, lambda: from_json(body)) from None

    @classmethod
    def _refusal(cls, error: ValidationError, given: Callable[[], Any]) -> RequestError:
        first = error.errors(include_url=False, include_input=False)[0]
        if first["type"] == "extra_forbidden" and len(first["loc"]) == 1:
            return RequestError(unknown("field", str(first["loc"][0]), cls.model_fields))
        if first["type"] == "finite_number" and (item := _item_at(first["loc"], given)):
            return RequestError(f"{describe(error)} (item {item[: limits.ID_LENGTH]!r})")
        return RequestError(describe(error))


def _item_at(path: tuple[str | int, ...], given: Callable[[], Any]) -> str | None:
    """The id of the candidate that a path into the body leads to."""
    with suppress(LookupError, TypeError):
        match path:
            case ("candidates", int(at), *_):
                return str(given()["candidates"][at]["id"])
            case ("packed", "scores", int(at)):
                return str(given()["packed"]["ids"][at])
    return None


class Request(Message):
    """What both ranking calls take."""

    k: int = Field(10, ge=0, le=limits.K, strict=True)
    """How many items to return."""
    user_id: Id | None = None
    history: Ids | None = None
    """Items that the user interacted with, oldest first, in addition to those on record."""
    context: Attributes | None = None
    """Features of this request, by name."""
    shown: Annotated[list[Id], Field(max_length=limits.SHOWN, fail_fast=True)] | None = None
    """The items of earlier pages, in order. They never return."""
    exclude: Ids | None = None
    """Items that must not be returned."""
    pipeline: str | None = None
    """A pipeline of the config; otherwise the user's arm of the experiment, or `default`."""
    deadline_ms: Number | None = Field(None, ge=0, le=limits.DEADLINE_MS)
    """A deadline shorter than the pipeline's own."""
    seed: int | None = Field(None, ge=0, lt=2**63, strict=True)
    """Makes random steps repeatable. Such a request stays out of experiments and estimates."""
    explain: bool = False
    """Say for each item why it stands where it does."""
    params: dict[str, Attributes] | None = None
    """Tunable parameters by step name. Such a request stays out of experiments and estimates."""


class RecommendRequest(Request):
    """Retrieve, score and re-rank items of the catalogue."""

    item_id: Id | None = None
    """Recommend items like this one."""
    vector: Vector | None = None
    """Recommend items near this vector."""

    @model_validator(mode="after")
    def _has_one_query(self) -> Self:
        if self.item_id is not None and self.vector is not None:
            raise ValueError("give item_id or vector, not both")
        return self


@with_config(_CHECKS)
class Candidate(TypedDict):
    """One item to re-rank. The catalogue, if there is one, supplies what is left out."""

    id: Id
    score: Number
    vector: NotRequired[Vector | None]
    attributes: NotRequired[Attributes | None]
    explore_only: NotRequired[bool]


class Packed(Message):
    """Candidates as columns, which parse many times faster than a list of objects."""

    ids: _PerCandidate[Id]
    scores: _PerCandidate[Number]
    vectors: bytes | None = None
    """One row for each id of little-endian float32, in base64 in JSON. Zeros mean missing."""
    attributes: dict[str, _PerCandidate[Attribute]] = Field(
        default_factory=dict, max_length=limits.ATTRIBUTES
    )
    """One value for each id, by attribute name."""
    explore_only: Ids | None = None
    """The ids that only exploration may show."""


class RerankRequest(Request):
    """Re-rank the caller's own candidates."""

    candidates: _PerCandidate[Candidate] | None = None
    packed: Packed | None = None
    """The same as `candidates`, as columns."""

    @model_validator(mode="after")
    def _has_candidates(self) -> Self:
        if (self.candidates is None) == (self.packed is None):
            raise ValueError("give either candidates or packed")
        return self


class Feedback(Message):
    """Something a user did with an item of a slate. Sending it again changes nothing."""

    slate_id: str = Field(pattern=r"^[0-9a-f]{32}$")
    item_id: Id
    event: str = Field("click", min_length=1, max_length=64)
    value: Number = 1.0


class FeedbackBatch(Message):
    """Several events, stored together or not at all."""

    events: list[Feedback] = Field(max_length=limits.FEEDBACK_EVENTS, fail_fast=True)
