"""Counters, and the limits that do not depend on timing. tests/causes has the others."""

import json
import re

import pytest
from harness import ROOT, WITH_DOUBLES, measure, psbench, shaped_loopback
from planted import PLANTS

EVIDENCE = ROOT / "tests/causes/evidence"


def counters_of(case):
    (counters,) = case["counters"].values()
    return counters


def test_counters_cover_the_timed_parts_alone():
    flags = "--data-mb 2 --iters 5 --chunk 500kB --repetitions 2 --out -"
    case = psbench(flags, prefix=shaped_loopback("100gbit")).case
    counters = counters_of(case)
    assert counters["payload/bytes_from_this_host"] == 20e6
    assert 20e6 < counters["tcp/bytes_received"] < 20.01e6
    assert 20e6 < counters["net/lo/rx_bytes"] and "net/lo/min_gbit_per_s" not in counters
    assert counters["seconds"] > sum(each["seconds"] for each in case["repetitions"])
    assert 0 < counters["cpu/running_seconds"]
    assert [each["messages"] for each in case["repetitions"]] == [20, 20]
    assert case["messages_per_s"] == pytest.approx(case["mb_per_s"]["median"] * 2)


def test_what_was_not_counted_is_absent():
    counters = counters_of(measure("--transport shm --data-mb 1").case)
    assert not [key for key in counters if key.startswith(("tcp/", "rdma/", "credit/"))]


def test_a_module_adds_its_own_counters():
    case = measure("--transport faulty --data-mb 0.1 --iters 7", env=WITH_DOUBLES).case
    assert counters_of(case)["faulty/rounds_at_target"] == 7


@pytest.mark.unsanitized
@pytest.mark.parametrize("name", ["shaped", "nftables", "receive-buffer", "small-chunks"])
@pytest.mark.quiet
def test_a_planted_cause_is_named_with_evidence_and_a_next_step(name):
    (case,) = PLANTS[name].measure()["cases"]
    # Whatever else runs beside the tests is a neighbour, which can hide a limit that needs CPU.
    shares = sorted(each["disturbance"].get("neighbour_share", 0) for each in case["repetitions"])
    hidden = {"wire": {"unknown"}, "loss": {"unknown"}}.get(
        PLANTS[name].cause, {"neighbour", "unknown"}
    )
    assert case["limit"]["cause"] in {PLANTS[name].cause, *(hidden if shares[1] >= 0.2 else ())}
    assert case["limit"]["evidence"] and re.search(r"\d.*( --\w|`)", case["limit"]["sentence"])


@pytest.mark.unsanitized
@pytest.mark.quiet
def test_a_sweep_has_both_ceilings_and_shows_none_that_it_beat():
    flags = "sweep --data-mb 4 --iters 3 --ps 1,4 --repetitions 3 --out -"
    for case in psbench(flags, prefix=shaped_loopback("1gbit")).cases:
        assert [len(samples) for samples in case["ceilings"].values()] == [3, 3]
        assert max(case["ceilings"]["assign_mb_per_s"]) <= 140
        assert case["limit"]["ceiling_mb_per_s"] >= case["mb_per_s"]["median"]


@pytest.mark.parametrize("cause", ["neighbour", "quota"])
def test_a_disturbed_case_says_so_beside_its_rate(cause):
    (file,) = EVIDENCE.glob(f"{cause}.*")
    assert re.search(r"^ *[\d.]+  DISTURBED ", psbench(f"report {file}").stdout, re.M)
    for form in "markdown", "html":
        assert "DISTURBED by a" in psbench(f"report {file} --format {form}").stdout


def test_an_old_files_beaten_ceiling_is_not_shown(tmp_path):
    document = json.loads((ROOT / "tests/released/0.2.0/results/sweep.json").read_text())
    for case in document["cases"]:
        sentence = "Limited by the add. It reaches 131% of the in-process add (9 MB/s)."
        case["limit"] = {"cause": "add", "share": 1.31, "sentence": sentence}
    (tmp_path / "old.json").write_text(json.dumps(document))
    for form in "table", "markdown", "html":
        text = psbench(f"report {tmp_path}/old.json --format {form}").stdout
        assert "Limited by the add" in text and "131%" not in text
