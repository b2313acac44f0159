import os
import platform
import shutil
import signal
import struct
import subprocess
import sys

import pytest
from harness import (
    BUILD,
    ENDLESS,
    Running,
    assert_killing_fails_the_case,
    assert_verified,
    axis,
    in_force,
    in_namespaces,
    measure,
    psbench,
    require,
)

UCX = "--transport ucx"
CROSS_HOST_MODES = ["am", "tag", "rma", "put"]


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
    assert_verified(measure(f"{UCX} {modes} --ps 16 --data-mb 1 --chunk 1kB --iters 1").cases, 5)


def test_the_default_keeps_the_shared_memory_lanes():
    case = measure(f"{UCX} --data-mb 1").case
    assert all("sysv" in used or "posix" in used for used in in_force(case, "ucx.lanes"))
    (version,) = in_force(case, "ucx.version")
    assert version.startswith(os.environ.get("PSBENCH_UCX_VERSION", "1."))


def test_the_users_variables_are_honoured_and_recorded():
    case = measure(f"{UCX} --data-mb 1", env={"UCX_TLS": "tcp"}).case
    assert in_force(case, "ucx.lanes") == {"tcp/lo"} and in_force(case, "UCX_TLS") == {"tcp"}


@pytest.mark.parametrize(
    "quiet", [{}, {"UCX_WARN_UNUSED_ENV_VARS": "n"}, {"UCX_LOG_LEVEL": "error"}]
)
def test_a_variable_that_has_no_effect_is_not_recorded(quiet):
    env = {"UCX_TLZ": "tcp", "UCX_TLS": "tcp", "UCX_RNDV_THRESH": "64k", **quiet}
    outcome = measure(f"{UCX} --data-mb 1 --set ucx.tls=sm", env=env)
    assert [bool(in_force(outcome.case, key)) for key in list(env)[:3]] == [False, False, True]
    assert ("UCX_TLZ" in outcome.stderr) == (not quiet)


DENY_CMA = """
import ctypes, os, sys
rules = bytes.fromhex(sys.argv[1])
class Program(ctypes.Structure):
    _fields_ = [("length", ctypes.c_ushort), ("rules", ctypes.c_char_p)]
prctl = ctypes.CDLL(None).prctl
NO_NEW_PRIVS, SET_SECCOMP, FILTER = 38, 22, 2
assert prctl(NO_NEW_PRIVS, 1, 0, 0, 0) == 0
assert prctl(SET_SECCOMP, FILTER, ctypes.byref(Program(len(rules) // 8, rules)), 0, 0) == 0
os.execv(sys.argv[2], sys.argv[2:])
"""


def without_process_vm_readv():
    """A prefix that does what a container's seccomp profile may."""
    number = {"x86_64": 310, "aarch64": 270}.get(platform.machine())
    require(number, "the system call's number is not known here")
    load_number, if_equal, give = 0x20, 0x15, 0x06
    eperm, allow = 0x50001, 0x7FFF0000
    rules = [
        (load_number, 0, 0, 0),
        (if_equal, 0, 1, number),
        (give, 0, 0, eperm),
        (give, 0, 0, allow),
    ]
    return [sys.executable, "-c", DENY_CMA, b"".join(struct.pack("HBBI", *r) for r in rules).hex()]


@pytest.mark.parametrize("lanes", ["auto", "sm,self", "^tcp"])
def test_cma_is_left_out_where_it_is_denied(lanes):
    flags = f"{UCX} --data-mb 4 --set ucx.tls={lanes}"
    case = measure(flags, prefix=without_process_vm_readv()).case
    assert case["verified"] and not any("cma" in used for used in in_force(case, "ucx.lanes"))
    assert any("process_vm_readv" in note for note in case["notes"])


@pytest.mark.unsanitized  # UCX leaks what a worker that failed had allocated.
@pytest.mark.parametrize("size, shape, status", [("64m", "--ps 6 --workers 6", 1), ("1m", "", 4)])
def test_a_full_dev_shm_is_named(size, shape, status):
    small = in_namespaces("-m", f"mount -t tmpfs -o size={size} none /dev/shm")
    if size == "1m" and os.environ.get("PSBENCH_UCX_VERSION") == "1.22":
        # That version does without so small a /dev/shm, and the lanes must say so.
        case = measure(f"{UCX} --data-mb 1", prefix=small).case
        assert case["verified"] and not any("posix" in each for each in in_force(case, "ucx.lanes"))
        return
    reason = measure(f"{UCX} --data-mb 1 {shape}", prefix=small, status=status).case["reason"]
    assert "/dev/shm" in reason and "MB of it" in reason and "--shm-size" in reason
    assert measure(f"{UCX} --data-mb 1 {shape} --set ucx.tls=^posix", prefix=small).case["verified"]


def test_signals_do_not_depend_on_the_rendezvous_threshold():
    flags = (
        f"{UCX} {axis('ucx.mode', *CROSS_HOST_MODES)} --set ucx.depth=1 --data-mb 0.1 --timeout 5"
    )
    assert_verified(measure(flags, env={"UCX_RNDV_THRESH": "0"}).cases, 4)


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


@pytest.mark.parametrize("lanes", ["sm", "tcp"])
def test_a_threads_links_can_share_a_worker(lanes):
    flags = (
        f"--transport ucx --set ucx.workers=thread --set ucx.tls={lanes} --threads 1 --workers 3"
    )
    shape = "--ps 2 --strategy both,allreduce --data-mb 2.000004 --chunk 100k --iters 3"
    assert_verified(measure(f"{flags} {shape} {axis('ucx.mode', 'am', 'tag', 'rma')}").cases, 6)
    assert_killing_fails_the_case(flags, "ps:1")
