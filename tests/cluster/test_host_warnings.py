"""Warnings that need real hosts: a bypassed network, one host, and the libraries on each."""

import shlex
import shutil

import pytest
from harness import ANY_SPEED, PSBENCH
from lab import Lab

TINY = "--data-mb 1 --iters 2"


@pytest.fixture(scope="module")
def whole_lab(tmp_path_factory):
    built = Lab(tmp_path_factory.mktemp("lab"), 2)
    yield built
    built.close()


def kinds(case):
    return [warning["kind"] for warning in case["warnings"]]


def test_a_case_that_took_shared_memory_is_marked_and_does_not_win(lab):
    flags = f"{lab.on(2)} {TINY} --transport tcp,ucx --repetitions 1 --no-ceilings --out -"
    outcome = lab.psbench(f"sweep {flags}")
    tcp, ucx = outcome.cases
    assert "bypassed" in kinds(ucx) and not {"bypassed", "one_host"} & set(kinds(tcp))
    assert "not ranked" in outcome.stderr and "fastest" not in outcome.stderr
    assert "on h1, h2" in " ".join(outcome.stderr.split())


def test_a_host_with_two_names_is_one_host(lab):
    hosts = f"--hosts h1,10.77.0.1 --ssh-command '{lab.ssh}'"
    assert "one_host" in kinds(lab.psbench(f"{hosts} {TINY} --repetitions 1 --out -").case)


def test_ab_shows_that_each_host_loaded_the_candidates_library(lab, tmp_path):
    side = f"{PSBENCH} {lab.on(2)}"
    flags = f"--transport ucx --set ucx.tls=tcp {TINY} --out -"
    tasks = lab.psbench(f"{lab.on(2)} {flags} --repetitions 1").case["tasks"]
    (system,) = {task["libraries"]["libucp.so.0"] for task in tasks}
    shutil.copy(system, tmp_path / "libucp.so.0")
    sides = ["--baseline", side, "--candidate", f"env LD_LIBRARY_PATH={tmp_path} {side}"]
    warnings = lab.psbench(f"ab {shlex.join(sides)} {flags} {ANY_SPEED}").document["warnings"]
    assert (
        f"the library libucp.so.0 differs on h1, h2: '{system}' became '{tmp_path}/libucp.so.0'"
        in warnings
    )
