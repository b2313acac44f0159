"""The traffic that is worked out from a model follows the formulas, or is refused with a cause."""

import pytest
from harness import assert_fits_schema, psbench
from job_files import DEEPSEEK_V3, LLAMA_70B, MIXTRAL, planned, refusal, rows, said, write_json


@pytest.fixture
def model(tmp_path):
    return lambda config, **changes: write_json(tmp_path / "config.json", config | changes)


def test_llama_70b_follows_the_formulas(model):
    shape = "--parallelism tp8-pp4-dp8 --tokens 2048 --micro-batches 16 --link-rate 400Gbit"
    outcome = psbench(f"run --dry-run --out - --strategy train --model {model(LLAMA_70B)} {shape}")
    assert_fits_schema(outcome.document)
    case, activation = outcome.case, 2 * 2048 * 8192
    tensor, pipeline, *data = case["schedule"]
    assert rows(case)[:2] == [
        ("tp", "allreduce", 8, activation, 4 * 20 * 16),
        ("pp", "send", 4, activation, 2 * 16),
    ]
    assert {(row["group"], row["ranks"]) for row in data} == {("dp", 8)}
    # The eight ranks of a tensor group each hold all norms.
    held = 70_553_706_496 + 7 * (2 * 80 + 1) * 8192
    assert sum(row["buffer_bytes"] * row["all_ranks"] for row in data) == 4 * held * 8
    assert tensor["least_seconds"] == pytest.approx(2 * 7 / 8 * activation * 1280 / 50e9)
    assert "a step's traffic needs at least" in outcome.stderr and "NCCL" in outcome.stderr
    assert "link_rate" not in case["name"]


def test_traffic_within_a_jobs_hosts_is_listed_but_not_sent(model):
    flags = f"--strategy train --model {model(LLAMA_70B)} --parallelism tp4-dp4"
    whole, cut = (planned(f"{flags} --job-ranks-per-host {n} --scale 0.5") for n in (1, 8))
    assert rows(cut) == rows(whole)
    for before, after in zip(whole["schedule"], cut["schedule"]):
        within = before["sent_bytes"] // (1 if before["group"] == "tp" else 2)
        assert after["within_host_bytes"] == pytest.approx(within)
        assert after["sent_bytes"] == pytest.approx(before["sent_bytes"] - within)
    assert said(cut, "are not sent") and said(cut, "shrinks every message to 50%")
    assert "stays within its hosts" in refusal(f"{flags} --job-ranks-per-host 16")


def test_sharded_data_and_experts_follow_the_formulas(model):
    sharded = rows(planned(f"--strategy train --model {model(LLAMA_70B)} --parallelism fsdp8"))
    assert ("dp", "allgather", 8, 2 * 855_654_400, 2 * 80) in sharded
    assert ("dp", "reduce-scatter", 8, 4 * 855_654_400, 80) in sharded
    assert {row[1] for row in sharded} == {"allgather", "reduce-scatter"}
    shape = "--parallelism tp2-dp8-ep8 --tokens 2048 --micro-batches 3"
    case = planned(f"--strategy train --model {model(MIXTRAL)} {shape}")
    assert ("ep", "alltoall", 8, 2 * 16_777_216 // 2, 4 * 32 * 3) in rows(case)
    among_replicas = [row for row in case["schedule"] if (row["group"], row["ranks"]) == ("dp", 2)]
    assert sum(row["buffer_bytes"] for row in among_replicas) == 4 * 32 * 3 * 4096 * 14336


def test_dispatch_and_combine_have_deepeps_sizes(model):
    flags = f"--strategy moe --model {model(DEEPSEEK_V3)} --parallelism ep8 --tokens 4096"
    dispatch, combine = planned(flags)["schedule"]
    assert dispatch["bytes"] / 7392 == combine["bytes"] / 14336 == pytest.approx(4096 * 5.3, 0.002)
    assert dispatch["sent_bytes"] == dispatch["bytes"] * 7 / 8
    for tokens in 1, 12:
        few = planned(f"--strategy moe --model {model(DEEPSEEK_V3)} --workers 64 --tokens {tokens}")
        assert few["schedule"][0]["bytes"] == pytest.approx(tokens * 7.68 * 7392, 0.002)
    skews = ["zipf:0", "zipf:0.5", "hot:1000"]
    same, zipf, hot = (planned(f"{flags} --skew {skew}")["schedule"][0] for skew in skews)
    assert same["bytes"] == pytest.approx(dispatch["bytes"], 0.01)
    assert dispatch["least_seconds"] < zipf["least_seconds"] < hot["least_seconds"]
    assert hot["least_seconds"] == pytest.approx(7 * 4096 * 7392 / 12.5e9)


def shaped(family, vocabulary, hidden, mlp, layers, heads, key_value_heads, **more):
    keys = "vocab_size hidden_size intermediate_size num_hidden_layers num_attention_heads"
    sizes = dict(zip(keys.split(), (vocabulary, hidden, mlp, layers, heads)))
    return dict(model_type=family, num_key_value_heads=key_value_heads, **sizes, **more)


def experts(count, top, **more):
    return dict(num_local_experts=count, num_experts_per_tok=top, **more)


QWEN3_MOE = experts(128, 8, head_dim=128, moe_intermediate_size=768)
SCOUT = shaped("llama4_text", 202048, 5120, 8192, 48, 40, 8, **experts(16, 1))
GEMMA3_4B = dict(
    model_type="gemma3_text",
    hidden_size=2560,
    intermediate_size=10240,
    num_hidden_layers=34,
    sliding_window=1024,
)


@pytest.mark.parametrize(
    "config, parameters, cache",
    [
        (LLAMA_70B, 70_553_706_496, 327_680 * 10_000),
        (DEEPSEEK_V3, 671_026_404_352, 70_272 * 10_000),
        (MIXTRAL, 46_702_792_704, 131_072 * 10_000),
        (shaped("qwen3", 151936, 4096, 12288, 36, 32, 8), 8_190_735_360, 147_456 * 10_000),
        (
            shaped("qwen3_moe", 151936, 2048, 6144, 48, 32, 4, **QWEN3_MOE),
            30_532_122_624,
            983_040_000,
        ),
        (
            shaped("gpt_oss", 201088, 2880, 2880, 24, 64, 8, **experts(32, 4)),
            20_914_757_184,
            2048 * 12 * (10_000 + 128),
        ),
        (
            dict(model_type="llama4", text_config=SCOUT),
            107_769_861_120,
            4096 * (12 * 10_000 + 36 * 8192),
        ),
        (
            dict(model_type="gemma3", text_config=GEMMA3_4B),
            3_880_263_168,
            4096 * (5 * 10_000 + 29 * 1024),
        ),
        (shaped("gemma2", 256000, 3584, 14336, 42, 16, 8), 9_241_705_984, 8192 * 21 * 14_096),
        (shaped("phi", 51200, 2560, 10240, 32, 32, 32), 2_779_683_840, 327_680 * 10_000),
        (shaped("phi3", 100352, 5120, 17920, 40, 40, 10), 14_659_507_200, 204_800 * 10_000),
    ],
    ids=range(11),
)
def test_a_family_has_its_published_parameters_and_its_cache(model, config, parameters, cache):
    assert planned(f"--model {model(config)}")["model"]["elements"] == parameters
    assert (
        planned(f"--strategy kv --tokens 10000 --model {model(config)}")["operation_bytes"] == cache
    )


def test_tensor_parallelism_divides_a_cache_by_its_heads(model):
    def page_and_request(config, degree):
        case = planned(
            f"--strategy kv --tokens 16 --model {model(config)} --parallelism tp{degree}"
        )
        assert case["params"]["workers"] == 2 * degree
        return case["operation_bytes"] // 16

    assert [page_and_request(LLAMA_70B, degree) for degree in (4, 16)] == [327_680, 2 * 327_680]
    assert page_and_request(DEEPSEEK_V3, 4) == 4 * 70_272


def test_an_unknown_family_has_traffic_but_no_tensors(model):
    kinds = ["linear_attention", "full_attention"] * 16
    path = model(MIXTRAL, model_type="future", num_key_value_heads=8, layer_types=kinds)
    assert "its model_type is 'future'" in refusal(f"--model {path}")
    case = planned(f"--strategy kv --tokens 1 --model {path}")
    assert case["operation_bytes"] == 131_072 // 2 and said(case, "does not know the family")
    assert said(planned(f"--strategy train --parallelism tp2-ep2 --model {path}"), "estimates")
    for keys, share in [
        (dict(attn_layer_period=8, attn_layer_offset=4), 8),
        (dict(multi_query=True, num_kv_heads=32), 32),
    ]:
        case = planned(
            f"--strategy kv --tokens 1 --model {model(MIXTRAL, model_type='new', **keys)}"
        )
        assert case["operation_bytes"] == 2 * 32 * 4096 * 2 // share


@pytest.mark.parametrize(
    "flags, cause",
    [
        ("--strategy train", "needs a model"),
        ("--strategy replay", "add --replay"),
        ("--strategy train --model resnet50", "name a config.json"),
        ("--strategy moe --model llama3-8b", "has no experts"),
        ("--strategy train --model llama3-8b --parallelism tp2-xp2", "as in tp8-pp4-dp8"),
        ("--strategy train --model llama3-8b --parallelism pp64", "too few for 64 stages"),
        ("--strategy train --model llama3-8b --parallelism tp64-dp64", "at most 1024"),
        ("--strategy train --model llama3-8b --parallelism dp3-ep2", "ep2 does not divide"),
        ("--strategy train --model llama3-8b --parallelism dp4 --workers 3", "4 ranks, not 3"),
        ("--strategy train --model llama3-8b --skew hot", "without expert groups"),
        ("--strategy train --model llama3-8b --size 1M", "--scale"),
        ("--strategy train --model llama3-8b --scale 2", "up to 1"),
        ("--strategy train --model llama3-8b --verify last", "drop --verify last"),
        ("--strategy kv --model llama3-8b --parallelism dp2", "only by tp and pp"),
        ("--strategy kv --model llama3-8b --requests /dev/null", "it has no request"),
        ("--scale 0.5", "is for a real job's traffic"),
        ("--save-schedule -", "needs a job"),
    ],
    ids=range(17),
)
def test_flags_that_do_not_go_together_get_their_cause(flags, cause):
    assert cause in refusal(flags)


def test_a_saved_schedule_has_the_same_traffic(tmp_path, model):
    shape = "--parallelism tp2-pp2-dp2-fsdp2-ep4 --skew zipf"
    saved = tmp_path / "step.txt"
    case = planned(f"--strategy train --model {model(MIXTRAL)} {shape} --save-schedule {saved}")
    again = planned(f"--replay {saved}")
    assert (again["schedule"], again["step"]) == (case["schedule"], case["step"])
    before = saved.read_text()
    refusal(f"--replay {saved} --save-schedule {saved}")
    refusal(f"--replay {saved} --out {saved}")
    assert saved.read_text() == before
