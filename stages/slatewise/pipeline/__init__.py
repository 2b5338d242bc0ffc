"""The stages joined into one request: retrieve, filter, fetch features, score, re-rank."""

from slatewise.pipeline.pipeline import Pipeline
from slatewise.pipeline.snapshot import Snapshot

__all__ = ["Pipeline", "Snapshot"]
