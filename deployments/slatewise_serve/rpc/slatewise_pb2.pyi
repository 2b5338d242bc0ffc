from google.protobuf import struct_pb2 as _struct_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class RecommendRequest(_message.Message):
    __slots__ = ("k", "user_id", "history", "context", "shown", "exclude", "pipeline", "deadline_ms", "seed", "explain", "params", "item_id", "vector")
    K_FIELD_NUMBER: _ClassVar[int]
    USER_ID_FIELD_NUMBER: _ClassVar[int]
    HISTORY_FIELD_NUMBER: _ClassVar[int]
    CONTEXT_FIELD_NUMBER: _ClassVar[int]
    SHOWN_FIELD_NUMBER: _ClassVar[int]
    EXCLUDE_FIELD_NUMBER: _ClassVar[int]
    PIPELINE_FIELD_NUMBER: _ClassVar[int]
    DEADLINE_MS_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    EXPLAIN_FIELD_NUMBER: _ClassVar[int]
    PARAMS_FIELD_NUMBER: _ClassVar[int]
    ITEM_ID_FIELD_NUMBER: _ClassVar[int]
    VECTOR_FIELD_NUMBER: _ClassVar[int]
    k: int
    user_id: str
    history: _containers.RepeatedScalarFieldContainer[str]
    context: _struct_pb2.Struct
    shown: _containers.RepeatedScalarFieldContainer[str]
    exclude: _containers.RepeatedScalarFieldContainer[str]
    pipeline: str
    deadline_ms: float
    seed: int
    explain: bool
    params: _struct_pb2.Struct
    item_id: str
    vector: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, k: _Optional[int] = ..., user_id: _Optional[str] = ..., history: _Optional[_Iterable[str]] = ..., context: _Optional[_Union[_struct_pb2.Struct, _Mapping]] = ..., shown: _Optional[_Iterable[str]] = ..., exclude: _Optional[_Iterable[str]] = ..., pipeline: _Optional[str] = ..., deadline_ms: _Optional[float] = ..., seed: _Optional[int] = ..., explain: _Optional[bool] = ..., params: _Optional[_Union[_struct_pb2.Struct, _Mapping]] = ..., item_id: _Optional[str] = ..., vector: _Optional[_Iterable[float]] = ...) -> None: ...

class RerankRequest(_message.Message):
    __slots__ = ("k", "user_id", "history", "context", "shown", "exclude", "pipeline", "deadline_ms", "seed", "explain", "params", "candidates", "packed")
    K_FIELD_NUMBER: _ClassVar[int]
    USER_ID_FIELD_NUMBER: _ClassVar[int]
    HISTORY_FIELD_NUMBER: _ClassVar[int]
    CONTEXT_FIELD_NUMBER: _ClassVar[int]
    SHOWN_FIELD_NUMBER: _ClassVar[int]
    EXCLUDE_FIELD_NUMBER: _ClassVar[int]
    PIPELINE_FIELD_NUMBER: _ClassVar[int]
    DEADLINE_MS_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    EXPLAIN_FIELD_NUMBER: _ClassVar[int]
    PARAMS_FIELD_NUMBER: _ClassVar[int]
    CANDIDATES_FIELD_NUMBER: _ClassVar[int]
    PACKED_FIELD_NUMBER: _ClassVar[int]
    k: int
    user_id: str
    history: _containers.RepeatedScalarFieldContainer[str]
    context: _struct_pb2.Struct
    shown: _containers.RepeatedScalarFieldContainer[str]
    exclude: _containers.RepeatedScalarFieldContainer[str]
    pipeline: str
    deadline_ms: float
    seed: int
    explain: bool
    params: _struct_pb2.Struct
    candidates: _containers.RepeatedCompositeFieldContainer[Candidate]
    packed: Packed
    def __init__(self, k: _Optional[int] = ..., user_id: _Optional[str] = ..., history: _Optional[_Iterable[str]] = ..., context: _Optional[_Union[_struct_pb2.Struct, _Mapping]] = ..., shown: _Optional[_Iterable[str]] = ..., exclude: _Optional[_Iterable[str]] = ..., pipeline: _Optional[str] = ..., deadline_ms: _Optional[float] = ..., seed: _Optional[int] = ..., explain: _Optional[bool] = ..., params: _Optional[_Union[_struct_pb2.Struct, _Mapping]] = ..., candidates: _Optional[_Iterable[_Union[Candidate, _Mapping]]] = ..., packed: _Optional[_Union[Packed, _Mapping]] = ...) -> None: ...

class Candidate(_message.Message):
    __slots__ = ("id", "score", "vector", "attributes", "explore_only")
    ID_FIELD_NUMBER: _ClassVar[int]
    SCORE_FIELD_NUMBER: _ClassVar[int]
    VECTOR_FIELD_NUMBER: _ClassVar[int]
    ATTRIBUTES_FIELD_NUMBER: _ClassVar[int]
    EXPLORE_ONLY_FIELD_NUMBER: _ClassVar[int]
    id: str
    score: float
    vector: _containers.RepeatedScalarFieldContainer[float]
    attributes: _struct_pb2.Struct
    explore_only: bool
    def __init__(self, id: _Optional[str] = ..., score: _Optional[float] = ..., vector: _Optional[_Iterable[float]] = ..., attributes: _Optional[_Union[_struct_pb2.Struct, _Mapping]] = ..., explore_only: _Optional[bool] = ...) -> None: ...

class Packed(_message.Message):
    __slots__ = ("ids", "scores", "vectors", "attributes", "explore_only")
    class AttributesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Column
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Column, _Mapping]] = ...) -> None: ...
    IDS_FIELD_NUMBER: _ClassVar[int]
    SCORES_FIELD_NUMBER: _ClassVar[int]
    VECTORS_FIELD_NUMBER: _ClassVar[int]
    ATTRIBUTES_FIELD_NUMBER: _ClassVar[int]
    EXPLORE_ONLY_FIELD_NUMBER: _ClassVar[int]
    ids: _containers.RepeatedScalarFieldContainer[str]
    scores: _containers.RepeatedScalarFieldContainer[float]
    vectors: bytes
    attributes: _containers.MessageMap[str, Column]
    explore_only: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, ids: _Optional[_Iterable[str]] = ..., scores: _Optional[_Iterable[float]] = ..., vectors: _Optional[bytes] = ..., attributes: _Optional[_Mapping[str, Column]] = ..., explore_only: _Optional[_Iterable[str]] = ...) -> None: ...

class Column(_message.Message):
    __slots__ = ("numbers", "texts", "values")
    NUMBERS_FIELD_NUMBER: _ClassVar[int]
    TEXTS_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    numbers: _containers.RepeatedScalarFieldContainer[float]
    texts: _containers.RepeatedScalarFieldContainer[str]
    values: _containers.RepeatedCompositeFieldContainer[_struct_pb2.Value]
    def __init__(self, numbers: _Optional[_Iterable[float]] = ..., texts: _Optional[_Iterable[str]] = ..., values: _Optional[_Iterable[_Union[_struct_pb2.Value, _Mapping]]] = ...) -> None: ...

class Ranking(_message.Message):
    __slots__ = ("slate_id", "items", "slate_propensity", "degraded", "relaxed", "steps", "missing", "pipeline", "arm", "versions", "trace_id")
    class MissingEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    SLATE_ID_FIELD_NUMBER: _ClassVar[int]
    ITEMS_FIELD_NUMBER: _ClassVar[int]
    SLATE_PROPENSITY_FIELD_NUMBER: _ClassVar[int]
    DEGRADED_FIELD_NUMBER: _ClassVar[int]
    RELAXED_FIELD_NUMBER: _ClassVar[int]
    STEPS_FIELD_NUMBER: _ClassVar[int]
    MISSING_FIELD_NUMBER: _ClassVar[int]
    PIPELINE_FIELD_NUMBER: _ClassVar[int]
    ARM_FIELD_NUMBER: _ClassVar[int]
    VERSIONS_FIELD_NUMBER: _ClassVar[int]
    TRACE_ID_FIELD_NUMBER: _ClassVar[int]
    slate_id: str
    items: _containers.RepeatedCompositeFieldContainer[Item]
    slate_propensity: float
    degraded: bool
    relaxed: _containers.RepeatedScalarFieldContainer[str]
    steps: _containers.RepeatedCompositeFieldContainer[Step]
    missing: _containers.ScalarMap[str, int]
    pipeline: str
    arm: str
    versions: Versions
    trace_id: str
    def __init__(self, slate_id: _Optional[str] = ..., items: _Optional[_Iterable[_Union[Item, _Mapping]]] = ..., slate_propensity: _Optional[float] = ..., degraded: _Optional[bool] = ..., relaxed: _Optional[_Iterable[str]] = ..., steps: _Optional[_Iterable[_Union[Step, _Mapping]]] = ..., missing: _Optional[_Mapping[str, int]] = ..., pipeline: _Optional[str] = ..., arm: _Optional[str] = ..., versions: _Optional[_Union[Versions, _Mapping]] = ..., trace_id: _Optional[str] = ...) -> None: ...

class Item(_message.Message):
    __slots__ = ("id", "score", "propensity", "explored", "explanation")
    ID_FIELD_NUMBER: _ClassVar[int]
    SCORE_FIELD_NUMBER: _ClassVar[int]
    PROPENSITY_FIELD_NUMBER: _ClassVar[int]
    EXPLORED_FIELD_NUMBER: _ClassVar[int]
    EXPLANATION_FIELD_NUMBER: _ClassVar[int]
    id: str
    score: float
    propensity: float
    explored: bool
    explanation: Explanation
    def __init__(self, id: _Optional[str] = ..., score: _Optional[float] = ..., propensity: _Optional[float] = ..., explored: _Optional[bool] = ..., explanation: _Optional[_Union[Explanation, _Mapping]] = ...) -> None: ...

class Explanation(_message.Message):
    __slots__ = ("rank_before", "moved_by", "nearest", "similarity", "gain")
    RANK_BEFORE_FIELD_NUMBER: _ClassVar[int]
    MOVED_BY_FIELD_NUMBER: _ClassVar[int]
    NEAREST_FIELD_NUMBER: _ClassVar[int]
    SIMILARITY_FIELD_NUMBER: _ClassVar[int]
    GAIN_FIELD_NUMBER: _ClassVar[int]
    rank_before: int
    moved_by: str
    nearest: str
    similarity: float
    gain: float
    def __init__(self, rank_before: _Optional[int] = ..., moved_by: _Optional[str] = ..., nearest: _Optional[str] = ..., similarity: _Optional[float] = ..., gain: _Optional[float] = ...) -> None: ...

class Step(_message.Message):
    __slots__ = ("name", "budget_ms", "elapsed_ms", "outcome", "detail")
    NAME_FIELD_NUMBER: _ClassVar[int]
    BUDGET_MS_FIELD_NUMBER: _ClassVar[int]
    ELAPSED_MS_FIELD_NUMBER: _ClassVar[int]
    OUTCOME_FIELD_NUMBER: _ClassVar[int]
    DETAIL_FIELD_NUMBER: _ClassVar[int]
    name: str
    budget_ms: float
    elapsed_ms: float
    outcome: str
    detail: str
    def __init__(self, name: _Optional[str] = ..., budget_ms: _Optional[float] = ..., elapsed_ms: _Optional[float] = ..., outcome: _Optional[str] = ..., detail: _Optional[str] = ...) -> None: ...

class Versions(_message.Message):
    __slots__ = ("config", "catalog")
    CONFIG_FIELD_NUMBER: _ClassVar[int]
    CATALOG_FIELD_NUMBER: _ClassVar[int]
    config: str
    catalog: str
    def __init__(self, config: _Optional[str] = ..., catalog: _Optional[str] = ...) -> None: ...

class FeedbackRequest(_message.Message):
    __slots__ = ("events",)
    EVENTS_FIELD_NUMBER: _ClassVar[int]
    events: _containers.RepeatedCompositeFieldContainer[Event]
    def __init__(self, events: _Optional[_Iterable[_Union[Event, _Mapping]]] = ...) -> None: ...

class Event(_message.Message):
    __slots__ = ("slate_id", "item_id", "event", "value")
    SLATE_ID_FIELD_NUMBER: _ClassVar[int]
    ITEM_ID_FIELD_NUMBER: _ClassVar[int]
    EVENT_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    slate_id: str
    item_id: str
    event: str
    value: float
    def __init__(self, slate_id: _Optional[str] = ..., item_id: _Optional[str] = ..., event: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...

class Receipt(_message.Message):
    __slots__ = ("accepted",)
    ACCEPTED_FIELD_NUMBER: _ClassVar[int]
    accepted: int
    def __init__(self, accepted: _Optional[int] = ...) -> None: ...
