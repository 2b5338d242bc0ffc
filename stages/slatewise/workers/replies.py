"""How a worker answers: JSON and raw floats on a socket, all of it checked again on arrival."""

import struct
from typing import Any, NamedTuple

import numpy as np
import orjson

from slatewise.contract.answers import Scores, Slate, checked
from slatewise.contract.errors import RequestError
from slatewise.workers.runner import Answer, Raised, answer_of

_PREFIX = struct.Struct("<QII")
"""The number of the request, and the sizes of the JSON and of the floats."""
_LARGEST = 2**24
_ARRAYS = ("propensities", "gains", "explored")

GARBLED = Answer("invalid", None, "its worker sent a garbled reply")


class Reply(NamedTuple):
    """What a worker said to one call."""

    answer: Answer | RequestError
    took_ns: int = 0
    """How long the plugin ran, by the worker's own clock."""

    @property
    def spent(self) -> bool:
        """Whether the worker must be replaced: it talks nonsense, or has run out of memory."""
        raised = getattr(self.answer, "raised", None)
        return self.answer is GARBLED or (raised is not None and raised.type == "MemoryError")


def frame(number: int, fields: object, floats: bytes = b"") -> bytes:
    """One message from a worker."""
    text = orjson.dumps(fields)
    return _PREFIX.pack(number, len(text), len(floats)) + text + floats


def unframe(data: bytes, number: int) -> tuple[bytes, bytes] | None:
    """The JSON and the floats; None until whole. `ValueError` unless it answers that request."""
    if len(data) < _PREFIX.size:
        return None
    answers, text, floats = _PREFIX.unpack_from(data)
    middle = _PREFIX.size + text
    if answers != number or not len(data) <= middle + floats <= _LARGEST:
        raise ValueError("not a reply to this request")
    return (data[_PREFIX.size : middle], data[middle:]) if len(data) == middle + floats else None


def encode(number: int, answer: Answer | RequestError, took_ns: int) -> bytes:
    """A reply as a message."""
    if isinstance(answer, RequestError):
        return frame(number, ("refused", took_ns, str(answer)))
    value = answer.value
    if value is None:
        raised = answer.raised and tuple(answer.raised)
        return frame(number, (answer.outcome, took_ns, answer.detail, raised))
    if isinstance(value, Scores):
        return frame(number, ("scores", took_ns, answer.drew), np.asarray(value.values).tobytes())
    fields = ["slate", took_ns, answer.drew, value.indices.tolist()]
    arrays = (value.propensities, value.gains, value.explored)
    names = [name for name, array in zip(_ARRAYS, arrays, strict=True) if array is not None]
    if not (names or value.partial or value.slate_propensity or answer.detail):
        return frame(number, fields)
    floats = np.array([getattr(value, name) for name in names], float).tobytes()
    fields += value.partial, value.slate_propensity, answer.detail, names
    return frame(number, fields, floats)


def decode(text: bytes, floats: bytes, n: int, k: int, scorer: bool) -> Reply:
    """The reply to a call for k of n candidates."""
    try:
        kind, took_ns, *rest = orjson.loads(text)
        if scorer and kind == "slate":
            return Reply(GARBLED)
        return Reply(_answer(kind, rest, floats, n, k), int(took_ns))
    except ValueError, TypeError:
        return Reply(GARBLED)


def _answer(kind: Any, fields: list[Any], floats: bytes, n: int, k: int) -> Answer | RequestError:
    match kind, fields:
        case "slate", [drew, indices]:
            return Answer("ok", checked(indices, n, k), "", bool(drew))
        case "slate", [drew, indices, partial, chance, note, names]:
            arrays = np.frombuffer(floats).reshape(len(names), len(indices)).copy() if names else ()
            given: dict[str, Any] = dict(zip(names, arrays, strict=True))
            slate = Slate(indices, partial=partial, slate_propensity=chance, note=note, **given)
            return answer_of(checked(slate, n, k), bool(drew))
        case "scores", [drew]:
            return answer_of(checked(Scores(np.frombuffer(floats).copy()), n, k), bool(drew))
        case "error" | "invalid", [str(detail), raised]:
            return Answer(kind, None, detail, raised=Raised(*map(str, raised)) if raised else None)
        case "refused", [str(message)]:
            return RequestError(message)
    return GARBLED
