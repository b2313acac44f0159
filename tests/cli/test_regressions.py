import json
import math
import os
import random
import re
import shlex
import shutil
import signal
import statistics
import sys
import time
from xml.etree import ElementTree

import pytest
from harness import ANY_SPEED, BUILD, PSBENCH, WITH_DOUBLES, Running
from harness import psbench, require, shaped_loopback, wait_for
from result_files import QUIET, case, save, scaled

NOISY = [1000, 1200, 850, 1100, 900, 1010]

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


@pytest.fixture
def compare(tmp_path):
    def run(old, new, flags="--out -", status=0, **context):
        files = (
            f"{save(tmp_path / 'old.json', *old)} {save(tmp_path / 'new.json', *new, **context)}"
        )
        outcome = psbench(f"compare {files} {flags}", status=status)
        assert not re.search(r"\b(nan|inf|null)\b", outcome.stdout, re.I)
        return outcome

    return run


@pytest.fixture
def scipy():
    try:
        import scipy.integrate
        import scipy.stats
    except ImportError:
        require(False, "python3-scipy is not installed")
    return scipy


@pytest.mark.parametrize("metric", ["rate", "p99", "cpu"])
@pytest.mark.parametrize(
    "factor, verdict, status",
    [(0.8, "regressed", 3), (1.25, "improved", 0), (1, "unchanged", 0), (0.96, "inconclusive", 0)],
)
def test_each_verdict_for_each_metric(compare, metric, factor, verdict, status):
    result = compare(
        [case(QUIET)], [case(scaled(QUIET, factor))], f"--out - --metric {metric}", status
    ).case
    assert result["verdict"] == verdict
    assert result["change"] == pytest.approx(factor - 1 if metric == "rate" else 1 / factor - 1)


def test_a_significant_drop_inside_the_threshold_passes(compare):
    result = compare([case(QUIET)], [case(scaled(QUIET, 0.9))], "--out - --threshold 20%").case
    assert result["change_high"] < 0 and result["verdict"] == "unchanged"


def test_strict_fails_on_inconclusive(compare):
    assert "psbench ab" in compare([case(NOISY)], [case(NOISY)], "--strict", status=3).stdout


WILD = [1000, 1350, 720, 1200, 800, 1050]


def test_a_collapse_fails_however_noisy_the_repetitions_are(compare):
    result = compare([case(WILD)], [case(scaled(WILD, 0.44))], status=3).case
    assert result["verdict"] == "regressed" and result["change_high"] < 0
    assert compare([case(scaled(WILD, 0.44))], [case(WILD)]).case["verdict"] == "improved"
    overlapping = [*scaled(WILD, 0.44)[:5], 730]
    assert compare([case(WILD)], [case(overlapping)]).case["verdict"] == "inconclusive"
    few = WILD[:3]
    assert compare([case(few)], [case(scaled(few, 0.44))]).case["verdict"] == "inconclusive"


def test_cases_that_differ_in_a_transport_or_an_option_are_compared(tmp_path):
    def variant(factor, transport, ps, **options):
        made = case(scaled(QUIET, factor), f"{transport}/{ps}/{options}")
        made["params"].update(transport=transport, ps=ps, options=options)
        return made

    copy = {"tcp.send": "copy"}
    cases = [variant(1, "tcp", 1), variant(2, "tcp", 2), variant(8, "shm", 2), variant(3, "shm", 1)]
    file = save(tmp_path / "r.json", *cases)
    both = save(tmp_path / "both.json", *cases, variant(0.5, "tcp", 1, **copy))

    def changes(flags, status=0):
        outcome = psbench(f"compare {flags} --out -", status=status)
        assert outcome.document["warnings"] == []
        return [round(each["change"], 6) for each in outcome.cases]

    assert changes(f"{file} --baseline tcp --candidate SHM") == [2, 3]
    assert changes(f"{file} {file} --baseline shm,ps=2 --candidate transport=tcp,ps=2", 3) == [
        -0.75
    ]
    assert changes(f"{both} --baseline tcp.send=default --candidate tcp.send=copy", 3) == [-0.5]
    assert changes(f"{file} --baseline tcp/1/{{}} --candidate shm/2/{{}}") == [7]
    for flags, message in [
        (f"{both} --baseline tcp --candidate shm", "fits both"),
        (f"{file} --baseline tcp --candidate ucx", "no case fits 'ucx'"),
        (f"{file} --baseline tcp", "both sides"),
    ]:
        assert message in psbench(f"compare {flags}", status=2).stderr


def test_the_stored_interval_agrees_with_scipy(compare, scipy):
    new = scaled(NOISY[:4], 0.9)
    result = compare([case(NOISY), case(NOISY, "b")], [case(new), case(new, "b")]).cases[0]
    a, b = [math.log(x) for x in NOISY], [math.log(x) for x in new]
    difference = statistics.mean(b) - statistics.mean(a)
    sampling = (difference / scipy.stats.ttest_ind(b, a).statistic) ** 2
    estimated = sampling + 2 * sampling / (1 / 6 + 1 / 4)
    tail = 0.01 / 2 / 2
    radius = math.hypot(
        scipy.stats.t.isf(tail, 8) * estimated**0.5, scipy.stats.norm.isf(tail) * 0.01 * 2**0.5
    )
    assert result["change_low"] == pytest.approx(math.expm1(difference - radius))
    assert result["change_high"] == pytest.approx(math.expm1(difference + radius))


def scripted(folder, name, rates):
    (folder / "scripted.py").write_text(SCRIPTED)
    (folder / name).write_text(" ".join(map(str, rates)))
    return shlex.quote(f"{sys.executable} -S {folder}/scripted.py {folder}/{name}")


def test_the_sequential_interval_agrees_with_the_noncentral_t(tmp_path, scipy):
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


@pytest.mark.parametrize("metric", ["rate", "p99"])
def test_a_stored_collapse_never_passes_for_lack_of_repetitions(compare, metric):
    result = compare([case([1000])], [case([150])], f"--out - --metric {metric}", 3).case
    assert result["verdict"] == "inconclusive"
    assert [warning["kind"] for warning in result["warnings"]] == ["suspected_regression"]
    compare([case([150])], [case([1000])], f"--metric {metric}")


def test_a_history_sets_the_allowance_for_drift(compare, tmp_path):
    def against(levels, status):
        (tmp_path / "history").mkdir(exist_ok=True)
        for index, level in enumerate(levels):
            save(tmp_path / f"history/{index}.json", case(scaled(QUIET, level)))
        return compare(
            [case(QUIET)],
            [case(scaled(QUIET, 0.85))],
            f"--out - --history {tmp_path}/history",
            status,
        ).case["verdict"]

    assert against([1, 1.01, 0.99] * 3 + [2], 3) == "regressed"
    assert against([1, 1.15, 0.85] * 4, 0) == "inconclusive"


@pytest.mark.parametrize(
    "new, verdict",
    [
        ([], "missing"),
        ([case([], "b", status="failed", reason="boom")], "failed"),
        ([case([], "b", status="skipped", reason="no device")], "missing"),
        ([case(QUIET[:2], "b", status="planned")], "missing"),
        ([case(QUIET, "b", verified=False)], "failed"),
    ],
)
def test_a_case_without_a_new_figure_never_passes(compare, new, verdict):
    assert (
        compare([case(QUIET), case(QUIET, "b")], [case(QUIET), *new], status=1).cases[1]["verdict"]
        == verdict
    )


def test_degenerate_input_gets_a_clear_answer(compare, tmp_path):
    assert "one repetition" in compare([case([100])], [case([50])]).case["detail"]
    assert compare([case([100, 101])], [case([50])]).case["verdict"] == "inconclusive"
    assert compare([case([100] * 6)], [case([100] * 6)]).case["verdict"] == "unchanged"
    assert compare([case([100] * 6)], [case([50] * 6)], status=3).case["verdict"] == "regressed"
    assert "nothing was compared" in compare([case(QUIET)], [case(QUIET, "b")], status=1).stderr
    assert "has no cases" in compare([case(QUIET)], [], status=2).stderr
    (tmp_path / "new.json").write_text('{"format": "psb')
    assert (
        "truncated" in psbench(f"compare {tmp_path}/old.json {tmp_path}/new.json", status=2).stderr
    )


def test_every_format_is_written_and_warns_of_another_host(compare, tmp_path):
    name = "<b>|&"
    flags = " ".join(f"--out {tmp_path}/gate.{ending}" for ending in ("md", "xml", "json"))
    old, new = [case(QUIET, name), case(QUIET, "gone")], [case(scaled(QUIET, 0.5), name)]
    assert "CPU differs: 'x' became 'y'" in compare(old, new, flags, 3, cpu="y").stdout
    assert r"| &lt;b\>\|\& |" in (tmp_path / "gate.md").read_text()
    suite = ElementTree.parse(tmp_path / "gate.xml").getroot()
    assert [(test.get("name"), test[0].tag) for test in suite] == [
        (name, "failure"),
        ("gone", "error"),
    ]
    assert (suite.get("failures"), suite.get("errors")) == ("1", "1")
    assert json.loads((tmp_path / "gate.json").read_text())["cases"][0]["verdict"] == "regressed"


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


def test_a_changed_limit_is_named_unless_one_side_only_guessed_it(compare):
    def limited(cause, counters):
        return [case(QUIET, limit={"cause": cause}, counters=counters)]

    counted = {"a": {"seconds": 1}}
    said = compare(limited("copy", counted), limited("loss", counted), "").stdout
    assert "the limit changed from copy to loss" in said
    assert "limit" not in compare(limited("wire", {}), limited("copy", counted), "").stdout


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


def test_unverified_figures_count_nowhere(compare, tmp_path):
    outcome = compare([case(QUIET, verified=False)], [case(QUIET)], status=1)
    assert outcome.case["detail"] == "baseline: not verified"
    assert psbench(f"report {tmp_path}/old.json --format github").document == []
    assert len(psbench(f"trend {tmp_path} --out -").case["points"]) == 1


def test_trend_warns_of_a_collapse_in_the_latest_run(tmp_path):
    for run, rate in enumerate([*QUIET, 1000, 100]):
        save(tmp_path / f"{run}.json", case([rate]))
    assert "far off its level at 7" in psbench(f"trend {tmp_path}").stderr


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


QUICK_LOOK = f"--data-mb 0.1 --iters 2 {ANY_SPEED} --out -"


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


def test_trend_names_the_commit_where_the_level_changed(tmp_path):
    noise = random.Random(1)
    for run in range(100):
        rates = [
            [1000 * level * noise.lognormvariate(0, 0.1) for _ in range(6)]
            for level in (0.85 if run >= 60 else 1, 1)
        ]
        save(
            tmp_path / f"{noise.random()}.json",
            case(rates[0], "stepped"),
            case(rates[1], "flat"),
            label=f"<c{run}>",
            date=f"2026-01-01T00:{run // 60:02}:{run % 60:02}Z",
        )
    (tmp_path / "damaged.json").write_text("{")
    outcome = psbench(
        f"trend {tmp_path} --out - --out {tmp_path}/trend.svg --out {tmp_path}/trend.html"
    )
    stepped, flat = outcome.cases
    (step,) = stepped["steps"]
    assert abs(step["index"] - 60) <= 2 and step["label"] == f"<c{step['index']}>"
    assert step["change"] == pytest.approx(-0.15, abs=0.03) and step["verdict"] == "regressed"
    assert -0.25 < step["change_low"] < -0.15 < step["change_high"] < -0.05
    assert flat["steps"] == [] and "damaged.json" in outcome.stderr
    assert step["label"] in "".join(ElementTree.parse(tmp_path / "trend.svg").getroot().itertext())
    assert step["label"] not in (tmp_path / "trend.html").read_text()
    assert step["label"] in psbench(f"trend {tmp_path}").stdout


def test_trend_says_what_else_changed_at_a_step(tmp_path):
    for run, rate in enumerate([*QUIET, *scaled(QUIET, 0.5)]):
        save(tmp_path / f"{run:02}.json", case([rate]), cpu="y" if run >= 6 else "x")
    text = psbench(f"trend {tmp_path}").stdout
    assert "CPU differs: 'x' became 'y'" in text and re.search(r"-50\.\d% to -49\.\d%", text)


def test_trend_explains_a_history_that_is_too_short(tmp_path):
    assert "no result file" in psbench(f"trend {tmp_path}", status=2).stderr
    save(tmp_path / "only.json", case([100]))
    assert "too few runs" in psbench(f"trend {tmp_path} --out {tmp_path}/t.svg").stdout
