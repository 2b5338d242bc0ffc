import os
import re
import subprocess
import sys
from importlib.metadata import entry_points

import pytest
from typer.testing import CliRunner

from slatewise.contract.errors import InputError
from slatewise.testing import Trial
from slatewise_tools.commands.plugins import command
from slatewise_tools.kit.checking import check
from tests.support.needs import ROOT
from tests.support.pipelines import letters, scored, step
from tests.support.plugins import declare, on_path, pip_install

_FLAWED = """
import os, time
import slatewise

class Flawed(slatewise.Reranker):
    budget_ms = 1.0
    keeps_rules = True
    calls = 0

    def rerank(self, candidates, context):
        self.calls += 1
        if len(candidates) == 500:
            time.sleep(0.002)
        if context.rules:
            return [0, len(candidates) - 1]
        candidates.scores.max()
        return [self.calls % len(candidates)]
"""


def plugins(*arguments):
    return CliRunner().invoke(command, list(map(str, arguments)), catch_exceptions=False)


def pytest_in(folder):
    # Speed is not asserted here, on a machine that may be loaded.
    run = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-k", "not budget"]
    plain = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return subprocess.run(run, cwd=folder, env=plain, capture_output=True, text=True).stdout


def test_a_new_package_installs_and_passes_its_own_tests(tmp_path):
    plugins("new", "no-copies", "--out", tmp_path / "new")
    with pip_install(tmp_path / "new", tmp_path / "site"):
        assert re.search(r"^11 passed, 1 deselected", pytest_in(tmp_path / "new"), re.M)


def test_the_example_passes_its_own_tests(freshness):
    assert re.search(r"^11 passed, 1 deselected", pytest_in(ROOT / "examples/freshness"), re.M)


def test_the_examples_scores_decide_the_next_step(freshness, pipeline_of):
    pipeline = pipeline_of(step("freshness"), step("mmr", {"diversity": 0}))
    candidates = scored(1.0, 0.8, 0.0, added=[0, 10**9, 10**9])
    decision = pipeline.rerank(candidates=candidates, context={"now": 10**9})
    # 0.8 + 0.3 beats 1.0, and 0.0 + 0.3 does not.
    assert (letters(decision), decision.degraded) == ("BAC", False)


@pytest.mark.parametrize("name", ["Fresh", "../up", "a b", "1st", "mmr", "score", "tools"])
def test_a_name_that_would_not_work_is_refused(name, tmp_path):
    with pytest.raises(InputError, match=re.escape(repr(name))):
        plugins("new", name, "--out", tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_folder_with_files_is_left_alone(tmp_path):
    (tmp_path / "pyproject.toml").write_text("mine")
    with pytest.raises(InputError, match="not empty"):
        plugins("new", "mine", "--out", tmp_path)
    assert (tmp_path / "pyproject.toml").read_text() == "mine"


def test_broken_and_doubly_named_plugins_do_not_hide_the_rest(tmp_path):
    (tmp_path / "flawed.py").write_text(f"print('chatter')\n{_FLAWED}")
    (tmp_path / "dies.py").write_text("import os\nos._exit(9)")
    points = "dot = flawed:Flawed\nlost = nowhere:X\ndies = dies:X"
    declare(tmp_path, "odd", f"[slatewise.rerankers]\n{points}\n[slatewise.scorers]\nlinear = a:b")
    found = [point for point in entry_points(group="slatewise.rerankers") if point.name == "mmr"]
    program = "import sys; from slatewise_tools.cli import main; main()"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(tmp_path))
        listed = subprocess.check_output([sys.executable, "-c", program, "plugins"], text=True)
    assert f"mmr  reranker  slatewise {found[0].dist.version}  budget " in listed
    assert re.search(r"- diversity = [\d.]+ \(tunable\)", listed)
    assert "dot  reranker  odd 1.0  budget 1 ms\n" in listed
    assert "lost  reranker  odd 1.0  BROKEN: cannot be imported: ModuleNotFoundError" in listed
    assert "dies  reranker  odd 1.0  BROKEN: importing it ended Python (9)" in listed
    assert listed.count("CONFLICT: plugin 'linear' is declared by") == 2


def test_the_list_gives_up_on_an_import_that_hangs(unruly):
    listed = plugins("list", "--timeout", 0.1).output
    assert "hangs_on_import  reranker  unruly 1.0  BROKEN: did not import in 0.1 s" in listed


def test_each_flaw_fails_the_check_that_is_meant_to_find_it(tmp_path):
    (tmp_path / "flawed.py").write_text(_FLAWED)
    declare(tmp_path, "flawed", "[slatewise.rerankers]\nflawed = flawed:Flawed")
    with on_path(tmp_path):
        result = plugins("test", "flawed")
    assert result.exit_code == 1
    assert re.findall("^FAIL  ([^:]+)", result.output, re.M) == [
        "no candidates",
        "the same seed gives the same answer",
        "the rules are kept if it says so",
        "the budget",
    ]
    assert float(re.search(r"p50 ([\d.]+) ms, p99 [\d.]+ ms, budget 1 ms", result.output)[1]) >= 2


@pytest.mark.parametrize(
    "name", ["mmr", "dpp", "dpp_sample", "ssd", "coverage", "calibrated", "explore"]
)
def test_the_built_ins_keep_the_contract(name):
    said = []
    with Trial(name) as trial:
        check(trial, (20, 4, 3), said.append)
    assert [line for line in said if line.startswith("FAIL") and "the budget" not in line] == []
