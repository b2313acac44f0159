"""sendrecv, traffic matrices and groups of ranks, and the links that every case reports."""

import json
import re

import pytest
from harness import (
    ANY_SPEED,
    BUILD,
    CUDA_DOUBLE,
    PSBENCH,
    assert_fits_schema,
    assert_verified,
    measure,
    psbench,
    require,
)

# Rank 3 neither sends nor receives, and the diagonal is not sent.
MATRIX = "9M 300K 4 0\n64K 0 0 0\n1M 20K 0 0\n0 0 0 0\n"
SENT = {(0, 1): 307200, (0, 2): 4, (1, 0): 65536, (2, 0): 1 << 20, (2, 1): 20480}


@pytest.fixture
def matrix(tmp_path):
    (tmp_path / "m.txt").write_text(MATRIX)
    return tmp_path / "m.txt"


def bytes_by_ranks(case):
    def rank(task):
        return int(task.removeprefix("worker:"))

    return {(rank(link["from"]), rank(link["to"])): link["bytes"] for link in case["links"]}


@pytest.mark.parametrize("transport", ["tcp", "shm", "ucx", "libfabric", "cuda-ipc"])
def test_each_kind_moves_its_bytes_on_every_transport(transport, matrix):
    on_gpu = transport == "cuda-ipc"
    require(not on_gpu or (BUILD / "cuda-double").is_dir(), "there was no CUDA toolkit")

    def links(flags):
        done = measure(f"--transport {transport} --iters 3 {flags}", env=on_gpu and CUDA_DOUBLE)
        assert_verified(done.cases, 1)
        assert_fits_schema(done.document)
        return bytes_by_ranks(done.case)

    ring = dict.fromkeys([(0, 1), (1, 2), (2, 0)], 1 << 20)
    assert links("--strategy sendrecv --workers 3 --size 1M") == ring
    assert links(f"--matrix {matrix}") == SENT
    rails = dict.fromkeys([(0, 2), (2, 0), (1, 3), (3, 1)], 1 << 20)
    assert links("--strategy allreduce --size 1M --group-size 2 --group-stride 2") == rails


def test_the_figures_follow_nccl_tests(matrix):
    def one_operation(flags):
        case = measure(f"--transport shm {flags}").case
        (repetition,) = case["repetitions"]
        seconds = repetition["seconds"] / case["params"]["iters"]
        assert case["steps_per_s"] == pytest.approx(1 / seconds, rel=1e-9)
        rates = case["mb_per_s"]["median"], case["algbw_mb_per_s"], case["busbw_mb_per_s"]
        return pytest.approx([rate * 1e6 * seconds for rate in rates], rel=1e-9)

    assert one_operation("--strategy sendrecv --size 1MB") == [2e6, 1e6, 1e6]
    groups = "--strategy allreduce --size 1MB --workers 6 --group-size 3"
    assert one_operation(groups) == [6e6, 1e6, 4e6 / 3]
    total = sum(SENT.values())
    assert one_operation(f"--matrix {matrix}") == [total, total / 4, SENT[1, 0] + SENT[2, 0]]


def test_links_add_up_to_the_wire_bytes_of_every_strategy():
    strategies = "push,pull,both,allreduce,reduce-scatter,allgather,broadcast,alltoall,sendrecv"
    for case in measure(f"--strategy {strategies} --ps 2 --workers 3 --size 1M --iters 2").cases:
        (repetition,) = case["repetitions"]
        assert 2 * sum(link["bytes"] for link in case["links"]) == repetition["wire_bytes"]
        assert all(link["mb_per_s"] > 0 for link in case["links"])
        if case["params"]["strategy"] == "push":
            by_tasks = {(link["from"], link["to"]): link["mb_per_s"] for link in case["links"]}
            assert by_tasks["worker:2", "ps:1"] == pytest.approx(case["link_mb_per_s"][2][1])


@pytest.mark.parametrize("strategy", ["push", "pull"])
def test_a_link_is_timed_until_its_last_operation_in_flight_has_ended(strategy):
    case = measure(f"--strategy {strategy} --in-flight 16 --iters 5 --size 4k").case
    rates = case["links"][0]["mb_per_s"], case["link_mb_per_s"][0][0]
    assert rates == pytest.approx([case["mb_per_s"]["median"]] * 2, rel=1e-9)


def test_a_matrix_implies_its_strategy_and_can_be_scaled_and_repeated(matrix):
    def planned(flags):
        cases = measure(f"--matrix {matrix} --dry-run {flags}").cases
        return [(case["params"]["strategy"], case["params"]["workers"]) for case in cases]

    assert planned("") == planned("--strategy alltoall") == [("alltoallv", 4)]
    assert planned("--strategy alltoall,alltoallv") == [("alltoall", 2), ("alltoallv", 4)]
    scaled = measure(f"--matrix {matrix} --size {sum(SENT.values()) // 2} --transport shm").case
    assert bytes_by_ranks(scaled) == pytest.approx({k: 2 * v for k, v in SENT.items()}, rel=1e-4)
    twice = measure(f"--matrix {matrix} --group-size 4 --workers 8 --transport shm").case
    assert bytes_by_ranks(twice) == {(a + n, b + n): SENT[a, b] for a, b in SENT for n in (0, 4)}


def test_every_command_takes_them(matrix, tmp_path):
    out = tmp_path / "r.json"
    for flags in f"--matrix {matrix}", "--strategy sendrecv --size 64k --group-stride 2":
        flags += " --transport shm"
        psbench(f"soak {flags} --duration 0.3s --interval 0.1s --out {out}")
        (case,) = json.loads(out.read_text())["cases"]
        assert case["verified"] and all(link["mb_per_s"] > 0 for link in case["links"])
        assert len(case["links"]) >= 4
        psbench(f"{flags} --iters 3 --repetitions 1 --trace {tmp_path}/t.json --out {out}")
        assert "Avg bus bandwidth" in psbench(f"report {out} --format nccl").stdout
        psbench(f"compare {out} {out}")
        psbench(f"tune {flags} --chunk 64k,1M --budget 1s")
        psbench(f"ab --baseline {PSBENCH} --candidate {PSBENCH} {ANY_SPEED} {flags} --iters 3")


def test_a_soak_gives_each_interval_the_busbw_of_its_own_ranks():
    flags = "--strategy allreduce --workers 4 --group-size 2 --size 4k --transport shm"
    joins = "--duration 0.6s --interval 0.1s --join worker:2@0.3s,worker:3@0.3s"
    outcome = psbench(f"soak {flags} {joins} --out -")
    assert_fits_schema(outcome.document)
    intervals = outcome.case["soak"]["intervals"]
    assert intervals[-1]["workers"] == 4 and all(each["workers"] != 3 for each in intervals)
    shown = re.findall(r"^ *[\d.]+ s +busbw ([\d.]+) (k?)", outcome.stderr, re.M)
    assert len(shown) == len(intervals)
    for each, (rate, kilo) in zip(intervals, shown):
        assert each["busbw_mb_per_s"] == pytest.approx(each["mb_per_s"] / each["workers"])
        assert float(rate) / (1e3 if kilo else 1) == pytest.approx(each["busbw_mb_per_s"], rel=0.01)


def test_an_edited_matrix_is_not_taken_for_the_old_one(tmp_path):
    matrix, history = tmp_path / "0.5MB.txt", tmp_path / "history"
    history.mkdir()

    def sweep(table, name, more="", status=0):
        matrix.write_text(table)
        flags = f"--matrix {matrix} --iters 3 --repetitions 1 --no-ceilings {more}"
        return psbench(f"sweep {flags} --out {history}/{name}.json", status=status)

    ring, fan = "0 4K 0\n0 0 4K\n4K 0 0\n", "0 6K 6K\n0 0 0\n0 0 0\n"
    sweep(ring, 1)
    sweep(ring.replace("4K", "4096"), 1, "--resume")
    assert "--matrix file has changed" in sweep(fan, 1, "--resume", status=2).stderr
    assert "(busbw)" in psbench(f"trend {history}").stdout
    sweep(fan, 2)
    assert "(busbw)" not in psbench(f"trend {history}").stdout
    files = f"{history}/1.json {history}/2.json"
    comparison = psbench(f"compare {files} --format markdown", status=(0, 3))
    assert "the checksum of --matrix differs" in comparison.stdout
    assert "/0.5MB.txt" in comparison.stdout


@pytest.mark.parametrize(
    "flags, cause",
    [
        ("--strategy alltoallv", "add --matrix FILE"),
        ("--matrix {0} --workers 3", "the matrix has 4 ranks, not 3"),
        ("--matrix {0} --strategy allreduce", "has no effect on other traffic"),
        ("--matrix {0} --model resnet50", "has no effect with --matrix"),
        ("--matrix {0}.absent", "No such file"),
        ("--matrix {0} --out {0}", "m.txt"),
        ("--group-size 2", "has no effect with servers"),
        ("--strategy allreduce --group-size 1", "a group needs two ranks"),
        ("--strategy allgather --workers 6 --group-size 4", "a multiple of 4"),
        ("--strategy allgather --workers 6 --group-size 2 --group-stride 2", "a multiple of 4"),
        ("--strategy sendrecv --workers 3 --group-stride 3", "a multiple of 6"),
        (
            "soak --strategy sendrecv --workers 6 --group-size 2 --join worker:4@1s,worker:5@2s",
            "before worker:5 joins, 5 ranks",
        ),
        ("soak --matrix {0} --join worker:3@1s", "joins, the matrix has 4 ranks, not 3; change"),
        ("--strategy allreduce --group-size 64 --group-stride 64", "more than 1024 ranks"),
        ("--bidir", "--strategy sendrecv"),
    ],
)
def test_what_cannot_run_is_refused(flags, cause, matrix):
    assert cause in psbench(flags.format(matrix), status=2).stderr
    assert matrix.read_text() == MATRIX


def test_a_bad_matrix_gets_its_file_line_and_column(matrix):
    matrix.write_text("0 1M\r\n\r\n2M 1O\r\n", encoding="utf-16")
    message = psbench(f"--matrix {matrix}", status=2).stderr
    assert "m.txt" in message and "line 3, column 2: '1O'" in message
