"""Which features a store offers."""

from __future__ import annotations

from typing import Literal, NamedTuple, TypeAlias

Kind: TypeAlias = Literal["number", "text", "vector"]


class Schema(NamedTuple):
    """The kind of each feature, by name."""

    items: dict[str, Kind]
    users: dict[str, Kind]
