"""The report on an experiment, and the statistics behind it."""

from slatewise_tools.experiments.report import Report, report

__all__ = ["Report", "report"]
