"""Schedules run, verified, on real transports and under every command."""

import json
import re

import pytest
from harness import (
    BUILD,
    CUDA_DOUBLE,
    assert_fits_schema,
    assert_verified,
    axis,
    measure,
    psbench,
    require,
)
from job_files import DEEPSEEK_V3, EVERY_KIND, LLAMA_70B, write_json
from spoiled import spoil


@pytest.fixture
def every_kind(tmp_path):
    (tmp_path / "every.txt").write_text(EVERY_KIND)
    return f"--replay {tmp_path}/every.txt"


def sent_by_all(case):
    return sum(link["bytes"] for link in case["links"])


@pytest.mark.parametrize(
    "transports", [pytest.param("tcp,shm", marks=pytest.mark.concurrent), "ucx,libfabric"]
)
def test_every_kind_of_operation_runs_on_every_transport(every_kind, transports):
    outcome = measure(f"{every_kind} --transport {transports} --iters 3 --step-time 1s")
    assert_verified(outcome.cases, 2)
    assert_fits_schema(outcome.document)
    for case in outcome.cases:
        listed = sum(row["sent_bytes"] * row["all_ranks"] for row in case["schedule"])
        assert sent_by_all(case) == pytest.approx(listed, abs=30)
        assert case["repetitions"][0]["payload_bytes"] == 3 * sent_by_all(case)
        assert all(row["seconds"] > 0 for row in case["schedule"])
        step = case["step"]
        assert step["seconds"] - step["communication_seconds"] >= step["compute_seconds"] > 0.0009
        assert step["seconds"] <= case["repetitions"][0]["seconds"] / 3
        assert step["share_of_real"] == step["communication_seconds"]
    assert "not NCCL's" in " ".join(outcome.stderr.split())


@pytest.mark.concurrent
def test_streams_threads_and_small_chunks_share_the_operations(tmp_path):
    text = re.sub(r"^(\w\S+) (\d{5})", r"\1 \g<2>00", EVERY_KIND, flags=re.M)
    (tmp_path / "large.txt").write_text(text)
    flags = f"--replay {tmp_path}/large.txt --iters 2 --chunk auto,1000 --threads 1,5"
    assert_verified(measure(f"{flags} {axis('tcp.streams', 3)}").cases, 4)


def test_it_runs_in_gpu_memory(every_kind):
    flags = f"{every_kind} --transport tcp,cuda-ipc --memory cuda --iters 2"
    require((BUILD / "cuda-double").is_dir(), "there was no CUDA toolkit to build with")
    assert_verified(measure(flags, env=CUDA_DOUBLE).cases, 2)


def test_a_damaged_word_in_any_operation_is_named(every_kind):
    marked = re.findall(r"^(\S+).*# (\d+)$", EVERY_KIND, re.M)
    sizes = axis("spoiling.size", *(size for _, size in marked))
    flags = f"{every_kind} --iters 3 --set spoiling.round=2"
    (healthy,) = spoil("tcp", flags, ["none"], status=0)
    assert healthy["verified"] and any("copies each one" in note for note in healthy["notes"])
    cases = spoil("tcp", f"{flags} {sizes}", ["word"])
    assert len(cases) == len(marked) == 12
    for number, ((name, _), case) in enumerate(zip(marked, cases), 1):
        named = rf"operation {number} of rank \d \({name}" if name != "send" else r"\(recv"
        assert case["corrupt"] and re.search(f"verification failed.*{named}", case["reason"])


def test_a_scaled_training_step_fits_a_small_host(tmp_path):
    model = write_json(tmp_path / "config.json", LLAMA_70B)
    flags = f"--strategy train --model {model} --parallelism tp2-pp2-dp2 --scale 1e-5 --iters 1"
    outcome = measure(f"{flags} --job-ranks-per-host 1,4 --step-time 9s")
    whole, cut = outcome.cases
    assert_verified([whole, cut], 2)
    # Small messages may fit a cache, so their time sets no bound for the full size.
    said = " ".join(outcome.stderr.split())
    assert "At the same rates" in said and "That would be" in said and "at most" not in said
    assert whole["memory_needed_bytes"] < 200e6
    across = [
        link for link in whole["links"] if (link["from"] < "worker:4") != (link["to"] < "worker:4")
    ]
    assert [(link["from"], link["bytes"]) for link in cut["links"]] == [
        (link["from"], link["bytes"]) for link in across
    ]


def test_a_hot_rank_receives_most_in_the_dispatch(tmp_path):
    model = write_json(tmp_path / "config.json", DEEPSEEK_V3)
    case = measure(f"--strategy moe --model {model} --workers 3 --tokens 64 --skew hot:1e6").case
    bytes_of = {(link["from"][-1], link["to"][-1]): link["bytes"] for link in case["links"]}
    assert case["verified"] and bytes_of["1", "0"] == pytest.approx(64 * 7392, 0.001)
    assert bytes_of["0", "1"] == pytest.approx(64 * 14336, 0.001)
    assert bytes_of.get(("1", "2"), 0) < 1000


def test_a_straggler_is_the_slowest_rank_and_no_communication(every_kind):
    step = measure(f"{every_kind} --straggler worker:1=1s --iters 1").case["step"]
    assert step["slowest_rank"] == "worker:1"
    assert step["seconds"] - step["communication_seconds"] > 0.5


@pytest.mark.parametrize("late", ["", "--straggler worker:1=100ms", "--straggler worker:0=100ms"])
def test_waits_for_another_ranks_delays_are_no_communication(tmp_path, late):
    text = "ranks 2\non 0\ncompute 300ms\non all\nallreduce 1M\n"
    text += "on 0\ncompute 200ms\nsend 1M to=1\non 1\nrecv 1M from=0\n"
    (tmp_path / "s.txt").write_text(text)
    case = measure(f"--replay {tmp_path}/s.txt --iters 1 {late}").case
    step, (allreduce, _) = case["step"], case["schedule"]
    delays = 0.6 if "worker:0" in late else 0.5
    assert step["seconds"] - step["communication_seconds"] >= delays
    assert step["communication_seconds"] > 0
    # A stall that lengthens an operation lengthens the step too.
    assert (
        0 < allreduce["seconds"] + step["waiting_seconds"] <= 2 * (step["seconds"] - delays) + 0.05
    )


def test_a_trace_of_requests_sets_each_time_and_size(tmp_path):
    lengths = {5000: 16, 5100: 160, 5050: 32, 5300: 48}
    lines = [
        json.dumps({"timestamp": at, "input_length": n, "hash_ids": [0]})
        for at, n in lengths.items()
    ]
    (tmp_path / "r.jsonl").write_text("\r\n".join(lines))
    flags = f"run --strategy kv --model llama3-8b --requests {tmp_path}/r.jsonl --repetitions 1"
    for more, tokens, requests in [
        ("", 256, 4),
        ("--iters 6", 304, 6),
        ("--duration 0.47", 304, 6),
    ]:
        outcome = psbench(f"{flags} {more} --out -")
        (launch,) = outcome.case["repetitions"]
        assert outcome.case["verified"] and outcome.case["params"]["iters"] == requests
        assert launch["wire_bytes"] == tokens * 131_072 == pytest.approx(launch["payload_bytes"])
        assert launch["seconds"] >= 0.3
        assert outcome.case["schedule"][0]["bytes"] == pytest.approx(tokens * 131_072 / requests)
        assert outcome.case["operation_bytes"] == 64 * 131_072
    assert "A request's transfer time, from when it was due" in outcome.stderr
    assert_fits_schema(outcome.document)


def test_requests_arrive_at_a_rate():
    flags = (
        "--strategy kv --model llama3-8b --parallelism tp2 --tokens 16 --rate 100 --min-time 0.2"
    )
    case = measure(flags).case
    assert case["verified"] and case["repetitions"][0]["wire_bytes"] == 20 * sent_by_all(case)
    assert case["latency_us"]["p99"] > 0 and case["operation_bytes"] == 16 * 131_072


def test_other_commands_need_nothing_of_their_own(every_kind, tmp_path):
    soaked = psbench(f"soak {every_kind} --duration 0.4 --interval 0.2 --out -").case
    assert soaked["verified"] and soaked["step"]["communication_seconds"] > 0
    timed = psbench(f"run {every_kind} --duration 0.2 --out {tmp_path}/r.json")
    assert "A step's communication takes" in timed.stdout
    assert ">alltoallv</td>" in psbench(f"report {tmp_path}/r.json --format html").stdout
    for form in "csv", "prometheus":
        assert (
            "communication_seconds" in psbench(f"report {tmp_path}/r.json --format {form}").stdout
        )
    beside = measure(f"--size 4k --min-time 0.1 --background '{every_kind}'").case
    assert beside["background"]["verified"] and beside["background"]["mb_per_s"] > 0
    psbench(f"run {every_kind} --iters 3 --repetitions 1 --trace {tmp_path}/t.json")
    names = {
        event["name"] for event in json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    }
    assert {"send", "receive", "add"} <= names


def test_a_changed_schedule_is_noticed(every_kind, tmp_path):
    flags = f"sweep {every_kind} --iters 1 --repetitions 3"
    psbench(f"{flags} --out {tmp_path}/a.json")
    (tmp_path / "every.txt").write_text(EVERY_KIND.replace("root=1", "root=0"))
    resumed = psbench(f"{flags} --out {tmp_path}/a.json --resume", status=2)
    assert "the job's schedule has changed" in resumed.stderr
    psbench(f"{flags} --out {tmp_path}/b.json")
    compared = psbench(f"compare {tmp_path}/a.json {tmp_path}/b.json", status=(0, 3))
    assert "checksum of the schedule" in " ".join((compared.stdout + compared.stderr).split())
