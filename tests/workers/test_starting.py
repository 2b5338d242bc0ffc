import subprocess
import sys

import psutil
import pytest

from slatewise import ConfigError
from slatewise.workers import registry
from tests.support.hosts import hosting
from tests.support.plugins import declare, on_path

pytestmark = pytest.mark.usefixtures("unruly")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (
            {"plugin": "reverze"},
            r"^step.plugin: unknown reranker 'reverze'; did you mean 'reverse'",
        ),
        (
            {"plugin": "from_the_future"},
            r"^step.plugin: .*'from_the_future' \(unruly 1.0\).*contract 2",
        ),
        ({"plugin": "unbudgeted", "isolation": "inline"}, "'unbudgeted'.*must declare `budget_ms`"),
        ({"plugin": "awaiting", "isolation": "inline"}, "'awaiting'.*`async` method"),
        ({"plugin": "fails_on_import", "isolation": "inline"}, "a_module_that_is_missing"),
        ({"params": {"secnds": 1}}, r"^step.params: unknown key 'secnds'; did you mean 'seconds'"),
        ({"params": {"seconds": "x"}, "isolation": "inline"}, r"^step.params.seconds: "),
        (
            {"params": {"in_setup": "raise"}, "isolation": "inline"},
            "^step: .*in set-up: ValueError",
        ),
        ({"params": {"in_setup": "segfault"}}, "^step: plugin 'unruly'.*Segmentation fault"),
        ({"params": {"in_setup": "leak"}, "memory_mb": 256}, r"MemoryError.*memory_mb is 256"),
        ({"plugin": "hangs_on_import", "start_timeout_s": 1}, "^step: .*start_timeout_s"),
        ({"params": {"in_setup": "hold_gil", "seconds": 99}, "start_timeout_s": 1}, "in 1 s"),
    ],
)
def test_a_plugin_that_cannot_be_served_stops_the_start_and_leaves_no_process(keys, message):
    before = set(psutil.Process().children())
    with pytest.raises(ConfigError, match=message):
        hosting(**keys)
    assert set(psutil.Process().children()) <= before


def test_a_fault_of_the_host_itself_stops_the_start_instead_of_hanging_it(monkeypatch):
    monkeypatch.delattr("mmap.mmap")
    with pytest.raises(ConfigError, match="could not start its workers: AttributeError"):
        hosting()


def test_a_name_that_two_packages_declare_is_refused(tmp_path):
    for package in ("one", "other"):
        declare(tmp_path, package, "[slatewise.rerankers]\ntwice = unruly:Reverse\n")
    with on_path(tmp_path), pytest.raises(ConfigError, match="declared by one and other"):
        registry.load("reranker", "twice")


def test_a_class_of_the_wrong_kind_is_refused(tmp_path):
    declare(tmp_path, "muddled", "[slatewise.scorers]\nmuddled = unruly:Reverse\n")
    with on_path(tmp_path), pytest.raises(ConfigError, match=r"subclass of slatewise\.Scorer"):
        registry.load("scorer", "muddled")


def test_a_built_in_runs_inline_on_the_budget_that_the_config_gives():
    with hosting("dot", "scorer", budget_ms=7) as host:
        assert (host.info.isolation, host.info.budget_ms) == ("inline", 7)


def test_another_package_is_isolated_and_never_imported_by_the_service():
    program = (
        "import sys; from tests.support.hosts import call, hosting\n"
        "with hosting('reverse') as host:\n"
        "    print(host.info.isolation, host.info.package, call(host).outcome)\n"
        "print('unruly' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert printed.split() == ["process", "unruly", "ok", "False"]
