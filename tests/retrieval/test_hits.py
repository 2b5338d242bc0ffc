"""The compiled pieces of a search, against NumPy."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from slatewise.contract.columns import frozen
from slatewise.retrieval.hits import above, unpacked
from slatewise.retrieval.search import free

ONE = frozen(np.ones(1, np.float32))


@given(st.lists(st.floats(width=32, allow_nan=False, allow_infinity=False) | st.just(-0.0)))
def test_hits_sort_by_falling_score_and_then_by_row_and_keep_their_scores(scores):
    hits = above(-np.inf, np.arange(len(scores)), np.array(scores, np.float32), True, ONE)
    rows, found = unpacked(np.sort(hits), 1.0)
    assert rows.tolist() == sorted(range(len(scores)), key=lambda row: (-scores[row], row))
    assert found.tolist() == sorted(scores, reverse=True)


@given(st.lists(st.integers(0, 60)), st.lists(st.integers(-1, 60) | st.integers(0, 2**31)))
def test_taken_rows_are_removed_and_the_order_is_kept(rows, taken):
    kept = free(np.array(rows, np.int64), np.array(taken, np.int64))
    assert kept.tolist() == [row for row in rows if row not in taken]
