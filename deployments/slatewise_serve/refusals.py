"""What a caller is told when a call fails, on either protocol."""

import logging
from collections import Counter
from typing import NamedTuple

from slatewise.contract.errors import RequestError, UnavailableError


class AccessError(PermissionError):
    """The call lacks the service's token: 401 over HTTP, UNAUTHENTICATED over gRPC."""


class TooLargeError(RequestError):
    """The body is past the limit: 413 over HTTP."""


class Refusal(NamedTuple):
    """A failure as both protocols word it."""

    status: int
    code: str
    message: str


STATUSES: dict[type[Exception], tuple[int, str]] = {
    RequestError: (422, "INVALID_ARGUMENT"),
    TooLargeError: (413, "INVALID_ARGUMENT"),
    AccessError: (401, "UNAUTHENTICATED"),
    UnavailableError: (503, "RESOURCE_EXHAUSTED"),
}
# gRPC carries the message in a header, which has to stay small once it is percent-encoded.
_LONGEST_MESSAGE = 600

REFUSED = Counter(dict.fromkeys([500, *(status for status, _ in STATUSES.values())], 0))
"""How many calls this process has refused, by status, for `/metrics`."""


def refusal_of(error: Exception) -> Refusal:
    """Count an error and word it for the caller. The text of an unforeseen one is only logged."""
    for kind in type(error).__mro__:
        if kind in STATUSES:
            REFUSED[STATUSES[kind][0]] += 1
            return Refusal(*STATUSES[kind], str(error)[:_LONGEST_MESSAGE])
    REFUSED[500] += 1
    logging.getLogger(__name__).error("a call failed", exc_info=error)
    return Refusal(500, "INTERNAL", "internal error; the service's log has the cause")
