import json
import math
import re
import statistics
from xml.etree import ElementTree

import pytest
from harness import psbench, require_scipy
from result_files import NOISY, QUIET, case, save, scaled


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


def test_the_stored_interval_agrees_with_scipy(compare):
    scipy = require_scipy()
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


def test_a_changed_limit_is_named_unless_one_side_only_guessed_it(compare):
    def limited(cause, counters):
        return [case(QUIET, limit={"cause": cause}, counters=counters)]

    counted = {"a": {"seconds": 1}}
    said = compare(limited("copy", counted), limited("loss", counted), "").stdout
    assert "the limit changed from copy to loss" in said
    assert "limit" not in compare(limited("wire", {}), limited("copy", counted), "").stdout


def test_unverified_figures_count_nowhere(compare, tmp_path):
    outcome = compare([case(QUIET, verified=False)], [case(QUIET)], status=1)
    assert outcome.case["detail"] == "baseline: not verified"
    assert psbench(f"report {tmp_path}/old.json --format github").document == []
    assert len(psbench(f"trend {tmp_path} --out -").case["points"]) == 1
