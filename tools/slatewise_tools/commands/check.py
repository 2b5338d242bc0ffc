"""`slatewise check`."""

from pathlib import Path


def command(config: Path) -> None:
    """Start everything that a config names, without serving, and report what is amiss."""
    from slatewise.contract.settings import Settings
    from slatewise.pipeline import Snapshot
    from slatewise_tools.checking import warnings

    with Snapshot(Settings.load(config)) as snapshot:
        for route in snapshot.routes.values():
            steps = ", ".join(f"{name} {budget:g}" for name, budget in route.budgets.items())
            print(
                f"{route.name}: {steps or 'no steps'}; deadline {route.settings.deadline_ms:g} ms"
            )
            for warning in warnings(route):
                print(f"  warning: {warning}")
    print(f"{config} can be served")
