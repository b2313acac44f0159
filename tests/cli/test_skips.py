"""The list of skipped tests with which scripts/test ends, from the test runners' real output."""

import os
import subprocess
import sys

from harness import BUILD, ROOT


def listed(tmp_path, *command, **variables):
    environment = {key: value for key, value in os.environ.items() if key != "CI"}
    environment.update(PYTEST_ADDOPTS="", **variables)
    log = subprocess.check_output(command, cwd=tmp_path, env=environment, stderr=subprocess.STDOUT)
    (tmp_path / "log").write_bytes(log)
    return subprocess.check_output([ROOT / "scripts/list-skips", tmp_path / "log"], text=True)


def test_pytests_skips_are_counted_by_their_reason(tmp_path):
    (tmp_path / "test_a.py").write_text(
        "import pytest\n"
        "@pytest.mark.parametrize('n', [1, 2])\n"
        "def test_a(n): pytest.skip('needs root: ask')\n"
        "def test_b(): pass\n"
    )
    pytest = [sys.executable, "-m", "pytest", "-q", "-rs"]
    assert listed(tmp_path, *pytest) == "Skipped:\n  test_a.py (2 tests): needs root: ask\n"
    assert listed(tmp_path, *pytest, "-k", "test_b") == "Nothing was skipped.\n"


def test_a_transport_that_cannot_run_is_listed_with_its_reason(tmp_path):
    command = [BUILD / "conformance-tests", "--gtest_brief=1", "--gtest_filter=Gpu*"]
    said = listed(tmp_path, *command, CUDA_VISIBLE_DEVICES="", PSBENCH_MODULE_PATH="")
    assert " tests): " in said and "cuda" in said.lower()
