"""Catalogues for tests."""

import pytest

from tests.support.needs import data_set


@pytest.fixture(scope="session")
def movielens(tmp_path_factory):
    """The config of ml-latest-small, ingested with no options."""
    from slatewise_tools.ingest import ingest

    data = data_set("ml-latest-small")
    out = tmp_path_factory.mktemp("movielens")
    return ingest(data / "movies.csv", out, data / "ratings.csv").config
