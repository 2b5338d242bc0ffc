"""The errors a user can mend, and how they are worded."""

from collections.abc import Iterable, Sequence
from difflib import get_close_matches

from pydantic import ValidationError

_MOST_PROBLEMS = 5


class InputError(ValueError):
    """Something the user supplied is wrong. The message is complete without a traceback."""


class ConfigError(InputError):
    """A config, a catalogue or a plugin that it names cannot be served."""


class RequestError(InputError):
    """A request is malformed: 422 over HTTP, INVALID_ARGUMENT over gRPC."""


class UnavailableError(RuntimeError):
    """The call is sound but cannot be served now: 503 over HTTP, RESOURCE_EXHAUSTED over gRPC."""


def unknown(kind: str, name: str, known: Iterable[str]) -> str:
    """Say that `name` is no `kind`, and suggest the nearest of the `known` names."""
    known, name = sorted(known), name[:80]
    if nearest := get_close_matches(name, known, n=1):
        return f"unknown {kind} {name!r}; did you mean {nearest[0]!r}?"
    return f"unknown {kind} {name!r}; known: {', '.join(known) or 'none'}"


def describe(error: ValidationError, under: str = "") -> str:
    """Word pydantic's findings as `path.to[2].key: what is wrong`, below the path `under`."""
    problems = []
    for problem in error.errors(include_url=False, include_input=False)[:_MOST_PROBLEMS]:
        path = _path(under, problem["loc"])
        message = problem["msg"].removeprefix("Value error, ")
        problems.append(f"{path}: {message}" if path else message)
    return "; ".join(problems)


def _path(under: str, parts: Sequence[str | int]) -> str:
    tail = "".join(f"[{part}]" if isinstance(part, int) else f".{part[:80]}" for part in parts)
    return (under + tail).lstrip(".")
