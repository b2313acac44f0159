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


@pytest.mark.parametrize(
    "flag, typed, meant",
    [
        ("dtype", "bf16,BF16,torch.bfloat16", "bfloat16"),
        ("dtype", "fp32,f32,float,torch.float32", "float32"),
        ("dtype", "i32,int", "int32"),
        ("strategy", "all_reduce,all-reduce,AllReduce", "allreduce"),
        ("strategy", "reduce_scatter,ReduceScatter", "reduce-scatter"),
        ("strategy", "all_gather,all-gather", "allgather"),
        ("strategy", "all_to_all,all-to-all", "alltoall"),
        ("op", "sum", "add"),
        ("memory", "gpu", "cuda"),
        ("model", "ResNet-50,resnet_50", "resnet50"),
        ("model", "Llama-3-8B,llama3_8b", "llama3-8b"),
        ("strategy allreduce --algorithm", "recursive_doubling", "doubling"),
        ("model vgg16 --placement", "round_robin,RoundRobin", "round-robin"),
    ],
)
def test_other_tools_spellings_name_the_same_case(flag, typed, meant):
    def names(values):
        return [case["name"] for case in measure(f"--{flag} {values} --dry-run").cases]

    assert names(typed) == names(meant)


@pytest.mark.parametrize("dtype", ["fp16", "float16", "half", "int8"])
def test_another_type_is_not_taken_for_a_similar_one(dtype):
    assert "use int32, float32, bfloat16" in psbench(f"--dtype {dtype}", status=2).stderr


def test_a_folder_wins_over_a_built_in_model_that_is_spelt_differently(tmp_path):
    (tmp_path / "ResNet-50").write_text("a,25")
    case = psbench("--model ResNet-50 --dry-run --out -", cwd=tmp_path).case
    assert case["model"]["elements"] == 25


@pytest.mark.parametrize(
    "command, cause",
    [
        ("sweep --chunk 64q..1M", "its end '64q'"),
        ("sweep --chunk 1M..64k", "doubles from small to large"),
        ("--size 1", "--size cannot be '1'"),
        ("--size 8 --data-mb 1", "drop one"),
        ("--workers 2 --chunk 8", "at least 8 bytes for each worker; use 16 or more"),
        (
            "-n 2 -s 1M",
            "no -n: use --iters N for the number of operations; `psbench run` has no -s",
        ),
        ("sweep -s 1M", "--size"),
        ("-t 10", "--duration"),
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


def hosts(flags, **options):
    context = psbench(f"{flags} --dry-run --out -", **options).document["context"]
    return [host["name"] for host in context["hosts"]]


SCHEDULERS_LINES = [
    "a 4\nb 4\n",
    "a 4 b 4",
    "a\t4\r\nb\t4",
    "a 4 all.q@a UNDEFINED\nb 2 all.q@b 0,0:0,1\n",
    "a slots=2 # first\nb slots=2",
    "a:2\nb:2",
    "a,b,",
    "a\na\nb\nb\n",
]


@pytest.mark.parametrize(
    "text", [*SCHEDULERS_LINES, "a b", "a, b", ",a,,b", "a:2,b:2", "a a b b", "a\u00a0b\n\n"]
)
def test_a_list_of_hosts_is_read_as_schedulers_print_it(text):
    assert hosts(f"--hosts '{text}'") == ["a", "b"]


def test_a_list_keeps_its_case_its_ranges_and_its_addresses():
    typed = "GPU-A[1, 3]:8\n[fd00::b]:2 fd00::c ada@10.0.0.1:2"
    assert hosts(f"--hosts '{typed}'") == ["GPU-A1", "GPU-A3", "fd00::b", "fd00::c", "10.0.0.1"]


@pytest.mark.parametrize("text", SCHEDULERS_LINES)
def test_either_flag_takes_a_schedulers_file(tmp_path, text):
    (tmp_path / "hosts.txt").write_text(text)
    for flag in "--hosts", "--cluster":
        assert hosts(f"{flag} hosts.txt", cwd=tmp_path) == ["a", "b"]


def test_a_file_with_a_bare_name_is_read_and_the_host_of_that_name_can_still_be_had(tmp_path):
    (tmp_path / "nodes").write_text("a\nb\n")
    (tmp_path / "empty").touch()
    assert hosts("--hosts nodes", cwd=tmp_path) == ["a", "b"]
    assert "write 'nodes,'" in psbench("--hosts nodes --dry-run", cwd=tmp_path).stderr
    assert hosts("--hosts nodes,", cwd=tmp_path) == ["nodes"]
    assert hosts("--hosts empty", cwd=tmp_path) == ["empty"]
    assert "is an input" in psbench("--hosts nodes --out nodes", cwd=tmp_path, status=2).stderr


@pytest.mark.parametrize(
    "value, cause",
    [
        ("missing.txt", "No such file"),
        ("./missing", "No such file"),
        ("", "names no host"),
        (" ,\n", "names no host"),
        ("a:2222", "ssh's ports"),
        ("a 2222", "ssh's ports"),
        ("a:many", "not a number of slots"),
    ],
)
def test_a_wrong_list_of_hosts_gets_its_cause(tmp_path, value, cause):
    assert cause in psbench(["--dry-run", "--hosts", value], cwd=tmp_path, status=2).stderr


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
