"""`slatewise rollback`."""

from pathlib import Path


def command(config: Path) -> None:
    """Switch the running service back to the release before. Repeat it to go further back."""
    from slatewise.contract.settings import state_of
    from slatewise.pipeline import Snapshot, releases

    state = state_of(config)
    live, earlier = releases.before(state)
    Snapshot(releases.settings_of(state, earlier.versions.config), earlier.versions).close()
    print(releases.restore(state, live, earlier))
