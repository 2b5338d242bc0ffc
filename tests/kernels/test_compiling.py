"""Compiled code is kept from one process to the next, and never outlives its source."""

import os
import subprocess
import sys

import numpy as np
import pytest

import slatewise
from slatewise.kernels import dot, jit

HELPER = "from slatewise.kernels import inner\n\n@inner\ndef step():\n    return {}\n"
KERNEL = """
from helper import step
from slatewise.kernels import jit

@jit
def kernel(number):
    return number + step()

print(kernel(1), "cached" if kernel.stats.cache_hits else "compiled")
"""


def python(*arguments, **variables):
    kept = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    command = [sys.executable, "-B", *arguments]
    return subprocess.run(command, env=kept | variables, capture_output=True, text=True, check=True)


@pytest.fixture
def read_only_kernel(tmp_path):
    """A file stands where the cache would go, since permissions do not stop root."""
    (tmp_path / "__pycache__").touch()
    (tmp_path / "helper.py").write_text(HELPER.format(1))
    (tmp_path / "kernel.py").write_text(KERNEL)
    return tmp_path / "kernel.py"


def test_a_read_only_install_is_cached_until_a_helper_changes(read_only_kernel, tmp_path):
    home = {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path / "cache")}
    assert python(read_only_kernel, **home).stdout == "2 compiled\n"
    assert python(read_only_kernel, **home).stdout == "2 cached\n"
    (tmp_path / "helper.py").write_text(HELPER.format(5))
    assert python(read_only_kernel, **home).stdout == "6 compiled\n"


def test_with_nowhere_to_write_kernels_run_and_say_so(read_only_kernel):
    ran = python(read_only_kernel, HOME=os.devnull, XDG_CACHE_HOME=os.devnull)
    assert ran.stdout == "2 compiled\n"
    assert ran.stderr.count("NUMBA_CACHE_DIR") == 1


def test_a_second_process_compiles_nothing_and_the_import_alone_loads_no_compiler():
    plugins = ["mmr", "dpp", "ssd", "coverage", "calibrated", "dpp_sample"]
    for plugin in plugins:
        slatewise.rerank([0.2, 0.1], np.eye(2), 2, plugin)
    script = f"""
import sys, slatewise
assert not {{"numba", "faiss", "scipy", "ray"}} & set(sys.modules)
from numba.core import event
with event.install_recorder("numba:compile") as compiled:
    for plugin in {plugins}:
        slatewise.rerank([0.2, 0.1], [[1, 2], [3, 4]], 2, plugin)
print([each.data["dispatcher"] for _, each in compiled.buffer])
"""
    assert python("-c", script, **os.environ).stdout == "[]\n"


@jit
def product(left, right, length):
    return dot(left, right, length)


def test_a_dot_product_of_any_length_is_right():
    left, right = np.random.default_rng(0).standard_normal((2, 70), np.float32)
    for length in range(70):
        expected = np.float64(left[:length]) @ right[:length]
        assert product(left, right, length) == pytest.approx(expected, abs=1e-5)
