"""Runs by the clock, open loops, histograms and background traffic. No test here needs speed."""

import collections
import csv
import io
import json
import os
import re
import signal
import time

import pytest
from harness import (
    ANY_SPEED,
    BUILD,
    CUDA_DOUBLE,
    PSBENCH,
    Running,
    assert_fits_schema,
    assert_verified,
    in_force,
    psbench,
    require,
    wait_for,
)

SWEEP = "sweep --no-ceilings --repetitions 1 --out -"


def samples(repetition):
    return sum(repetition["latency_histogram"]["counts"])


def kinds(case):
    return {warning["kind"] for warning in case["warnings"]}


@pytest.mark.parametrize(
    "flags, count",
    [
        ("--strategy push,pull,both --op add,assign --ps 2 --workers 3 --set tcp.streams=2", 6),
        ("--strategy push,pull,both --dtype float32,bfloat16 --workers 2 --transport shm", 6),
        ("--strategy push,both --workers 2 --verify last --sync=off,on", 4),
        ("--strategy push,pull --workers 2 --in-flight 5 --transport ucx,libfabric", 4),
        ("--strategy push,both --workers 1,2 --block 1k --touch 30", 4),
        pytest.param(
            "--strategy allreduce,reduce-scatter,allgather,broadcast,alltoall --workers 3",
            5,
            marks=pytest.mark.concurrent,
        ),
        ("--strategy allreduce --algorithm doubling,tree --workers 4 --transport ucx", 2),
        ("--strategy sendrecv --workers 4 --group-size 2,4 --in-flight 1,3", 4),
        ("--strategy hybrid --model lm1b --workers 2", 1),
    ],
)
def test_every_pattern_ends_by_the_clock_and_verifies(flags, count):
    cases = psbench(f"{SWEEP} --duration 0.06 --size 400k {flags}").cases
    assert_verified(cases, count)
    for case in cases:
        (launch,) = case["repetitions"]
        assert case["timing"] == "duration" and launch["intervals"]
        assert launch["mb_per_s"] == pytest.approx(
            launch["payload_bytes"] / launch["seconds"] / 1e6
        )
        if case["params"]["strategy"] in ("push", "pull"):
            assert launch["payload_bytes"] == pytest.approx(launch["wire_bytes"], abs=3)


@pytest.mark.parametrize("strategy", ["push", "pull", "both", "sendrecv --in-flight 2"])
def test_a_slow_worker_does_fewer_operations_and_has_a_smaller_share(strategy):
    flags = f"--strategy {strategy} --size 4k --workers 2 --straggler worker:1=50ms --duration 0.3"
    case = psbench(f"{flags} --out -").case
    fast, slow = case["worker_shares"]
    assert case["verified"] and slow < fast and fast + slow == pytest.approx(1)
    assert case["fairness"] == pytest.approx(1 / 2 / (fast**2 + slow**2))
    assert case["worker_mb_per_s"][1] < 0.004096 / 0.05


def test_shares_cover_only_the_time_in_which_all_workers_ran():
    flags = "--size 4k --workers 2 --straggler worker:1=20ms --iters 20 --repetitions 1 --out -"
    outcome = psbench(flags)
    assert outcome.case["worker_shares"][1] < 0.45 and "Jain's index" in outcome.stderr


@pytest.mark.concurrent
@pytest.mark.parametrize("strategy", ["push", "both", "sendrecv"])
def test_the_intervals_add_up_to_the_whole(strategy):
    outcome = psbench(f"--strategy {strategy} --duration 0.4 --interval 0.1 --out -")
    assert_fits_schema(outcome.document)
    (launch,) = outcome.case["repetitions"]
    moved = sum(each["mb_per_s"] * each["seconds"] for each in launch["intervals"]) * 1e6
    # Only a sliver at the end may be left out.
    whole = sum(each["seconds"] for each in launch["intervals"]) >= launch["seconds"]
    assert moved == pytest.approx(launch["payload_bytes"]) or not whole
    assert moved <= launch["payload_bytes"] * 1.000001
    assert outcome.stderr.count("RTT") == len(launch["intervals"]) + 1
    assert outcome.case["auto_size"] and outcome.case["operation_bytes"] > 0


def test_a_chosen_size_keeps_the_name_and_the_rivals(tmp_path):
    said = psbench(f"sweep --transport tcp,shm --duration 0.05 --out {tmp_path}/r.json").stdout
    assert "too few launches to rank" in said
    rows = list(
        csv.DictReader(io.StringIO(psbench(f"report {tmp_path}/r.json --format csv").stdout))
    )
    assert [row["name"] for row in rows] == [
        f"{t}/push/ps=1/workers=1/auto" for t in ("tcp", "shm")
    ]
    assert all(float(row["operation_mb"]) > 0 for row in rows)


def test_a_summary_is_short_and_verbose_has_the_rest():
    flags = "--transport shm --size 1M --iters 3 --repetitions 1"
    brief, full = psbench(flags).stdout, psbench(f"{flags} --verbose").stdout
    assert len(brief.splitlines()) <= 10 and "in force" not in brief
    assert "in force" in full and "peak memory" in full


def test_histograms_merge_into_the_cases_statistics():
    outcome = psbench("--size 64 --iters 400 --repetitions 3 --out -")
    case, merged = outcome.case, collections.Counter()
    for launch in case["repetitions"]:
        assert samples(launch) == 400 and "p999" not in launch["latency_us"]
        merged.update(dict(zip(*launch["latency_histogram"].values())))
    ordered, latency = sorted(merged.elements()), case["latency_us"]
    assert 1e3 * latency["p90"] == pytest.approx(ordered[1079], rel=0.005)
    assert 1e3 * latency["p999"] == pytest.approx(ordered[1198], rel=0.005)
    assert 1e3 * latency["mean"] == pytest.approx(sum(ordered) / 1200, rel=0.005)
    assert 1e3 * latency["min"] == pytest.approx(ordered[0], rel=0.005)
    for key in "p50", "p99":
        assert latency[key] == sorted(r["latency_us"][key] for r in case["repetitions"])[1]
    assert outcome.stdout.count('"counts":[') == 3 and "p99.9 " in outcome.stderr
    assert "p90" not in psbench("--size 64 --iters 9 --repetitions 1 --out -").case["latency_us"]


def test_ab_runs_enough_operations_for_a_far_percentile():
    ab = f"ab --baseline {PSBENCH} --candidate {PSBENCH} {ANY_SPEED} --metric p99.9 --size 64"
    row = psbench(f"{ab} --min-time 0.001 --out -", status=(0, 3)).case
    assert row["baseline"] > 0 and row["candidate"] > 0
    assert "needs 1000 operations" in psbench(f"{ab} --iters 50", status=2).stderr


@pytest.mark.parametrize(
    "flags",
    [
        "--strategy push --ps 2 --workers 2",
        "--strategy pull --transport ucx --arrivals even",
        "--strategy both --workers 2 --sync",
        "--strategy allreduce --workers 3 --transport shm",
        "--strategy push --block 1k --size 64k",
    ],
)
def test_an_open_loop_runs_its_schedule_and_no_faster(flags):
    outcome = psbench(f"{flags} --rate 100 --iters 20 --repetitions 1 --out -")
    assert_fits_schema(outcome.document)
    case = outcome.case
    (launch,) = case["repetitions"]
    assert (
        case["verified"] and case["open_loop"]["offered_per_s"] == 100 * case["params"]["workers"]
    )
    assert launch["seconds"] > (0.19 if "even" in flags else 0.1)
    assert case["open_loop"]["lateness_us"]["max"] <= case["latency_us"]["max"]
    assert "the generator ran late by p50" in outcome.stderr


def test_a_rate_in_bits_and_a_range_of_rates_are_spelled_out():
    cases = psbench("sweep --rate 1k..4k,0.5Gbit..1Gbit,2MB/s --dry-run --out -").cases
    rates = [(case["params"]["rate"], case["params"]["data_mb"]) for case in cases]
    assert rates[:3] == [(rate, 0.004096) for rate in ("1000", "2000", "4000")]
    assert rates[3:] == [(rate, 0.065536) for rate in ("500Mbit", "1Gbit", "16Mbit")]
    timed = psbench("--rate 8Mbit --size 10kB --duration 0.2 --out -").case
    assert timed["open_loop"]["offered_per_s"] == 100 and timed["params"]["iters"] == 20


def test_a_stall_counts_against_every_operation_that_it_delays():
    with Running("--rate 500 --arrivals even --size 64 --duration 2 --interval 0.1 --out -") as run:
        run.process.stderr.readline()
        receiver = run.pid_of("ps:0")
        os.kill(receiver, signal.SIGSTOP)
        time.sleep(0.4)
        os.kill(receiver, signal.SIGCONT)
        (launch,) = run.finish().case["repetitions"]
    # A closed loop would have one slow operation.
    bins = zip(*launch["latency_histogram"].values())
    assert sum(count for ns, count in bins if ns > 100e6) > 140
    assert launch["latency_us"]["p99"] > 350_000


def test_a_sweep_of_rates_names_the_highest_that_passes_and_marks_an_overload(tmp_path):
    # The delay limits the path to under 200 operations a second.
    flags = "--straggler worker:0=5ms --rate 10,20,1000 --arrivals even --duration 0.4"
    said = psbench(f"sweep {flags} --max-latency 2S --out {tmp_path}/r.json").stdout
    cases = json.loads((tmp_path / "r.json").read_text())["cases"]
    assert ["overloaded" in kinds(case) for case in cases] == [False, False, True]
    assert cases[2]["verified"] and cases[2]["params"]["iters"] < 400
    assert "OVERLOADED" in said and "keeps p99 under 2.00 s is --rate 20," in " ".join(said.split())
    page = psbench(f"report {tmp_path}/r.json --format html").stdout
    assert "Latency by load" in page and "is --rate 20," in page
    strict = psbench("sweep --rate 50 --duration 0.1 --max-latency 1ns").stdout
    assert "There is no rate here that keeps p99 under" in " ".join(strict.split())


def test_a_backlog_shows_an_overload_where_every_operation_ends():
    flags = "--straggler worker:0=5ms --rate 400 --iters 100 --repetitions 1 --out -"
    assert "overloaded" in kinds(psbench(flags).case)


@pytest.mark.parametrize(
    "foreground, background",
    [
        ("--size 64 --rate 1000", "--workers 3 --size 1M --set tcp.tos=0x20"),
        pytest.param(
            "--size 64 --strategy allreduce",
            "--strategy alltoall --workers 3 --size 96k",
            marks=pytest.mark.concurrent,
        ),
        (
            "--size 64k --iters 5 --transport shm",
            "--transport ucx --strategy both --size 64k --sync",
        ),
        pytest.param("--size 64k", "--rate 100Mbit --strategy pull", marks=pytest.mark.concurrent),
        ("--size 64", "--strategy push"),
    ],
)
def test_a_background_runs_throughout_and_both_are_verified(foreground, background, tmp_path):
    length = "--repetitions 1" if "--iters" in foreground else "--duration 0.15"
    flags = f"{foreground} {length} --background '{background}' --out {tmp_path}/r.json"
    said = psbench(flags).stdout
    document = json.loads((tmp_path / "r.json").read_text())
    assert_fits_schema(document)
    (case,) = document["cases"]
    loaded = case["background"]
    assert case["verified"] and loaded["verified"] and loaded["mb_per_s"] > 0
    assert (
        loaded["factor"]["p50"] == case["latency_us"]["p50"] / loaded["alone"]["latency_us"]["p50"]
    )
    assert loaded["factor"]["mb_per_s"] == case["mb_per_s"]["median"] / loaded["alone"]["mb_per_s"]
    assert ("fairness" in loaded) == background.startswith("--workers") == ("Jain" in said)
    assert re.search(r"^alone .*\nunder load .*\nfactor ", said, re.M) and "limit" not in case
    assert "Under load" in psbench(f"report {tmp_path}/r.json --format html").stdout


def test_the_same_flags_give_the_same_name_however_they_are_typed(tmp_path):
    (tmp_path / "my_own matrix").write_text("0 4k\n8k 0\n")
    spellings = [
        "--matrix 'my_own matrix' --sync --set tcp.tos=32",
        '  --matrix="my_own matrix"   --sync=on --set=tcp.tos=32 ',
    ]
    first, second = (
        psbench(["--background", flags, "--dry-run", "--out=-"], cwd=tmp_path).case["name"]
        for flags in spellings
    )
    assert first == second and "my_own\\ matrix" in first


@pytest.mark.parametrize(
    "shape", ["--workers 2", "--strategy allgather", "--strategy pull", "--strategy sendrecv"]
)
def test_damaged_data_in_the_background_fails_the_case(shape):
    spoiling = {"PSBENCH_SPOILED": "tcp", "PSBENCH_MODULE_PATH": str(BUILD / "spoiling-module")}
    at = "dialler" if "pull" in shape else "listener"
    spoilt = "--transport spoiling --set spoiling.fault=word --set spoiling.round=4"
    spoilt += f" --set spoiling.at={at}"
    flags = f"--size 64 --duration 0.1 --background '{spoilt} {shape} --size 64k' --out -"
    case = psbench(flags, env=spoiling, status=1).case
    assert case["corrupt"] and re.match("the background's .* verification failed", case["reason"])


def test_a_background_that_dies_fails_the_case_and_leaves_nothing():
    with Running("--size 64 --duration 0.5 --background '--size 64k' --out -") as run:
        os.kill(run.pid_of("background-worker:0"), signal.SIGKILL)
        outcome = run.finish()
        wait_for(lambda: not run.pids())
    assert outcome.status == 1 and "the background's worker:0 was killed" in outcome.case["reason"]


def test_gpu_memory_runs_by_the_clock_too():
    require((BUILD / "cuda-double").is_dir(), "there was no CUDA toolkit to build with")
    flags = "--transport cuda-ipc --strategy push,allreduce --workers 2 --size 64k --rate none,200"
    assert_verified(psbench(f"{SWEEP} {flags} --duration 0.05", env=CUDA_DOUBLE).cases, 4)


def test_a_traffic_class_is_recorded_and_leaves_ecn_alone():
    short = "--size 64 --iters 1 --repetitions 1 --out -"
    assert in_force(psbench(f"{short} --set tcp.tos=0xb8").case, "tcp.tos") == {"184"}
    assert "for DSCP 46, use 184" in psbench(f"{short} --set tcp.tos=46", status=4).stderr


@pytest.mark.parametrize(
    "flags, status, cause",
    [
        ("--duration 1 --iters 5", 2, "both say how long to run"),
        ("--duration 1 --min-time 1", 2, "both say how long to run"),
        ("--duration 0", 2, "--duration cannot be"),
        ("--interval 1", 2, "--interval needs --duration"),
        ("--rate 10G", 2, "or a bandwidth such as 10Gbit"),
        ("--rate 0", 2, "operations a second from 0.5"),
        ("--rate 1Mbit --size 128M", 2, "could be taken for a stall"),
        ("sweep --rate 1k..1Gbit", 2, "in one unit"),
        ("--arrivals even", 2, "add --rate"),
        ("sweep --max-latency 1ms", 2, "add such as --rate"),
        ("sweep --rate 1k --max-latency 5", 2, "a time with its unit"),
        ("sweep --rate 1k --max-latency 1,5ms", 2, "a time with its unit"),
        ("--background ''", 2, "give the flags of a case"),
        ("--background alltoall", 2, "'alltoall' is no flag"),
        ("--background '--iters 5'", 2, "as long as the foreground does"),
        ("--background '--hosts a,b'", 2, "go outside of the quotes"),
        ("--background '--stratgy pull'", 2, "did you mean --strategy?"),
        ("--background --strategy pull", 2, "in one pair of quotes"),
        ("--background --strategy", 2, "--strategy needs a value, inside the same quotes"),
        ("--background '--size 1k..4k'", 2, "takes one value"),
        ("--background '--set ucx.mode=tag'", 2, "belongs to no transport"),
        ("--background '--strategy allreduce --workers 1'", 2, "in --background, allreduce needs"),
        ("--background '--transport cuda-ipc' --duration 0.05", 4, "in the background, cuda-ipc"),
    ],
)
def test_each_mistake_has_its_message(flags, status, cause):
    assert cause in psbench(flags, status=status, env={"CUDA_VISIBLE_DEVICES": ""}).stderr


@pytest.mark.parametrize("arrivals", ["even", "poisson"])
def test_an_open_loop_never_carries_more_than_was_offered(arrivals):
    flags = f"--rate 10,20 --arrivals {arrivals} --iters 3 --workers 1,2"
    for case in psbench(f"{SWEEP} {flags}").cases:
        assert case["operations_per_s"] <= case["open_loop"]["offered_per_s"] * 1.000001


def test_a_mild_overload_shows_in_a_short_launch():
    """A worker that rests for 50 ms carries under 20 a second. Chance could explain its backlog."""
    flags = "--straggler worker:0=50ms --rate 28 --iters 28 --repetitions 1 --out -"
    assert "overloaded" in kinds(psbench(flags).case)


def test_the_latency_of_a_case_that_sizes_itself_is_not_compared(tmp_path):
    psbench(f"--duration 0.1 --out {tmp_path}/r.json")
    both = f"{tmp_path}/r.json {tmp_path}/r.json"
    assert "give --size" in psbench(f"compare {both} --metric p50", status=1).stdout
    sides = f"ab --baseline {PSBENCH} --candidate {PSBENCH} --background '--size 1M'"
    assert "give --size" in psbench(f"{sides} --metric p50", status=2).stderr


@pytest.mark.parametrize("load", ["--duration 1", "--rate 1k"])
def test_one_in_flight_is_another_case_than_the_number_that_psbench_chooses(load):
    chosen, one, two = (
        psbench(f"{load} {flag} --dry-run --out -").case
        for flag in ["", "--in-flight 1", "--in-flight 2"]
    )
    assert [case["params"]["in_flight"] for case in (chosen, one, two)] == [0, 1, 2]
    assert one["name"] == two["name"].replace("/in_flight=2", "/in_flight=1")
    assert chosen["name"] == two["name"].replace("/in_flight=2", "") != two["name"]


def test_a_resumed_sweep_does_not_pool_two_sizes(tmp_path):
    out = tmp_path / "r.json"
    flags = f"sweep --duration 0.05 --repetitions 2 --out {out}"
    psbench(flags)
    document = json.loads(out.read_text())
    (case,) = document["cases"]
    case.update(status="planned", operation_bytes=4, repetitions=case["repetitions"][:1])
    out.write_text(json.dumps(document))
    psbench(f"{flags} --resume")
    (resumed,) = json.loads(out.read_text())["cases"]
    assert len(resumed["repetitions"]) == 2 and resumed["operation_bytes"] > 4
    assert case["repetitions"][0] not in resumed["repetitions"]


def test_foreground_and_background_must_fit_in_memory_together():
    def plan(flags):
        return psbench(f"{flags} --dry-run --out -").case

    with open("/proc/meminfo") as info:
        free = 1024 * int(re.search(r"MemAvailable: +(\d+)", info.read())[1])
    size = next(
        f"--size {free // 2**20 * share // 20}M --in-flight 1"
        for share in range(9, 0, -1)
        if "could not run" not in str(plan(f"--size {free // 2**20 * share // 20}M").get("notes"))
    )
    both = plan(f"{size} --background '{size}'")
    assert both["memory_needed_bytes"] == 2 * plan(size)["memory_needed_bytes"]
    assert "MB of memory" in str(both["notes"])


def test_an_open_loop_is_judged_by_its_latency(tmp_path):
    psbench(f"--rate 100 --iters 3 --repetitions 1 --out {tmp_path}/old.json")
    document = json.loads((tmp_path / "old.json").read_text())
    launch = document["cases"][0]["repetitions"][0]
    launch["latency_us"] = {key: 10 * value for key, value in launch["latency_us"].items()}
    (tmp_path / "new.json").write_text(json.dumps(document))
    assert "p50" in psbench("compare old.json new.json", cwd=tmp_path, status=3).stdout
