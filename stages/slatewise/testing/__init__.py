"""Checks a plugin against the contract and its budget, run as the service would run it.

    class TestFreshness(slatewise.testing.ContractTests):
        plugin = "freshness"

Nothing here imports pytest: a failed check raises `AssertionError`.
"""

from slatewise.testing.contract import ContractTests
from slatewise.testing.trial import Timing, Trial

__all__ = ["ContractTests", "Timing", "Trial"]
