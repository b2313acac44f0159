import json
import os
import re
import signal
import subprocess
import time

import pytest
from harness import TOOLS, WITH_DOUBLES, Running
from harness import assert_fits_schema, psbench, require, strict_json, wait_for

SOAK = "soak --data-mb 2 --ps 2 --workers 2 --interval 0.2"


def lines_of(file):
    """The whole lines, since the last may be half written."""
    lines = file.read_text().split("\n")[:-1] if file.exists() else []
    return [strict_json(line) for line in lines]


@pytest.mark.parametrize(
    "flags",
    [
        pytest.param("--transport tcp --strategy both --sync", marks=pytest.mark.concurrent),
        pytest.param(
            "--transport shm --strategy pull --dtype float32", marks=pytest.mark.concurrent
        ),
        "--transport ucx --strategy both --model resnet50",
        "--transport ucx --set ucx.tls=tcp --op assign",
    ],
)
def test_killed_servers_are_restarted_and_the_run_ends_verified(flags):
    outcome = psbench(f"{SOAK} {flags} --duration 2 --kill ps:0@0.4,ps:1@1 --out -")
    assert_fits_schema(outcome.document)
    case, soak = outcome.case, outcome.case["soak"]
    assert case["verified"] and [outage["task"] for outage in soak["outages"]] == ["ps:0", "ps:1"]
    assert all(0 < each["recovery_seconds"] <= each["seconds"] for each in soak["outages"])

    intervals = soak["intervals"]
    for before, after in zip(intervals, intervals[1:]):
        assert after["start_seconds"] == pytest.approx(before["start_seconds"] + before["seconds"])
    measured = [each for each in intervals if not each["outage"]]
    assert len(intervals) - len(measured) == 2 and not intervals[-1]["outage"]
    whole = [each for each in measured if each["seconds"] >= 0.1]
    assert soak["worst"] == min(whole, key=lambda each: each["mb_per_s"])
    payload, timed = (sum(i[key] for i in measured) for key in ("payload_bytes", "timed_seconds"))
    assert case["mb_per_s"]["median"] == pytest.approx(payload / timed / 1e6)
    assert case["repetitions"][0]["wire_bytes"] == payload * (2 if "both" in flags else 1)


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP])
def test_workers_live_through_a_death_that_was_not_staged(tmp_path, blow):
    live = tmp_path / "live.jsonl"
    with Running(f"{SOAK} --duration 1h --timeout 2 --jsonl {live} --out -") as run:
        wait_for(lambda: lines_of(live))
        worker = run.pid_of("worker:1")
        os.kill(run.pid_of("ps:1"), blow)
        wait_for(lambda: any(each["outage"] for each in lines_of(live)[:-1]))
        assert run.pid_of("worker:1") == worker
        run.process.send_signal(signal.SIGINT)
        outcome = run.finish()
    soak = outcome.case["soak"]
    assert outcome.status == 130 and len(soak["intervals"]) == len(lines_of(live))
    (outage,) = soak["outages"]
    assert outage["restarted"] == ["ps:1"] and outage["reason"].startswith("ps:1 ")
    assert len({each["descriptors"] for each in soak["intervals"] if not each["outage"]}) == 1


@pytest.mark.unsanitized
@pytest.mark.quiet
def test_a_pause_counts_against_its_interval(tmp_path):
    live = tmp_path / "live.jsonl"
    with Running(
        f"soak --duration 1h --interval 0.3 --wait block --data-mb 1 --jsonl {live}"
    ) as run:
        wait_for(lambda: lines_of(live))
        server = run.pid_of("ps:0")
        os.kill(server, signal.SIGSTOP)
        time.sleep(2)
        os.kill(server, signal.SIGCONT)
        wait_for(lambda: any(each["seconds"] > 1.9 for each in lines_of(live)))
    paused = next(each for each in lines_of(live) if each["seconds"] > 1.9)
    assert paused["timed_seconds"] > 1
    assert paused["mb_per_s"] == pytest.approx(
        paused["payload_bytes"] / paused["timed_seconds"] / 1e6
    )


def test_a_last_sliver_of_an_interval_is_no_cliff_in_the_chart(tmp_path):
    document = psbench(f"{SOAK} --duration 0.5 --out -").document

    def heights(last_seconds, last_rate):
        intervals = [{"start_seconds": n, "seconds": 1, "mb_per_s": 1000} for n in range(3)]
        intervals.append({"start_seconds": 3, "seconds": last_seconds, "mb_per_s": last_rate})
        document["cases"][0]["soak"] = {"interval_seconds": 1, "intervals": intervals}
        (tmp_path / "s.json").write_text(json.dumps(document))
        chart = psbench(f"report {tmp_path}/s.json --format svg").stdout
        ys = [float(y) for y in re.findall(r'"mark" d="M\S+ ([\d.]+)', chart)[-3:]]
        return max(ys) - min(ys)

    assert heights(0.002, 10) < 1 and heights(1, 10) > 100


def test_a_worker_joins_late():
    outcome = psbench(f"{SOAK} --workers 3 --duration 1.5 --join worker:2@0.6 --jsonl -")
    lines = [json.loads(line) for line in outcome.stdout.splitlines()]
    assert (lines[0]["workers"], lines[-1]["workers"]) == (2, 3) and "verified" in outcome.stderr


def test_spoilt_data_in_a_later_lap_ends_the_soak():
    fault = "--set faulty.fault=flip --set faulty.round=200 --set faulty.bit=3200"
    flags = f"soak --transport faulty --data-mb 0.04 --duration 60 {fault} --out -"
    case = psbench(flags, env=WITH_DOUBLES, status=1).case
    assert "verification failed" in case["reason"] and case["soak"]["outages"] == []


READ_EVENTS = """
import json, sys
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
events = EventAccumulator(sys.argv[1]).Reload()
tags = events.Tags()["scalars"]
print(json.dumps({tag: [[each.step, each.value] for each in events.Scalars(tag)] for tag in tags}))
"""


def test_the_report_and_tensorboard_show_the_intervals(tmp_path):
    out = tmp_path / "soak.json"
    psbench(f"{SOAK} --duration 1 --kill worker:0@0.3 --tensorboard {tmp_path}/a/b --out {out}")
    for form in "table", "html":
        report = psbench(f"report {out} --format {form}").stdout
        assert "the worst had" in report and "worker:0 lost at" in report
    assert ">seconds<" in psbench(f"report {out} --format svg").stdout and ">seconds<" in report

    require((TOOLS / "tensorboard").exists(), "needs TensorBoard, which scripts/test installs")
    read = subprocess.check_output([TOOLS / "python", "-c", READ_EVENTS, tmp_path / "a/b"])
    intervals = json.loads(out.read_text())["cases"][0]["soak"]["intervals"]
    assert json.loads(read)["psbench/mb_per_s"] == [
        [step, pytest.approx(each["mb_per_s"])] for step, each in enumerate(intervals)
    ]


@pytest.mark.parametrize(
    "flags, cause",
    [
        ("--kill ps:2@1s", "no such task"),
        ("--kill ps:0", "such as ps:0@10s"),
        ("--kill ps:0@2m", "raise --duration"),
        ("--join worker:0@1s", "the last workers"),
        ("--join ps:1@1s", "the last workers"),
        ("--join worker:1@9s --kill worker:1@1s", "before it joins"),
        ("--jsonl a.json --out ./a.json", "both name"),
        ("--transport all", "one transport"),
        ("--jsonl /no/folder/x", "cannot write"),
        ("--tensorboard /dev/null/x", "cannot write"),
        ("--jsonl - --out -", "both name"),
    ],
)
def test_bad_flags(flags, cause):
    assert cause in psbench(f"{SOAK} {flags}", status=2).stderr
