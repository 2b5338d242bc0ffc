"""Runs the contract's tests without pytest."""

from collections.abc import Callable
from functools import partial

from slatewise.testing import ContractTests, Trial


def check(trial: Trial, size: tuple[int, int, int], say: Callable[[str], None]) -> bool:
    """Say how each test went, and return whether all passed. `size` is that of the timed calls."""
    tests = ContractTests()
    tests.trial = trial
    checks = {
        name.removeprefix("test_").replace("_", " "): getattr(tests, name)
        for name in vars(ContractTests)
        if name.startswith("test_")
    }
    checks["the budget"] = partial(_timed, trial, size)
    passed = True
    for name, run in checks.items():
        try:
            say(f"ok    {name}{run() or ''}")
        except AssertionError as error:
            say(f"FAIL  {name}: {error}")
            passed = False
    return passed


def _timed(trial: Trial, size: tuple[int, int, int]) -> str:
    timing = trial.measure(*size)
    text = "{} for {} candidates × {} dimensions, k = {}".format(timing, *size)
    if not timing.within_budget:
        raise AssertionError(text)
    return f": {text}"
