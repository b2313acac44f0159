"""Cluster files and host flags, by dry runs, which contact nothing."""

import codecs
import json

import pytest
from harness import ROOT, psbench

SAMPLES = ROOT / "tests/fuzz/corpus/cluster-file"
SEATS = {
    "hostfile": "ps:0 on alpha; worker:0 on fd00::b",
    "nabu": "ps:0 (port 2222), ps:1 (port 2223), worker:1 on alpha; worker:0 on fd00::b",
    "autodist": "ps:0 on fd00::b; worker:0 on alpha",
    "parallax": "ps:0, worker:0, worker:1 on alpha; ps:1, worker:2 on fd00::b",
    "tf-config": "ps:0 (port 2222), worker:1 on alpha; worker:0 on fd00::b",
}
VARIANTS = {
    "clean": str.encode,
    "bom": lambda text: codecs.BOM_UTF8 + text.encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "blank lines": lambda text: ("\n \n" + text.replace("\n", "\n\n")).encode(),
    "comments": lambda text: ("# ps,x,1\n" + text.replace("\n", "\n  # {it's}\n")).encode(),
    "spaces": lambda text: text.replace(",", " , ").replace("\n", "  \n").encode(),
    "upper case": lambda text: text.upper().encode(),
    "long ipv6": lambda text: text.replace("fd00::b", "FD00:0:0:0:0:0:0:000B").encode(),
    "no last newline": lambda text: text.strip().encode(),
}


def seats(flags, **options):
    return psbench(f"--dry-run {flags}", **options).stdout.splitlines()[1]


def written(tmp_path, contents):
    (tmp_path / "cluster").write_bytes(contents)
    return f"--cluster {tmp_path}/cluster"


def test_a_table_reads_as_excel_and_pandas_save_it(tmp_path):
    clean = seats(written(tmp_path, b"ps,a,2222\nworker,b,2220,0"))
    saved = b"sep=;\nOur lab;;;\njob;host;port;gpu\nps;a;2.222E+03;\nworker;b;2220.0;0.0"
    assert seats(written(tmp_path, saved)) == clean


@pytest.mark.parametrize(
    "contents, cause",
    [
        (b"nodes:\n\t- address: a", "indent with spaces"),
        (b'{"cluster": {"ps": ["a:1",\n]}}', "no comma after the last item"),
        (b"a slots=2\nps,a,2222", "line 1"),
        (b"ps,a,2222.5\nworker,b,1", "2222.5"),
    ],
)
def test_a_slip_of_the_hand_is_named(tmp_path, contents, cause):
    assert cause in psbench(f"--dry-run {written(tmp_path, contents)}", status=2).stderr


@pytest.mark.parametrize("kind", SEATS)
def test_every_variant_reads_as_the_clean_file(tmp_path, kind):
    for name, vary in VARIANTS.items():
        flags = written(tmp_path, vary((SAMPLES / kind).read_text()))
        assert (name, seats(flags)) == (name, SEATS[kind])


def test_flags_override_the_counts_and_keep_the_roles():
    assert (
        seats(f"--cluster {SAMPLES}/nabu --ps 3 --workers 1")
        == "ps:0 (port 2222), ps:1 (port 2223), ps:2 on alpha; worker:0 on fd00::b"
    )


@pytest.mark.parametrize(
    "text, line, cause",
    [
        ("a\n\n# b\nc d\n", 4, "expected one host"),
        ("a\nnode[4-1]\n", 2, "from low to high"),
        ("a\nb,4\n", 2, "not a host name"),
        ("a:2222\n", 1, "for ports"),
        ("a slots=2\nb:0,1\n", 2, "keep to one format"),
        ("a\n-oProxyCommand=x\n", 2, "not a host name"),
        ("ps,a,1\nworker,b\n", 2, "job,host,port"),
        ("ps,a,1\nwroker,b,1\n", 2, "ps or worker"),
        ("ps,a,1\nworker,b,70000\n", 2, "not a port"),
        ("ps,a,1\nworker,b,1\nps,A,1\n", 3, "has port 1 of a already"),
        ("nodes:\n- address: a\n- adress: b\n", 3, "did you mean 'address'"),
        ("nodes:\n- address: a\n- address: localhost\n", 3, "loopback"),
        ("nodes:\n- address: a\n  ssh_config: x\n", 3, "no group 'x'"),
        ("nodes:\n- address: a\nssh:\n  x:\n    username: -l\n", 5, "not a user name"),
        ("nodes:\n- address: a\nssh:\n  x:\n    shared_envs: {a;b: c}\n", 5, "variable"),
        ('{"cluster": {\n"ps": ["a:1"],\n"worker": ["b;c:1"]}}', 3, "not a host name"),
        ('{"cluster": {\n"ps": ["a:1"],\n"workers": ["b:1"]}}', 3, "unknown job"),
        ('{"cluster": {\n"ps": ["a:1"]\n"worker": ["b:1"]}}', 3, "not valid JSON"),
    ],
)
def test_a_wrong_line_is_named(tmp_path, text, line, cause):
    said = psbench(f"--dry-run {written(tmp_path, text.encode())}", status=2).stderr
    assert f"cluster, line {line}: " in said and cause in said


def test_an_ambiguous_line_is_named_and_its_remedies_work(tmp_path):
    for text, warns, expected in [
        (b"a\nb:4\n", True, "ps:0 on a; worker:0 on b"),
        (b"a\nb slots=4\n", False, "ps:0 on a; worker:0 on b"),
        (b"a\nb:4,\n", False, "ps:0, worker:0 on a; ps:1, worker:1 on b"),
    ]:
        outcome = psbench(f"--dry-run {written(tmp_path, text)}")
        assert ("line 2: 'b:4' is ambiguous" in outcome.stderr) == warns
        assert expected in outcome.stdout


@pytest.mark.parametrize("name", ["a -F", "a'b", 'a"b', "a;b", "-oX=y", "$(a)", "-u@a", "a\n-F"])
def test_a_hostile_name_never_reaches_ssh(tmp_path, name):
    flags = [f"--hosts=a,{name}", "--ssh-command", f"touch {tmp_path}/called"]
    assert "is not a" in psbench(flags, status=2).stderr
    assert not (tmp_path / "called").exists()


def test_a_dry_run_calls_no_ssh_and_skips_shared_memory(tmp_path):
    flags = f"--hosts a,b --ssh-command 'touch {tmp_path}/called' --transport tcp,shm"
    tcp, shm = psbench(f"sweep {flags} --dry-run --out -", status=4).cases
    assert tcp["status"] == "planned" and "between hosts" in shm["reason"]
    assert not (tmp_path / "called").exists()


def test_localhost_needs_no_sshd():
    outcome = psbench("--hosts localhost --data-mb 1 --repetitions 1 --out -", env={"PATH": "/bin"})
    assert outcome.case["verified"] and outcome.case["tasks"][0]["host"] == "localhost"


RANK = {"OMPI_COMM_WORLD_RANK": "0", "OMPI_COMM_WORLD_SIZE": "2"}
STRAY = {"cluster": {"ps": ["a:1"], "worker": ["b:1"]}, "task": {"type": "ps", "index": 1}}


@pytest.mark.parametrize(
    "flags, env, cause",
    [
        ("--hosts a --condor 2", {}, "both say where"),
        ("--hosts a", RANK, "mpirun and --hosts"),
        ("ab --baseline a --candidate b", RANK, "its own ab"),
        ("", {"TF_CONFIG": json.dumps(STRAY)}, "ps 1, is not in its cluster"),
        ("", {"TF_CONFIG": "{"}, "TF_CONFIG, line 1"),
        ("--tunnel", {}, "needs --hosts"),
        ("--hosts a:22", {}, "names alone"),
        ("--agents 2", {}, "needs --meet"),
        ("--agents 2 --meet 127.0.0.1:7000", {}, "PSBENCH_TOKEN"),
        ("--agents 2 --meet /no/folder", {}, "a folder that every host shares"),
        ("--interface 10.0.0.0/33", {}, "--interface cannot be"),
    ],
)
def test_flags_that_do_not_fit_are_refused(flags, env, cause):
    assert cause in psbench(flags, status=2, env=env).stderr
