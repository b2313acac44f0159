"""The libfabric transport, on the providers that need no NIC."""

import os
import signal
from pathlib import Path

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

LIBFABRIC = "--transport libfabric"
MODES = axis("libfabric.mode", "send", "write")
EVERY_STRATEGY = "--strategy push,pull,both,allreduce --workers 3 --data-mb 3.000004 --iters 2"


@pytest.mark.parametrize("provider", ["tcp", "shm"])
def test_every_strategy_verifies_and_records_the_provider(provider):
    flags = f"{LIBFABRIC} --set libfabric.provider={provider}"
    cases = measure(f"{flags} {MODES} {EVERY_STRATEGY}").cases
    cases += measure(f"{flags} --op add,assign --size 4k --in-flight 300 --iters 500").cases
    assert_verified(cases, 10)
    (used,) = set.union(*(in_force(case, "libfabric.provider") for case in cases))
    assert used.split(";")[0] == provider
    if version := os.environ.get("PSBENCH_LIBFABRIC_VERSION"):
        assert all(each.startswith(version) for each in in_force(cases[0], "libfabric.version"))


def test_nothing_relies_on_the_order_of_arrival(tmp_path):
    env = {"PSBENCH_MODULE_PATH": str(BUILD / "shuffling"), "PSBENCH_OVERTAKEN": f"{tmp_path}/n"}
    shape = "--strategy both --op add,assign --size 256k --chunk 4k,16k --iters 5"
    flags = f"{LIBFABRIC} --set libfabric.provider=tcp {MODES} {shape}"
    assert_verified(measure(flags, env=env).cases, 8)
    assert (tmp_path / "n").stat().st_size > 1000


def test_a_provider_that_is_not_here_is_not_replaced():
    said = psbench(f"{LIBFABRIC} --set libfabric.provider=efa", status=4).stderr
    assert "the provider efa has no" in said and "tcp" in said
    assert "libfabric.device" in psbench(f"{LIBFABRIC} --set libfabric.device=x", status=4).stderr


def test_a_killed_peer_fails_the_case():
    assert_killing_fails_the_case(f"{LIBFABRIC} --set libfabric.provider=tcp", "ps:1", timeout=8)


def test_its_libraries_take_no_signal_and_leave_no_shared_memory():
    with Running(f"{LIBFABRIC} --set libfabric.provider=shm {ENDLESS}") as run:
        run.wait_until_busy(200)
        pids = run.pids()
        assert not [file for pid in pids for file in Path("/dev/shm").glob(f"{pid}:*")]
        run.process.send_signal(signal.SIGINT)
        assert run.finish().status == 130
