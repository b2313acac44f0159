"""Runs that stand still for a while."""

import contextlib
import os
import signal
import statistics
import time
from pathlib import Path

import pytest
from harness import Running, shaped_loopback, stat_fields, wait_for

pytestmark = pytest.mark.unsanitized

# About two seconds at 50 MB/s.
SHAPED = "--data-mb 4 --iters 25 --repetitions 1 --out -"


def bytes_on_loopback(run):
    own = os.readlink("/proc/self/ns/net")
    if os.readlink(f"/proc/{run.process.pid}/ns/net") == own:
        return 0  # It has not yet entered its namespace.
    return int(Path(f"/proc/{run.process.pid}/net/dev").read_text().split("lo:")[1].split()[0])


@contextlib.contextmanager
def stopped(pids):
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    yield
    for pid in pids:
        os.kill(pid, signal.SIGCONT)


def pause(pids, seconds):
    with stopped(pids):
        time.sleep(seconds)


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


def test_a_soak_drops_the_lap_in_which_all_of_it_was_paused(live_file):
    flags = "--data-mb 1 --duration 2 --interval 0.2 --timeout 2"
    with Running(f"soak {flags} --jsonl {live_file} --out -") as run:
        wait_for(lambda: live_file.exists() and live_file.stat().st_size)
        pause(run.pids(), 2.5)
        case = run.finish().case
    assert case["verified"] and case["soak"]["outages"] == []
    assert any("paused" in note for note in case["notes"])
    assert sum(each["timed_seconds"] for each in case["soak"]["intervals"]) < 4


def stop_between_two_waits(pid):
    """A signal nearly always finds a supervising process in poll(), so try until one does not."""

    addresses = []
    while True:
        os.kill(pid, signal.SIGSTOP)
        while stat_fields(pid)[0] != "T":
            time.sleep(0.0001)
        addresses.append(Path(f"/proc/{pid}/syscall").read_text().split()[-1])
        if len(addresses) > 10 and addresses[-1] != statistics.mode(addresses):
            return
        os.kill(pid, signal.SIGCONT)
        time.sleep(0.003)


@pytest.mark.parametrize("who", ["agent", "coordinator"])
def test_a_pause_may_begin_at_any_moment_of_a_soak(live_file, who):
    flags = "--data-mb 0.01 --duration 1h --interval 0.05 --timeout 2"
    began, pauses, seconds = time.monotonic(), 2, 1.7
    with Running(f"soak {flags} --jsonl {live_file} --out -") as run:

        def await_an_interval():
            size = live_file.stat().st_size
            wait_for(lambda: live_file.stat().st_size > size or run.process.poll() is not None)

        wait_for(live_file.exists)
        for _ in range(pauses):
            await_an_interval()
            first = run.pid_of(who) if who == "agent" else run.process.pid
            stop_between_two_waits(first)
            with stopped(set(run.pids()) - {first}):
                pause([first], seconds)
                time.sleep(0.05)  # It judges the others before they can answer.
        await_an_interval()
        await_an_interval()
        run.process.send_signal(signal.SIGINT)
        outcome = run.finish()
    soak = outcome.case["soak"]
    assert outcome.status == 130 and soak["outages"] == []
    counted = sum(each["seconds"] for each in soak["intervals"])
    assert counted < time.monotonic() - began - pauses * seconds
