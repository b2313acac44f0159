"""Links that share threads, and operations in flight."""

import os
import re

import pytest
from harness import (
    BUILD,
    CUDA_DOUBLE,
    ENDLESS,
    WITH_DOUBLES,
    Running,
    assert_verified,
    axis,
    in_force,
    measure,
    psbench,
    require,
)
from released_module import released_example

IN_FLIGHT = "--strategy push,pull --op add,assign --ps 2 --workers 2 --chunk 4000"


def environment_for(transport):
    if "cuda" in transport:
        require((BUILD / "cuda-double").is_dir(), "there was no CUDA toolkit to build with")
        return CUDA_DOUBLE
    return released_example("0.2.0") if transport == "unix" else {}


@pytest.mark.unsanitized
@pytest.mark.parametrize("transport", ["tcp", "shm", "ucx", "cuda-ipc"])
def test_forty_workers_need_few_threads(transport):
    flags = f"--transport {transport} --ps 2 --workers 40"
    env = environment_for(transport)
    assert measure(f"{flags} --data-mb 0.4 --iters 2", env=env).case["verified"]
    with Running(f"{flags} {ENDLESS} --data-mb 0.4", env=env) as run:
        run.pid_of("worker:39")
        run.wait_until_busy(300)
        threads = [len(os.listdir(f"/proc/{pid}/task")) for pid in run.pids()]
    assert len(threads) == 44 and max(threads) <= len(os.sched_getaffinity(0)) + 6


@pytest.mark.unsanitized
@pytest.mark.parametrize("transport", ["tcp", "shm"])
def test_sixty_four_by_sixty_four_verify(transport):
    flags = f"--transport {transport} --ps 64 --workers 64 --data-mb 1 --iters 2"
    assert measure(flags).case["verified"]


@pytest.mark.concurrent
@pytest.mark.parametrize("transport", ["tcp", "shm"])
def test_any_number_of_threads_runs_every_workload(transport):
    shape = "--strategy push,pull,both --sync=off,on --ps 3 --workers 3 --data-mb 0.6 --iters 3"
    cases = measure(f"--transport {transport} {shape} --threads 1,2,64 --wait block").cases
    cases += measure(f"--transport {transport} {shape} --threads 2 --wait spin").cases
    assert_verified(cases, 24)
    for case in cases:
        threads = min(3, int(case["params"]["threads"]))
        assert [len(task["thread_cpus"]) for task in case["tasks"]] == [threads] * 6
        for cost in case["roles"].values():
            assert all(0 <= cost[f"{part}_share"] <= 1 for part in ("moving", "adding", "waiting"))


@pytest.mark.quiet
def test_links_that_share_a_thread_take_turns(tmp_path):
    flags = (
        "--transport shm --workers 1 --ps 2 --strategy pull --threads 1 --data-mb 40 --chunk 1MB"
    )
    psbench(f"{flags} --set shm.streams=1 --repetitions 1 --trace {tmp_path}/t.json")
    trace = (tmp_path / "t.json").read_text()
    adders = re.findall(r'"name":"add","pid":\d+,"tid":(\d+),"ts":([\d.]+)', trace)
    order = [link for link, _ in sorted(adders, key=lambda add: float(add[1]))]
    assert len(order) == 120 and sum(a != b for a, b in zip(order, order[1:])) > 20


@pytest.mark.unsanitized
def test_a_module_of_the_last_release_keeps_a_thread_for_each_link():
    case = measure(
        "--transport unix --ps 5 --data-mb 1 --threads 2", env=released_example("0.2.0")
    ).case
    assert case["verified"] and len(case["tasks"][-1]["thread_cpus"]) == 5
    assert any("--threads has no effect" in note for note in case["notes"])


@pytest.mark.parametrize(
    "transport",
    [
        pytest.param("tcp", marks=pytest.mark.concurrent),
        pytest.param("shm", marks=pytest.mark.concurrent),
        "ucx",
        "ucx --set ucx.tls=tcp --set ucx.mode=rma",
        "tcp --memory cuda",
        "cuda-ipc",
        pytest.param("unix", marks=pytest.mark.unsanitized),
    ],
)
def test_a_thousand_operations_in_flight_verify(transport):
    flags = f"--transport {transport} {IN_FLIGHT} --in-flight 1000 --data-mb 0.010004 --iters 1500"
    cases = measure(flags, env=environment_for(transport)).cases
    assert_verified(cases, 4)
    assert all(in_force(case, "in_flight") == {"1000"} for case in cases)


def test_large_operations_in_flight_verify_and_survive_a_soak():
    flags = "--transport tcp,ucx --strategy push,pull --in-flight 3 --data-mb 20 --threads 1,4"
    assert_verified(measure(flags).cases, 8)
    soak = "soak --in-flight 23 --op assign --data-mb 0.1 --duration 0.6 --kill ps:0@0.2 --out -"
    assert psbench(soak).case["verified"]


def test_latency_runs_from_an_operations_own_start():
    # The pause belongs to each operation. Those behind it have not started yet.
    case = measure("--in-flight 8 --data-mb 4kB --straggler worker:0=5ms --iters 40").case
    assert 5000 <= case["latency_us"]["p50"] < case["repetitions"][0]["seconds"] * 1e6 / 2


@pytest.mark.parametrize("strategy, at", [("push", "ps"), ("pull", "worker")])
def test_a_chunk_that_is_spoiled_in_flight_is_caught(strategy, at):
    # Each offset is in one copy, and so comes up in every fourth round.
    where = f"--set faulty.at={at} --set faulty.offset=4096 --set faulty.round=15"
    faults = axis("faulty.fault", "drop", "repeat", "misplace", "stale", "drop-message")
    shape = f"--strategy {strategy} --op add,assign --in-flight 4 --data-mb 0.02 --iters 40"
    flags = f"--transport faulty {shape} --chunk 4096 {where} {faults}"
    cases = measure(flags, env=WITH_DOUBLES, status=1).cases
    assert len(cases) == 10
    assert all("verification failed in shard 0" in case["reason"] for case in cases)


def test_copies_in_flight_are_bounded_and_counted():
    case = measure("--in-flight 1000 --data-mb 100 --dry-run").case
    assert any("at most 10 operations are in flight" in note for note in case["notes"])
    said = psbench("--in-flight 1000 --data-mb 1 --workers 1024", status=2).stderr
    assert int(re.search(r"needs (\d+) MB", said)[1]) > 1000 * 1024 and "--in-flight" in said


@pytest.mark.parametrize(
    "flags, cause",
    [
        ("--in-flight 2 --strategy both", "drop --in-flight"),
        ("--in-flight 2 --sync", "with --sync"),
        ("--in-flight 0", "--in-flight cannot be '0'"),
        ("--threads 0", "--threads cannot be '0'"),
    ],
)
def test_is_refused_with_the_cause(flags, cause):
    assert cause in psbench(flags, status=2).stderr
