"""Runs that stand still for a while."""

import os
import signal
import time
from pathlib import Path

import pytest
from harness import Running, shaped_loopback, wait_for

pytestmark = pytest.mark.unsanitized

# About two seconds at 50 MB/s.
SHAPED = "--data-mb 4 --iters 25 --repetitions 1 --out -"


def bytes_on_loopback(run):
    own = os.readlink("/proc/self/ns/net")
    if os.readlink(f"/proc/{run.process.pid}/ns/net") == own:
        return 0  # It has not yet entered its namespace.
    return int(Path(f"/proc/{run.process.pid}/net/dev").read_text().split("lo:")[1].split()[0])


def pause(pids, seconds):
    for blow in signal.SIGSTOP, signal.SIGCONT:
        for pid in pids:
            os.kill(pid, blow)
        time.sleep(seconds * (blow == signal.SIGSTOP))


@pytest.mark.parametrize(
    "who, seconds, timeout", [("all", 0.3, 30), ("all", 3, 2), ("worker:0", 1, 30)]
)
def test_a_paused_repetition_is_run_again(who, seconds, timeout):
    with Running(f"{SHAPED} --timeout {timeout}", prefix=shaped_loopback("400mbit")) as run:
        # The warm-up moves 8 MB, so by now the timed part has begun, and has 80 MB to go.
        wait_for(lambda: bytes_on_loopback(run) > 28e6)
        pause(run.pids() if who == "all" else [run.pid_of(who)], seconds)
        outcome = run.finish()
    assert outcome.status == 0 and len(outcome.case["repetitions"]) == 1
    assert any("paused" in note for note in outcome.case["notes"])


def test_a_soak_drops_the_lap_in_which_all_of_it_was_paused(tmp_path):
    live = tmp_path / "live.jsonl"
    flags = "--data-mb 1 --duration 2 --interval 0.2 --timeout 2"
    with Running(f"soak {flags} --jsonl {live} --out -") as run:
        wait_for(lambda: live.exists() and live.stat().st_size)
        pause(run.pids(), 2.5)
        case = run.finish().case
    assert case["verified"] and case["soak"]["outages"] == []
    assert any("paused" in note for note in case["notes"])
    assert sum(each["timed_seconds"] for each in case["soak"]["intervals"]) < 4
