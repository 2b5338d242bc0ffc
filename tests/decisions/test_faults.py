"""What the log keeps when its process is killed or its disk fills."""

import json
import shutil
import signal
import subprocess
import sys
import time

import pytest

from slatewise.contract.settings.log import LogSettings
from slatewise.decisions import archive
from slatewise.decisions.files import Folder
from slatewise.decisions.upkeep import compact
from tests.support.ledgers import click, counts, decision, rows
from tests.support.needs import ROOT, missing

OPEN = """
import json, os, sys, time
from pathlib import Path
from slatewise.contract.settings.log import LogSettings
from slatewise.decisions import Ledger
from tests.support.ledgers import click, decision
state = Path(sys.argv[1])
ledger = Ledger(LogSettings(), state)
"""
SERVE_FOREVER = """
while True:
    ledger.record(served := decision())
    ledger.feedback([click(served)]).result()
    print(served.slate_id, flush=True)
"""
FILL_THE_DISK = """
def serve():
    for _ in range(20):
        ledger.record(served := decision())
    refusal = ledger.feedback([click(served)] * 500).exception()
    ledger.flush()
    return refusal and f"{type(refusal).__name__}: {refusal}"

refusals = [serve()]
with open(state / "ballast", "wb", buffering=0) as ballast:
    ballast.write(bytes(2**21))
    # Leaves a page, so that a write gets part of the way.
    ballast.truncate(ballast.tell() - 4096)
refusals.append(serve())
os.remove(state / "ballast")
refusals.append(serve())
ledger.close()
print(json.dumps([refusals, ledger.stats()]))
"""


def test_acknowledged_feedback_and_older_decisions_survive_sigkill(ledgers, state):
    command = [sys.executable, "-c", OPEN + SERVE_FOREVER, state]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as service:
        acknowledged = [service.stdout.readline().strip()]
        first = time.monotonic()
        while time.monotonic() < first + 1 or not Folder(state).journals("decisions"):
            acknowledged.append(service.stdout.readline().strip())
            assert service.poll() is None
        acknowledged += [service.stdout.readline().strip() for _ in range(2)]
        service.send_signal(signal.SIGKILL)
        acknowledged += service.stdout.read().split()

    assert {id_ for (id_,) in rows(state, "SELECT slate_id FROM feedback")} >= set(acknowledged)
    assert counts(ledgers(), "a")[2] >= len(acknowledged)
    logged = [id_ for (id_,) in rows(state, "SELECT slate_id FROM decisions ORDER BY time")]
    assert logged
    assert logged[: len(acknowledged)] == acknowledged[: len(logged)]


def test_a_program_that_ends_without_closing_loses_nothing(state):
    script = OPEN + "for _ in range(50): ledger.record(decision())"
    subprocess.run([sys.executable, "-c", script, state], cwd=ROOT, check=True)

    assert rows(state, "SELECT count(*) FROM decisions") == [(50,)]


def test_on_a_full_disk_feedback_is_refused_and_drops_are_counted_until_there_is_room(tmp_path):
    namespace = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*namespace, "true"]).returncode:
        missing("a mount namespace")
    (small := tmp_path / "small").mkdir()
    script = 'mount -t tmpfs -o size=1m tmpfs "$1" && "$2" -c "$3" "$1" && cp -r "$1" "$1.copy"'
    arguments = ["sh", "-c", script, "-", small, sys.executable, OPEN + FILL_THE_DISK]

    run = subprocess.run([*namespace, *arguments], cwd=ROOT, capture_output=True, check=True)

    (before, during, after), stats = json.loads(run.stdout)
    assert (before, after) == (None, None)
    assert during.startswith("UnavailableError: cannot store feedback (No space left on device)")
    assert (stats["decisions_written"], stats["decisions_dropped"]) == (40, 20)
    assert (stats["feedback_written"], stats["feedback_refused"]) == (1_000, 500)
    assert run.stderr.count(b"serving goes on") == 1
    copy = small.with_suffix(".copy")
    assert rows(copy, "SELECT count(*), (SELECT count(*) FROM feedback) FROM decisions") == [
        (40, 2)
    ]


@pytest.mark.parametrize("tail", [b"", bytes(4096)])
def test_a_torn_write_costs_only_itself(ledgers, state, tail):
    ledger = ledgers()
    for _ in range(2):
        ledger.record(served := decision())
        ledger.feedback([click(served), click(served, "b")]).result()
        ledger.flush()
    ledger.close()
    for journal in Folder(state).journals():
        journal.write_bytes(
            journal.read_bytes()[: -16 if journal.suffix == ".counts" else -9] + tail + b"\0"
        )

    for _ in ("journal", "archive"):
        assert rows(state, "SELECT count(*), count(*) FILTER (clicked) FROM impressions") == [
            (2, 2)
        ]
        assert counts(ledgers(), "a") == (2, 0, 2)
        compact(Folder(state), LogSettings())


@pytest.mark.parametrize("full_bytes", [1, 2**20])
def test_a_crash_between_archiving_and_deleting_doubles_nothing(
    ledgers, state, monkeypatch, full_bytes
):
    monkeypatch.setattr(archive, "FULL_BYTES", full_bytes)
    ledger, folder = ledgers(), Folder(state)
    ledger.record(decision())
    ledger.flush()
    journals = {path: path.read_bytes() for path in folder.journals()}
    compact(folder, LogSettings())
    for path, content in journals.items():
        path.write_bytes(content)
        (folder.path / f"{path.name}.sealed").touch()
    ledger.record(decision())
    ledger.flush()

    for _ in ("before", "after"):
        assert rows(state, "SELECT count(*) FROM decisions") == [(2,)]
        assert counts(ledgers(), "a") == (2, 0, 0)
        compact(folder, LogSettings())
    assert not folder.journals()
