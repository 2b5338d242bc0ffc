"""`slatewise publish`."""

from pathlib import Path


def command(config: Path) -> None:
    """Check a config and its newest catalogue, and switch the running service to them."""
    from slatewise.contract.settings import Settings
    from slatewise.pipeline import Snapshot, releases

    settings = Settings.load(config)
    with Snapshot(settings) as snapshot:
        print(releases.publish(settings, snapshot.versions))
