"""What each release promised, and every later one keeps: see docs/compatibility.md.

The expectations are in tests/released, and never change. They pin keys and figures, so a later
release may add to them, and may change its wording and layout.
"""

import re
import shlex
import shutil
from xml.etree import ElementTree

import pytest
from harness import BUILD, assert_verified, measure, psbench, require
from machines import machine
from released_module import build_module, released_example
from releases import RELEASED, TINY, figures_of, filled, fresh_outputs, planned, promised, releases
from releases import INPUTS, typed_paths, without_prose
from spoiled import SPARSE_MODEL

FILES = [(file.parts[-3], file.stem) for file in sorted(RELEASED.glob("*/results/*.json"))]
FILES_OF_CASES = [(release, kind) for release, kind in FILES if kind != "check"]
CHECKS = [release for release, kind in FILES if kind == "check"]
# Whether these are written depends on the machine, or on the rates that were measured.
OCCASIONAL = re.compile(
    r"\.(notes\[\]|memory_nodes\[\]|cpu_quota|more_samples|warnings\[\]|transports\[\]\.reason"
    r"|short_of_cpu|retests\[\].*|found\.FI_\w+"
    r"|p90|p999|scheduling_policy|fairness|worker_shares.*|psbench_check_host_loss_ratio.*"
    r"|settings\.(clocksource|cpu_governor|transparent_hugepage))$"
)
NANOSECONDS = {"ns": 1, "ms": 1e6}


def entries(name):
    return [(release, key) for release in releases() for key in promised(release, name)]


def require_transports(text):
    for name in "ucx", "verbs", "libfabric", "cuda-ipc":
        if name in text and not (BUILD / f"modules/psbench-{name}.so").exists():
            # Only this one needs more than Debian's packages.
            if name == "cuda-ipc":
                pytest.skip("built without a CUDA toolkit")
            require(False, f"built without the {name} module")


# Commands and flags


@pytest.mark.parametrize("release, command", entries("commands.json"))
def test_every_command_takes_its_flags(release, command, tmp_path):
    shutil.copytree(RELEASED / release / "results", tmp_path, dirs_exist_ok=True)
    shutil.copytree(INPUTS, tmp_path, dirs_exist_ok=True)
    (tmp_path / "history").mkdir()
    shutil.copy(tmp_path / "sweep.json", tmp_path / "history")
    (tmp_path / "machine.xml").write_text(machine([["mlx5_0"]]))
    (tmp_path / "hostfile").write_text("127.0.0.2\n127.0.0.3\n")
    (tmp_path / "sweep.yaml").write_text("groups:\n  one:\n    data-mb: 0.1\n")
    flags = promised(release, "commands.json")[command]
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


@pytest.mark.parametrize("release, transport", entries("options.json"))
def test_every_option_and_choice_is_listed_and_taken(release, transport):
    require_transports(transport)
    (now,) = (t for t in psbench("info --json").document["transports"] if t["name"] == transport)
    choices = {option["key"]: option["choices"] for option in now["options"]}
    for key, option in promised(release, "options.json")[transport].items():
        assert set(option["choices"]) <= set(choices[key])
        values = option["choices"] or option["samples"]
        axis = " ".join(f"--set {key}={value}" for value in values)
        cases = planned(f"sweep --transport {transport} {axis}")
        assert [case["params"]["options"][key] for case in cases] == values


@pytest.mark.parametrize("release, flags", entries("names.json"))
def test_cases_keep_their_names_and_order(release, flags):
    require_transports(flags)
    names = [filled(name) for name in promised(release, "names.json")[flags]]
    assert [case["name"] for case in planned(flags)] == names


# Exit statuses and keys


@pytest.fixture(scope="module")
def fresh(tmp_path_factory):
    require_transports("ucx verbs")
    return fresh_outputs(tmp_path_factory.mktemp("fresh"))


@pytest.mark.parametrize("release, kind", entries("keys.json"))
def test_every_key_is_still_written_with_its_type(fresh, release, kind):
    keys = promised(release, "keys.json")[kind]
    written = {(path, form) for path, form in typed_paths(fresh(kind)) if path in keys}
    assert {(path, form) for path, form in written if form != keys[path]} == set()
    missing = set(keys) - {path for path, _ in written}
    assert {path for path in missing if not OCCASIONAL.search(path)} == set()


def test_each_exit_status_goes_with_its_outcome(fresh):
    for kind, status in {"run": "ok", "failed": "failed", "skipped": "skipped"}.items():
        (case,) = fresh(kind)["cases"]
        assert (case["status"], case["verified"]) == (status, status == "ok")
    assert fresh("refused")["error"] and fresh("refused")["cases"] == []
    assert "regressed" in {case["verdict"] for case in fresh("compare")["cases"]}
    assert not any(case["verified"] for case in fresh("interrupted")["cases"])


def test_a_soak_has_its_suffix(fresh):
    assert [case["name"] for case in fresh("soak")["cases"]] == [
        "tcp/push/ps=2/workers=1/0.1MB/soak"
    ]


# Old result files


def in_nanoseconds(figures):
    """Google Benchmark's format names its unit, and readers scale by it."""
    for row in figures.get("gbench", {}).get("benchmarks", []):
        if "time_unit" in row:
            scale = NANOSECONDS[row.pop("time_unit")]
            row.update({key: row[key] * scale for key in ("real_time", "cpu_time") if key in row})
    return figures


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


@pytest.mark.parametrize("release, kind", FILES)
def test_an_old_file_gives_the_same_figures(release, kind):
    figures = in_nanoseconds(figures_of(RELEASED / release / f"results/{kind}.json"))
    assert_includes(figures, in_nanoseconds(promised(release, f"figures/{kind}.json")))


@pytest.mark.parametrize("release, kind", FILES_OF_CASES)
def test_an_old_case_is_summarised_as_it_was(release, kind):
    """This covers what no export has, such as slow hosts and a soak's worst interval."""
    file = shlex.quote(str(RELEASED / release / f"results/{kind}.json"))
    now = {case["name"]: case for case in planned(f"reproduce --transport tcp --with {file}")}
    cases = promised(release, f"results/{kind}.json")["cases"]
    then = {case["name"]: case for case in cases if case["verified"]}
    assert then
    assert_includes(now, without_prose(then))


@pytest.mark.parametrize("release, kind", FILES_OF_CASES)
@pytest.mark.parametrize("form", ["table", "markdown", "html", "svg", "original"])
def test_every_format_opens_an_old_file(release, kind, form):
    file = RELEASED / release / f"results/{kind}.json"
    printed = psbench(["report", file, "--format", form]).stdout
    if form == "svg":
        assert ElementTree.fromstring(printed).tag.endswith("svg")
    else:
        assert ("1600" if form == "original" else "tcp") in printed


@pytest.mark.parametrize("release", CHECKS)
def test_an_old_check_keeps_its_verdict(release):
    file = RELEASED / release / "results/check.json"
    shown = {
        form: psbench(["report", file, "--format", form])
        for form in ("table", "markdown", "html", "junit", "json")
    }
    assert all("h2" in outcome.stdout for outcome in shown.values())
    assert ElementTree.fromstring(shown["junit"].stdout).get("failures") == "1"
    assert_includes(shown["json"].document, without_prose(promised(release, "results/check.json")))


# Old modules


@pytest.mark.unsanitized
@pytest.mark.parametrize("release", releases())
def test_a_released_example_compiles_unchanged_and_runs_every_pattern(release, tmp_path):
    def verify(flags, count):
        flags = f"--transport unix --workers 3 --size 600k --chunk 10k --iters 2 {flags}"
        assert_verified(measure(flags, env=released_example(release)).cases, count)

    verify("--strategy push,pull,both --op add,assign --ps 2", 6)
    verify("--strategy push,pull --in-flight 3 --batch 1,4", 4)
    verify("--strategy allreduce --algorithm ring,direct,doubling,tree", 4)
    verify("--strategy reduce-scatter,allgather,broadcast,alltoall,sendrecv", 5)
    verify("--strategy pull --block 1k --touch 30", 1)
    (tmp_path / "model.csv").write_text(SPARSE_MODEL)
    verify(f"--strategy hybrid --model {tmp_path}/model.csv", 1)
    (tmp_path / "matrix").write_text("0 1000 200\n40 0 0\n8000 4 0\n")
    verify(f"--matrix {tmp_path}/matrix", 1)


@pytest.mark.unsanitized
def test_a_binary_module_of_an_earlier_release_is_refused(tmp_path):
    (tmp_path / "old.cpp").write_text(
        'extern "C" int psbench_interface_version() { return 2; }\n'
        'extern "C" const void* psbench_transport() { __builtin_trap(); }\n'
        'extern "C" void psbench_transport_traits() { __builtin_trap(); }\n'
    )
    build_module(tmp_path / "old.cpp", tmp_path / "psbench-old.so")
    said = psbench("--transport old", status=4, env={"PSBENCH_MODULE_PATH": str(tmp_path)}).stderr
    assert "psbench-old.so was built for transport interface 2" in said and "rebuild it" in said
