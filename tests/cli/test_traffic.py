"""The collectives, bfloat16, scattered blocks, batches and the hybrid step."""

import csv
import json
import re
import subprocess

import pytest
from harness import (
    ANY_SPEED,
    BUILD,
    CUDA_DOUBLE,
    PSBENCH,
    WITH_DOUBLES,
    assert_fits_schema,
    assert_verified,
    axis,
    in_namespaces,
    measure,
    psbench,
    require,
)
from released_module import released_example

COLLECTIVES = "--strategy allreduce,reduce-scatter,allgather,broadcast"
EVERY_TYPE = "--dtype int32,float32,bfloat16"
# Odd counts of bfloat16, fewer words than ranks, and rows of one element.
SHAPES = [
    (f"{COLLECTIVES} --algorithm ring,direct --size 6,1000002", 16),
    ("--strategy allreduce --algorithm doubling --size 6,100002", 2),
    ("--strategy alltoall --size 6,1000002", 2),
    ("--strategy push,pull,both --op add,assign --ps 2 --size 1M --block 12k --touch 40", 6),
    ("--strategy both,hybrid --ps 2 --model lm1b --data-mb 4", 2),
]


def verify_every_pattern(flags, shapes=SHAPES, **options):
    for shape, count in shapes:
        outcome = measure(f"{flags} {shape} --workers 3 --dtype bfloat16 --iters 3", **options)
        assert_verified(outcome.cases, count)
    assert_fits_schema(outcome.document)


# One case of each kind, for transports that are slow to start.
FEW_SHAPES = [
    ("--strategy reduce-scatter,broadcast --algorithm ring --size 1000002", 2),
    ("--strategy allreduce --algorithm doubling,direct --size 100002", 2),
    ("--strategy alltoall --size 6", 1),
    ("--strategy hybrid --model lm1b --data-mb 4", 1),
]


@pytest.mark.parametrize("transport", ["tcp", pytest.param("shm", marks=pytest.mark.concurrent)])
def test_every_pattern_verifies(transport):
    verify_every_pattern(f"--transport {transport} --threads 2")


@pytest.mark.parametrize("transport", ["ucx", "libfabric"])
def test_every_pattern_verifies_on_the_modules(transport):
    verify_every_pattern(f"--transport {transport}", FEW_SHAPES)


@pytest.mark.parametrize("transport", ["cuda-ipc", "tcp"])
def test_every_pattern_verifies_in_gpu_memory(transport):
    require((BUILD / "cuda-double").is_dir(), "there was no CUDA toolkit to build with")
    verify_every_pattern(f"--transport {transport} --memory cuda", FEW_SHAPES, env=CUDA_DOUBLE)


@pytest.mark.unsanitized
def test_every_pattern_verifies_on_a_module_of_the_last_release():
    verify_every_pattern("--transport unix", FEW_SHAPES, env=released_example("0.2.0"))
    case = measure(
        "--transport unix --size 64k --chunk 1k --batch 8", env=released_example("0.2.0")
    ).case
    assert any("--batch had no effect" in note for note in case["notes"])


@pytest.mark.parametrize(
    "shape",
    [
        f"{COLLECTIVES} --algorithm ring,direct",
        "--strategy allreduce --algorithm doubling",
        "--strategy alltoall",
        "--strategy push,both --op add,assign --block 1k --touch 30",
        "--strategy pull --op add,assign --block 1k --touch 30 --set faulty.at=worker",
        "--strategy push,pull --set faulty.at=ps --set faulty.at=worker",
        "--strategy hybrid --model {model}",
    ],
)
def test_a_spoiled_word_a_stale_chunk_and_swapped_blocks_fail_the_run(shape, tmp_path):
    model = tmp_path / "model.csv"
    model.write_text("name,elements,row_elements,touch\ndense,6144\nrows,6144,512,50%\n")
    flags = f"--transport faulty {EVERY_TYPE} --workers 3 --chunk 1k --iters 11"
    flags += f" {shape.format(model=model)}" + ("" if "model" in shape else " --size 24k")
    flags += " --set faulty.chunk=first --set faulty.bit=3222"
    # Round 55 is in the middle. What is overwritten is checked whole after the last, which is 60.
    for faults in (
        f"{axis('faulty.fault', 'stale', 'swap')} --set faulty.round=55",
        "--set faulty.fault=flip --set faulty.round=60",
    ):
        for case in measure(f"{flags} {faults}", env=WITH_DOUBLES, status=1).cases:
            harmless = re.search("push.*at=worker|pull.*at=ps", case["name"])
            assert harmless or "verification failed" in case.get("reason", ""), case["name"]


def test_the_last_bit_of_a_bfloat16_counts_after_any_number_of_rounds():
    flags = "--transport faulty --dtype bfloat16 --size 4k --iters 3000 --set faulty.fault=flip"
    flags += f" {axis('faulty.bit', 3200, 3216)} {axis('faulty.round', 77, 78, 'auto')}"
    for case in measure(flags, env=WITH_DOUBLES, status=1).cases:
        assert "at offset 400 (element 200," in case["reason"]


def test_sums_stay_exact_for_any_number_of_iterations():
    flags = "--transport shm --workers 5 --size 4002 --iters 5000 --dtype bfloat16,float32"
    assert_verified(measure(f"{flags} --strategy push,pull,both,allreduce").cases, 8)
    assert_verified(measure(f"{flags} --block 400 --touch 70").cases, 2)
    assert measure("--transport shm --dtype float32 --size 64 --iters 600000").case["verified"]


def test_only_real_and_touched_bytes_count():
    odd = measure("--dtype bfloat16 --size 6 --iters 5").case
    assert odd["params"]["data_mb"] == 6e-6 and odd["repetitions"][0]["payload_bytes"] == 30
    flags = "--size 1M --block 512,8k --touch 25 --iters 4 --strategy pull --op assign"
    small, large = measure(flags).cases
    assert small["blocks"] == {"count": 2048, "touched": 512, "method": "packed"}
    assert large["blocks"] == {"count": 128, "touched": 32, "method": "gathered"}
    for case in small, large:
        (repetition,) = case["repetitions"]
        assert repetition["payload_bytes"] == repetition["wire_bytes"] == 1 << 20
        assert repetition["messages"] == 4 * case["blocks"]["touched"]
        assert case["steps_per_s"] == pytest.approx(4 / repetition["seconds"])


@pytest.mark.parametrize("method", ["auto", "copy", "sendfile", "splice", "zerocopy"])
def test_batches_verify_by_every_way_of_sending(method):
    flags = f"--set tcp.send={method} --size 3000004 --op add,assign --batch 7,1024 --iters 2"
    assert_verified(measure(f"{flags} --block 400,8k --touch 60").cases, 8)
    assert_verified(measure(f"{flags} --chunk 1000").cases, 4)


@pytest.mark.unsanitized
@pytest.mark.parametrize("batch", [1, 64])
def test_a_batch_is_one_system_call(batch, tmp_path):
    flags = f"--size 32k --chunk 256 --batch {batch} --iters 1 --repetitions 1 --out -"
    trace = ["strace", "-f", "-o", tmp_path / "calls", "-e", "trace=sendto,sendmsg", PSBENCH]
    case = json.loads(subprocess.check_output([*trace, *flags.split()]))["cases"][0]
    calls = (tmp_path / "calls").read_text()
    # Each operation's last call waits for no more.
    assert calls.count("MSG_MORE") == (128 // batch - 1) * (case["warmup_iters"] + 1)


@pytest.mark.parametrize(
    "flags, chosen",
    [
        ("--size 8 --workers 4", "doubling"),
        ("--size 8M --workers 4", "direct"),
        ("--size 8M --workers 4 --hosts a,b", "ring"),
        ("--size 8 --algorithm ring", "ring"),
    ],
)
def test_the_result_records_the_algorithm(flags, chosen):
    assert measure(f"--strategy allreduce {flags} --dry-run").case["algorithm"] == chosen


@pytest.mark.concurrent
@pytest.mark.parametrize("flags, links", [("", [1, 1, 2, 1, 1, 1]), ("--chunk 8", [1, 2, 2] * 2)])
def test_a_small_allreduce_takes_one_link_for_each_pair(flags, links):
    flags += " --strategy allreduce --algorithm doubling --transport tcp,shm --size 8,4096,4100"
    for workers, partners in (2, [1, 1]), (5, [3, 2, 2, 2, 1]):
        cases = measure(f"{flags} --workers {workers} --iters 3").cases
        assert_verified(cases, 6)
        for case, each in zip(cases, links):
            assert [task["links"] for task in case["tasks"]] == [each * n for n in partners]


def test_a_small_allreduce_gets_through_the_smallest_buffers():
    tiny = "--set tcp.sndbuf=4KiB --set tcp.rcvbuf=4KiB"
    assert measure(f"--strategy allreduce --size 4k --iters 3 {tiny} --timeout 5").case["verified"]


@pytest.mark.parametrize("shape", ["--chunk 4100,1000004", "--block 4100 --touch 50"])
def test_copies_that_bypass_the_cache_verify_at_any_alignment(shape):
    flags = "--transport shm --set shm.streams=1 --op assign --data-mb 34.000004 --iters 2"
    assert all(case["verified"] for case in measure(f"{flags} {shape}").cases)


@pytest.mark.parametrize("flags", ["--strategy allgather", "--strategy hybrid --model lm1b"])
def test_a_ring_enters_each_host_once(flags):
    tasks = measure(f"{flags} --workers 6 --hosts a,b,c,d --data-mb 9 --dry-run").case["tasks"]
    hosts = [task["host"] for task in tasks if task["role"] == "worker"]
    assert len(set(hosts)) >= 3 and hosts == sorted(hosts)


@pytest.mark.parametrize(
    "flags, cause",
    [
        ("--strategy alltoall --algorithm ring", "has no algorithm 'ring'; use auto, direct"),
        ("--algorithm ring", "without a collective"),
        ("--touch 5", "add --block"),
        ("--block 4k --touch 0", "above 0"),
        ("--block 4k --strategy allreduce", "takes every tensor as dense"),
        ("--block 1M --size 64k", "than blocks"),
        ("--block 16 --workers 3", "use 24 or more"),
        ("--block 4k --in-flight 2", "drop --in-flight"),
        ("--block 4k --dtype bfloat16 --workers 128", "at most 127 workers"),
        ("--strategy allreduce --dtype bfloat16 --workers 257", "at most 256 ranks"),
    ],
)
def test_what_cannot_be_done_is_refused(flags, cause):
    assert cause in psbench(flags, status=2).stderr


def test_the_table_of_nccl_tests(tmp_path):
    out = tmp_path / "r.json"
    flags = (
        "--strategy allgather --workers 4 --size 1M,64k --iters 10 --no-ceilings --repetitions 1"
    )
    psbench(f"sweep {flags} --out {out}")
    lines = psbench(f"report {out} --format nccl").stdout.splitlines()
    assert "not NCCL's" in lines[0] and lines[-2] == "# Out of bounds values : 0 OK"
    rows = [line.split() for line in lines if not line.startswith("#")]
    assert [row[:5] for row in rows] == [
        [str(size), str(size // 16), "int32", "none", "-1"] for size in (1 << 16, 1 << 20)
    ]
    document = json.loads(out.read_text())
    for row, case in zip(rows, reversed(document["cases"])):
        assert float(row[5]) == pytest.approx(1e5 * case["repetitions"][0]["seconds"], abs=0.01)
        assert float(row[7]) == pytest.approx(0.75 * case["algbw_mb_per_s"] / 1000, abs=0.01)
    mean = sum(case["busbw_mb_per_s"] for case in document["cases"]) / 2000
    assert float(lines[-1].removeprefix("# Avg bus bandwidth    : ")) == pytest.approx(mean, 1e-4)

    document["cases"][0].update(status="failed", reason="a\n1 2 3", verified=False, corrupt=True)
    out.write_text(json.dumps(document))
    lines = psbench(f"report {out} --format nccl").stdout.splitlines()
    assert lines[-2].endswith(": 1 FAILED") and sum(not x.startswith("#") for x in lines) == 1
    psbench(f"--size 8 --repetitions 1 --out {out}")
    assert "is for collectives" in psbench(f"report {out} --format nccl", status=2).stderr


def test_a_sweep_ranks_the_ways_to_take_a_step(tmp_path):
    out = tmp_path / "r.json"
    flags = "--strategy both,allreduce,hybrid --sync --model lm1b --data-mb 20"
    said = psbench(f"sweep {flags} --no-ceilings --repetitions 1 --out {out}").stdout
    cases = sorted(json.loads(out.read_text())["cases"], key=lambda case: -case["steps_per_s"])
    rows = said.split("busiest host")[1].splitlines()[1:4]
    assert [re.split("[, ]", row)[0] for row in rows] == [c["params"]["strategy"] for c in cases]
    for case in cases:
        moved = case["busiest_host"]["bytes_in"] * case["params"]["iters"]
        assert moved == case["repetitions"][0]["wire_bytes"]
    assert "takes sparse tensors as dense" in said
    for form in "markdown", "html":
        assert "busiest host" in psbench(f"report {out} --format {form}").stdout


@pytest.mark.parametrize("placement", ["round-robin", "balanced"])
def test_dense_and_sparse_tensors_are_dealt_out_together(placement):
    case = measure(f"--model lm1b --data-mb 4 --ps 6 --placement {placement} --iters 2").case
    assert case["verified"] and [task["role"] for task in case["tasks"]].count("ps") == 6


def test_figures_and_advice_go_by_the_bytes_that_move(tmp_path):
    model = tmp_path / "model.csv"
    model.write_text("name,elements,row_elements,touch\ndense,3000\nrows,100000,100,1%\n")
    case = measure(f"--model {model} --ps 2 --placement round-robin --dry-run").case
    assert case["model"]["imbalance"] == pytest.approx(0.5)

    out = tmp_path / "r.json"
    flags = "--transport shm --block 4k --touch 2,100 --iters 1 --repetitions 1 --no-ceilings"
    psbench(f"sweep {flags} --out {out}")
    said = psbench(f"compare {out} --baseline touch=100% --candidate touch=2% --threshold 99%")
    assert "the MB in an operation differs" in " ".join((said.stdout + said.stderr).split())
    rows = csv.DictReader(psbench(f"report {out} --format csv").stdout.splitlines())
    assert [float(row["operation_mb"]) for row in rows] == [2.56, 128]
    table = psbench(f"report {out} --format original").stdout.split("warning:")[0]
    assert "shm" not in table


@pytest.mark.parametrize(
    "flags",
    ["--strategy hybrid --model lm1b --workers 3", "--strategy alltoall --workers 3 --size 9k"],
)
def test_the_other_commands_take_them(flags, tmp_path):
    flags = f"{flags} --dtype bfloat16" + " --data-mb 4" * ("model" in flags)
    assert psbench(f"soak {flags} --duration 0.5 --join worker:2@0.2 --out -").case["verified"]
    psbench(f"ab --baseline {PSBENCH} --candidate {PSBENCH} {flags} {ANY_SPEED}")
    psbench(f"{flags} --repetitions 1 --trace {tmp_path}/t.json")
    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    moved = [
        sum(e["args"].get("bytes", 0) for e in events if e["name"] == n)
        for n in ("send", "receive")
    ]
    assert moved[0] == moved[1] > 0


@pytest.mark.unsanitized
@pytest.mark.parametrize(
    "shape, multiple",
    [
        ("allreduce --algorithm ring", 4),
        pytest.param("allreduce --algorithm direct", 4, marks=pytest.mark.exhaustive),
        pytest.param("allreduce --algorithm doubling", 4, marks=pytest.mark.exhaustive),
        ("reduce-scatter", 2),
        pytest.param("allgather", 2, marks=pytest.mark.exhaustive),
        ("broadcast", 2),
        pytest.param("alltoall", 2, marks=pytest.mark.exhaustive),
        ("pull --op assign --block 8000 --touch 50", 1.5),
        # Half of the model is all-reduced, and half of the rest is read and pushed.
        ("hybrid --model {model}", 2 + 1.5),
    ],
)
def test_on_a_shaped_link_the_time_is_that_of_the_bytes(shape, multiple, tmp_path):
    model = tmp_path / "model.csv"
    model.write_text("name,elements,row_elements,touch\ndense,60000\nrows,60000,500,50%\n")
    flags = f"--strategy {shape.format(model=model)} --workers 3 --data-mb 0.48"
    # A larger burst would give the timed part a head start, and a short queue would drop packets.
    # At this rate the queue stays full while a task waits for a CPU.
    tbf = "tc qdisc add dev lo root tbf rate 40mbit burst 32kb limit 64mb"
    shaped = in_namespaces("-n", f"ip link set lo up mtu 9000 && {tbf}")
    iters = int(12 // multiple)

    def time_over_that_of_the_bytes():
        (repetition,) = measure(f"{flags} --iters {iters}", prefix=shaped).case["repetitions"]
        assert repetition["wire_bytes"] == iters * multiple * 480_000
        ratio = repetition["seconds"] / (repetition["wire_bytes"] / 5e6)
        assert ratio >= 0.99
        return ratio

    # A plan that leaves the link idle does so in every launch, and a busy machine only in some.
    assert any(time_over_that_of_the_bytes() <= 1.1 for _ in range(5))
