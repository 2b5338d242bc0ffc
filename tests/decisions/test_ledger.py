"""Logging, feedback and counts, with real files and several ledgers over one folder."""

import time
from contextlib import closing

import pytest

from slatewise import Candidates, ConfigError
from slatewise.contract.errors import InputError, UnavailableError
from slatewise.contract.requests import RecommendRequest
from slatewise.contract.settings.log import LogSettings
from slatewise.decisions import Ledger
from slatewise.decisions import ledger as ledger_module
from slatewise.decisions.files import Folder
from slatewise.decisions.upkeep import compact
from slatewise_tools.log import connect
from tests.support.ledgers import click, counts, decision, rows


def test_a_decision_reads_back_field_for_field(ledgers, state):
    request = RecommendRequest(user_id="007", k=3, seed=0, shown=["z"])
    served = decision(
        ["it's", '"b"\n'], explored=["it's"], request=request, seed=2**63 - 1, arm="x", time=86400.5
    )
    served.items[0].propensity, served.items[1].score = 1 / 3 * 1e-17, 0.1 + 0.2
    served.items[1].propensity = None
    with closing(ledgers()) as ledger:
        ledger.record(served)

    for _ in ("journal", "archive"):
        assert rows(
            state,
            "SELECT position, item_id, score, propensity, explored FROM impressions ORDER BY 1",
        ) == [
            (1, "it's", 1.0, 1 / 3 * 1e-17, True),
            (2, '"b"\n', 0.1 + 0.2, None, False),
        ]
        assert rows(
            state,
            """SELECT slate_id, time::TEXT, user_id, k, shown, arm, seed, set_seed, set_params,
            steps[1].outcome FROM decisions""",
        ) == [
            (
                served.slate_id,
                "1970-01-02 00:00:00.5",
                "007",
                3,
                1,
                "x",
                2**63 - 1,
                True,
                False,
                "ok",
            )
        ]
        compact(Folder(state), LogSettings())


def test_decisions_reach_the_disk_and_other_replicas_unasked(ledgers, state):
    here, there = ledgers(), ledgers()
    here.record(decision(explored=["a"]))

    deadline = time.monotonic() + 20
    while counts(there, "a") != (1, 1, 0) and time.monotonic() < deadline:
        time.sleep(0.02)

    assert counts(there, "a") == (1, 1, 0)
    assert rows(state, "SELECT count(*) FROM decisions") == [(1,)]


def test_a_process_sees_its_own_slates_at_once_and_a_request_sees_one_moment(ledgers):
    ledger = ledgers()
    candidates = ledger.with_counts(Candidates.of([1, 1], ids=["b", "a-much-longer-id"]))
    ledger.record(decision(["a", "b"], explored=["b"]))
    assert candidates["impressions"].tolist() == [1, 0]

    ledger.record(decision(["b"], explored=["b"]))

    assert candidates["explorations"].tolist() == [1, 0]
    assert counts(ledger, "b") == (2, 2, 0)


def test_a_click_counts_once_however_late_and_wherever_it_is_sent_again(ledgers, state):
    here, there = ledgers(), ledgers()
    served, other = decision(), decision()
    here.record(served)
    sent = [here.feedback([click(served), click(served)]), there.feedback([click(served)])]
    assert [future.result() for future in sent] == [2, 1]
    compact(Folder(state), LogSettings())
    later = ledgers()
    later.feedback([click(served), click(other)]).result()
    here.feedback([click(served)]).result()

    for ledger in (here, there, later) * 2:
        ledger.flush()
    assert [counts(ledger, "a") for ledger in (here, there, later)] == [(1, 0, 2)] * 3
    assert rows(state, "SELECT count(*) FROM feedback") == [(2,)]
    assert rows(state, "SELECT item_id, clicked FROM impressions ORDER BY 1") == [
        ("a", True),
        ("b", False),
    ]


def test_an_event_keeps_its_greatest_value_and_only_a_positive_click_is_a_click(ledgers, state):
    ledger, served = ledgers(), decision()
    watched = [click(served, event="watch", value=seconds) for seconds in (5, 90, 30)]

    ledger.feedback([*watched, click(served, value=0)]).result()

    assert rows(state, "SELECT event, value FROM feedback ORDER BY 1") == [
        ("click", 0),
        ("watch", 90),
    ]
    assert counts(ledger, "a") == (0, 0, 0)


def test_counts_of_many_items_survive_checkpoints_and_a_restart(ledgers, state):
    ids = [f"item-{number}" for number in range(5_000)]
    ledger = ledgers()
    for start in (0, 1_000, 2_000):
        ledger.record(decision(ids[start:]))
        ledger.flush()
        if start < 2_000:
            compact(Folder(state), LogSettings())
    ledger.close()

    for reader in (ledger, ledgers()):
        read = reader.with_counts(Candidates.of([1] * 5_000, ids=ids))["impressions"]
        assert read.tolist() == [1] * 1_000 + [2] * 1_000 + [3] * 3_000


def test_with_the_log_off_only_counts_are_stored(ledgers, state):
    with closing(ledgers(enabled=False)) as ledger:
        ledger.record(served := decision())
        ledger.feedback([click(served)]).result()

    assert {path.suffix for path in Folder(state).journals()} == {".counts"}
    assert counts(ledgers(), "a") == (1, 0, 1)


def test_without_a_state_folder_counts_live_in_memory():
    with closing(Ledger(LogSettings(), None)) as ledger:
        ledger.record(served := decision())
        assert ledger.feedback([click(served), click(served)]).result() == 2
        assert counts(ledger, "a") == (1, 0, 1)


def test_a_stalled_disk_costs_bounded_memory_and_is_counted(ledgers, monkeypatch):
    monkeypatch.setattr(ledger_module, "QUEUE_BYTES", 10_000)
    monkeypatch.setattr(ledger_module, "QUEUE_EVENTS", 5)
    ledger, served = ledgers(sample=0), decision()

    def while_the_writer_is_held_up(_):
        for _ in range(100):
            ledger.record(served)
        answers.extend(ledger.feedback([click(served)]) for _ in range(6))

    # A future's callback runs on the writer's thread, unless the future is already done.
    answers = []
    with ledger._stats_lock:
        ledger.feedback([]).add_done_callback(while_the_writer_is_held_up)
    ledger.flush()
    ledger.close()

    stats = ledger.stats()
    assert 0 < stats["decisions_written"] < 30
    assert stats["decisions_written"] + stats["decisions_dropped"] == 100
    assert [type(answer.exception()) for answer in answers] == [type(None)] * 5 + [UnavailableError]


def test_a_closed_ledger_refuses_feedback(ledgers):
    ledger = ledgers()
    ledger.close()
    ledger.flush()

    with pytest.raises(UnavailableError):
        ledger.feedback([click(decision())]).result(0)


def test_a_newer_format_is_refused_by_name(ledgers, state):
    (state / "log").mkdir(parents=True)
    (state / "log" / "format-2").touch()

    for use in (ledgers, lambda: connect(state)):
        with pytest.raises(ConfigError, match="format-2"):
            use()


def test_a_folder_without_a_log_says_so(tmp_path):
    with pytest.raises(InputError, match="holds no decision log"):
        connect(tmp_path)


def test_a_damaged_checkpoint_is_named_and_not_taken_for_zero(ledgers, state):
    with closing(ledgers()) as ledger:
        ledger.record(decision())
    compact(folder := Folder(state), LogSettings())
    folder.checkpoint.write_bytes(folder.checkpoint.read_bytes()[:-8])

    with pytest.raises(ConfigError, match=r"counts\.checkpoint is damaged"):
        ledgers()
