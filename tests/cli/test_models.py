"""Models, their files and their placement; synchronous steps and stragglers."""

import json
import struct
from math import inf, nan

import pytest
from harness import WITH_DOUBLES, assert_fits_schema, assert_verified, measure, psbench

COUNTS = {"resnet50": 25_557_032, "vgg16": 138_357_544, "bert-base": 109_482_240}
SIZES = [9408, 64, 1_000_000, 1024, 4000]
CLEAN = "name,elements\na,9408\nb,64\nc,1000000\nd,1024\ne,4000\n"


def plan(flags, **options):
    return measure(f"--dry-run {flags}", **options).cases


def shards(case):
    return [task["bytes"] // 4 for task in case["tasks"] if task["role"] == "ps"]


def tensors_in(file):
    return shards(*plan(f"--model {file} --ps 9 --placement round-robin"))


@pytest.fixture
def saved(tmp_path):
    def save(contents, name="model.csv"):
        (tmp_path / name).write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return tmp_path / name

    return save


def test_the_built_in_models_have_their_published_sizes():
    cases = plan(f"--model {','.join(COUNTS)}")
    assert {c["params"]["model"]: c["model"]["elements"] for c in cases} == COUNTS
    assert [c["model"]["tensors"] for c in cases] == [161, 32, 199]


@pytest.mark.unsanitized
def test_the_whole_models_verify():
    outcome = measure(f"--model {','.join(COUNTS)} --transport tcp,shm,ucx --ps 2 --iters 1")
    assert_verified(outcome.cases, 9)
    assert_fits_schema(outcome.document)
    for case in outcome.cases:
        (repetition,) = case["repetitions"]
        assert repetition["wire_bytes"] == 4 * COUNTS[case["params"]["model"]]
        assert case["steps_per_s"] == pytest.approx(1 / repetition["seconds"])


def test_every_strategy_placement_and_fusion_verifies():
    shape = "--model resnet50 --data-mb 0.3 --ps 3 --workers 3 --iters 2 --chunk 4000"
    strategies = f"{shape} --strategy push,pull,both --op add,assign --dtype float32"
    assert_verified(measure(f"{strategies} --transport tcp,ucx").cases, 12)
    placements = "--placement single,round-robin,balanced,partitioned --fuse off,16KiB"
    assert_verified(measure(f"{shape} --transport shm {placements}").cases, 8)


def test_a_stale_small_tensor_is_caught(saved):
    model = saved("a,100\nb,7\nc,100\n")
    fault = "--set faulty.fault=stale --set faulty.offset=400 --set faulty.round=1"
    flags = f"--transport faulty --model {model} {fault} --op add,assign"
    for case in measure(flags, env=WITH_DOUBLES, status=1).cases:
        assert "at offset 400 (element 100, chunk 1)" in case["reason"]


def test_placements_and_their_imbalance(saved):
    flags = "--ps 4 --placement single,round-robin,balanced,partitioned"
    single, dealt, balanced, split = plan(f"--model vgg16 {flags}")
    assert shards(single) == [COUNTS["vgg16"]] and "3 of 4 servers hold" in single["notes"][0]
    assert single["model"]["imbalance"] == 3
    assert dealt["model"]["imbalance"] > balanced["model"]["imbalance"] > 1.9
    assert max(shards(split)) < 1.01 * COUNTS["vgg16"] / 4 and split["model"]["imbalance"] < 0.01
    dealt, balanced = plan(f"--model {saved(CLEAN)} --ps 2 --placement round-robin,balanced")
    assert shards(dealt) == [9408 + 1_000_000 + 4000, 64 + 1024]
    assert shards(balanced) == [9408 + 1024 + 4000, 64 + 1_000_000]


def test_fusion_joins_small_neighbours_only(saved):
    cases = plan(f"--model {saved(CLEAN)} --fuse off,24kB,40kB,1GB --chunk whole")
    assert [case["model"]["messages"] for case in cases] == [5, 4, 3, 1]


def test_a_hundred_thousand_tensors_verify(saved):
    model = saved("".join(f"t{i},{1 + i % 9}\n" for i in range(100_000)))
    case = measure(f"--model {model} --ps 2 --transport shm --iters 1 --fuse 1kB").case
    assert case["verified"] and case["model"]["tensors"] == 100_000


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.partition("\n")[2].strip(),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        "sep=;\nMy model, 2nd try;\n;\n" + CLEAN.upper().replace(",", ";") + ";\n",
        '# a comment\nTensor,Size\n"a,1","9,408"\nb,64\nc,"1,000,000"\nd,"1,024"\ne,"4,000"\n',
        "a;9.408\nb;64\nc;1.000.000\nd;1.024,00\ne;4.000\nTotal;1.014.496\n",
        "a;9\u202f408\nb;64\nc;1\xa0000\xa0000\nd;1'024\ne;4000,0\nempty;0\n",
        CLEAN + "Total params,1014496\n",
        CLEAN + ",1014496\n",
        "".join(f",{n}\n" for n in SIZES),
        "block\tname\telements\tbytes\n" + "".join(f"\tt\t{n}\t{4 * n}\n" for n in SIZES),
        "elements,shape,name\n" + "".join(f"{n},x,t\n" for n in SIZES),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(saved, text):
    assert tensors_in(saved(text)) == SIZES


@pytest.mark.parametrize("heading", ["name,bytes", "Tensor,Size (Bytes)", "name,nbytes"])
@pytest.mark.parametrize("dtype", ["int32", "bfloat16"])
def test_sizes_that_are_headed_bytes_are_bytes_in_every_type(saved, heading, dtype):
    model = saved(f"{heading}\na,4000\nb,8\nc,1000000\ntotal,1004008\n")
    (case,) = plan(f"--model {model} --dtype {dtype} --ps 3 --placement round-robin")
    assert [task["bytes"] for task in case["tasks"]] == [4000, 8, 1_000_000, 1_004_008]
    assert case["params"]["data_mb"] == 1.004008 and not any("scales" in n for n in case["notes"])


def test_a_sparse_tensor_may_be_given_in_bytes(saved):
    model = saved("name,bytes,row_bytes,touch\nrows,512000,512,2.5%\nw,100,,\n")
    for case in plan(f"--model {model} --dtype int32,bfloat16"):
        assert case["blocks"] == {"count": 1000, "touched": 25}
        assert case["operation_bytes"] == 25 * 512 + 100


@pytest.mark.parametrize(
    "text, cause",
    [
        ("a,1\nb,1,000,000\n", "line 2: it has 4 cells"),
        ("a,1\nb,1.02E+08\n", "line 2: '1.02E+08' is not a whole number of elements; the spread"),
        ("a;1\nb;4.000\n", "line 2: '4.000' could be 4 or 4000"),
        ("a,1\nb,1.5\n", "line 2: '1.5' is not"),
        ("a,-1\n", "line 1: '-1' is not"),
        ("a,1\nb\n", "line 2: expected a name"),
        ("a,1\nb,2\ntotal,7\n", "line 3: this looks like a total"),
        ("name,elements,notes\na,9,408\n", "line 2: '9,408' looks like one number"),
        ("a 9408\nb,1\n", "line 1: this is neither"),
        ("a,5\nname,elements\nb,1\n", "line 1: this is neither"),
        ("name,size (MB)\na,4\n", "line 1: the sizes are headed 'size (MB)'"),
        ("name,params_M\na,4\n", "line 1: the sizes are headed"),
        ("name,bytes\na,1.5\n", "'1.5' is not a whole number of bytes"),
        ("name,elements\n", "lists no tensor"),
        ("a,9999999999999\n", "more than"),
        (b"PK\x03\x04\0", "save it as CSV"),
    ],
)
def test_a_bad_file_gets_its_cause(saved, text, cause):
    assert cause in psbench(f"--model {saved(text)}", status=2).stderr


def test_only_the_header_of_a_safetensors_file_is_read(saved):
    header = {
        "z": {"dtype": "F16", "shape": [100_000, 300], "data_offsets": [0, 60_000_000]},
        "__metadata__": {"format": "pt"},
        "a": {"dtype": "I64", "shape": [], "data_offsets": [60_000_000, 60_000_008]},
    }
    text = json.dumps(header).encode() + b"   "
    whole = struct.pack("<Q", len(text)) + text
    assert tensors_in(saved(whole, "m.safetensors")) == [30_000_000, 1]
    for contents, cause in [
        (whole[:40], "ends within its header"),
        (whole.replace(b"300]", b"-30]"), "'z' has an impossible shape"),
        (whole.replace(b"shape", b"shope"), "malformed"),
        (b"version https://git-lfs", "git lfs pull"),
        (CLEAN, "not in the safetensors format"),
    ]:
        assert cause in psbench(f"--model {saved(contents, 'm.safetensors')}", status=2).stderr


@pytest.mark.parametrize(
    "flags, cause",
    [
        ("--model resnet", "built-in models are"),
        ("--fuse 1MB", "add --model"),
        ("--model vgg16 --data-mb 0.0001", "an element each"),
        ("--straggler worker:1=5ms", "raise --workers"),
        ("--straggler ps:0=5ms", "such as worker:1=50ms"),
        ("--straggler worker:0=1m", "raise --timeout"),
    ],
)
def test_flags_that_do_not_fit(flags, cause):
    assert cause in psbench(flags, status=2).stderr


def test_a_model_file_is_never_overwritten(saved):
    model = saved(CLEAN)
    for flag in "--out", "--trace":
        assert "is an input" in psbench(f"--model {model} {flag} {model}", status=2).stderr
    assert model.read_text() == CLEAN


@pytest.mark.concurrent
def test_synchronous_steps_verify():
    shape = "--sync --ps 2 --workers 3 --data-mb 0.5 --iters 20 --chunk 16KiB"
    flags = f"{shape} --transport tcp,shm --strategy push,pull,both --op add,assign"
    assert_verified(measure(flags).cases, 12)


def test_a_synchronous_read_of_the_step_before_is_caught():
    fault = "--set faulty.fault=stale --set faulty.at=worker --set faulty.round=9"
    flags = f"--transport faulty --sync --strategy both --workers 2 --data-mb 0.04 {fault}"
    assert "parameters as read" in measure(flags, env=WITH_DOUBLES, status=1).case["reason"]


@pytest.mark.parametrize("strategy", ["push", "both"])
def test_a_straggler_holds_back_only_synchronous_workers(strategy):
    flags = "--workers 2 --ps 2 --data-mb 0.1 --iters 8 --straggler worker:1=50ms --sync=off,on"
    free, held = measure(f"{flags} --strategy {strategy} --transport ucx").cases
    bound = 0.1 / 0.05
    assert free["worker_mb_per_s"][0] > bound > free["worker_mb_per_s"][1]
    assert max(held["worker_mb_per_s"]) < bound


LLAMA3_8B = {
    "model_type": "llama",
    "vocab_size": 128256,
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "tie_word_embeddings": False,
    "torch_dtype": "bfloat16",
}


def config(**changes):
    return json.dumps(LLAMA3_8B | changes, indent=2)


def sized(family, vocabulary, hidden, intermediate, layers, heads, key_value_heads, **more):
    return config(
        model_type=family,
        vocab_size=vocabulary,
        hidden_size=hidden,
        intermediate_size=intermediate,
        num_hidden_layers=layers,
        num_attention_heads=heads,
        num_key_value_heads=key_value_heads,
        **more,
    )


@pytest.mark.parametrize(
    "text, published",
    [
        (config(), 8_030_261_248),
        (config(limit=[-inf, 0.0, inf], scale=nan, note='"NaN" \\'), 8_030_261_248),
        (("\ufeff" + config().replace("\n", "\r\n")).encode("utf-16-le"), 8_030_261_248),
        (sized("llama", 32000, 4096, 11008, 32, 32, None), 6_738_415_616),
        (sized("llama", 128256, 2048, 8192, 16, 32, 8, tie_word_embeddings=True), 1_235_814_400),
        (sized("mistral", 32000, 4096, 14336, 32, 32, 8), 7_241_732_096),
        (sized("mistral", 131072, 5120, 14336, 40, 32, 8, head_dim=128), 12_247_782_400),
        (sized("qwen2", 152064, 3584, 18944, 28, 28, 4), 7_615_616_512),
        (sized("qwen2", 151936, 896, 4864, 24, 14, 2, tie_word_embeddings=True), 494_032_768),
    ],
    ids=lambda value: value if isinstance(value, int) else "",
)
def test_a_config_gives_the_published_count(saved, text, published):
    (case,) = plan(f"--model {saved(text, 'config.json').parent}")
    assert case["model"]["elements"] == published


def test_the_large_built_in_models():
    llama, lm1b = plan("--model llama3-8b,lm1b --dtype bfloat16")
    assert llama["model"]["elements"] == 8_030_261_248 and llama["model"]["tensors"] == 291
    assert llama["params"]["data_mb"] == 16060.522496
    assert lm1b["model"]["elements"] == 813_306_750 + 9_445_376
    assert lm1b["operation_bytes"] == pytest.approx(2 * (0.02 * 813_306_750 + 9_445_376), 1e-4)


@pytest.mark.parametrize(
    "text, cause",
    [
        (config(model_type="mamba"), "its model_type is 'mamba'"),
        (config(hidden_size="4096"), '"hidden_size" must be a whole number'),
        (config(head_dim=nan), '"head_dim" must be a whole number'),
        (config(vocab_size=None), 'no "vocab_size"'),
        (config(tie_word_embeddings="true"), "true or false"),
        (config()[:-9], "not valid JSON"),
        ('{"bos_token_id": 1}', "neither a model_type nor a weight_map"),
    ],
    ids=range(7),
)
def test_a_bad_config_gets_its_cause(saved, text, cause):
    assert cause in psbench(f"--model {saved(text, 'config.json')}", status=2).stderr


def test_a_sharded_checkpoint_is_read_by_its_headers(saved, tmp_path):
    names = [f"model-0000{number}-of-00002.safetensors" for number in (1, 2)]
    for name, count in zip(names, (1001, 64)):
        tensor = {"dtype": "BF16", "shape": [count], "data_offsets": [0, 2 * count]}
        header = json.dumps({name: tensor}).encode()
        saved(struct.pack("<Q", len(header)) + header, name)
    assert tensors_in(tmp_path) == [1001, 64]
    index = saved(json.dumps({"weight_map": dict(zip(names, names))}), "m.safetensors.index.json")
    assert tensors_in(index) == tensors_in(tmp_path) == [1001, 64]

    wide, real = measure(f"--model {index} --dtype int32,bfloat16 --iters 1").cases
    assert any("BF16 elements were widened" in note for note in wide["notes"])
    assert real["repetitions"][0]["payload_bytes"] == 2130 and "widened" not in str(real["notes"])

    last = tmp_path / names[1]
    assert "is an input" in psbench(f"--model {tmp_path} --out {last}", status=2).stderr
    last.unlink()
    assert f"{names[1]} is missing" in psbench(f"--model {index}", status=2).stderr
    index.unlink()
    assert "has 1 of 2 shards" in psbench(f"--model {tmp_path}", status=2).stderr


@pytest.mark.parametrize(
    "text",
    [
        "name,elements,row_elements,touch\nrows,512000,512,2.5%\nw,100,,\n",
        "Name;Elements;Row Elements;Touch\nw;100\nrows;512.000;512;2,5 %\nTotal;512.100\n",
        "touch\trow-elements\telements\n2.5\t512\t512000\n\t\t100\n",
    ],
)
def test_a_file_marks_its_sparse_tensors(saved, text):
    (case,) = plan(f"--model {saved(text)}")
    assert case["blocks"] == {"count": 1000, "touched": 25}
    assert case["operation_bytes"] == 4 * (25 * 512 + 100)


@pytest.mark.parametrize(
    "cells, cause",
    [
        ("512,0.02", "could be 0.02% or 2%"),
        ("500,2%", "no whole number of rows"),
        ("512", "needs both"),
        ("512,200%", "not a percentage"),
    ],
)
def test_a_bad_sparse_tensor_gets_its_cause(saved, cells, cause):
    model = saved(f"name,elements,row_elements,touch\nrows,51200,{cells}\n")
    assert cause in psbench(f"--model {model}", status=2).stderr
