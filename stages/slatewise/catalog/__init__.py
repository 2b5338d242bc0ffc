"""The catalogue: immutable versions of the items and users, which processes map and share."""

from slatewise.catalog.catalog import Catalog, Interactions, User
from slatewise.catalog.storage import current_version

__all__ = ["Catalog", "Interactions", "User", "current_version"]
