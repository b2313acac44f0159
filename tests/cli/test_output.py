"""Whatever goes wrong with the output, what was measured or stored survives."""

import json
import os
import shlex
import signal
import subprocess

import pytest
from harness import (
    ENDLESS,
    PSBENCH,
    WITH_DOUBLES,
    Running,
    assert_verified,
    in_namespaces,
    psbench,
    strict_json,
    wait_for,
)

QUICK = "--data-mb 0.1 --iters 1 --repetitions 1"
UNAVAILABLE = "--transport faulty --set faulty.fault=unavailable"


@pytest.mark.parametrize(
    "command, status",
    [
        (f"run {UNAVAILABLE} --out", 4),
        (f"tune {UNAVAILABLE} --out", 4),
        (f"soak {UNAVAILABLE} --jsonl", 4),
        (f"run {UNAVAILABLE} --trace", 4),
        ("run --transport faulty --data-mb 1 --set faulty.fault=drop --out", 1),
        ("run --hosts a,b --ssh-command false --out", 1),
    ],
)
def test_a_run_that_measures_nothing_leaves_a_file_alone(tmp_path, command, status):
    (tmp_path / "good").write_text("precious")
    psbench(f"{command} {tmp_path}/good", env=WITH_DOUBLES, status=status)
    assert (tmp_path / "good").read_text() == "precious" and os.listdir(tmp_path) == ["good"]


@pytest.mark.parametrize("exists", [False, True])
def test_a_second_run_with_the_same_file_is_refused(tmp_path, exists):
    out = tmp_path / "r.json"
    if exists:
        out.write_text("old")
    (tmp_path / "link").symlink_to("r.json")
    with Running(f"--data-mb 0.1 --repetitions 100000 --out {out}") as first:
        wait_for(lambda: out.exists() and "mb_per_s" in out.read_text())
        for command in f"sweep {QUICK} --out {out}", f"soak --duration 1 --jsonl {tmp_path}/link":
            assert "another psbench is writing" in psbench(command, status=2).stderr
        first.process.kill()
    psbench(f"{QUICK} --out {out}")


@pytest.mark.parametrize(
    "command",
    [
        "soak --data-mb 1 --interval 0.1 --duration 1h --jsonl -",
        "sweep --data-mb 0.1 --repetitions 100000 --verbose 2>&1",
    ],
)
def test_a_closed_pipe_ends_a_command_as_an_interrupt_does(tmp_path, command):
    script = f"set -o pipefail; {shlex.quote(PSBENCH)} {command} --out s.json | head -1"
    assert subprocess.run(["bash", "-c", script], cwd=tmp_path, timeout=100).returncode == 130
    assert strict_json((tmp_path / "s.json").read_text())["cases"][0]["repetitions"]


def test_a_file_keeps_its_mode_and_a_dangling_link_its_target(tmp_path):
    (tmp_path / "private").touch(mode=0o600)
    (tmp_path / "link").symlink_to("folder/target")
    (tmp_path / "folder").mkdir()
    for name in "private", "link":
        psbench(f"{QUICK} --out {tmp_path}/{name}")
    assert (tmp_path / "private").stat().st_mode & 0o777 == 0o600
    assert (tmp_path / "link").is_symlink() and "mb_per_s" in (
        tmp_path / "folder/target"
    ).read_text()


@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/1", "/proc/self/fd/1"])
def test_another_name_for_standard_output_is_the_same_as_a_dash(tmp_path, name):
    assert psbench(f"{QUICK} --out {name}").case["verified"]
    assert psbench(f"--ps 0 --out {name}", status=2).document["error"]
    psbench(f"{QUICK} --out {name}", prefix=["sh", "-c", f'"$@" >{tmp_path}/file', "sh"])
    assert strict_json((tmp_path / "file").read_text())["cases"][0]["verified"]


def test_a_disk_that_fills_leaves_the_figures_on_the_terminal(tmp_path):
    small = in_namespaces("-m", f"mount -t tmpfs -o size=32k none {tmp_path}")
    flags = f"--data-mb 0.1 --iters 1 --repetitions 40 --out {tmp_path}/r.json"
    outcome = psbench(flags, prefix=small, status=1)
    assert "No space left" in outcome.stderr and "median of 40 launches" in outcome.stdout


@pytest.mark.parametrize("flags", [QUICK, ENDLESS])
def test_signals_work_while_nobody_reads_a_fifo(tmp_path, flags):
    os.mkfifo(tmp_path / "fifo")
    with Running(f"{flags} --out {tmp_path}/fifo") as run:
        if flags == QUICK:
            assert run.process.stdout.readline().startswith("worker 0 done")
        else:
            run.wait_until_busy()
        run.process.send_signal(signal.SIGTERM)
        assert run.finish(20).status == 130


@pytest.mark.unsanitized
@pytest.mark.parametrize("stalled", [1, 2])
def test_one_slow_save_does_not_put_off_the_next(tmp_path, live_file, stalled):
    stall = f"inject=fdatasync:delay_exit=300ms:when={stalled}"
    strace = ["strace", "-o", tmp_path / "calls", "-e", "trace=fdatasync", "-e", stall]
    slow = "--data-mb 1 --straggler worker:0=30ms --repetitions 3"
    psbench(f"{slow} --out {live_file}", prefix=strace)
    # The first and the last are made in any case.
    assert (tmp_path / "calls").read_text().count("fdatasync") > stalled + 1


@pytest.mark.unsanitized
def test_a_large_sweep_is_not_saved_after_every_repetition_and_resumes_whole(tmp_path, live_file):
    out = live_file
    iters = ",".join(map(str, range(1, 301)))
    command = f"sweep --data-mb 4kB --iters {iters} --repetitions 1 --no-ceilings --out {out}"

    def saved():
        cases = json.loads(out.read_text())["cases"] if out.exists() else []
        return {case["name"]: case["repetitions"] for case in cases if case["repetitions"]}

    with Running(command) as run:
        wait_for(lambda: len(saved()) > 10)
        run.process.kill()
    before = saved()
    strace = ["strace", "-o", tmp_path / "calls", "-e", "trace=fdatasync"]
    psbench(f"{command} --resume", prefix=strace)
    assert before.items() <= saved().items()
    assert_verified(strict_json(out.read_text())["cases"], 300)
    assert (tmp_path / "calls").read_text().count("fdatasync") < (300 - len(before)) / 2
