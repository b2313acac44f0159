"""One fault in a timed round that a later one overwrites fails the case, on every transport."""

import pytest
from harness import BUILD, CUDA_DOUBLE, assert_verified, measure, require
from spoiled import SHAPE, assert_all_caught, assert_caught, spoil


@pytest.mark.parametrize(
    "transport", ["tcp", "shm", "ucx", pytest.param("libfabric", marks=pytest.mark.exhaustive)]
)
def test_in_host_memory(transport, tmp_path):
    assert_all_caught(transport, tmp_path)


def test_in_gpu_memory(tmp_path):
    require((BUILD / "cuda-double").is_dir(), "there was no CUDA toolkit to build with")
    assert_all_caught("cuda-ipc", tmp_path, env=CUDA_DOUBLE)
    flags = f"{SHAPE} --memory cuda --strategy push,allreduce,allgather"
    assert_caught("tcp", flags, 3, env=CUDA_DOUBLE)


def test_a_body_that_never_arrived():
    flags = f"{SHAPE} --strategy push,allreduce,alltoall,broadcast --workers 3"
    assert_caught("tcp", flags, 4, ["body"])


@pytest.mark.parametrize(
    "flags",
    [
        "--op assign",
        "--dtype bfloat16",
        "--strategy allgather",
        "--strategy both --workers 2 --set spoiling.at=dialler",
    ],
)
def test_beyond_the_cache_where_one_pass_moves_and_checks(flags):
    large = f"--size 33M --chunk 1M --iters 3 {flags}"
    assert_verified(spoil("shm", large, ["none"], status=0), 1)
    assert_caught("shm", large, 1)


def test_verify_last_sees_only_the_last_round_and_says_so():
    flags = f"{SHAPE} --op assign --verify last"
    (planned,) = spoil("tcp", f"{flags} --dry-run", ["none"], status=0)
    last = planned["warmup_iters"] + 2
    (case,) = spoil("tcp", f"{flags} --set spoiling.round={last - 1}", ["word"], status=0)
    assert case["verified"] and case["verification"] == "last"
    (case,) = spoil("tcp", f"{flags} --set spoiling.round={last}", ["word"])
    assert "verification failed" in case["reason"]


def test_every_pattern_passes_the_lighter_check():
    strategies = "push,pull,both,allreduce,reduce-scatter,allgather,broadcast,alltoall"
    flags = f"--transport shm --strategy {strategies} --workers 3 --size 100k --chunk 10k"
    assert_verified(measure(f"{flags} --dtype int32,bfloat16 --verify last").cases, 16)


def test_only_a_sweep_over_both_kinds_names_the_verification():
    def names(kinds):
        cases = measure(f"--data-mb 1 --verify {kinds} --dry-run").cases
        return {case["verification"]: case["name"] for case in cases}

    usual = "tcp/push/ps=1/workers=1/1MB"
    assert names("all") == {"all": usual} and names("last") == {"last": usual}
    assert names("all,last") == {"all": usual, "last": f"{usual}/verify=last"}


@pytest.mark.parametrize("transport", ["shm", "tcp", "ucx", "libfabric"])
def test_the_shares_of_a_short_run_are_shares(transport):
    flags = f"--transport {transport} --strategy push,both,allreduce --size 8,8k --iters 1,10,40"
    for case in measure(flags).cases:
        for role in case["repetitions"][0]["roles"].values():
            shares = [
                role[f"{kind}_share"] for kind in ["moving", "adding", "verifying", "waiting"]
            ]
            assert all(0 <= share <= 1 for share in shares) and sum(shares) == pytest.approx(1)


@pytest.mark.parametrize(
    "strategy, times", [("push", 2), ("both", 4), ("allreduce", 2), ("alltoall", 1), ("hybrid", 0)]
)
def test_wire_bytes_leave_out_the_padding_of_odd_bfloat16_tensors(tmp_path, strategy, times):
    (tmp_path / "m.csv").write_text("name,elements,row_elements,touch\nd,1001\nt,1010,101,100%\n")
    flags = f"--model {tmp_path}/m.csv --dtype bfloat16 --workers 2 --iters 3 --strategy {strategy}"
    each_step = times * 2 * (1001 + 1010) if times else 2 * 2 * 1001 + 4 * 2 * 1010
    assert measure(flags).case["repetitions"][0]["wire_bytes"] == 3 * each_step
