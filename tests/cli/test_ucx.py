import os
import shutil
import signal
import subprocess

import pytest
from harness import (
    BUILD,
    ENDLESS,
    Running,
    assert_killing_fails_the_case,
    assert_verified,
    axis,
    in_force,
    measure,
    psbench,
)

UCX = "--transport ucx"
CROSS_HOST_MODES = ["am", "tag", "rma"]


@pytest.mark.parametrize(
    "lanes, mode",
    [("sm", mode) for mode in CROSS_HOST_MODES + ["mapped"]]
    + [("tcp", mode) for mode in CROSS_HOST_MODES],
)
def test_every_workload_verifies_and_names_its_lanes(lanes, mode):
    outcome = measure(
        f"{UCX} --set ucx.tls={lanes} --set ucx.mode={mode} --strategy push,pull,both "
        "--op add,assign --ps 3 --workers 2 --data-mb 4.000004 --iters 2"
    )
    assert_verified(outcome.cases, 6)
    assert "UCX  " not in outcome.stderr, "UCX logged a complaint"
    for used in in_force(outcome.cases[0], "ucx.lanes"):
        assert ("tcp/lo" in used) == (lanes == "tcp") and used


def test_set_up_does_not_race_with_the_first_chunks():
    modes = axis("ucx.mode", *CROSS_HOST_MODES, "mapped")
    assert_verified(measure(f"{UCX} {modes} --ps 16 --data-mb 1 --chunk 1kB --iters 1").cases, 4)


def test_the_default_keeps_the_shared_memory_lanes():
    case = measure(f"{UCX} --data-mb 1").case
    assert all("sysv" in used or "posix" in used for used in in_force(case, "ucx.lanes"))
    (version,) = in_force(case, "ucx.version")
    assert version.startswith(os.environ.get("PSBENCH_UCX_VERSION", "1."))


def test_the_users_variables_are_honoured_and_recorded():
    case = measure(f"{UCX} --data-mb 1", env={"UCX_TLS": "tcp"}).case
    assert in_force(case, "ucx.lanes") == {"tcp/lo"} and in_force(case, "UCX_TLS") == {"tcp"}


def test_signals_do_not_depend_on_the_rendezvous_threshold():
    flags = (
        f"{UCX} {axis('ucx.mode', *CROSS_HOST_MODES)} --set ucx.depth=1 --data-mb 0.1 --timeout 5"
    )
    assert_verified(measure(flags, env={"UCX_RNDV_THRESH": "0"}).cases, 3)


def test_nothing_falls_back():
    mapped = measure(
        f"{UCX} --data-mb 1 --set ucx.mode=mapped --set ucx.tls=tcp --timeout 10", status=1
    ).case
    assert "needs a shared-memory lane" in mapped["reason"]
    assert "ucx_info" in measure(f"{UCX} --set ucx.tls=nonesuch", status=4).case["reason"]


@pytest.mark.parametrize("lanes", ["sm", "tcp"])
@pytest.mark.parametrize("victim", ["ps:1", "worker:0"])
def test_a_killed_peer_fails_the_case(lanes, victim):
    assert_killing_fails_the_case(f"{UCX} --set ucx.tls={lanes}", victim)


def test_it_listens_on_loopback_only_and_leaves_sighup_alone():
    with Running(f"{UCX} {ENDLESS}") as run:
        run.wait_until_busy()
        assert {host for host, _ in run.listening()} <= {"127.0.0.1", "[::1]"}
        os.kill(run.pid_of("ps:0"), signal.SIGHUP)
        assert "ps:0 was killed by signal 1 " in run.finish().stderr


def test_psbench_itself_needs_no_rdma_library(tmp_path):
    needed = subprocess.check_output(["ldd", BUILD / "psbench"], text=True)
    assert not any(name in needed for name in ("libucp", "libibverbs", "librdmacm", "libcud"))
    alone = shutil.copy(BUILD / "psbench", tmp_path)
    info = psbench("info", program=alone, env={"PSBENCH_MODULE_PATH": ""}).stdout
    assert "tcp: usable" in info
    assert "ucx: cannot run here: its module was not built; install libucx-dev" in info
