"""Shows how far a long task has come, on standard error."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from rich.console import Console
from rich.progress import track

type Track = Callable[[Sequence[Any], str], Iterable[Any]]
"""Yields the items of a task, and may show its progress under the given words."""


def tracked(items: Sequence[Any], task: str) -> Iterable[Any]:
    """A bar on a terminal; elsewhere, a line as each task ends."""
    return track(items, f"{task:<36}", console=Console(stderr=True))


def untracked(items: Sequence[Any], task: str) -> Iterable[Any]:
    """Shows nothing."""
    return items
