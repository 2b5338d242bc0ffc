"""Marks a state folder as simulated, so that whatever is computed from its log says so."""

from pathlib import Path

_NAME = "SIMULATED"
NOTICE = "SIMULATED: these figures describe a model of users, not people."


def mark(state: Path) -> None:
    """Create the state folder of a simulation."""
    state.mkdir()
    (state / _NAME).write_text(NOTICE + "\n")


def caveats(state: Path) -> list[str]:
    """The notice, if the log in `state` is simulated."""
    return [NOTICE] if (state / _NAME).exists() else []
