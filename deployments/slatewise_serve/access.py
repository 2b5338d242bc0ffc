"""Who may call over the network. Replicas check this themselves, as each has ports of its own."""

import os
from collections.abc import Mapping
from hmac import compare_digest
from ipaddress import ip_address
from pathlib import Path
from urllib.parse import unquote, urlsplit

from slatewise.contract.errors import ConfigError
from slatewise_serve.refusals import AccessError

TOKEN = "SLATEWISE_TOKEN"
TOKEN_FILE = "SLATEWISE_TOKEN_FILE"
ALLOW_ANONYMOUS = "SLATEWISE_ALLOW_ANONYMOUS"
LOOPBACK_ONLY = "SLATEWISE_LOOPBACK_ONLY"
"""The launcher's word that nothing listens beyond this machine."""


def is_loopback(host: str) -> bool:
    """Whether a host name or address can only mean this machine."""
    try:
        return ip_address(unquote(host).strip("[]").removeprefix("::ffff:")).is_loopback
    except ValueError:
        return host == "localhost"


class Access:
    """With a token, its holders may call. Without one, this machine may, unless all are allowed."""

    def __init__(self, environment: Mapping[str, str] = os.environ) -> None:
        self._token = _token(environment)
        self._anonymous = environment.get(ALLOW_ANONYMOUS) == "1"
        self._loopback_only = environment.get(LOOPBACK_ONLY) == "1"
        # Behind HAProxy every caller seems to be on this machine.
        self._sees_peers = environment.get("RAY_SERVE_ENABLE_HA_PROXY") != "1"

    def check(self, headers: Mapping[str, str], peer: str) -> None:
        """Raise `AccessError` unless a call from the address `peer` may be served."""
        if self._token:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            if not (scheme.lower() == "bearer" and compare_digest(given.encode(), self._token)):
                raise AccessError("send the service's token as `Authorization: Bearer TOKEN`")
        elif not self._anonymous:
            if not (self._loopback_only or (self._sees_peers and is_loopback(peer))):
                raise AccessError(
                    f"to serve other machines, set {TOKEN} or {ALLOW_ANONYMOUS}=1 for the replicas"
                )
            # A browser on this machine would relay a call for any site that its user visits.
            if "origin" in headers and not _is_local_page(headers["origin"]):
                raise AccessError(f"pages of other sites may call only a service with a {TOKEN}")


def _token(environment: Mapping[str, str]) -> bytes:
    if not (path := environment.get(TOKEN_FILE)):
        return environment.get(TOKEN, "").strip().encode()
    try:
        token = Path(path).read_text("utf-8-sig", "replace").strip()
    except OSError as error:
        raise ConfigError(f"{TOKEN_FILE}: cannot read {path}: {error.strerror}") from None
    if not (token and token.isascii() and token.isprintable()):
        raise ConfigError(f"{TOKEN_FILE}: {path} should hold one line of ASCII text")
    return token.encode()


def _is_local_page(origin: str) -> bool:
    try:
        return is_loopback(urlsplit(origin).hostname or "")
    except ValueError:
        return False
