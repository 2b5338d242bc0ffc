"""Read, replay, gather and erase from the decision log."""

from slatewise_tools.log.edits import erase, gather
from slatewise_tools.log.reading import Sample, connect, samples

__all__ = ["Sample", "connect", "erase", "gather", "samples"]
