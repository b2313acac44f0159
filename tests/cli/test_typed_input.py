"""Sizes, hosts and flags as this field writes them."""

import json

import pytest
from harness import measure, psbench


def planned(flags, key):
    return [case["params"][key] for case in measure(f"{flags} --dry-run").cases]


def test_bare_letters_are_powers_of_1024():
    assert planned("--chunk 64k,1M,1G,1MB", "chunk") == ["64KiB", "1MiB", "1GiB", "1MB"]
    assert planned("--chunk 256k..1M", "chunk") == ["256KiB", "512KiB", "1MiB"]
    assert planned("--data-mb 1,1M", "data_mb") == [1, 1.048576]
    assert planned("--model vgg16 --fuse 4m", "fuse") == ["4MiB"]
    assert planned("--set tcp.rcvbuf=64K", "options") == [{"tcp.rcvbuf": "64KiB"}]


def test_size_is_data_mb_in_bytes(tmp_path):
    assert planned("--size 8,64k,1.5GB", "data_mb") == [8e-6, 0.065536, 1500]
    assert planned("--size 8..1G", "data_mb") == [2**n / 1e6 for n in range(3, 31)]
    assert planned("--size 1M --model vgg16", "data_mb") == [1.048576]
    (tmp_path / "s.yaml").write_text("size: [8, 1k]")
    assert planned(f"{tmp_path}/s.yaml", "data_mb") == [8e-6, 0.001024]
    assert planned(f"{tmp_path}/s.yaml --data-mb 3", "data_mb") == [3]
    assert psbench("--size 1MB --dry-run --out -").case["name"] == "tcp/push/ps=1/workers=1/1MB"


@pytest.mark.quiet
def test_a_sweep_of_sizes_chooses_its_iterations():
    assert measure("--size 8").case["params"]["iters"] > 100
    assert measure("--size 8 --iters 3").case["params"]["iters"] == 3
    assert psbench("--size 8 --repetitions 1 --out -").case["params"]["iters"] == 10


@pytest.mark.parametrize(
    "command, cause",
    [
        ("sweep --chunk 64q..1M", "its end '64q'"),
        ("sweep --chunk 1M..64k", "doubles from small to large"),
        ("--size 1", "--size cannot be '1'"),
        ("--size 8 --data-mb 1", "drop one"),
        (
            "-n 2 -s 1M",
            "no -n: use --iters N for the number of operations; `psbench run` has no -s",
        ),
        ("sweep -s 1M", "--size"),
        ("-t 10", "--min-time"),
        ("-P4", "streams=N"),
        ("--streams 4", "streams=N"),
        ("--json", "--out -"),
        ("--stratgy pull", "did you mean --strategy?"),
        ("swep", "did you mean 'sweep'?"),
        ("--ps 1 2", "'2' was not expected"),
    ],
)
def test_a_mistake_is_told_the_right_way(command, cause):
    assert cause in psbench(command, status=2).stderr


def test_help_is_a_command():
    assert psbench("help").stdout == psbench("--help").stdout
    assert psbench("help soak").stdout == psbench("soak --help").stdout


def hosts(flags):
    return [
        host["name"] for host in psbench(f"{flags} --dry-run --out -").document["context"]["hosts"]
    ]


def test_slurms_ranges_are_expanded():
    assert hosts("--hosts 'gpu[08-10,07],x'") == ["gpu08", "gpu09", "gpu10", "gpu07", "x"]
    assert hosts("--hosts 'ada@r[1-2]n[9-10]-ib'") == ["r1n9-ib", "r1n10-ib", "r2n9-ib", "r2n10-ib"]
    assert hosts("--hosts '[fd00::b],10.0.0.[1-2]'") == ["fd00::b", "10.0.0.1", "10.0.0.2"]


@pytest.mark.parametrize(
    "text",
    [
        "n[01-02,04]",
        "n[01-02],n04",
        "n[01-02] slots=4\nn04",
        "n[01-02,04]:0,1",
        "ps,n01,2222\nworker,n[02,04],2222",
        "nodes:\n- address: n[01-02,04]",
        "nodes:\n- &first {address: n01, gpus: [0]}\n- <<: *first\n  address: n[02,04]",
        json.dumps({"cluster": {"ps": ["n01:1"], "worker": ["n[02,04]:1"]}}),
        "n01 user=ada\nn02:2 ifhn=10.0.0.2\nn04:8 binding=rr  user = bob # MPICH",
    ],
)
def test_every_kind_of_cluster_file_takes_them(tmp_path, text):
    (tmp_path / "hosts").write_text(text)
    assert sorted(hosts(f"--cluster {tmp_path}/hosts")) == ["n01", "n02", "n04"]


def test_a_hostfiles_user_reaches_ssh(tmp_path):
    (tmp_path / "hosts").write_text("n1 user=ada")
    (tmp_path / "ssh").write_text(f'echo "$@" >>{tmp_path}/called; exit 255')
    psbench(f"--cluster {tmp_path}/hosts --ssh-command 'sh {tmp_path}/ssh'", status=1)
    assert "ada" in (tmp_path / "called").read_text()


def test_a_sweep_file_merges(tmp_path):
    (tmp_path / "s.yaml").write_text(
        "x-pull: &pull {strategy: pull, ps: 3}\n"
        "defaults: &defaults {repetitions: 2, ps: 2, workers: 5}\n"
        "groups:\n"
        "  a: {<<: *defaults, workers: 4}\n"
        "  b: {iters: 1, <<: [*pull, *defaults]}\n"
    )
    assert [case["name"] for case in measure(f"{tmp_path}/s.yaml --dry-run").cases] == [
        "tcp/push/ps=2/workers=4/128MB",
        "tcp/pull/ps=3/workers=5/128MB/iters=1",
    ]


def test_a_key_is_suggested_only_if_it_is_close(tmp_path):
    (tmp_path / "s.yaml").write_text("zz: 1")
    said = psbench(f"sweep {tmp_path}/s.yaml", status=2).stderr
    assert "unknown key 'zz'" in said and "did you mean" not in said and "strategy" in said
