"""Item, user and request features: from the catalogue, from Feast, and from declared defaults."""

from slatewise.features.features import Completed, Features
from slatewise.features.store import Fetched

__all__ = ["Completed", "Features", "Fetched"]
