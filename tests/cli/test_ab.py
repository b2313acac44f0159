import math
import os
import re
import shlex
import shutil
import signal
import sys
import time
from xml.etree import ElementTree

import pytest
from harness import ANY_SPEED, BUILD, PSBENCH, WITH_DOUBLES, Running
from harness import psbench, require_scipy, shaped_loopback, wait_for
from result_files import NOISY, case, save

QUICK_LOOK = f"--data-mb 0.1 --iters 2 {ANY_SPEED} --out -"

# Stands in for a psbench whose rates are known: it hands them out in turn.
SCRIPTED = """
import json, pathlib, sys
queue = pathlib.Path(sys.argv[1])
rate, *rest = queue.read_text().split()
queue.write_text(" ".join(rest + [rate]))
params = {"transport": "tcp", "strategy": "push", "ps": 1, "workers": 1, "data_mb": 128}
case = {"name": "x", "params": params, "status": "ok", "verified": True}
case["repetitions"] = [{"mb_per_s": float(rate)}]
print(json.dumps({"format": "psbench-results", "version": 1, "cases": [case]}))
"""


def scripted(folder, name, rates):
    (folder / "scripted.py").write_text(SCRIPTED)
    (folder / name).write_text(" ".join(map(str, rates)))
    return shlex.quote(f"{sys.executable} -S {folder}/scripted.py {folder}/{name}")


def test_the_sequential_interval_agrees_with_the_noncentral_t(tmp_path):
    scipy = require_scipy()
    old, new = NOISY * 2, [900, 1000, 870, 900, 950, 800, 1010, 1100, 700, 1000, 820, 900]
    sides = f"--baseline {scripted(tmp_path, 'a', old)} --candidate {scripted(tmp_path, 'b', new)}"
    result = psbench(f"ab {sides} --repetitions 12 --budget 0 --out -").case
    differences = [math.log(b / a) for a, b in zip(old, new)]

    def likelihood_ratio(change):
        t = scipy.stats.ttest_1samp(differences, math.log1p(change)).statistic

        def mixed(effect):
            return scipy.stats.nct.pdf(t, 11, effect * math.sqrt(12)) * scipy.stats.norm.pdf(
                effect, scale=2**-0.5
            )

        return scipy.integrate.quad(mixed, -4, 4)[0] / scipy.stats.t.pdf(t, 11)

    assert result["verdict"] == "inconclusive" and result["more_samples"] > 0
    assert likelihood_ratio(result["change_low"]) == pytest.approx(100, rel=1e-3)
    assert likelihood_ratio(result["change_high"]) == pytest.approx(100, rel=1e-3)


def test_a_large_apparent_drop_gets_three_budgets_and_never_passes(tmp_path):
    def slowly(name, rates):
        return shlex.quote(f"sleep 0.2; {shlex.split(scripted(tmp_path, name, rates))[0]}")

    old = slowly("a", [1000])
    began = time.monotonic()
    flags = f"--budget 1 --out - --out {tmp_path}/gate.xml"
    result = psbench(f"ab --baseline {old} --candidate {slowly('b', [600, 20])} {flags}", 3)
    assert time.monotonic() - began > 3
    assert result.case["samples"] <= 8, "a pair takes at least 0.4 s"
    assert result.case["verdict"] == "inconclusive"
    assert [warning["kind"] for warning in result.case["warnings"]] == ["suspected_regression"]
    assert ElementTree.parse(tmp_path / "gate.xml").getroot().get("failures") == "1"
    small = psbench(f"ab --baseline {old} --candidate {slowly('b', [900, 800])} {flags}").case
    assert small["verdict"] == "inconclusive" and small["samples"] <= 3


def test_a_suspected_drop_is_settled_either_way_by_more_pairs(tmp_path):
    def against(rates, status):
        sides = [scripted(tmp_path, "a", [1000]), scripted(tmp_path, "b", rates)]
        return psbench("ab --baseline {} --candidate {} --budget 0 --out -".format(*sides), status)

    assert against([150, 140, 160], 3).case["verdict"] == "regressed"
    cleared = against([400, 1000, 1000, 1000], 0).case
    assert (cleared["verdict"], cleared["samples"], cleared["warnings"]) == ("inconclusive", 3, [])


def duel(baseline, candidate, flags, **options):
    return psbench(
        ["ab", "--baseline", baseline, "--candidate", candidate, *flags.split()], **options
    )


@pytest.mark.unsanitized
@pytest.mark.quiet
def test_ab_catches_a_slower_link():
    slow = shlex.join([*shaped_loopback("200mbit"), PSBENCH])
    result = duel(PSBENCH, slow, "--data-mb 2 --iters 2 --out -", status=3).case
    assert result["verdict"] == "regressed" and result["candidate"] < 40


def test_ab_names_a_changed_limit(tmp_path):
    def limited(cause):
        measured = case([1000], limit={"cause": cause}, counters={"a": {"seconds": 1}})
        return f"cat {save(tmp_path / cause, measured)}; true"

    result = duel(limited("copy"), limited("wire"), "--budget 0 --out -").case
    assert (result["baseline_limit"], result["candidate_limit"]) == ("copy", "wire")


def test_ab_alternates_in_random_pairs_and_keeps_the_commands_own_flags():
    outcome = duel(
        PSBENCH,
        f"env X=1 {PSBENCH} run --chunk 64KiB",
        f"--data-mb 1 {ANY_SPEED} --repetitions 8 --seed 1 --verbose",
    )
    order = re.findall(r"^(b|c)\w+ tcp/", outcome.stderr, re.M)
    assert len(order) == 16 and set(zip(order[::2], order[1::2])) == {("b", "c"), ("c", "b")}
    assert "chunk_bytes differs: '1000000' became '65536'" in outcome.stdout


def test_ab_never_shows_one_case_under_anothers_name():
    shm, flags = f"{PSBENCH} --transport shm", f"--data-mb 0.1 {ANY_SPEED} --out -"
    assert duel(shm, shm, flags).case["name"].startswith("shm/")
    forced = duel(
        shm, f"{shm} --strategy pull --iters 3", f"{flags} --transport tcp --min-time 1ms"
    )
    assert forced.case["name"] == "tcp/push/ps=1/workers=1/0.1MB"
    assert "--strategy differs: 'push' became 'pull'" in forced.document["warnings"]


def test_ab_stops_when_either_side_refuses_its_flags():
    for sides in ([PSBENCH, f"{PSBENCH} --bogus"], [f"{PSBENCH} --bogus", PSBENCH]):
        assert "--bogus" in duel(*sides, "--data-mb 0.1 --out -", status=2).document["error"]


def test_ab_reports_a_side_that_breaks():
    flags = "--transport faulty --data-mb 0.1 --out -"
    flipping = f"{PSBENCH} --set faulty.fault=flip"
    assert (
        "verification failed"
        in duel(PSBENCH, flipping, flags, env=WITH_DOUBLES, status=1).case["detail"]
    )
    assert (
        "baseline: failed"
        in duel(flipping, PSBENCH, flags, env=WITH_DOUBLES, status=1).case["detail"]
    )
    assert duel(PSBENCH, "true", "--data-mb 1 --out -", status=1).case["verdict"] == "failed"
    assert "cannot run" in duel("/nonexistent/psbench", PSBENCH, "--data-mb 1", status=2).stderr
    duel(PSBENCH, PSBENCH, f"{flags} --set faulty.fault=unavailable", env=WITH_DOUBLES, status=4)


@pytest.mark.parametrize(
    "wrapper",
    [
        "echo environment loaded; {}",
        "printf '{{\"motd\": 1}} {{no newline'; {}",
        'f() {{ {} "$@"; echo "}} job ended"; }}; f',
        "f() {{ {} \"$@\" | sed 's/^/0: /'; }}; f",
    ],
)
def test_ab_finds_the_result_among_other_output(wrapper):
    assert duel(wrapper.format(PSBENCH), PSBENCH, QUICK_LOOK).case["baseline"] > 0


def test_ab_says_so_if_a_command_prints_no_result():
    for command, ending in [
        ("echo hello; echo noise >&2; true", "with status 0"),
        (f'f() {{ {PSBENCH} "$@" | head -c 300; }}; f', "with status 0"),
        ("echo no licence >&2; false", "with status 1: no licence"),
    ]:
        detail = duel(PSBENCH, command, QUICK_LOOK, status=1).case["detail"]
        assert detail.endswith(f"printed no whole result, and exited {ending}")


def test_ab_keeps_secrets_out_of_its_outputs():
    for command in f"env SSHPASS=hunter2 {PSBENCH} --bogus", "SSH-PASS=hunter2 psbench":
        outcome = duel(PSBENCH, command, QUICK_LOOK, status=2)
        assert "hunter2" not in outcome.stdout + outcome.stderr and outcome.document["error"]


def test_ab_takes_a_transport_that_only_its_commands_have(tmp_path):
    side = f"env PSBENCH_MODULE_PATH={BUILD}/test-modules {PSBENCH}"
    flags = f"--transport faulty {QUICK_LOOK}"
    result = duel(side, side, flags).case
    assert result["name"].startswith("faulty/") and result["candidate"] > 0
    assert "--transport cannot be 'faulty'" in duel(side, PSBENCH, flags, status=2).stderr


def test_ab_names_the_library_files_that_differ_and_warns_if_none_does(tmp_path):
    shutil.copy(BUILD / "test-modules/psbench-faulty.so", tmp_path)
    flags = f"--transport faulty {QUICK_LOOK}"

    def warnings(setting):
        outcome = duel(PSBENCH, f"env {setting} {PSBENCH}", flags, env=WITH_DOUBLES)
        return " ".join(outcome.document["warnings"])

    said = warnings(f"PSBENCH_MODULE_PATH={tmp_path}")
    assert "the library psbench-faulty.so differs" in said and "the same files" not in said
    assert f"/test-modules/psbench-faulty.so' became '{tmp_path}/psbench-faulty.so'" in said
    assert "both sides' tasks loaded the same files" in warnings(f"LD_LIBRARY_PATH={tmp_path}/none")


def test_ab_gives_both_sides_the_same_iterations_unless_a_command_has_its_own(tmp_path):
    log = tmp_path / "flags"
    logging = f'f() {{ echo "$@" >>{log}; {PSBENCH} "$@"; }}; f'
    flags = f"--data-mb 0.008 {ANY_SPEED} --repetitions 2 --out -"
    result = duel(logging, logging, flags).case
    counts = [re.findall(r"--iters=(\d+)", line) for line in log.read_text().splitlines()]
    assert counts[:2] == [[], []] and counts[2] == counts[3] != []
    assert result["name"] == "tcp/push/ps=1/workers=1/0.008MB"
    assert "timing_differs" not in [warning["kind"] for warning in result["warnings"]]
    own = duel(f"{PSBENCH} --iters 3", PSBENCH, flags).case
    assert own["name"].endswith("/iters=3")
    assert "timing_differs" in [warning["kind"] for warning in own["warnings"]]


def test_ab_repeats_a_first_pair_in_which_an_old_release_took_ten_iterations(tmp_path):
    old = save(tmp_path / "old.json", case([1000]))
    new = save(tmp_path / "new.json", case([1000], timing="auto", params={"iters": 700}))
    sides = [f'f() {{ echo "$@" >>{file}.flags; cat {file}; }}; f' for file in (old, new)]
    assert duel(*sides, "--budget 0 --out -").case["samples"] == 1
    for file in old, new:
        launches = file.with_suffix(".json.flags").read_text().splitlines()
        assert ["--iters=700" in flags for flags in launches] == [False, True]


def test_ab_passes_values_as_data(tmp_path):
    duel(PSBENCH, PSBENCH, f"--set tcp.congestion=$(touch${{IFS}}{tmp_path}/ran);x", status=4)
    assert os.listdir(tmp_path) == []


def test_ab_leaves_nothing_behind_when_interrupted():
    with Running(
        f"ab --baseline {PSBENCH} --candidate {PSBENCH} --data-mb 4 --iters 100000000"
    ) as run:
        run.wait_until_busy()
        run.process.send_signal(signal.SIGINT)
        assert run.finish().status == 130
        wait_for(lambda: not run.pids(), 2)
