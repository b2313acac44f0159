import collections
import shlex

import pytest
from harness import WITH_DOUBLES, assert_fits_schema, psbench, strict_json


def test_the_command_that_tune_prints_runs_the_winner():
    flags = "--data-mb 1 --iters 2 --strategy pull --set tcp.send=copy --ps 1,2 --chunk 4KiB,1MiB"
    outcome = psbench(f"tune {flags} --out -")
    assert_fits_schema(outcome.document)
    rates = [case["mb_per_s"]["median"] for case in outcome.cases]
    assert rates == sorted(rates, reverse=True) and len(rates) == 3
    assert all(case["verified"] and len(case["repetitions"]) == 6 for case in outcome.cases)
    program, *words = shlex.split(outcome.stderr.splitlines()[-1])
    assert program == "psbench"
    again = psbench([*words, "--repetitions=1", "--out=-"]).case
    assert again["params"] == outcome.cases[0]["params"]


def test_tune_says_when_the_best_tie():
    outcome = psbench("tune --data-mb 0.1 --ps 1 --chunk 1MiB,2MiB,4MiB --out -")
    best, *others = (case["mb_per_s"] for case in outcome.cases)
    overlap = any(other["ci_high"] >= best["ci_low"] for other in others)
    assert ("These tie" in outcome.stderr, "The fastest" in outcome.stderr) == (
        overlap,
        not overlap,
    )


def test_tune_claims_neither_a_lead_nor_a_tie_from_one_launch():
    stderr = psbench("tune --data-mb 0.1 --ps 1,2 --budget 0 --out -").stderr
    assert "too few launches to rank" in stderr
    assert "These tie" not in stderr and "The fastest" not in stderr


def test_tune_passes_over_what_is_impossible_and_reports_what_fails():
    outcome = psbench("tune --data-mb 8B --ps 2,4 --chunk 1MiB --out -")
    assert outcome.case["params"]["ps"] == 2 and "more shards" in outcome.stderr
    flags = "tune --transport faulty --data-mb 1 --set faulty.fault=drop --out -"
    assert "verification failed" in psbench(flags, env=WITH_DOUBLES, status=1).case["reason"]
    psbench("tune --transport faulty --set faulty.fault=unavailable", env=WITH_DOUBLES, status=4)


def traced(tmp_path, flags):
    outcome = psbench(f"--repetitions 1 --trace {tmp_path}/t.json --out - {flags}")
    assert len(outcome.case["repetitions"]) == 1
    return strict_json((tmp_path / "t.json").read_text())


@pytest.mark.parametrize("transport", ["tcp", "shm"])
def test_a_trace_accounts_for_every_byte_of_the_chosen_steps(tmp_path, transport):
    flags = f"--transport {transport} --ps 2 --workers 2 --data-mb 1 --chunk 100kB --sync"
    events = traced(tmp_path, f"{flags} --trace-steps 4-5")["traceEvents"]
    names = {e["pid"]: e["args"]["name"].split()[0] for e in events if e["name"] == "process_name"}
    assert sorted(names.values()) == ["ps:0", "ps:1", "worker:0", "worker:1"]
    spans = [event for event in events if event["ph"] == "X"]
    moved = collections.Counter()
    for span in spans:
        moved[names[span["pid"]][:-2], span["name"]] += span["args"].get("bytes", 0)
    whole = 2 * 2 * 1_000_000
    assert +moved == {("worker", "send"): whole, ("ps", "receive"): whole, ("ps", "add"): whole}
    steps = [span for span in spans if span["name"] == "step"]
    assert sorted(step["args"]["step"] for step in steps) == [4] * 8 + [5] * 8
    assert ("worker", "wait") in moved
    for span in spans:
        assert any(
            step["tid"] == span["tid"]
            and step["ts"] <= span["ts"]
            and span["ts"] + span["dur"] <= step["ts"] + step["dur"] + 0.002
            for step in steps
        )


@pytest.mark.unsanitized
def test_a_trace_is_bounded(tmp_path):
    trace = traced(tmp_path, "--transport shm --data-mb 8 --block 64 --batch 1 --iters 1")
    assert len(trace["traceEvents"]) < 200_010 and trace["otherData"]["dropped_events"] > 0


@pytest.mark.parametrize(
    "flags, cause",
    [
        ("--trace-steps 1", "needs --trace"),
        ("--trace t --trace-steps 3-10", "within 0-9"),
        ("--trace /no/folder/t", "/no/folder/t"),
    ],
)
def test_bad_trace_flags(flags, cause):
    assert cause in psbench(flags, status=2).stderr
