"""What release 0.2.0 promised, and every later one keeps: see docs/compatibility.md.

The expectations are in tests/released/0.2.0, and never change. They pin keys and figures, so a
later release may add to them, and may change its wording and layout.
"""

import csv
import io
import json
import os
import re
import shlex
import shutil
import signal
import socket
import subprocess
from xml.etree import ElementTree

import pytest
from harness import ANY_SPEED, BUILD, ENDLESS, PSBENCH, ROOT, Running
from harness import assert_verified, measure, psbench, require, strict_json
from old_module import EXAMPLE, HEADERS, RELEASE, compile_cpp, old_example_module

RESULTS = RELEASE / "results"
KINDS = ["sweep", "cluster", "soak", "failed"]
TINY = "--data-mb 0.1 --iters 2"
# Whether these are written depends on the machine, or on the rates that were measured.
OCCASIONAL = re.compile(
    r"\.(notes\[\]|memory_nodes\[\]|cpu_quota|more_samples|warnings\[\]|transports\[\]\.reason"
    r"|settings\.(clocksource|cpu_governor|transparent_hugepage))$"
)
PROSE = {"sentence", "ceiling", "detail", "extra", "range"}


def promised(name):
    return json.loads((RELEASE / name).read_text())


def filled(text):
    cpu = min(os.sched_getaffinity(0))
    return text.replace("{cpu}", str(cpu)).replace("{psbench}", shlex.quote(shlex.quote(PSBENCH)))


def require_transports(text):
    for name in "ucx", "verbs", "cuda-ipc":
        if name in text and not (BUILD / f"modules/psbench-{name}.so").exists():
            # Only this one needs more than Debian's packages.
            if name == "cuda-ipc":
                pytest.skip("built without a CUDA toolkit")
            require(False, f"built without the {name} module")


def planned(arguments):
    return psbench(f"{filled(arguments)} --dry-run --out -").cases


# Commands and flags


@pytest.mark.parametrize("command", promised("commands.json"))
def test_every_command_takes_its_flags(command, tmp_path):
    shutil.copytree(RESULTS, tmp_path, dirs_exist_ok=True)
    (tmp_path / "history").mkdir()
    shutil.copy(RESULTS / "sweep.json", tmp_path / "history")
    (tmp_path / "hostfile").write_text("127.0.0.2\n127.0.0.3\n")
    (tmp_path / "sweep.yaml").write_text("groups:\n  one:\n    data-mb: 0.1\n")
    flags = promised("commands.json")[command]
    for line in flags["passed"]:
        psbench(f"{command} {filled(line)}", cwd=tmp_path)
    # These need a GPU or a partner, or make the exit status depend on noise.
    known = re.findall(r"--[a-z-]+", psbench(f"{command} --help").stdout)
    assert set(flags["listed"]) <= set(known)


def test_run_is_the_default_and_takes_the_originals_spelling():
    (case,) = planned("--data_mb=64 --ps=4 --strategy=pull --starting_port 20000")
    (same,) = planned("run --data-mb 64 --ps 4 --strategy pull --starting-port 20000")
    assert (case["params"], case["tasks"]) == (same["params"], same["tasks"])
    assert re.match(r"psbench \d+\.\d+\.\d+", psbench("--version").stdout)


def test_each_worker_says_that_it_is_done():
    printed = psbench(f"{TINY} --workers 2 --repetitions 1").stdout
    assert re.findall(r"^worker (\d) done: \d+\.\d\d MB per second$", printed, re.M) == ["0", "1"]


@pytest.mark.parametrize("transport", promised("options.json"))
def test_every_option_and_choice_is_listed_and_taken(transport):
    require_transports(transport)
    (now,) = (t for t in psbench("info --json").document["transports"] if t["name"] == transport)
    choices = {option["key"]: option["choices"] for option in now["options"]}
    for key, option in promised("options.json")[transport].items():
        assert set(option["choices"]) <= set(choices[key])
        values = option["choices"] or option["samples"]
        axis = " ".join(f"--set {key}={value}" for value in values)
        cases = planned(f"sweep --transport {transport} {axis}")
        assert [case["params"]["options"][key] for case in cases] == values


@pytest.mark.parametrize("flags", promised("names.json"))
def test_cases_keep_their_names_and_order(flags):
    require_transports(flags)
    names = [filled(name) for name in promised("names.json")[flags]]
    assert [case["name"] for case in planned(flags)] == names


# Exit statuses and keys


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def exported(file, form):
    text = psbench(["report", file, "--format", form]).stdout
    return rows_of(text) if form == "csv" else strict_json(text)


def run_on_a_taken_port(command="run", **options):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        flags = f"{command} {TINY} --starting-port {taken.getsockname()[1]} --out -"
        return psbench(flags, status=1, **options).document


def run_until_interrupted():
    with Running(f"{ENDLESS} --out -") as run:
        run.pid_of("worker:0")
        run.process.send_signal(signal.SIGINT)
        outcome = run.finish()
    assert outcome.status == 130
    return outcome.document


def run_with_an_agent():
    with socket.create_server(("127.0.0.1", 0)) as free:
        meet = f"--meet 127.0.0.1:{free.getsockname()[1]} --start-timeout 30"
    token = {"PSBENCH_TOKEN": os.urandom(16).hex()}
    with Running(f"{TINY} --repetitions 1 --agents 1 {meet} --out -", token) as run:
        psbench(f"agent {meet}", env=token)
        outcome = run.finish()
    assert outcome.status == 0, outcome.stderr
    return outcome.document


def compare_with_a_slower_copy(folder):
    slower = promised("results/sweep.json")
    for case in slower["cases"]:
        for repetition in case["repetitions"]:
            repetition["mb_per_s"] /= 1000
    (folder / "slower.json").write_text(json.dumps(slower))
    files = [RESULTS / "sweep.json", folder / "slower.json"]
    return psbench(["compare", *files, "--out", "-"], status=3).document


def fresh_outputs(folder):
    """One of each kind of output, from real runs that between them end with every exit status."""
    sweep, lines = folder / "history/sweep.json", folder / "soak.jsonl"
    sweep.parent.mkdir()
    # What is in force depends on how tcp sends.
    transports = "--transport tcp,shm,ucx --set tcp.send=splice"
    psbench(f"sweep {transports} {TINY} --repetitions 2 --label x --out '{sweep}'")
    soak = "soak --data-mb 0.1 --ps 2 --duration 0.8 --interval 0.1 --kill ps:0@0.3"
    sides = filled("--baseline {psbench} --candidate {psbench}")
    duel = f"ab {sides} {TINY} --repetitions 2 {ANY_SPEED}"
    return {
        "run": psbench(f"{TINY} --repetitions 2 --out -").document,
        "sweep": strict_json(sweep.read_text()),
        "model": measure("--model resnet50 --data-mb 1 --iters 1 --ps 2 --sync").document,
        "agent": run_with_an_agent(),
        "soak": psbench(f"{soak} --jsonl '{lines}' --out -").document,
        "jsonl": [strict_json(line) for line in lines.read_text().splitlines()],
        "planned": psbench("--dry-run --out -").document,
        "failed": run_on_a_taken_port(),
        "refused": psbench("--ps many --out -", status=2).document,
        "skipped": psbench("--transport verbs --set verbs.device=none --out -", status=4).document,
        "interrupted": run_until_interrupted(),
        "info": psbench("info --json").document,
        "compare": compare_with_a_slower_copy(folder),
        "ab": psbench(f"{duel} --out -").document,
        "trend": psbench(["trend", sweep.parent, "--out", "-"]).document,
        **{form: exported(sweep, form) for form in ("csv", "gbench", "github")},
        "bencher": list(exported(sweep, "bencher").values()),
    }


def typed_paths(value, path=""):
    """Such as (".cases[].name", "string")."""
    if isinstance(value, dict):
        yield path, "object"
        for key, item in value.items():
            yield from typed_paths(item, f"{path}.{key}")
    elif isinstance(value, list):
        yield path, "array"
        for item in value:
            yield from typed_paths(item, f"{path}[]")
    else:
        names = {bool: "boolean", int: "number", float: "number", str: "string"}
        yield path, names.get(type(value), "null")


@pytest.fixture(scope="module")
def fresh(tmp_path_factory):
    require_transports("ucx verbs")
    return fresh_outputs(tmp_path_factory.mktemp("fresh"))


@pytest.mark.parametrize("kind", promised("keys.json"))
def test_every_key_is_still_written_with_its_type(fresh, kind):
    keys = promised("keys.json")[kind]
    written = {(path, form) for path, form in typed_paths(fresh[kind]) if path in keys}
    assert {(path, form) for path, form in written if form != keys[path]} == set()
    missing = set(keys) - {path for path, _ in written}
    assert {path for path in missing if not OCCASIONAL.search(path)} == set()


def test_each_exit_status_goes_with_its_outcome(fresh):
    for kind, status in {"run": "ok", "failed": "failed", "skipped": "skipped"}.items():
        (case,) = fresh[kind]["cases"]
        assert (case["status"], case["verified"]) == (status, status == "ok")
    assert fresh["refused"]["error"] and fresh["refused"]["cases"] == []
    assert "regressed" in {case["verdict"] for case in fresh["compare"]["cases"]}
    assert not any(case["verified"] for case in fresh["interrupted"]["cases"])


def test_a_soak_has_its_suffix(fresh):
    assert [case["name"] for case in fresh["soak"]["cases"]] == [
        "tcp/push/ps=2/workers=1/0.1MB/soak"
    ]


# Old result files


def as_figure(cell):
    try:
        return float(cell)
    except ValueError:
        return cell


def without_prose(value):
    if isinstance(value, dict):
        return {key: without_prose(item) for key, item in value.items() if key not in PROSE}
    return [without_prose(item) for item in value] if isinstance(value, list) else value


def figures_of(file):
    rows = exported(file, "csv")
    figures = {form: exported(file, form) for form in ("gbench", "github", "bencher")}
    figures["csv"] = [{key: as_figure(cell) for key, cell in row.items()} for row in rows]
    columns = {"rate": "mb_per_s", "p99": "p99_us", "cpu": "cpu_seconds_per_gb"}
    for metric, column in columns.items():
        # A soak has no latency, and a failed case has no figure at all.
        status = 0 if all(row[column] for row in rows) else 1
        command = ["compare", file, file, "--metric", metric, "--out", "-"]
        figures[f"compare {metric}"] = psbench(command, status=status).document
    return without_prose(figures)


def assert_includes(now, then, path=""):
    """Objects may have gained keys. All else is the same."""
    if isinstance(then, dict):
        for key, item in then.items():
            assert key in now, f"{path}.{key} is gone"
            assert_includes(now[key], item, f"{path}.{key}")
    elif isinstance(then, list):
        assert len(now) == len(then), f"{path} is {now}"
        for index, pair in enumerate(zip(now, then)):
            assert_includes(*pair, f"{path}[{index}]")
    else:
        assert now == (pytest.approx(then, rel=1e-9) if isinstance(then, float) else then), path


@pytest.mark.parametrize("kind", KINDS)
def test_an_old_file_gives_the_same_figures(kind):
    figures = figures_of(RESULTS / f"{kind}.json")
    assert_includes(figures, promised(f"figures/{kind}.json"))
    assert figures["compare rate"]["warnings"] == []


@pytest.mark.parametrize("kind", KINDS)
def test_an_old_case_is_summarised_as_it_was(kind):
    """This covers what no export has, such as slow hosts and a soak's worst interval."""
    file = shlex.quote(str(RESULTS / f"{kind}.json"))
    now = {case["name"]: case for case in planned(f"reproduce --transport tcp --with {file}")}
    then = {c["name"]: c for c in promised(f"results/{kind}.json")["cases"] if c["verified"]}
    assert then
    assert_includes(now, without_prose(then))


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("form", ["table", "markdown", "html", "svg", "original"])
def test_every_format_opens_an_old_file(kind, form):
    printed = psbench(["report", RESULTS / f"{kind}.json", "--format", form]).stdout
    if form == "svg":
        assert ElementTree.fromstring(printed).tag.endswith("svg")
    else:
        assert ("1600" if form == "original" else "tcp") in printed


# Old modules


@pytest.mark.unsanitized
def test_an_old_binary_module_runs_every_pattern():
    flags = "--strategy push,pull,both --op add,assign --ps 2 --workers 2 --data-mb 4 --iters 2"
    assert_verified(measure(f"--transport unix {flags}", env=old_example_module()).cases, 6)


def test_every_old_header_is_still_there():
    headers = [file.relative_to(HEADERS / "psbench") for file in HEADERS.rglob("*.h")]
    assert headers and [header for header in headers if not (ROOT / header).exists()] == []


@pytest.fixture
def current_headers(tmp_path):
    (tmp_path / "include/psbench").mkdir(parents=True)
    (tmp_path / "include/psbench/transport").symlink_to(ROOT / "transport")
    return tmp_path / "include"


@pytest.mark.unsanitized
def test_an_old_modules_source_still_compiles(current_headers):
    compile_cpp(current_headers, "-fsyntax-only", EXAMPLE)


@pytest.mark.unsanitized
def test_shared_types_keep_their_layout(current_headers, tmp_path):
    def layout(headers):
        compile_cpp(headers, RELEASE / "layout.cpp", "-o", tmp_path / "layout")
        return subprocess.check_output([tmp_path / "layout"], text=True).splitlines()

    old = layout(HEADERS)
    assert old and layout(current_headers) == old
