"""A schedule, and traces and model configurations as PyTorch and Hugging Face write them."""

import json
import pickle
import pickletools

from harness import psbench

LLAMA_70B = dict(
    model_type="llama",
    vocab_size=128256,
    hidden_size=8192,
    intermediate_size=28672,
    num_hidden_layers=80,
    num_attention_heads=64,
    num_key_value_heads=8,
)
DEEPSEEK_V3 = dict(
    model_type="deepseek_v3",
    vocab_size=129280,
    hidden_size=7168,
    intermediate_size=18432,
    moe_intermediate_size=2048,
    num_hidden_layers=61,
    first_k_dense_replace=3,
    num_attention_heads=128,
    n_routed_experts=256,
    n_shared_experts=1,
    num_experts_per_tok=8,
    q_lora_rank=1536,
    kv_lora_rank=512,
    qk_nope_head_dim=128,
    qk_rope_head_dim=64,
    v_head_dim=128,
)
MIXTRAL = dict(
    model_type="mixtral",
    vocab_size=32000,
    hidden_size=4096,
    intermediate_size=14336,
    num_hidden_layers=32,
    num_attention_heads=32,
    num_local_experts=8,
    num_experts_per_tok=2,
)
# Each operation's payloads have a size of their own, which the comment gives.
EVERY_KIND = """ranks 3
group pair 0,2
allreduce 48000             # 16000
reduce-scatter 48012        # 16004
allgather 48024             # 16008
broadcast 16012 root=1      # 16012
reduce 16016 root=2         # 16016
alltoall 48060              # 16020
alltoallv 0,16024,8; 0,0,0; 12,0,0  # 16024
gather 48084 root=1         # 16028
scatter 48096 root=2        # 16032
barrier                     # 4
compute 1ms
on 0
send 16036 to=1 group=pair  # 16036
send 64160 to=1 page=16040  # 16040
on 1
recv 64160 from=0 page=16040
on 2
recv 16036 from=0 group=pair
"""


def write_json(path, value):
    path.write_text(json.dumps(value))
    return path


def planned(flags):
    return psbench(f"run --dry-run --out - {flags}").case


def refusal(flags):
    return psbench(f"run --dry-run {flags}", status=2).stderr


def said(case, text):
    return any(text in note for note in case["notes"])


def rows(case, *keys):
    keys = keys or ("group", "operation", "ranks", "bytes", "count")
    return [tuple(row[key] for key in keys) for row in case["schedule"]]


def entry(name, group, number, inputs, outputs=None, dtype="Float", backend="nccl", **more):
    """An entry of the flight recorder. A size is a tensor's shape, or None for no tensor."""
    inputs, outputs = [
        [] if shape is None else [shape]
        for shape in (inputs, inputs if outputs is None else outputs)
    ]
    return dict(
        frames=[{"name": "step", "filename": "train.py", "line": 7}],
        process_group=group,
        collective_seq_id=number,
        profiling_name=f"{backend}:{name}",
        input_sizes=inputs,
        input_dtypes=[dtype] * len(inputs),
        output_sizes=outputs,
        output_dtypes=[dtype] * len(outputs),
        time_created_ns=1_758_610_505_592_849_034,
        duration_ms=0.25,
        retired=True,
        state=None,
        **more,
    )


def dump(entries, groups=None):
    config = {
        name: {"name": name, "desc": description, "ranks": str(ranks)}
        for (name, description), ranks in (groups or {}).items()
    }
    return {"version": "2.9", "pg_config": config, "entries": entries}


def pickled(value, protocol=2):
    return pickletools.optimize(pickle.dumps(value, protocol))


def write_dumps(folder, dumps, encode=pickled):
    folder.mkdir(exist_ok=True)
    for rank, each in dumps.items():
        (folder / f"dump_{rank}").write_bytes(encode(each))
    return folder


def nccl_events(time, name, elements, out=None, ranks=(0, 1), group="0", **more):
    """The profiler has each collective twice: as a call, and as a kernel."""
    arguments = {
        "Collective name": name,
        "dtype": "BFloat16",
        "In msg nelems": elements,
        "Out msg nelems": elements if out is None else out,
        "In split size": "[]",
        "Group size": len(ranks),
        "Process Group Name": group,
        "Process Group Ranks": str(list(ranks)),
        **more,
    }
    return [
        dict(ph="X", cat="kernel", name="ncclKernel_Sum_float", ts=time + 5, args=arguments),
        dict(ph="X", cat="cpu_op", name="record_param_comms", ts=time, args=arguments),
    ]


def gloo_events(time, name, types, shapes, values, tensor):
    """A c10d call, and the event in which Gloo then works on a tensor of this type and shape."""
    call = {"Input type": types, "Input Dims": shapes, "Concrete Inputs": values}
    work = {"Input type": [tensor[0]], "Input Dims": [tensor[1]]}
    return [
        dict(ph="X", name="gloo:work", ts=time + 1, args=work),
        dict(ph="X", name=f"c10d::{name}", ts=time, args=call),
    ]


def profile(rank, world_size, events, steps=0, **info):
    marks = [dict(ph="X", name=f"ProfilerStep#{step}", ts=step) for step in range(steps)]
    return {
        "schemaVersion": 1,
        "distributedInfo": {"rank": rank, "world_size": world_size, **info},
        "traceEvents": [*marks, *events, *marks],
    }
