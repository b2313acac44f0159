"""Warnings that need real hosts: a bypassed network, one host, and the libraries on each."""

import os
import re
import shlex
import shutil
import subprocess

import pytest
from harness import ANY_SPEED, PSBENCH
from lab import FRONT, Lab

TINY = "--data-mb 1 --iters 2"


@pytest.fixture(scope="module")
def whole_lab(tmp_path_factory):
    built = Lab(tmp_path_factory.mktemp("lab"), 2)
    yield built
    built.close()


def kinds(case):
    return [warning["kind"] for warning in case["warnings"]]


def test_a_case_that_took_shared_memory_is_marked_and_does_not_win(lab):
    meet, token = f"--meet {FRONT}:20023", {"PSBENCH_TOKEN": os.urandom(16).hex()}
    agents = [
        # Without its own IPC namespace, a host can reach the other's shared memory.
        subprocess.Popen(
            [*(word for word in host.prefix() if word != "-i"), PSBENCH, "agent", *meet.split()],
            env={**os.environ, **token},
        )
        for host in lab.hosts
    ]
    flags = f"{TINY} --transport tcp,ucx --repetitions 1 --no-ceilings --out -"
    outcome = lab.psbench(f"sweep --agents 2 {meet} {flags}", env=token)
    assert [agent.wait(60) for agent in agents] == [0, 0]
    tcp, ucx = outcome.cases
    assert "bypassed" in kinds(ucx) and not {"bypassed", "one_host"} & set(kinds(tcp))
    assert "not ranked" in outcome.stderr and "fastest" not in outcome.stderr
    assert re.search(r"on\s+h[12],\s+h[12]", outcome.stderr)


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
