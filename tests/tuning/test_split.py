import numpy as np
import pytest

from slatewise.catalog import Catalog, Interactions
from slatewise.contract.settings import Settings
from slatewise_tools.ingest import learn_vectors, write_catalog
from slatewise_tools.progress import untracked
from slatewise_tools.tuning.cases import of_users
from slatewise_tools.tuning.split import Split

USERS, ITEMS, EVENTS, EARLY = 30, 60, 1000, 800


def catalogue(folder, future_seed):
    """The first 800 interactions are always the same, and the last 200 follow the seed."""
    past, future = np.random.default_rng(0), np.random.default_rng(future_seed)
    users, items = (
        np.concatenate((past.integers(n, size=EARLY), future.integers(n, size=EVENTS - EARLY)))
        for n in (USERS, ITEMS)
    )
    events = Interactions(users, items, np.ones(EVENTS), np.arange(float(EVENTS)))
    learnt = learn_vectors(events, USERS, ITEMS, 4, regularization=1.0)
    write_catalog(
        folder,
        [f"i{item}" for item in range(ITEMS)],
        learnt.items,
        user_ids=[f"u{user}" for user in range(USERS)],
        user_vectors=learnt.users,
        interactions=events,
        model=learnt.model,
    )
    return Settings.of({"catalog": str(folder)}), events


def inputs(settings, holdout):
    """All that a plugin would be given, and the held-out items, by user."""
    with of_users(settings, "default", USERS, 5, holdout, untracked) as cases:
        given = [
            (c.user, c.candidates.ids, c.candidates.scores.tolist(), c.candidates.vectors.tolist())
            for c in cases.each
        ]
        histories = [case.context.history.ids for case in cases.each]
        return (given, histories), {case.user: case.liked for case in cases.each}


def test_another_future_changes_the_answers_and_none_of_the_inputs(tmp_path):
    (one, events), (other, _) = catalogue(tmp_path / "a", 1), catalogue(tmp_path / "b", 2)
    (given, liked), (other_given, other_liked) = inputs(one, 0.2), inputs(other, 0.2)
    assert len(liked) == USERS
    assert given == other_given
    assert liked != other_liked
    for user in range(USERS):
        before, after = (
            {b"i%d" % item for item in events.items[part][events.users[part] == user]}
            for part in (slice(EARLY), slice(EARLY, None))
        )
        assert liked[f"u{user}"] == after - before  # seen items are never offered
    assert inputs(one, 0)[0] != inputs(other, 0)[0]


def timed(folder, users, times):
    events = Interactions(np.array(users), np.arange(len(users)), np.ones(len(users)), times)
    ids = list(map(str, range(len(users))))
    write_catalog(folder, ids, np.eye(len(ids)), user_ids=["old", "new"], interactions=events)
    return Catalog.open(folder)


def test_a_newcomer_brings_their_earlier_half_and_is_judged_on_the_rest(tmp_path):
    split = Split.of(timed(tmp_path, [0, 0, 0, 0, 1, 1, 1, 1], np.arange(8.0)), 0.72)
    assert [[part.tolist() for part in split.future_of(user)] for user in (0, 1)] == [
        [[], [2, 3]],
        [[4, 5], [6, 7]],
    ]


@pytest.mark.parametrize("time", [np.nan, 5.0])
def test_times_that_give_no_order_give_no_split(tmp_path, time):
    assert Split.of(timed(tmp_path, [0, 0, 1, 1], np.full(4, time)), 0.2) is None
