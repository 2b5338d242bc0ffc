"""Protocol buffers to and from the plain fields that JSON would carry."""

from collections.abc import Mapping
from typing import Any

from google.protobuf.json_format import ParseDict
from google.protobuf.message import Message
from google.protobuf.struct_pb2 import ListValue, Struct, Value

from slatewise_serve.rpc import slatewise_pb2 as pb

SERVICE = pb.DESCRIPTOR.services_by_name["Slatewise"]


def fields_of(message: Message) -> Any:
    """The fields that are set. Protobuf's own `MessageToDict` is many times slower on lists."""
    if isinstance(message, Value):
        kind = message.WhichOneof("kind")
        if kind is None or kind == "null_value":
            return None
        value = getattr(message, kind)
        return fields_of(value) if isinstance(value, Message) else value
    if isinstance(message, ListValue):
        return [fields_of(value) for value in message.values]
    if isinstance(message, Struct):
        return {name: fields_of(value) for name, value in message.fields.items()}
    if isinstance(message, pb.Column):
        return message.numbers[:] + message.texts[:] + [*map(fields_of, message.values)]
    return {field.name: _plain(field, value) for field, value in message.ListFields()}


def _plain(field: Any, value: Any) -> Any:
    if field.message_type is None:
        return value[:] if field.is_repeated else value
    if not field.is_repeated:
        return fields_of(value)
    if isinstance(value, Mapping):
        return {k: fields_of(v) if isinstance(v, Message) else v for k, v in value.items()}
    return [fields_of(member) for member in value]


def column_of(values: list[Any]) -> pb.Column:
    """An attribute's values, in the cheapest field that holds them."""
    kinds = set(map(type, values))
    if kinds <= {int, float}:
        return pb.Column(numbers=values)
    if kinds == {str}:
        return pb.Column(texts=values)
    return ParseDict({"values": values}, pb.Column())
