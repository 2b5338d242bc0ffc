"""Sweeps each plugin's `diversity`, and finds where it stops being nearly free."""

from slatewise_tools.tuning.results import Results
from slatewise_tools.tuning.run import tune

__all__ = ["Results", "tune"]
