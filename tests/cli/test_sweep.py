import os
import pty
import re
import signal
import subprocess

import pytest
from harness import (
    BUILD,
    PSBENCH,
    ROOT,
    Running,
    assert_verified,
    measure,
    psbench,
    shaped_loopback,
    strict_json,
    wait_for,
)
from result_files import save

SMALL = "sweep --data-mb 1 --iters 2 --no-ceilings"
CLEAN = """repetitions: 2
defaults:
  transport: [tcp, shm]
  data-mb: 128
groups:
  servers:
    ps: 1..4
    strategy: push
  sends:
    transport: tcp
    set:
      tcp.send: [copy, splice]
"""


def names(arguments):
    return [case["name"] for case in psbench(f"{arguments} --dry-run --out -").cases]


def test_ranges_double_on_every_axis():
    cases = measure(
        "--ps 1..5 --data-mb 0.5..1,3 --chunk 64KiB..128KiB --set tcp.rcvbuf=1MiB..2MiB --dry-run"
    ).cases
    params = [case["params"] for case in cases]
    assert len(params) == 3 * 3 * 2 * 2
    assert {p["ps"] for p in params} == {1, 2, 4} and {p["data_mb"] for p in params} == {0.5, 1, 3}
    assert {p["chunk"] for p in params} == {"64KiB", "128KiB"}
    assert {p["options"]["tcp.rcvbuf"] for p in params} == {"1MiB", "2MiB"}
    assert "doubles" in psbench("sweep --ps 4..1", status=2).stderr


def test_a_file_has_defaults_and_groups_and_flags_override_it(tmp_path):
    file = tmp_path / "sweep.yaml"
    file.write_text(CLEAN)
    assert len(names(f"sweep {file}")) == 8
    assert names(f"sweep {file} --group sends --data-mb 2") == [
        f"tcp/push/ps=1/workers=1/2MB/tcp.send={send}" for send in ("copy", "splice")
    ]
    assert (
        psbench(f"sweep {file} --dry-run --out -").document["context"]["sweep"]["repetitions"]
        == "2"
    )
    assert "[servers, sends]" in psbench(f"sweep {file} --group nope", status=2).stderr


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        ("---\n# Mine\n\n" + CLEAN.replace("\n", "  # why\n")).encode(),
        CLEAN.replace("128", "128 MB")
        .replace("push", "PUSH")
        .replace("data-mb", "Data_MB")
        .encode(),
        CLEAN.replace("[tcp, shm]", "tcp, SHM").replace("1..4", '"1 .. 4"').encode(),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, saved):
    (tmp_path / "clean.yaml").write_text(CLEAN)
    (tmp_path / "saved.yaml").write_bytes(saved)
    assert names(f"sweep {tmp_path}/saved.yaml") == names(f"sweep {tmp_path}/clean.yaml")


@pytest.mark.parametrize(
    "right, wrong, message",
    [
        ("strategy", "stratgey", "line 8: unknown key 'stratgey'; did you mean 'strategy'?"),
        ("groups", "grups", "line 5: unknown key 'grups'; did you mean 'groups'?"),
        ("tcp.send", "tcp.sned", "line 12: unknown option 'tcp.sned'; did you mean 'tcp.send'?"),
        ("1..4", "0", "line 7: --ps cannot be '0'"),
        ("strategy: push", "ps: 8", "line 8: 'ps' is given twice"),
        ("strategy: push", "repetitions: 3", "line 8: 'repetitions' takes one value for the whole"),
        ("strategy: push", "strategy:", "line 8: 'strategy' needs a value"),
        ("groups:", "duration:\ngroups:", "line 5: 'duration' needs a value"),
        ("  data-mb", "\tdata-mb", "not tabs"),
        (CLEAN, "# nothing\n", "it is empty"),
    ],
)
def test_a_mistake_in_a_file_is_named_with_its_line(tmp_path, right, wrong, message):
    (tmp_path / "sweep.yaml").write_text(CLEAN.replace(right, wrong))
    assert message in psbench(f"sweep {tmp_path}/sweep.yaml", status=2).stderr


@pytest.mark.parametrize("file", sorted((ROOT / "sweeps").glob("*.yaml")), ids=lambda f: f.name)
def test_the_shipped_sweeps_are_valid(file):
    assert len(names(f"sweep {file}")) > 5


def test_cases_take_turns_in_a_seeded_order():
    def order(seed):
        log = psbench(f"{SMALL} --ps 1,2,3,4 --repetitions 3 --verbose --seed {seed}").stderr
        return re.findall(r"ps=(\d)\S* #(\d)", log)

    first = order(1)
    assert [number for _, number in first] == sorted("123" * 4)
    assert first == order(1) != order(2)


@pytest.mark.quiet
def test_min_time_sizes_each_case():
    small, large = measure("--transport shm --data-mb 0.004,16 --min-time 0.1").cases
    assert small["params"]["iters"] > 10 * large["params"]["iters"]
    assert small["repetitions"][0]["payload_bytes"] == 4000 * small["params"]["iters"]
    assert "iters" not in small["name"]


def test_precision_repeats_until_it_is_met_or_the_budget_ends():
    met = psbench(f"{SMALL} --repetitions 1 --precision 90% --out -").case
    rate = met["mb_per_s"]
    assert rate["confidence"] >= 0.95 and rate["ci_high"] - rate["ci_low"] <= 1.8 * rate["median"]
    unmet = psbench(f"{SMALL} --repetitions 2 --precision 0.0001% --budget 1 --out -").case
    assert unmet["verified"] and "the budget ended" in unmet["notes"][-1]


def test_a_terminal_gets_a_bar_and_a_log_does_not():
    arguments = f"{SMALL} --repetitions 3"
    assert "\r" not in psbench(arguments).stderr
    ours, theirs = pty.openpty()
    without_ci = {key: value for key, value in os.environ.items() if key != "CI"}
    subprocess.run(
        [PSBENCH, *arguments.split()],
        stderr=theirs,
        stdout=subprocess.DEVNULL,
        env=without_ci,
        check=True,
    )
    assert re.search(r"\[#+ +\] 2/3, \d+:\d\d left", os.read(ours, 65536).decode())
    os.close(ours)
    os.close(theirs)


@pytest.mark.parametrize("blow", [signal.SIGINT, signal.SIGKILL])
def test_resume_neither_loses_nor_reruns_a_repetition(live_file, blow):
    out = live_file
    command = (
        f"sweep --data-mb 8 --transport tcp,shm --ps 1,2 --repetitions 6 --no-ceilings --out {out}"
    )

    def saved():
        return (
            [c["repetitions"] for c in strict_json(out.read_text())["cases"]]
            if out.exists()
            else []
        )

    # On a slow link, so that seconds of the sweep are left when the signal comes.
    with Running(command, prefix=shaped_loopback("2gbit")) as run:
        wait_for(lambda: sum(map(len, saved())) >= 5)
        run.process.send_signal(blow)
        run.finish()
    before = saved()
    assert sum(map(len, before)) < 24
    for other in ("--ps 1,3", "--repetitions 7", "--iters 3"):
        assert "another sweep" in psbench(f"{command} {other} --resume", status=2).stderr
    assert saved() == before

    log = psbench(f"{command} --resume --verbose").stderr
    assert len(re.findall(r" #\d: ", log)) == 24 - sum(map(len, before))
    assert [now[: len(then)] for then, now in zip(before, saved())] == before
    assert_verified(strict_json(out.read_text())["cases"], 4)


def test_reproduce_plans_the_originals_experiments(tmp_path):
    planned = names("reproduce --transport shm")
    assert planned == [f"shm/push/ps={ps}/workers=1/128MB" for ps in (1, 2, 4, 8, 16)] + [
        "shm/push/ps=1/workers=1/1024MB"
    ]
    (measured,) = psbench("--iters 1 --repetitions 1 --out -").cases
    # On a busy machine the run is rightly marked, which test_warnings.py covers.
    measured["repetitions"][0].pop("disturbance", None)
    save(tmp_path / "other.json", {**measured, "warnings": []})
    text = psbench(f"reproduce --transport shm --dry-run --with {tmp_path}/other.json").stdout
    assert re.search(r"^ 1 +1600 +500-600 +\d+ \(\d+\.\dx\)$", text, re.M)
    assert "The hardware differs" in text


@pytest.mark.unsanitized
def test_the_micro_benchmarks_run():
    chosen = "--benchmark_filter=kernel/(memcpy|add_int32)/4096$|(ping_pong|stream)/(tcp|shm)/4096"
    rows = psbench(
        [chosen, "--benchmark_min_time=0.01", "--benchmark_format=json"],
        program=BUILD / "psbench-micro",
    ).document["benchmarks"]
    assert len(rows) == 6 and all(row["bytes_per_second"] > 0 for row in rows)
