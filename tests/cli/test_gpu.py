"""GPU memory, against the double of the CUDA runtime in tests/doubles/cuda."""

import re

import pytest
from harness import (
    BUILD,
    CUDA_DOUBLE,
    assert_killing_fails_the_case,
    assert_verified,
    axis,
    in_force,
    measure,
    psbench,
    require,
)

IPC = "--transport cuda-ipc"
SHAPE = "--strategy push,pull,both --ps 3 --workers 2 --data-mb 2.000004 --iters 3"


@pytest.fixture(autouse=True)
def toolkit():
    require((BUILD / "cuda-double").is_dir(), "there was no CUDA toolkit to build with")


def with_fault(fault):
    return {**CUDA_DOUBLE, "PSBENCH_DOUBLE": fault}


@pytest.mark.parametrize(
    "flags, path",
    [
        (f"{IPC} --set cuda-ipc.mode=kernel", "ipc"),
        (f"{IPC} --set cuda-ipc.mode=copy --dtype float32", "ipc"),
        ("--transport tcp --memory cuda --chunk 100004", "staging"),
        ("--transport shm --memory cuda --chunk 100004", "staging"),
    ],
)
def test_every_workload_verifies_and_records_its_path(flags, path):
    cases = measure(f"{flags} {SHAPE} --op add,assign", env=CUDA_DOUBLE).cases
    assert_verified(cases, 6)
    assert all(in_force(case, "gpu.path") == {path} for case in cases)


def test_libfabric_stages_what_its_provider_cannot_take():
    flags = "--transport libfabric --memory cuda --strategy both --data-mb 2 --iters 2"
    assert in_force(measure(flags, env=CUDA_DOUBLE).case, "gpu.path") == {"staging"}
    refused = measure(f"{flags} --set libfabric.gpu=direct", env=CUDA_DOUBLE, status=4).case
    assert "GPU memory" in refused["reason"]


def test_a_model_verifies_over_several_streams():
    shape = "--model resnet50 --data-mb 0.3 --ps 3 --workers 3 --iters 2 --chunk 4000"
    flags = f"{shape} --strategy both --memory cuda --set tcp.streams=2"
    assert measure(flags, env=CUDA_DOUBLE).case["verified"]


def test_a_soak_outlives_a_server():
    flags = f"soak {IPC} --data-mb 2 --ps 2 --workers 2 --duration 1 --kill ps:0@0.3 --out -"
    case = psbench(flags, env=CUDA_DOUBLE).case
    assert case["verified"] and len(case["soak"]["outages"]) == 1


def test_threads_do_not_open_ipc_handles_at_once():
    shape = "--strategy allreduce,alltoall,both --workers 3 --threads 4 --pin none"
    assert_verified(measure(f"{IPC} {shape} --data-mb 0.1 --iters 1", env=CUDA_DOUBLE).cases, 3)


def test_concurrent_workers_lose_no_update():
    assert measure(f"{IPC} --workers 4 --data-mb 1 --iters 100 --pin none", env=CUDA_DOUBLE).case[
        "verified"
    ]


@pytest.mark.parametrize(
    "work", ["push --op add", "push --op assign", "pull --op add", "pull --op assign"]
)
def test_waits_for_the_stream_do_not_grow_with_pieces_or_tensors(tmp_path, work):
    def waits(shape, iters):
        tally = tmp_path / f"{shape}{iters}"
        flags = f"{IPC} --strategy {work} --data-mb 0.1 {shape} --iters {iters}"
        measure(flags, env={**CUDA_DOUBLE, "PSBENCH_DOUBLE_WAITS": str(tally)})
        return tally.stat().st_size

    shapes = "--chunk whole", "--chunk 1k", "--model resnet50"
    (in_four_operations,) = {waits(shape, 7) - waits(shape, 3) for shape in shapes}
    assert 0 < in_four_operations <= 4 * 3


def test_without_synchronisation_verification_fails():
    cases = measure(
        f"{IPC} {axis('cuda-ipc.mode', 'kernel', 'copy')} {SHAPE}",
        env=with_fault("no-sync"),
        status=1,
    ).cases
    assert all("verification failed" in case["reason"] for case in cases)


def test_the_double_cannot_pass_for_a_gpu():
    outcome = measure(f"{IPC} --data-mb 1", env=CUDA_DOUBLE)
    assert outcome.case["emulated"] == "a test double, not a GPU" and "EMULATED" in outcome.stderr
    assert [task["gpu_pci"] for task in outcome.case["tasks"]] == ["ffff:ff:00.0", "ffff:ff:01.0"]
    assert outcome.case["params"]["memory"] == "cuda" and outcome.case["chunk_bytes"] == 1_000_000


@pytest.mark.parametrize(
    "gpus, uuids", [("", "d0 d1"), ("--gpus 1", "d1 d1"), ("--gpus GPU-d1,0", "d1 d0")]
)
def test_tasks_are_placed_by_uuid_and_sharing_is_recorded(gpus, uuids):
    case = measure(f"{IPC} --data-mb 1 {gpus}", env=CUDA_DOUBLE).case
    assert " ".join(task["in_force"]["gpu.uuid"][4:6] for task in case["tasks"]) == uuids
    assert (
        case["shared_gpu"]
        == (uuids == "d1 d1")
        == any("memory bandwidth" in note for note in case["notes"])
    )


@pytest.mark.parametrize(
    "flags, fault, status, cause",
    [
        (IPC, "no-peer-access", 1, "has no peer access to GPU-"),
        (IPC, "out-of-memory", 1, "the GPU is out of memory"),
        (f"{IPC} --gpus 2", "", 4, "--gpus 2 does not name one GPU"),
        (f"{IPC} --gpus first", "", 2, "--gpus cannot be"),
        (f"{IPC} --memory host", "", 2, "GPU memory only"),
        ("--gpus 0", "", 2, "--memory cuda"),
        ("--transport ucx --memory cuda", "", 4, "no CUDA support"),
        ("--transport ucx --memory cuda --set ucx.mode=rma", "", 4, "UCX 1.16 or later"),
    ],
)
def test_each_obstacle_has_its_message(flags, fault, status, cause):
    assert cause in psbench(f"{flags} --data-mb 8", env=with_fault(fault), status=status).stderr


def test_a_killed_peer_fails_the_case():
    assert_killing_fails_the_case(IPC, "worker:0", env=CUDA_DOUBLE)


@pytest.mark.unsanitized
def test_the_real_module_explains_a_missing_gpu():
    hidden = {"CUDA_VISIBLE_DEVICES": ""}
    reason = "there is no NVIDIA driver|no GPU is visible"
    assert re.search(reason, psbench(IPC, env=hidden, status=4).stderr)
    assert re.search(reason, psbench("--memory cuda", env=hidden, status=4).stderr)
    assert re.search(f"cuda-ipc: cannot run here: ({reason})", psbench("info", env=hidden).stdout)
    every = measure("--transport all --data-mb 1", env=hidden).cases
    assert [c["status"] for c in every if c["params"]["transport"] == "cuda-ipc"] == ["skipped"]


@pytest.mark.unsanitized
@pytest.mark.parametrize(
    "kernel, loads, stores",
    [
        ("Add", 2, 1),
        ("AddAndVerify", 2, 1),
        ("CopyAndVerify", 1, 1),
        ("Fill", 0, 1),
        ("Check", 1, 0),
        ("Sum", 1, 0),
    ],
)
def test_the_ptx_moves_16_bytes_at_a_time(kernel, loads, stores):
    files = list((BUILD / "cuda").glob("*.ptx"))
    assert files
    for ptx in files:
        (body,) = [
            entry
            for entry in ptx.read_text().split(".entry")[1:]
            if f"{len(kernel)}{kernel}E" in entry.split("(")[0]
        ]
        assert len(re.findall(r"ld\.global\S*\.v4\.[ub]32", body)) >= loads
        assert len(re.findall(r"st\.global\S*\.v4\.[ub]32", body)) >= stores
        assert ".local" not in body
