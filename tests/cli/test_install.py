"""The package, unpacked elsewhere, and a transport that is built against it."""

import os
import re
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import BUILD, ROOT, assert_verified, in_namespaces, measure, psbench
from releases import promised

pytestmark = pytest.mark.unsanitized


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


@pytest.fixture(scope="module")
def prefix():
    with tempfile.TemporaryDirectory(prefix="psbench's copy ") as folder:
        os.chmod(folder, 0o755)
        with tempfile.TemporaryDirectory() as packages:
            run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", packages)
            (deb,) = Path(packages).glob("*.deb")
            assert "libhwloc" in run("dpkg-deb", "--field", deb, "Depends")
            run("dpkg-deb", "--extract", deb, folder)
        yield Path(folder) / "usr"


def build_example(prefix, folder):
    source = prefix / "share/doc/psbench/examples/unix-transport"
    run("cmake", "-GNinja", "-S", source, "-B", folder, f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", folder)
    return {"PSBENCH_MODULE_PATH": str(folder)}


def test_an_ordinary_user_sweeps_with_the_checkout_gone(prefix):
    hidden = in_namespaces("-m", f"mount -t tmpfs none '{ROOT}'")
    nobody = "setpriv --reuid=65534 --regid=65534 --clear-groups".split() * (os.geteuid() == 0)
    options = {"program": prefix / "bin/psbench", "prefix": [*hidden, *nobody], "cwd": "/"}
    assert_verified(measure("--transport tcp,shm,ucx --data-mb 4", **options).cases, 3)
    assert sorted(os.listdir(prefix / "lib/psbench")) == sorted(os.listdir(BUILD / "modules"))


def test_the_manual_and_the_completion_know_every_flag(prefix):
    page = prefix / "share/man/man1/psbench.1"
    assert run("groff", "-man", "-ww", "-z", page) == ""
    sections = page.read_text().replace("\\-", "-").split(".SS psbench ")[1:]

    def complete(*words):
        script = (
            'source "$0"; COMP_WORDS=(psbench "$@"); COMP_CWORD=$#; _psbench; echo ${COMPREPLY[@]}'
        )
        file = prefix / "share/bash-completion/completions/psbench"
        return set(run("bash", "-c", script, file, *words).split())

    assert complete("s") == {"serve", "soak", "sweep"} and complete("--data") == {"--data-mb"}
    assert complete("") == {section.split()[0] for section in sections}
    for section in sections:
        command = section.split()[0]
        flags = set(re.findall(r"^ +(--[a-z-]+)", psbench(f"{command} --help").stdout, re.M))
        assert flags | {"--help"} == complete(command, "--")
        assert flags == set(re.findall(r"fB\\&(--[a-z-]+)", section))


def test_the_example_transport_conforms_and_is_swept(prefix, tmp_path):
    module = build_example(prefix, tmp_path)
    subject = {**os.environ, **module, "PSBENCH_SUBJECT": "unix unix.staging=1000", "CI": "true"}
    printed = run(prefix / "bin/psbench-conformance", "--gtest_filter=Subject/*", env=subject)
    assert int(re.search(r"PASSED  \] (\d+)", printed)[1]) > 5
    flags = "--transport all --strategy both --op add,assign --data-mb 2"
    cases = measure(flags, program=prefix / "bin/psbench", env=module).cases
    assert_verified([case for case in cases if case["params"]["transport"] == "unix"], 2)


def test_every_released_header_is_still_installed(prefix):
    headers = promised("0.3.0", "headers.json") + promised("0.4.0", "headers.json")
    assert [
        name for name in headers if not (prefix / "include/psbench/transport" / name).exists()
    ] == []
