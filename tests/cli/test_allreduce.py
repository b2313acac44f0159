import collections
import csv
import io
import json
import re

import pytest
from harness import (
    ANY_SPEED,
    BUILD,
    CUDA_DOUBLE,
    PSBENCH,
    WITH_DOUBLES,
    assert_fits_schema,
    assert_killing_fails_the_case,
    assert_verified,
    axis,
    measure,
    psbench,
    require,
)
from released_module import released_example

ALLREDUCE = "--strategy allreduce --algorithm ring"
# One element, fewer than the ranks, and several slices with a tail.
RANKS_AND_SIZES = f"{ALLREDUCE} --workers 2,3,7 --data-mb 4B,20B,9.000004 --chunk 100004 --iters 2"


@pytest.mark.parametrize(
    "transport", [pytest.param(name, marks=pytest.mark.concurrent) for name in ("tcp", "shm")]
)
def test_it_verifies_on_the_built_in_transports(transport):
    flags = f"--transport {transport} {RANKS_AND_SIZES} --dtype int32,float32"
    assert_verified(measure(flags).cases, 18)


@pytest.mark.parametrize("lanes", ["auto", "tcp"])
def test_it_verifies_on_ucx(lanes):
    ucx = f"--transport ucx --set ucx.tls={lanes}"
    assert_verified(measure(f"{ucx} {RANKS_AND_SIZES}").cases, 9)
    modes = axis("ucx.mode", "tag", "rma", *["mapped"] * (lanes == "auto"))
    cases = measure(f"{ucx} {modes} {ALLREDUCE} --workers 3 --data-mb 20 --threads 1,8").cases
    assert_verified(cases, 6 if lanes == "auto" else 4)


@pytest.mark.parametrize("transport", ["cuda-ipc", "tcp", "shm"])
def test_it_verifies_in_gpu_memory(transport):
    require((BUILD / "cuda-double").is_dir(), "there was no CUDA toolkit to build with")
    flags = f"--transport {transport} --memory cuda {ALLREDUCE} --workers 2,3,7 --iters 2"
    cases = measure(f"{flags} --data-mb 20B,1.000004 --threads 1,4", env=CUDA_DOUBLE).cases
    assert_verified(cases, 12)


@pytest.mark.unsanitized
def test_it_verifies_on_a_module_of_the_last_release():
    cases = measure(f"--transport unix {RANKS_AND_SIZES}", env=released_example("0.2.0")).cases
    assert_verified(cases, 9)
    assert {len(task["thread_cpus"]) for case in cases for task in case["tasks"]} == {4}


def test_it_takes_models_streams_barriers_and_stragglers():
    flags = f"{ALLREDUCE} --workers 3 --model resnet50 --data-mb 3 --fuse off,64KiB --sync=off,on"
    cases = measure(f"{flags} --set tcp.streams=3 --straggler worker:1=20ms --iters 2").cases
    assert_verified(cases, 4)
    assert all(case["repetitions"][0]["seconds"] > 0.04 for case in cases)


def test_the_figures_are_those_of_nccl_tests():
    outcome = measure(f"{ALLREDUCE} --ps 1,2,4 --workers 2,5 --data-mb 2 --iters 3")
    assert_fits_schema(outcome.document)
    assert [case["name"] for case in outcome.cases] == [
        f"tcp/allreduce/ps=0/workers={ranks}/2MB/iters=3/algorithm=ring" for ranks in (2, 5)
    ]
    for case, ranks in zip(outcome.cases, (2, 5)):
        (repetition,) = case["repetitions"]
        algbw = 2 / (repetition["seconds"] / 3)
        assert case["algbw_mb_per_s"] == pytest.approx(algbw)
        assert case["busbw_mb_per_s"] == pytest.approx(algbw * 2 * (ranks - 1) / ranks)
        assert case["mb_per_s"]["median"] == pytest.approx(ranks * algbw)
        assert repetition["wire_bytes"] == 2 * (ranks - 1) * 2_000_000 * 3
        assert list(case["roles"]) == ["worker"] and len(case["tasks"]) == ranks


def test_two_ranks_are_the_default_beside_one_worker():
    cases = measure("--strategy push,allreduce --dry-run").cases
    assert [(c["params"]["ps"], c["params"]["workers"]) for c in cases] == [(1, 1), (0, 2)]


# Link 3a + b carries partial sums from rank a to rank b, and link 9 + 3a + b finished ones.
@pytest.mark.parametrize("link, offset", [(1, 24576), (14, 12288), (15, 24576)])
def test_a_spoiled_word_is_named(link, offset):
    shape = f"--transport faulty {ALLREDUCE} --workers 3 --data-mb 36864B --chunk 4096"
    where = f"{shape} --set faulty.link={link} --set faulty.offset={offset}"
    flip = f"{where} --set faulty.fault=flip --set faulty.bit=3200"
    reason = measure(flip, env=WITH_DOUBLES, status=1).case["reason"]
    assert re.match(f"worker:[012]: verification failed at offset {offset + 400} ", reason)
    faults = axis("faulty.fault", "drop", "repeat", "misplace", "stale", "drop-message")
    for case in measure(
        f"{where} {faults} --set faulty.round=55", env=WITH_DOUBLES, status=1
    ).cases:
        assert "verification failed at offset" in case["reason"] and "mb_per_s" not in case


@pytest.mark.parametrize("transport", ["tcp", "shm", "ucx"])
def test_a_killed_rank_is_named(transport):
    assert_killing_fails_the_case(f"--transport {transport} {ALLREDUCE} --workers 3", "worker:1")


@pytest.mark.parametrize(
    "flags, cause",
    [
        ("--workers 1", "at least two ranks"),
        ("--op assign", "drop --op assign"),
        ("--in-flight 2", "drop --in-flight"),
        ("--chunk 4", "use 8 or more"),
        ("--model vgg16 --placement single", "without servers"),
        ("--ps-cpus 0", "no servers"),
    ],
)
def test_what_it_cannot_do_is_refused(flags, cause):
    assert cause in psbench(f"{ALLREDUCE} {flags}", status=2).stderr


def test_a_sweep_has_its_ceiling_and_every_report_opens_it(tmp_path):
    out = tmp_path / "r.json"
    psbench(f"sweep {ALLREDUCE} --transport tcp,shm --data-mb 1,2 --repetitions 1 --out {out}")
    cases = json.loads(out.read_text())["cases"]
    assert all(case["ceilings"]["add_mb_per_s"] and case["limit"] for case in cases)
    for form in "table", "markdown", "html":
        assert "busbw" in psbench(f"report {out} --format {form}").stdout
    for form in "svg", "gbench", "github", "bencher":
        assert "allreduce" in psbench(f"report {out} --format {form}").stdout
    rows = csv.DictReader(io.StringIO(psbench(f"report {out} --format csv").stdout))
    assert [float(row["algbw_mb_per_s"]) for row in rows] == [c["algbw_mb_per_s"] for c in cases]


def test_ab_and_tune_take_it():
    sides = f"--baseline {PSBENCH} --candidate {PSBENCH}"
    said = psbench(f"ab {sides} {ALLREDUCE} --data-mb 1 {ANY_SPEED}").stdout
    assert "tcp/allreduce/ps=0/workers=2/1MB" in said and "(busbw)" in said
    said = psbench(f"tune {ALLREDUCE} --data-mb 1 --chunk 64KiB,1MiB --budget 1").stdout
    assert psbench(f"{said.split('psbench ')[-1]} --repetitions 1 --out -").case["verified"]


def test_a_soak_outlives_a_rank_and_admits_another():
    events = "--kill worker:1@0.3 --join worker:2@0.6"
    case = psbench(f"soak {ALLREDUCE} --workers 3 --data-mb 1 --duration 1 {events} --out -").case
    assert case["verified"] and [o["task"] for o in case["soak"]["outages"]] == ["worker:1"]
    assert 0 < case["algbw_mb_per_s"] < case["busbw_mb_per_s"] < case["mb_per_s"]["median"]
    assert "two ranks" in psbench(f"soak {ALLREDUCE} --join worker:1@1", status=2).stderr


def test_a_trace_accounts_for_every_byte(tmp_path):
    flags = f"{ALLREDUCE} --workers 3 --data-mb 3 --repetitions 1 --trace-steps 1"
    psbench(f"{flags} --trace {tmp_path}/t.json")
    moved = collections.Counter()
    for event in json.loads((tmp_path / "t.json").read_text())["traceEvents"]:
        moved[event["name"]] += event["args"].get("bytes", 0)
    assert +moved == {"send": 12_000_000, "receive": 12_000_000, "add": 6_000_000}
