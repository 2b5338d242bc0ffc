"""Turns files, or arrays and columns, into a catalogue."""

from slatewise_tools.ingest.learning import learn_vectors
from slatewise_tools.ingest.run import Report, ingest
from slatewise_tools.ingest.writing import write_catalog

__all__ = ["Report", "ingest", "learn_vectors", "write_catalog"]
