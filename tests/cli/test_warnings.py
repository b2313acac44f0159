"""Whatever puts a figure in doubt reaches every output that shows the figure."""

import csv
import io
import json
import os
import re
import shlex
import socket

import pytest
from harness import ROOT, Running, assert_fits_schema, psbench, strict_json
from result_files import QUIET, case, save, scaled

MARKS = {
    "disturbed": ("DISTURBED", "DISTURBED by a CPU quota"),
    "bypassed": ("NIC BYPASSED", "DID NOT CROSS eth0 on h1"),
    "one_host": ("ONE HOST", "one host, h1, so the data crosses no network"),
    "emulated": ("EMULATED", "say nothing of hardware: a double"),
    "tunnelled": ("TUNNELLED", "through ssh tunnels"),
    "shared_gpu": ("SHARED GPU", "both ends on one GPU"),
    "from_a_later_release": ("FROM A LATER RELEASE", "Only the file knows this"),
}
TINY = "--data-mb 0.1 --iters 2 --repetitions 1"


def on_hosts(*hosts):
    return [{"role": role, "host": host} for role, host in zip(["ps", "worker"], hosts)]


def with_evidence(kind, rates=QUIET, **more):
    """A case as 0.3.0 wrote it: it has the evidence for one warning, and no `warnings`."""
    if kind == "disturbed":
        file = min((ROOT / "tests/causes/evidence").glob("quota.*"))
        recorded = json.loads(file.read_text())["cases"][0]
        recorded.pop("warnings", None)
        launch = max(recorded["repetitions"], key=lambda r: r["disturbance"]["throttled_share"])
        repetitions = [{**launch, "mb_per_s": rate} for rate in rates]
        tasks = [{**task, "host": f"h{n}"} for n, task in enumerate(recorded["tasks"], 1)]
        return {**recorded, **case(rates, tasks=tasks, **more), "repetitions": repetitions}
    counters = {"h1": {"net/eth0/rx_bytes": 1e3, "payload/bytes_from_other_hosts": 1e9}, "h2": {}}
    evidence = {
        "bypassed": {"counters": counters},
        "one_host": {"tasks": on_hosts("h1", "h1")},
        "emulated": {"emulated": "a double"},
        "tunnelled": {"tunnelled": True},
        "shared_gpu": {"shared_gpu": True},
        "from_a_later_release": {
            "warnings": [{"kind": kind, "sentence": "Only the file knows this."}]
        },
        None: {},
    }[kind]
    return case(rates, **{"tasks": on_hosts("h1", "h2"), **evidence, **more})


def shown(arguments, **options):
    """Without line breaks, and without Markdown's escapes."""
    return " ".join(psbench(arguments, **options).stdout.replace("\\", "").split())


def kinds(holder):
    return [warning["kind"] for warning in holder["warnings"]]


@pytest.mark.parametrize("kind", MARKS)
def test_every_report_has_the_warning(kind, tmp_path):
    mark, sentence = MARKS[kind]
    collective = with_evidence(kind, name="b", params={"strategy": "allreduce", "ps": 0})
    file = save(tmp_path / "r.json", with_evidence(kind), collective, launcher="ssh")
    for form in "table", "markdown", "html", "original", "nccl", "github", "gbench":
        text = shown(f"report {file} --format {form}")
        assert mark in text and sentence in text, form
    assert re.search(rf"1000 +{mark} ", shown(f"report {file}"))
    assert re.search(rf"1000 \(\S+x\) {mark} ", shown(f"report {file} --format original"))
    head = shown(f"report {file} --format html").partition("<nav>")[0]
    assert re.search(rf"Cases: 2 verified[^;]* but {mark}\.", head) and sentence in head
    assert mark in shown(f"report {file} --format svg")
    for row in csv.DictReader(io.StringIO(psbench(f"report {file} --format csv").stdout)):
        assert row["warnings"] == kind and sentence in row["warning_text"]
    for measures in psbench(f"report {file} --format bencher").document.values():
        assert measures["warning-" + kind.replace("_", "-")] == {"value": 1}
    planned = psbench(f"reproduce --transport tcp --with {file} --dry-run --out -").cases
    assert kinds(planned[-1]) == [kind]


def test_a_sound_case_has_no_warning_anywhere(tmp_path):
    file = save(tmp_path / "r.json", with_evidence(None, verification="all"), launcher="ssh")
    for form in "table", "markdown", "original", "github", "gbench", "bencher", "svg":
        text = shown(f"report {file} --format {form}")
        assert not any(mark in text for mark, _ in MARKS.values()) and "arning" not in text
        assert "last round" not in text
        assert "h1, h2" in text or form in ("bencher", "svg"), "a launcher's hosts are named"
    local = save(tmp_path / "local.json", with_evidence("one_host"))
    assert "ONE HOST" not in shown(f"report {local}")


def assert_beside_the_verdict(command, kind, mark, sentence, status=3):
    assert kind in kinds(psbench(f"{command} --out -", status=status).case)
    for form in "table", "markdown", "junit":
        text = shown(f"{command} --format {form}", status=status).replace("&#39;", "'")
        assert re.search(rf"regressed[ |]+{mark}", text) and sentence in text, form


def assert_beside_the_step(folder, kind, mark, sentence):
    trend = psbench(f"trend {folder} --out -").case
    assert kind in kinds(trend) and kind in kinds(trend["steps"][0])
    for form in "table", "markdown", "html":
        text = re.sub("<.*?>", " ", shown(f"trend {folder} --format {form}")).replace("&#39;", "'")
        assert re.search(rf"regressed[ |]+{mark}", text) and sentence in text, form
    assert mark in shown(f"trend {folder} --format svg")


def replaying(file):
    """Stands in for a psbench that always gives this result."""
    return shlex.quote(f"cat {file}; true")


@pytest.mark.parametrize("kind", MARKS)
def test_every_gate_has_the_warning(kind, tmp_path):
    mark, sentence = MARKS[kind]
    (tmp_path / "history").mkdir()
    for run in range(8):
        rates = scaled(QUIET, (1 if run < 4 else 0.5) + run / 1000)
        # An emulated case has a history of its own.
        measured = with_evidence(kind if run >= 4 or kind == "emulated" else None, rates)
        save(tmp_path / f"history/{run}.json", measured, launcher="ssh")
    assert_beside_the_step(tmp_path / "history", kind, mark, sentence)
    old, new = tmp_path / "history/0.json", tmp_path / "history/7.json"
    assert_beside_the_verdict(f"compare {old} {new}", kind, mark, sentence)
    sides = f"--baseline {replaying(old)} --candidate {replaying(new)}"
    assert_beside_the_verdict(f"ab {sides}", kind, mark, sentence)


@pytest.mark.parametrize(
    "kind, change, sentence",
    [
        ("verification_differs", {"verification": "all"}, "'--verify last' became '--verify all'"),
        ("timing_differs", {"timing": "auto", "params": {"iters": 900}}, "'iters' became 'auto'"),
        ("timing_differs", {"timing": "iters+barrier"}, "'iters' became 'iters+barrier'"),
    ],
)
def test_a_changed_method_is_named_beside_the_verdict(kind, change, sentence, tmp_path):
    mark = kind.replace("_", " ").upper()
    (tmp_path / "history").mkdir()
    for run in range(10):
        # The method changes one run before the level does.
        rates = scaled(QUIET, (1 if run < 5 else 0.5) + run / 1000)
        save(tmp_path / f"history/{run}.json", case(rates, **(change if run >= 4 else {})))
    assert_beside_the_step(tmp_path / "history", kind, mark, sentence)
    old, new = tmp_path / "history/0.json", tmp_path / "history/9.json"
    assert_beside_the_verdict(f"compare {old} {new}", kind, mark, sentence)
    assert_beside_the_verdict(
        f"compare {old} {new} --baseline tcp --candidate a", kind, mark, sentence
    )
    sides = f"--baseline {replaying(old)} --candidate {replaying(new)} --iters 10"
    assert_beside_the_verdict(f"ab {sides}", kind, mark, sentence)


@pytest.mark.parametrize(
    "old, new",
    [
        ({}, {"timing": "iters", "verification": "last"}),
        ({}, {"timing": "auto", "params": {"iters": 10}}),
        ({"timing": "auto", "params": {"iters": 70}}, {"timing": "auto", "params": {"iters": 90}}),
    ],
)
def test_the_same_method_gets_no_warning(old, new, tmp_path):
    files = [save(tmp_path / name, case(QUIET, **side)) for name, side in [("a", old), ("b", new)]]
    comparison = psbench(["compare", *files, "--out", "-"]).document
    assert comparison["warnings"] == comparison["cases"][0]["warnings"] == []


def test_a_new_collapse_in_a_trend_comes_with_its_warnings(tmp_path):
    for run, rate in enumerate([*QUIET, 1000]):
        save(tmp_path / f"{run}.json", case([rate]))
    save(tmp_path / "7.json", case([100], verification="all"))
    text = shown(f"trend {tmp_path} --format markdown")
    assert re.search("far off its level at 7.* At 7: The runs were verified differently", text)


def test_the_lighter_check_is_named_wherever_a_case_is_called_verified(tmp_path):
    file = save(tmp_path / "r.json", case(QUIET, params={"strategy": "allreduce", "ps": 0}))
    for form in "table", "markdown", "html", "nccl", "github", "gbench":
        text = shown(f"report {file} --format {form}")
        assert text.count("verified") == text.count("verified (last round only)") > 0, form
    (row,) = csv.DictReader(io.StringIO(psbench(f"report {file} --format csv").stdout))
    assert (row["verified"], row["verification"]) == ("true", "last")
    every = case(QUIET, "b", verification="all", params={"transport": "shm"})
    rows = psbench(f"report {save(file, case(QUIET), every)}").stdout.splitlines()
    assert [row.split()[0] for row in rows if "last round only" in row] == ["tcp"]
    damaged = save(file, case(QUIET, verification="al"))
    assert "did you mean 'all'" in psbench(f"report {damaged}", status=2).stderr


def rivals(tmp_path, tcp, shm, ucx=None):
    cases = [case(tcp, "t"), case(shm, "s", params={"transport": "shm"})]
    if ucx:
        cases.append(with_evidence("bypassed", ucx, name="u", params={"transport": "ucx"}))
    return save(tmp_path / "r.json", *cases)


def test_a_bypassed_case_is_not_ranked(tmp_path):
    file = rivals(tmp_path, scaled(QUIET, 0.5), QUIET, scaled(QUIET, 9))
    text = psbench(f"report {file}").stdout
    standings = re.findall(r"^(\w+) .*? (fastest|0\.50x|not ranked)  ", text, re.M)
    assert standings == [("tcp", "0.50x"), ("shm", "fastest"), ("ucx", "not ranked")]
    assert "shm is fastest, at 2.00x tcp" in text


def test_a_bypassed_strategy_is_not_ranked(tmp_path):
    servers = case(QUIET, "p", params={"strategy": "both", "sync": True})
    ring = {"strategy": "allreduce", "ps": 0, "sync": True}
    bypassed = with_evidence("bypassed", scaled(QUIET, 9), params=ring)
    ranking = psbench(f"report {save(tmp_path / 'r.json', bypassed, servers)}").stdout
    assert re.search(r"^both .* fastest\nallreduce.* NIC BYPASSED .* not ranked$", ranking, re.M)


def test_too_few_launches_are_no_tie(tmp_path):
    file = rivals(tmp_path, [390, 391], [1000, 1001])
    for form in "table", "markdown", "html":
        text = shown(f"report {file} --format {form}")
        assert "0.39x (too few launches)" in text and "(tie)" not in text
        assert not re.search(r"[ >]fastest[ <]", text)
    assert "too few launches to rank them" in shown(f"report {file}")
    text = shown(f"report {rivals(tmp_path, [90, 100, 110], [95, 105, 115])}")
    assert "shm ties with tcp" in text and "too few" not in text


def test_only_a_clear_lead_counts_as_a_win(tmp_path):
    cases = []
    for ps, tcp in enumerate([scaled(QUIET, 0.5)] * 4 + [QUIET] * 3 + [[500]] * 2, 1):
        cases.append(case(tcp, f"t{ps}", params={"ps": ps}))
        cases.append(case(QUIET, f"s{ps}", params={"ps": ps, "transport": "shm"}))
    text = shown(f"report {save(tmp_path / 'r.json', *cases)}")
    assert "shm is fastest in 4 of 9" in text and "tie in 3 of 9" in text
    assert "2 of 9 workloads have too few launches" in text and "tcp is fastest" not in text


@pytest.mark.parametrize("command", [f"run {TINY}", "soak --data-mb 0.1 --duration 0.3"])
def test_a_run_on_one_agent_says_that_it_crossed_no_network(command, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        meet = f"--meet 127.0.0.1:{free.getsockname()[1]} --start-timeout 60"
    token = {"PSBENCH_TOKEN": os.urandom(16).hex()}
    live = f"--jsonl {tmp_path}/live --tensorboard {tmp_path}/events" * ("soak" in command)
    with Running(f"{command} --agents 1 {meet} {live} --out -", token) as run:
        psbench(f"agent {meet}", env=token)
        outcome = run.finish()
    assert outcome.status == 0 and "one_host" in kinds(outcome.case)
    assert_fits_schema(outcome.document)
    printed = " ".join(outcome.stderr.split())
    assert re.search(r"MB/s[^:]*, verified[^:]*ONE HOST", printed)
    assert f"hosts: {outcome.case['tasks'][0]['host']}" in printed
    if live:
        assert "one_host" in kinds(strict_json((tmp_path / "live").read_text().splitlines()[-1]))
        (events,) = (tmp_path / "events").iterdir()
        assert b"psbench/warning/one_host\x15\x00\x00\x80\x3f" in events.read_bytes()


def test_the_time_spent_verifying_is_shown(tmp_path):
    measured = case(QUIET)
    for repetition in measured["repetitions"]:
        repetition["roles"]["ps"].update(adding_share=0.5, verifying_share=0.25)
    page = shown(f"report {save(tmp_path / 'r.json', measured)} --format html")
    assert "adding 50%, verifying 25%" in page
