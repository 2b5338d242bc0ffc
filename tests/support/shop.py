"""The generated shop of `slatewise demo`."""

import pytest


@pytest.fixture(scope="session")
def shop(tmp_path_factory):
    """The config of the shop. Tests share it: copy its folder before changing anything."""
    from slatewise_tools.demo.shop import write_shop

    return write_shop(tmp_path_factory.mktemp("shop"))
