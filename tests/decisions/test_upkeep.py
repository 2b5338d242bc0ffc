"""Archiving, retention, erasure and gathering, while ledgers keep writing."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from threading import Event

import pandas as pd
import pyarrow.parquet as pq
import pytest

from slatewise.contract.errors import InputError
from slatewise.contract.settings.log import LogSettings
from slatewise.decisions import Ledger, archive, upkeep
from slatewise.decisions.files import Folder
from slatewise_tools.log import connect, erase, gather, samples
from tests.support.ledgers import click, counts, decision, rows


def serve(ledger, **fields):
    ledger.record(served := decision(**fields))
    ledger.feedback([click(served)]).result()
    return served


def test_archiving_under_two_busy_writers_loses_and_doubles_nothing(ledgers, state):
    replicas, stop, folder = [ledgers(sample=0.5), ledgers(sample=0.5)], Event(), Folder(state)

    def work(ledger):
        served = 0
        while not stop.is_set():
            serve(ledger)
            ledger.flush()
            served += 1
        return served

    with ThreadPoolExecutor() as pool:
        running = [pool.submit(work, ledger) for ledger in replicas]
        try:
            for _ in range(5):
                upkeep.compact(folder, LogSettings())
                assert rows(state, "SELECT count(*) - count(DISTINCT slate_id) FROM decisions") == [
                    (0,)
                ]
        finally:
            stop.set()
    total = sum(each.result() for each in running)

    assert rows(state, "SELECT count(*) FROM impressions WHERE clicked") == [(total,)]
    assert rows(state, "SELECT count(*) FROM decisions WHERE sampled") == [
        (len([*samples(state)]),)
    ]
    for ledger in replicas:
        ledger.flush()
        assert counts(ledger, "a") == (total, 0, total)
    assert len(folder.archives("decisions")) <= 2  # the second only if midnight passed


def test_a_connection_outlives_the_journals_that_it_read(ledgers, state):
    with closing(ledgers()) as ledger:
        serve(ledger)
        ledger.flush()
        upkeep.compact(Folder(state), LogSettings())
        serve(ledger)

    with connect(state) as db:
        upkeep.compact(Folder(state), LogSettings())
        assert db.sql("SELECT count(*) FROM decisions").fetchall() == [(2,)]


def test_a_service_archives_old_journals_by_itself_into_plain_parquet(ledgers, state):
    with closing(ledgers()) as ledger:
        served = serve(ledger)
    folder = Folder(state)
    for path in folder.journals():
        path.rename(path.with_name(f"1{path.name[10:]}"))

    ledgers()
    deadline = time.monotonic() + 60
    while folder.journals() and time.monotonic() < deadline:
        time.sleep(0.05)

    assert pd.read_parquet(folder.path / "decisions")["slate_id"].tolist() == [served.slate_id]


def test_nothing_expires_until_a_limit_is_set_and_then_the_oldest_goes(ledgers, state, monkeypatch):
    monkeypatch.setattr(archive, "FULL_BYTES", 1)
    ledger, folder = ledgers(sample=0), Folder(state)
    for days in (400, 20, 10, 0):
        ledger.record(decision(user_id=f"{days:03}", time=time.time() - days * 86_400))
        ledger.flush()
        upkeep.compact(folder, LogSettings())

    def kept(**keys):
        upkeep.compact(folder, LogSettings(**keys))
        return [int(age) for (age,) in rows(state, "SELECT user_id FROM decisions ORDER BY time")]

    assert kept() == [400, 20, 10, 0]
    assert kept(keep_days=30) == [20, 10, 0]
    assert kept(max_gb=2.5 * folder.archives("decisions")[0].stat().st_size / 1e9) == [10, 0]


def test_feedback_is_kept_for_as_long_as_its_slates_are(ledgers, state):
    ledger, folder = ledgers(sample=0), Folder(state)
    serve(ledger)
    ledger.record(decision())
    ledger.flush()
    upkeep.compact(folder, LogSettings())
    room = folder.archives("decisions")[0].stat().st_size + 1

    upkeep.compact(folder, LogSettings(max_gb=room / 1e9))
    assert rows(state, "SELECT count(*) FROM impressions WHERE clicked") == [(1,)]
    upkeep.compact(folder, LogSettings(max_gb=1e-9))
    assert not folder.archives("feedback")


def test_erasing_leaves_no_trace_of_a_user_on_disk_and_the_service_goes_on(ledgers, state):
    ledger, folder, gone = ledgers(sample=1), Folder(state), "o'brien"
    theirs = [serve(ledger, user_id=gone)]
    serve(ledger, user_id="kept")
    serve(ledger, user_id=None)
    ledger.flush()
    upkeep.compact(folder, LogSettings())
    theirs.append(serve(ledger, user_id=gone))

    erased = erase(state, [gone])
    serve(ledger, user_id="kept")
    ledger.flush()

    assert erased == {"decisions": 2, "samples": 2, "feedback": 2}
    on_disk = b"".join(
        repr(pq.ParquetFile(path).read().to_pylist()).encode()
        if path.suffix == ".parquet"
        else path.read_bytes()
        for path in state.rglob("*")
        if path.is_file()
    )
    assert b"kept" in on_disk
    assert not [
        word for word in ("brien", *(t.slate_id for t in theirs)) if word.encode() in on_disk
    ]
    assert rows(state, "SELECT count(*) FROM impressions WHERE clicked") == [(3,)]
    assert len([*samples(state)]) == 3


def test_gathering_joins_feedback_to_another_nodes_slates_and_can_be_repeated(tmp_path):
    nodes, into = [tmp_path / "a", tmp_path / "b"], tmp_path / "all"
    with (
        closing(Ledger(LogSettings(sample=1), nodes[0])) as one,
        closing(Ledger(LogSettings(sample=0), nodes[1])) as two,
    ):
        one.record(served := decision())
        one.flush()
        two.feedback([click(served)]).result()
        assert gather(nodes, into) == {"decisions": 1, "samples": 1, "feedback": 1}
        upkeep.compact(Folder(nodes[0]), LogSettings())
        two.record(decision())

    assert gather(nodes, into) == {"decisions": 1, "samples": 0, "feedback": 0}
    assert rows(into, "SELECT count(*), count(*) FILTER (clicked) FROM impressions") == [(4, 1)]
    assert [sample.slate_id for sample in samples(into)] == [served.slate_id]
    with pytest.raises(InputError, match="into itself"):
        gather(nodes, nodes[0])
