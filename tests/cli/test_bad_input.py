import os

import pytest
from harness import WITH_DOUBLES, measure, psbench


@pytest.mark.parametrize(
    "flags, cause",
    [
        ("--ps 0", "--ps cannot be '0'"),
        ("--ps=-1", "--ps cannot be '-1'"),
        ("--ps 4294967297", "from 1 to 1024"),
        ("--ps 1,2", "psbench sweep"),
        ("--workers two", "--workers cannot be 'two'"),
        ("--iters 0", "--iters"),
        ("--iters 1e99", "--iters"),
        ("--data-mb=-5", "--data-mb cannot be '-5'"),
        ("--data-mb 0", "--data-mb"),
        ("--data-mb nan", "--data-mb"),
        ("--data-mb 1e400", "--data-mb"),
        ("--data-mb 18446744073709551617", "--data-mb"),
        ("--data-mb 9000000", "MB of memory"),
        ("--data-mb 0.000008 --ps 3", "more shards (3) than elements (2)"),
        ("--chunk 0", "--chunk"),
        ("--chunk 1023", "multiple of 4"),
        ("--chunk 99999999999GB", "--chunk"),
        ("--chunk 8 --workers 2", "use 16 or more"),
        ("--dtype bfloat16 --workers 256", "at most 255 workers"),
        ("--transport udp", "use tcp, shm"),
        ("--strategy shove", "push, pull, both"),
        ("--set tcp.sned=copy", "tcp.send"),
        ("--set tcp.send=mmap", "splice"),
        ("--set tcp.sndbuf=-1", "from 4KiB to 1GiB"),
        ("--set send", "TRANSPORT.OPTION=VALUE"),
        ("--transport shm --set tcp.send=copy", "no transport of this run"),
        ("--ps-cpus 9999", "CPU 9999 is not available"),
        ("--starting-port 65535 --ps 2", "past 65535"),
        ("--timeout 0", "--timeout"),
        ("--repetitions 0", "--repetitions"),
        ("--frobnicate", "--frobnicate"),
        ("--out /nonexistent/r.json", "cannot write '/nonexistent/r.json'"),
        ("--out /proc/r.json", "cannot write"),
        ("--out .", "directory"),
    ],
)
def test_is_refused_with_the_cause(flags, cause):
    outcome = psbench(flags, status=2)
    assert cause in outcome.stderr
    assert outcome.stdout == ""


def test_an_earlier_result_file_survives(tmp_path):
    out = tmp_path / "r.json"
    out.write_text("precious")
    psbench(f"--ps 0 --out {out}", status=2)
    assert out.read_text() == "precious" and os.listdir(tmp_path) == ["r.json"]


@pytest.mark.parametrize("flags", ["--ps 0 --out -", "--ps --out=- --bogus", "ab --ps 0 --out -"])
def test_standard_output_is_still_json(flags):
    document = psbench(flags, status=2).document
    assert document["error"] and document["cases"] == []


def test_no_command_overwrites_its_input_or_measurements_with_a_plan(tmp_path):
    (tmp_path / "s.yaml").write_text("data-mb: 0.1\nrepetitions: 1\n")
    (tmp_path / "h").mkdir()
    for file in ("r.json", "h/0.json"):
        psbench(f"sweep s.yaml --out {file}", cwd=tmp_path)
    before = {file: file.read_text() for file in tmp_path.rglob("*.*")}
    for command in (
        "sweep s.yaml --out s.yaml",
        "sweep s.yaml --dry-run --out r.json",
        "reproduce --with r.json --out r.json",
        "compare r.json r.json --history h --out h/0.json",
        "trend h --out h/0.json",
    ):
        psbench(command, cwd=tmp_path, status=2)
    assert before == {file: file.read_text() for file in before}


@pytest.mark.parametrize("redirection", [">/dev/full", ">&-"])
def test_a_full_or_closed_standard_output_is_a_failure(redirection):
    shell = ["sh", "-c", f'"$@" {redirection}', "sh"]
    for command in ("info", "--help", "--dry-run --out -", "--data-mb 0.1 --repetitions 1"):
        assert "standard output" in psbench(command, prefix=shell, status=1).stderr


def test_a_low_descriptor_limit_is_named():
    assert "ulimit" in psbench("--ps 64", prefix=["prlimit", "--nofile=64"], status=2).stderr


def test_out_keeps_links_and_devices(tmp_path):
    (tmp_path / "real").write_text("")
    (tmp_path / "link").symlink_to("real")
    psbench(f"--dry-run --out {tmp_path}/link")
    assert (tmp_path / "link").is_symlink() and "planned" in (tmp_path / "real").read_text()
    assert "psbench-results" in psbench("--dry-run --out /dev/stderr").stderr


def test_an_unavailable_transport_is_an_error_only_when_named():
    flags = "--data-mb 1 --set faulty.fault=unavailable"
    named = measure(f"--transport faulty {flags}", env=WITH_DOUBLES, status=4)
    assert named.case["status"] == "skipped" and "as asked" in named.stderr
    every = measure(f"--transport all {flags}", env=WITH_DOUBLES).cases
    statuses = {case["params"]["transport"]: case["status"] for case in every}
    assert (statuses["tcp"], statuses["faulty"]) == ("ok", "skipped")
    measure(f"--transport all,faulty {flags}", env=WITH_DOUBLES, status=4)


def test_a_file_that_is_no_module_is_explained(tmp_path):
    (tmp_path / "psbench-junk.so").write_text("junk")
    outcome = psbench("--transport junk", env={"PSBENCH_MODULE_PATH": str(tmp_path)}, status=4)
    assert "does not load" in outcome.stderr
