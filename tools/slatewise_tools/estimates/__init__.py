"""Estimates from the log of what another config would have earned."""

from slatewise_tools.estimates.evaluation import Estimate, estimate
from slatewise_tools.estimates.evidence import DeclinedError

__all__ = ["DeclinedError", "Estimate", "estimate"]
