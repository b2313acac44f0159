"""`psbench import`, on logs whose figures are known."""

import json
import os
import re

import benchmark_logs as logs
import pytest
from benchmark_logs import MIB, SAMPLES
from harness import ROOT, assert_fits_schema, psbench

EVERY_LOG = [
    pytest.param(text, id=f"{name}-{n}")
    for name, texts in SAMPLES.items()
    for n, text in enumerate(texts)
]
MPI_ABORT = f"{'-' * 74}\nMPI_ABORT was invoked on rank 1\n{'-' * 74}\n"


def imported(text, status=0):
    return psbench("import -", input=text, status=status).cases


def figures(cases):
    return [(c["name"], c["status"], c["verified"], c["repetitions"]) for c in cases]


def rate(case):
    return case["mb_per_s"]["median"]


def of_size(cases, size):
    return [case for case in cases if case["params"]["data_mb"] == size / 1e6]


def test_every_log_fits_the_schema_and_names_its_tool():
    text = "\n".join(text for texts in SAMPLES.values() for text in texts)
    document = psbench("import -", input=text, status=1).document
    assert_fits_schema(document)
    assert {case["source"] for case in document["cases"]} == {
        "nccl-tests",
        "perftest",
        "iperf3",
        "ucx_perftest",
        "osu",
        "google-benchmark",
    }
    assert "secret" not in json.dumps(document)


@pytest.mark.parametrize("old", [False, True])
@pytest.mark.parametrize("collective", logs.COLLECTIVES)
def test_nccl_tests_collective_is_known_by_its_table(collective, old):
    cases = imported(logs.nccl(collective, old=old))
    assert len(cases) == 6
    ratio = logs.COLLECTIVES[collective][3](4)
    for size in logs.SIZES[1:]:
        first, in_place = of_size(cases, size)
        assert first["params"]["strategy"].replace("-", "") == collective.replace("_", "")
        assert first["params"]["workers"] == 4 and first["verified"]
        assert in_place["verified"] == (collective not in ("alltoall", "sendrecv"))
        for case, slowdown in (first, 1), (in_place, 1.1):
            time, algbw, busbw = logs.nccl_figures(size, ratio, slowdown)
            assert case["algbw_mb_per_s"] == pytest.approx(1e3 * algbw, rel=1e-3)
            assert case["busbw_mb_per_s"] == pytest.approx(1e3 * busbw, rel=1e-3)
            assert case["latency_us"] == {"mean": pytest.approx(time, rel=1e-3)}


def test_the_text_and_the_json_of_one_real_run_of_nccl_tests_agree():
    text, as_json = (
        imported((ROOT / f"tests/logs/nccl-sendrecv-h100.{ending}").read_text())
        for ending in ("txt", "json")
    )
    assert len(text) == 18
    assert of_size(text, 134217728)[0]["busbw_mb_per_s"] == pytest.approx(1251100, abs=50)
    for printed, exact in zip(text, as_json, strict=True):
        assert (printed["name"], printed["verified"]) == (exact["name"], exact["verified"])
        assert printed["latency_us"] == pytest.approx(exact["latency_us"], abs=0.0051)


def test_a_collective_that_the_table_does_not_tell_is_not_guessed(tmp_path):
    text = logs.nccl("alltoall", checked=False)
    cases = imported(text + logs.nccl("all_gather", checked=False))
    assert {case["params"]["strategy"] for case in cases} == {"allgather-or-alltoall"}
    assert len(cases) == 12 and not any(case["verified"] for case in cases)
    (tmp_path / "all-to-all.txt").write_text(text)
    by_file = psbench(["import", tmp_path / "all-to-all.txt"]).cases
    for named in by_file, imported(f"+ mpirun build/alltoall_perf -b 8\n{text}"):
        assert {case["params"]["strategy"] for case in named} == {"alltoall"}


@pytest.mark.parametrize("text", [logs.nccl_json(), logs.rccl_json()], ids=["nccl", "rccl"])
def test_json_of_collectives_gives_the_same_cases_as_text(text):
    expected = {
        case["name"]: case for case in imported(logs.nccl()) if "in_place" not in case["name"]
    }
    found = {case["name"]: case for case in imported(text)}
    for name, case in expected.items():
        assert found[name]["busbw_mb_per_s"] == pytest.approx(case["busbw_mb_per_s"], rel=1e-3)
        assert found[name]["verified"]


@pytest.mark.parametrize("unit", ["MiB/sec", "MB/sec", "Gb/sec"])
def test_perftests_units_are_converted(unit):
    small, large = imported(logs.perftest_bw(unit))
    assert rate(small) == pytest.approx(logs.perftest_rate(2), rel=2e-3)
    assert rate(large) == pytest.approx(logs.perftest_rate(65536), rel=1e-4)
    assert large["messages_per_s"] == pytest.approx(1e6 * rate(large) / 65536, rel=1e-4)
    assert large["name"] == "perftest/ib_write_bw/64KiB" and not large["verified"]


@pytest.mark.parametrize("gbits", [False, True])
@pytest.mark.parametrize("quoted", [False, True])
def test_perftests_json_has_no_unit_but_its_message_rate_tells(gbits, quoted):
    (case,) = imported(logs.perftest_json(gbits, quoted))
    assert case["name"] == "perftest/ib_write_bw/64KiB"
    assert rate(case) == pytest.approx(logs.perftest_rate(65536), rel=1e-4)


def test_a_latency_test_has_no_rate():
    send, read = imported(logs.perftest_lat() + logs.perftest_lat(title="RDMA_Read Latency Test"))
    assert send["latency_us"] == dict(min=1.1, mean=1.7, p50=1.5, p99=20, p999=80, max=90)
    assert "mb_per_s" not in send and "mb_per_s" not in send["repetitions"][0]
    assert [case["params"]["strategy"] for case in (send, read)] == [
        "half-round-trip",
        "round-trip",
    ]


def test_a_server_and_its_client_count_once():
    server, client = logs.perftest_bw(server=True, device="mlx5_1"), logs.perftest_bw()
    mixed = "".join(a + b for a, b in zip(server.splitlines(True)[4:], client.splitlines(True)))
    for text in server, server + client, client + server, mixed:
        assert [len(case["repetitions"]) for case in imported(text)] == [1, 1]
    assert [len(case["repetitions"]) for case in imported(2 * (server + client))] == [2, 2]


def test_two_clients_in_one_log_do_not_pass_for_a_server_and_its_client():
    first, second = logs.perftest_bw(), logs.perftest_bw("Gb/sec", device="mlx5_1")
    mixed = "".join(a + b for a, b in zip(first.splitlines(True), second.splitlines(True)))
    assert "are mixed" in psbench("import -", input=mixed, status=2).stderr


def test_a_server_without_figures_may_stand_only_beside_its_client(tmp_path):
    title = "RDMA_Read Latency Test"
    for server, client in (
        (logs.perftest_banner(title, server=True), logs.perftest_lat(title=title)),
        (ucx_banner(logs.ucx()), logs.ucx(test=None)),
    ):
        (tmp_path / "server").write_text(server)
        (tmp_path / "client").write_text(client)
        assert psbench("import server client", cwd=tmp_path).case["status"] == "ok"
        assert "client's log" in psbench("import server", status=2, cwd=tmp_path).stderr


def ucx_banner(text):
    return text[: text.index("+-", text.index("Message size"))]


def test_a_banner_of_ucx_perftest_names_only_its_own_table():
    runs = [logs.ucx(), logs.ucx(8, "tag match latency", 1.25), logs.ucx(test="am bandwidth")]
    buffered = "".join(run.removeprefix(ucx_banner(run)) + ucx_banner(run) for run in runs)
    assert figures(imported(buffered)) == figures(imported("".join(runs)))
    (case,) = imported(ucx_banner(runs[1]) + logs.ucx(10**9, None, 440000.5))
    assert case["name"] == "ucx_perftest/bandwidth/1GB"


@pytest.mark.parametrize("word, verified", [("Pass", True), ("passed", True), ("skipped", False)])
def test_osu_is_verified_only_by_its_own_check(word, verified):
    text = logs.osu(check=word).replace("\n65536", "\n# A warning\n65536")
    assert [(c["status"], c["verified"]) for c in imported(text)] == 2 * [("ok", verified)]


def test_runs_that_differ_are_told_apart_or_else_remarked_on():
    cases = imported(logs.nccl() + logs.nccl().replace("graph: 0", "graph: 8"))
    assert {case["name"].split("/")[-1] for case in cases} == {"graph=0", "graph=8"}
    for second, remarked in ("900 Mbits/sec", False), ("10.0 Mbits/sec", True):
        stderr = psbench("import -", input=logs.iperf3() + logs.iperf3(second)).stderr
        assert ("factor of 2" in stderr) == remarked


def test_runs_on_different_devices_are_not_repetitions():
    cases = imported("".join(logs.perftest_bw(sizes=[64], device=f"mlx5_{n}") for n in (0, 1, 0)))
    assert [(case["name"].split("/")[-1], len(case["repetitions"])) for case in cases] == [
        ("device=mlx5_0", 2),
        ("device=mlx5_1", 1),
    ]


@pytest.mark.parametrize(
    "text, name, mb_per_s",
    [
        (logs.iperf3(), "iperf3/TCP", 941 / 8),
        (logs.iperf3("112 MBytes/sec"), "iperf3/TCP", 112 * MIB / 1e6),
        (logs.iperf3("0.11 GBytes/sec"), "iperf3/TCP", 1.1 * 2**30 / 10.04e6),
        (logs.iperf3("9.41 Gbits/sec", 3, True), "iperf3/TCP-reverse/streams=3", 9410 / 8),
        (logs.iperf3_json(), "iperf3/TCP", 941 / 8),
        (logs.iperf3_json_stream(), "iperf3/TCP", 941 / 8),
        (logs.ucx(), "ucx_perftest/tag-match-bandwidth/64KiB", 65536 / 8),
        (logs.ucx(test=None), "ucx_perftest/bandwidth/64KiB", 65536 / 8),
        (logs.ucx(10**7, None, 900), "ucx_perftest/bandwidth/10MB", 10**7 / 900),
        (logs.osu(rows=[(4096, 812.25)]), "osu/bandwidth/4KiB", 812.25),
        (logs.google_benchmark(aggregates_only=True), "google-benchmark/copy/4096", 2000),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 50 else "",
)
def test_rates_are_converted_to_decimal_megabytes(text, name, mb_per_s):
    (case,) = imported(text)
    assert (case["name"], case["verified"], len(case["repetitions"])) == (name, False, 1)
    assert rate(case) == pytest.approx(mb_per_s, rel=1e-5)


def test_google_benchmarks_aggregates_are_not_repetitions():
    outcome = psbench("import -", input=logs.google_benchmark())
    copy, ping = outcome.cases
    assert [each["mb_per_s"] for each in copy["repetitions"]] == [1000, 2000, 6000]
    assert (copy["latency_us"], ping["latency_us"]) == ({"mean": 0.04}, {"mean": 250})
    assert outcome.document["context"]["date"] == "2026-03-01T11:00:00Z"


def each_line(form):
    return lambda text: "".join(
        form.format(line, n % 60) + "\n" for n, line in enumerate(text.splitlines())
    )


AS_SAVED = {
    "mpirun": each_line("[1,0]<stdout>:{0}"),
    "srun": each_line(" 0: {0}"),
    "pdsh": each_line("gpu-17: {0}"),
    "compose": each_line("bench-1  | {0}"),
    "ci": each_line("2026-03-01T10:00:{1:02}.1234567Z [default0]:{0}"),
    "gh": each_line("build\tRun tests\t2026-03-01T10:00:{1:02}.1234567Z {0}"),
    "date": each_line("Sun Mar  1 10:00:{1:02} 2026 {0}"),
    "colours": each_line("\x1b[1;32m{0}\x1b[0m\r"),
    "interleaved": each_line("{0}\nnode-3:17:17 [0] NCCL INFO Channel 00/02 : 0 1 2 3 4 5 6 7 8"),
    "after a stray brace": lambda text: f'{{"job": 7, "state":\n{text}'
    if "{" not in text
    else text,
    "surrounded": lambda text: f'Loading module 1.2\n{{"job": 7}}\n{text}\nreal 0m1.20s\nexit 0\n',
}


@pytest.mark.parametrize("text", EVERY_LOG)
def test_a_log_reads_the_same_however_it_was_saved(text):
    expected = figures(imported(text, (0, 1)))
    for name, save in AS_SAVED.items():
        # Only a file has perftest's old JSON.
        if "\ntest_info:" not in text or name == "colours":
            assert figures(imported(save(text), (0, 1))) == expected, name


@pytest.mark.parametrize(
    "text", [logs.nccl_json(), logs.perftest_json(), logs.iperf3_json(), logs.google_benchmark()]
)
def test_json_reads_the_same_after_another_program_rewrote_it(text):
    expected = figures(imported(text))
    for form in {"separators": (",", ":")}, {"indent": 4, "sort_keys": True}:
        assert figures(imported(json.dumps(json.loads(text), **form))) == expected


@pytest.mark.parametrize(
    "between",
    [
        "node-0:90:90 [0] NCCL INFO Launch mode Parallel\n",
        "other:1:1 [0] NCCL INFO done\n",
        "\nNCCL version 2.21.5\n",
        "[1,0]<stdout>:",
    ],
)
def test_other_output_may_split_a_row_of_nccl_tests(between):
    text = logs.nccl()
    split = re.sub(r"(?<=sum  -1)|(?<=\d      0)(?=  )", between, text)
    assert split.count(between) == 8
    assert figures(imported(AS_SAVED["mpirun"](split))) == figures(imported(text))


def test_runs_that_print_at_once_are_told_apart_by_their_prefixes():
    first, second = (
        each_line(f"{host}: {{0}}")(logs.iperf3(f"{rate} Mbits/sec")).splitlines(True)
        for host, rate in (("a", 800), ("b", 400))
    )
    (case,) = imported("".join(a + b for a, b in zip(first, second)))
    assert [each["mb_per_s"] for each in case["repetitions"]] == [100, 50]


@pytest.mark.parametrize("text", EVERY_LOG)
def test_a_log_that_is_cut_anywhere_gives_no_false_figure(text):
    whole = [each for case in imported(text, (0, 1)) for each in case["repetitions"]]
    for end in range(len(text) - 1, len(text) // 2, -max(23, len(text) // 30)):
        outcome = psbench("import -", input=text[:end], status=(0, 1, 2))
        kept = [
            each
            for case in (outcome.cases if outcome.status < 2 else [])
            for each in case["repetitions"]
        ]
        assert all(each in whole for each in kept), end
        # OSU's table and rccl-tests' list have no last line that could be missed.
        if outcome.status == 0 and not re.search("OSU|numCycle", text):
            assert kept == whole, end


@pytest.mark.parametrize(
    "text, reason, corrupt",
    [
        (logs.nccl(wrong=65536), "wrong data, at line 14", True),
        (logs.nccl(old=True, wrong=1), "out of bounds", True),
        (logs.nccl_json(wrong=3), "wrong data", True),
        (logs.nccl().split("# Out of")[0], "cut off after line 15", False),
        (logs.nccl().split("# Out of")[0] + logs.nccl(), "cut off after line 15", False),
        (
            logs.nccl().split("# Out of")[0] + "n1: Test NCCL failure common.cu:9 'bad'\n",
            "'bad'",
            False,
        ),
        (logs.nccl().replace("12.3456", "12.3456 FAILED"), "failed the run", False),
        (logs.perftest_bw().removesuffix(logs.RULE + "\n"), "cut off", False),
        (
            logs.perftest_bw(sizes=[]) + " Completion with error at client\n",
            "Completion with",
            False,
        ),
        (
            logs.perftest_bw()
            + logs.perftest_bw(server=True)
            + "VALIDATION: FAILED - 2 error(s)\n",
            "wrong data",
            True,
        ),
        (logs.nccl().split("#  Rank")[0] + logs.nccl(), "cut off after line 3", False),
        (logs.perftest_bw().removesuffix(logs.RULE + "\n") + logs.perftest_lat(), "cut off", False),
        (logs.perftest_bw().removesuffix(logs.RULE + "\n") + MPI_ABORT, "MPI_ABORT", False),
        (logs.perftest_banner("Send BW Test") + logs.perftest_bw(), "has no table", False),
        (logs.perftest_banner("Send BW Test", server=True), "cut off", False),
        (logs.perftest_bw() + "VALIDATION: WARNING - no data validated\n", "no data", False),
        (each_line("0: {0}")(logs.osu()) + each_line("1: {0}")(MPI_ABORT), "MPI_ABORT", False),
        (logs.osu() + "DATA VALIDATION ERROR: osu_bw exited\n", "VALIDATION", False),
        (logs.osu() + "=>> PBS: job killed: walltime 620 exceeded\n", "walltime", False),
        (logs.osu(check="failed"), "wrong data", True),
        (logs.iperf3().split("- - -")[0], "cut off", False),
        ("iperf3: interrupt - the client has terminated\n" + logs.iperf3(), "interrupt", False),
        (logs.iperf3("0.00 bits/sec").replace("1.10 GBytes", "0.00 Bytes"), "measured zero", False),
        (logs.iperf3_json(error="the server has terminated"), "terminated", False),
        (logs.iperf3_json()[:300], "cut off", False),
        (logs.ucx().split("Final:")[0], "cut off", False),
        (logs.osu(check="Fail"), "wrong data", True),
        (logs.osu() + "mpirun noticed that process rank 0 exited on signal 9\n", "signal 9", False),
        (
            logs.google_benchmark().replace(
                '"ms"', '"ms", "error_occurred": true, "error_message": "no peer"'
            ),
            "no peer",
            False,
        ),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 40 else "",
)
def test_a_run_that_went_wrong_is_a_failed_case(text, reason, corrupt):
    failed = [case for case in imported(text, status=1) if case["status"] == "failed"]
    assert reason in failed[0]["reason"] and failed[0]["corrupt"] == corrupt
    assert not any(case["verified"] or "mb_per_s" in case for case in failed)


@pytest.mark.parametrize(
    "text, old, new",
    [
        (logs.nccl(), "20.66", "20,66"),
        (logs.nccl(), "20.66", "90.66"),
        (logs.nccl(), "   20.66", ""),
        (logs.nccl(), "  65536  ", "  65,536  "),
        (logs.nccl(), "root  time", "root  cputime"),
        (logs.perftest_bw(), "65536      5000", "65536"),
        (logs.perftest_bw(), "average[MiB/sec]", "average[kB/sec]"),
        (logs.iperf3(), "941 Mbits", "941 Xbits"),
        (logs.iperf3(), "Connecting to host", "Client connecting to"),
        (logs.iperf3_json(), '"intervals": []', '"intervals": [,]'),
        (logs.iperf3_json_stream(), '"event":"start",', '"event": "start", '),
        (logs.nccl_json(), '"alg_bw": 0.0032,', ""),
        (logs.ucx(), "Final: 100000", "Final:"),
        (logs.osu(), "11800.25", "11,800.25"),
    ],
    ids=lambda value: value if len(value) < 40 else "",
)
def test_what_cannot_be_read_is_refused_with_its_line(tmp_path, text, old, new):
    (tmp_path / "a.log").write_text(text.replace(old, new))
    line = text[: text.index(old)].count("\n") + 1
    error = psbench("import a.log --out a.json", status=2, cwd=tmp_path).stderr
    assert "a.log" in error and f"line {line}:" in error and not (tmp_path / "a.json").exists()


def test_several_logs_become_repetitions_with_a_date_and_a_label(tmp_path):
    for n in 1, 2, 3:
        (tmp_path / f"{n}.log").write_text(logs.iperf3(f"{n}00 Mbits/sec"))
        os.utime(tmp_path / f"{n}.log", (0, 86400 * n))
    outcome = psbench("import 1.log 3.log 2.log --label v2", cwd=tmp_path)
    assert outcome.case["mb_per_s"]["median"] == 25 and len(outcome.case["repetitions"]) == 3
    assert outcome.document["context"]["label"] == "v2"
    assert outcome.document["context"]["date"] == "1970-01-04T00:00:00Z"
    for date in "2026-03-01", "2026-03-01 02:00:00 +0200", "2026-02-28T19:00-05:00", "@1772323200":
        context = psbench(["import", "1.log", "--date", date], cwd=tmp_path).document["context"]
        assert context["date"] == "2026-03-01T00:00:00Z"
    for date in "01/03/2026", "2026-02-30", "20260301":
        assert "--date" in psbench(["import", "1.log", "--date", date], 2, cwd=tmp_path).stderr
    assert "overwrite" in psbench("import 1.log --out 1.log", 2, cwd=tmp_path).stderr
    (tmp_path / "2.log").write_text("hello\n")
    assert "2.log: this is not" in psbench("import 1.log 2.log", 2, cwd=tmp_path).stderr
