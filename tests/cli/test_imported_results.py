"""`report`, `compare` and `trend` on other tools' logs, and on those tools' live output."""

import json
import re
import shutil
import subprocess
from xml.etree import ElementTree

import benchmark_logs as logs
import pytest
from harness import BUILD, in_namespaces, measure, psbench, require
from result_files import QUIET, case, save

SVG = "{http://www.w3.org/2000/svg}"


def written(folder, **texts):
    for name, text in texts.items():
        (folder / name).write_text(text)
    return [folder / name for name in texts]


@pytest.mark.parametrize("left, status", [(0.49, 3), (0.51, 0), (3, 0)])
def test_single_samples_fail_on_a_drop_of_more_than_half(tmp_path, left, status):
    pairs = [
        (logs.nccl(), logs.nccl(slowdown=1 / left), "rate"),
        (logs.iperf3_json(1e9), logs.iperf3_json(left * 1e9), "rate"),
        (logs.perftest_lat(10), logs.perftest_lat(10 / left), "p50"),
        (*(logs.osu("Latency", "Latency (us)", [(8, us)]) for us in (10, 10 / left)), "mean"),
    ]
    for base, new, metric in pairs:
        files = written(tmp_path, base=base, new=new)
        for each in psbench(["compare", *files, "--out=-"], status=status).cases:
            assert (each["verdict"], each["metric"]) == ("inconclusive", metric)
            assert each["change"] == pytest.approx(
                (left if metric == "rate" else 1 / left) - 1, abs=0.01
            )
            assert "change_low" not in each


def test_a_rise_in_latency_is_a_regression_and_a_failure_does_not_pass(tmp_path):
    base, new, cut = written(
        tmp_path,
        base="".join(logs.perftest_lat(us / 100) for us in QUIET),
        new="".join(logs.perftest_lat(us / 80) for us in QUIET),
        cut=logs.perftest_lat()[:-100],
    )
    assert re.search(
        r"\(p50 latency, us\) regressed: \+2[45]", psbench(["compare", base, new], status=3).stdout
    )
    assert "1 improved" in psbench(["compare", new, base]).stdout
    assert "cut off" in psbench(["compare", base, cut], status=1).stdout


def test_every_format_shows_imported_cases_without_invented_figures(tmp_path):
    files = written(tmp_path, a=logs.perftest_lat(), b=logs.iperf3(), c=logs.nccl())
    shown = {
        form: psbench(["report", *files, "--format", form]).stdout
        for form in (
            "table",
            "markdown",
            "html",
            "svg",
            "csv",
            "prometheus",
            "gbench",
            "github",
            "bencher",
        )
    }
    assert "1.50 us" in shown["table"] and "941 Mbit/s" in shown["table"]
    assert "interval" not in shown["markdown"] and not re.search(
        r"\b(nan|inf|null)\b", "".join(shown.values())
    )
    assert 'statistic="p50",transport="perftest"} 1.5e-06' in shown["prometheus"]
    assert json.loads(shown["bencher"])["perftest/ib_send_lat/2B"]["latency-us"] == {"value": 1.5}
    assert len(json.loads(shown["github"])) == 7
    assert "psbench ran" in psbench(["report", *files, "--format=nccl"], status=2).stderr


def test_the_same_operation_of_several_tools_is_on_one_chart(tmp_path):
    own = measure("--strategy allreduce,push --workers 2 --size 64,64k --iters 2").stdout
    files = written(
        tmp_path, own=own, a=logs.nccl(), b=logs.iperf3(), c=logs.perftest_bw(), d=logs.ucx()
    )
    drawing = ElementTree.fromstring(psbench(["report", *files, "--format=svg"]).stdout)
    charts = [
        " ".join(text.text or "" for text in each.iter(f"{SVG}text"))
        for each in drawing.findall(f".//{SVG}svg")
    ]
    tools = [
        set(re.findall(r"\b(tcp|nccl-tests|iperf3|perftest|ucx_perftest)\b", each))
        for each in charts
    ]
    assert tools[:2] == [{"tcp", "nccl-tests"}, {"tcp", "iperf3", "perftest", "ucx_perftest"}]


def test_psbenchs_results_and_other_logs_in_one_output_are_all_read(tmp_path):
    first, second = (psbench(f"--size {size} --dry-run --out -").stdout for size in ("4k", "8k"))
    for text in first + second + logs.iperf3(), logs.iperf3() + first + second:
        cases = psbench("import -", input=text).cases
        assert [each["params"]["data_mb"] for each in cases] == [4096e-6, 8192e-6, 0]
    psbench("import -", input=first + logs.nccl(wrong=64), status=1)
    assert "twice" in psbench("import -", input=2 * first, status=2).stderr
    assert "cut off" in psbench("import -", input=logs.iperf3() + first[:-9], status=2).stderr


def test_psbenchs_own_nccl_table_reads_back(tmp_path):
    own = measure("--strategy allreduce,allgather --transport tcp,shm --workers 2 --size 64,64k")
    (file,) = written(tmp_path, own=own.stdout)
    cases = psbench("import -", input=psbench(["report", file, "--format=nccl"]).stdout).cases

    def by_case(cases, transport):
        return {
            (transport(c), c["params"]["strategy"], c["params"]["data_mb"]): c["busbw_mb_per_s"]
            for c in cases
            if c["verified"]
        }

    back = by_case(cases, lambda c: c["params"]["options"]["psbench"].split(",")[0])
    assert back == pytest.approx(by_case(own.cases, lambda c: c["params"]["transport"]), rel=1e-3)
    assert len(cases) == 8 and "not NCCL's" in cases[0]["notes"][0]


def test_trend_reads_a_folder_of_logs_and_marks_each_step(tmp_path):
    sizes = [64 << n for n in range(10)]
    for run, noise in enumerate(2 * QUIET, 1):
        slowdown = noise / 1000 * (1.25 if run >= 9 else 1)
        (tmp_path / f"nightly-build-{run}.out").write_text(
            logs.nccl(sizes=sizes, slowdown=slowdown) + logs.perftest_lat(slowdown)
        )
    written(tmp_path, README="These are logs.")
    outcome = psbench("trend . --gate --out t.svg --out t.md --out t.xml", status=3, cwd=tmp_path)
    assert outcome.stderr == "" and "21 of 21" in outcome.stdout
    marks = re.findall(r"([-+]\d+)\.\d% at ([\w-]+)<", (tmp_path / "t.svg").read_text())
    assert len(marks) == 21 and {label for _, label in marks} == {"nightly-build-9"}
    assert re.search(r"nightly-build-9 \| regressed \| 21 of 21", (tmp_path / "t.md").read_text())
    assert ElementTree.parse(tmp_path / "t.xml").getroot().get("failures") == "21"


@pytest.mark.parametrize(
    "rates, status",
    [
        ([1000], 0),
        ([1000, 400], 3),
        ([*QUIET, 1001], 0),
        ([*QUIET, 1300], 0),
        *(([*QUIET, *QUIET, *[800] * runs], 3) for runs in (1, 2, 3, 5)),
        *(([*QUIET, 100, *2 * QUIET, *[800] * runs], 3) for runs in (1, 3)),
        *(([*QUIET, 800, 801, 799, *QUIET, *[800] * runs], 3) for runs in (1, 3)),
        ([*QUIET, *[800] * 6], 0),
        ([*QUIET, 800, 1000], 0),
        ([*4 * QUIET, 800, 801, 799, 800, 1000], 0),
    ],
)
def test_the_gate_fails_only_while_a_regression_is_recent(tmp_path, rates, status):
    for run, rate in enumerate(rates):
        save(tmp_path / f"{run}.json", case([rate]))
    psbench(f"trend {tmp_path}")
    said = psbench(f"trend {tmp_path} --gate", status=status).stdout
    assert ("does not pass" if status else "passes the gate") in said
    assert not (status and "no change found" in said)


def test_the_gate_fails_once_for_a_case_that_has_vanished(tmp_path):
    both, one = logs.iperf3() + logs.perftest_lat(), logs.iperf3()
    # The last two runs are of two benchmarks that share the folder.
    for run, (text, status) in enumerate(
        [(both, 0), (one, 1), (one, 0), (logs.osu(), 1), (one, 0), (logs.osu(), 0)]
    ):
        written(tmp_path, **{f"{run}.log": text})
        trend = psbench(f"trend {tmp_path} --gate --out -", status=status).document
        assert len(trend["missing"]) == status


def test_a_new_drop_is_not_blamed_on_the_run_before_it(tmp_path):
    for run, rate in enumerate([*10 * QUIET, 800, 800]):
        save(tmp_path / f"{run}.json", case([rate]))
    assert psbench(f"trend {tmp_path} --gate --out -", status=3).case["steps"] == []


@pytest.mark.parametrize("ending", ["log", "out"])
def test_the_gate_does_not_pass_a_newest_run_that_failed_or_cannot_be_read(tmp_path, ending):
    first, newest = f"1.{ending}", f"2.{ending}"
    written(tmp_path, **{first: logs.iperf3(), newest: logs.iperf3().split("- -")[0]})
    assert "1 failed" in psbench(f"trend {tmp_path} --gate", status=1).stdout
    written(tmp_path, **{newest: "no such host"})
    assert newest in psbench(f"trend {tmp_path} --gate", status=2).stderr


def live(program, script):
    """Runs a server and its client in a network of their own."""
    require(shutil.which(program), f"{program} is not installed")
    listens = "until ss -Hltn | grep -q .; do sleep 0.02; done"
    command = [*in_namespaces("-n", "ip link set lo up"), "sh", "-c", script.format(listens)]
    return subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout


@pytest.mark.parametrize("flags", ["-n 30M", "-n 30M -R -P 2", "-n 30M --bidir", "-t 1 -u"])
def test_live_iperf3_gives_what_was_received(flags):
    client = f"iperf3 -c 127.0.0.1 {flags}"
    text = live("iperf3", f"iperf3 -s -1 -J >/dev/null & {{}}; {client} -J; wait")
    received = [value for key, value in json.loads(text)["end"].items() if "received" in key]
    from_json = psbench("import -", input=text).case
    assert from_json["mb_per_s"]["median"] == pytest.approx(
        sum(each["bits_per_second"] for each in received) / 8e6
    )

    text = live("iperf3", f"iperf3 -s -1 >/dev/null & {{}}; {client} -f k; wait")
    kilobits = re.findall(r"(\d+) Kbits/sec.*receiver", text)[-len(received) :]
    from_text = psbench("import -", input=text).case
    assert from_text["mb_per_s"]["median"] == pytest.approx(sum(map(int, kilobits)) / 8e3)
    assert from_text["name"] == from_json["name"]


@pytest.mark.parametrize("flags", ["", "-f", "-f -v"])
def test_live_ucx_perftest_gives_its_overall_rate_and_its_size(flags):
    client = f"ucx_perftest 127.0.0.1 -t tag_bw -s 4096 -n 200 -w 10 {flags}"
    text = live(
        "ucx_perftest", f"export UCX_TLS=posix,self; ucx_perftest >/dev/null & {{}}; {client}; wait"
    )
    found = psbench("import -", input=text).case
    assert found["mb_per_s"]["median"] == pytest.approx(
        float(re.split("[ ,]+", text.strip())[-3]) * 2**20 / 1e6,
        rel=0.05 if found["mb_per_s"]["median"] < 2 else 1e-9,
    )
    assert found["params"]["data_mb"] == 4096e-6


def test_live_google_benchmark():
    flags = "--benchmark_filter=memcpy/4096$ --benchmark_min_time=0.001 --benchmark_repetitions=2"
    text = psbench(f"{flags} --benchmark_format=json", program=BUILD / "psbench-micro").stdout
    rates = [row["bytes_per_second"] / 1e6 for row in json.loads(text)["benchmarks"][:2]]
    assert [
        each["mb_per_s"] for each in psbench("import -", input=text).case["repetitions"]
    ] == rates
