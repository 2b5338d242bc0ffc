import time

import pytest
from slatewise_freshness import Freshness

from slatewise import Candidates, Context
from slatewise.testing import ContractTests

DAY = 86_400


class TestContract(ContractTests):
    plugin = "freshness"
    attributes = {"added": [time.time() - days * DAY for days in (0, 3, 400)]}  # noqa: RUF012


def test_the_bonus_halves_with_each_half_life():
    added = [100 * DAY, 93 * DAY, 86 * DAY, None, 101 * DAY]
    candidates = Candidates.of([0, 0, 0, 10, 0], attributes={"added": added})
    answer = Freshness().rerank(candidates, Context(k=2, features={"now": 100 * DAY}))
    assert answer.values == pytest.approx([3, 1.5, 0.75, 10, 3])
