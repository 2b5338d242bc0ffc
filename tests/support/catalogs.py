"""Catalogues for tests."""

import numpy as np
import pytest

from slatewise import Labels
from slatewise.catalog import Catalog
from tests.support.needs import data_set


def contents(root, version=None):
    """A catalogue's items as plain columns, with None for a missing number."""
    catalog = Catalog.open(root, version)
    rows = np.arange(len(catalog))
    found = {"id": [key.decode() for key in catalog.gather("id", rows)]}
    for name in catalog.attributes:
        column = catalog.gather(name, rows)
        if isinstance(column, Labels):
            found[name] = [tuple(column[row]) for row in rows]
        else:
            found[name] = [None if np.isnan(number) else number for number in column]
    return found | {"vector": catalog.vectors(rows).tolist()}


@pytest.fixture(scope="session")
def movielens(tmp_path_factory):
    """The config of ml-latest-small, ingested with no options."""
    from slatewise_tools.ingest import ingest

    data = data_set("ml-latest-small")
    out = tmp_path_factory.mktemp("movielens")
    return ingest(data / "movies.csv", out, data / "ratings.csv").config
