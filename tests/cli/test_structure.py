"""What keeps the parts of the program apart, and in step with each other."""

import json
import shlex
import shutil
import subprocess

import pytest
from harness import ROOT, psbench

pytestmark = pytest.mark.unsanitized


def test_the_schema_has_the_table_of_parameters():
    lines = psbench("generate schema").stdout
    assert '"in_flight"' in lines
    assert lines in (ROOT / "docs/results.schema.json").read_text(), "paste the lines in"


@pytest.mark.parametrize(
    "path, line, status",
    [
        ("bench/a.cpp", 'if (name == "quic") return;', 1),
        ("results/a.cpp", 'facts.at("quic.streams");', 1),
        ("transport/other/a.cpp", 'name.starts_with("QUIC_");', 1),
        ("transport/quic/a.cpp", 'if (name == "quic") return;', 0),
        ("transport/registry.cpp", 'if (name == "quic") return;', 0),
        ("bench/a.cpp", 'throw Error("use quic instead");', 0),
    ],
)
def test_the_lint_finds_a_back_ends_name_out_of_place(tmp_path, path, line, status):
    for file, text in (("transport/quic/quic_transport.cpp", ""), (path, line)):
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file).write_text(text + "\n")
    done = subprocess.run([ROOT / "scripts/lint-back-ends", tmp_path], capture_output=True)
    assert done.returncode == status and (path.encode() in done.stdout) == bool(status)


@pytest.mark.parametrize(
    "path, name, status",
    [
        ("results/report/a.cpp", "allreduce", 1),
        ("bench/study/a.cpp", "sendrecv", 1),
        ("bench/study/a.h", "pairs", 1),
        ("bench/cli/a.cpp", "doubling", 1),
        ("bench/patterns/a.cpp", "allreduce", 0),
        ("bench/cli/a.cpp", "use --algorithm ring", 0),
    ],
)
def test_the_lint_finds_a_strategys_name_out_of_place(tmp_path, path, name, status):
    shutil.copytree(ROOT / "bench/patterns", tmp_path / "bench/patterns")
    (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / path).write_text(f'if (name == "{name}") return;\n')
    done = subprocess.run([ROOT / "scripts/lint-strategies", tmp_path], capture_output=True)
    assert done.returncode == status and (path.encode() in done.stdout) == bool(status)


@pytest.fixture(scope="module")
def commands(tmp_path_factory):
    """How the edit loop compiles each file. Other builds may join several folders."""
    folder = tmp_path_factory.mktemp("dev")
    subprocess.run(["cmake", "--preset", "dev", "-B", folder], cwd=ROOT, check=True)
    return json.loads((folder / "compile_commands.json").read_text())


@pytest.mark.parametrize(
    "layer, header, allowed",
    [
        ("patterns", "kernels/test_values.h", True),
        ("patterns", "transport/link.h", False),
        ("engine", "bench/control/job.h", False),
        ("analysis", "results/report/table.h", False),
    ],
)
def test_a_layer_cannot_include_a_higher_one(commands, layer, header, allowed):
    words = shlex.split(
        next(c for c in commands if f"psbench_{layer}.dir" in c["command"])["command"]
    )
    roots = [word for word in words if word.startswith("-I")]
    source = f'#include "psbench/{header}"'.encode()
    done = subprocess.run(["g++", *roots, "-E", "-xc++", "-"], input=source, capture_output=True)
    assert (done.returncode == 0) == allowed
