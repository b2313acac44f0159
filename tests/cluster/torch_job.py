"""One rank of a real PyTorch job over Gloo: torch_job.py JOB RANK FOLDER.

It writes the flight recorder's dump of its steady steps, and what they took.
"""

import json
import pickle
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist

STEPS = 5


def data_parallel():
    layers = [torch.nn.Linear(512, 512) for _ in range(8)]
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Sequential(*layers), bucket_cap_mb=2)
    return lambda: model(torch.ones(1, 512)).sum().backward()


def subgroups():
    rows, _ = dist.new_subgroups_by_enumeration([[0, 1], [2, 3]])
    columns, _ = dist.new_subgroups_by_enumeration([[0, 2], [1, 3]])
    activations, shard = torch.ones(600_000, dtype=torch.bfloat16), torch.ones(400_000)
    whole, gradients = torch.ones(800_000), torch.ones(700_000)

    def step():
        for _ in range(2):
            dist.all_gather(list(whole.chunk(2)), shard, group=columns)
            dist.all_reduce(activations, dist.ReduceOp.MAX, group=rows)
        dist.all_reduce(gradients, dist.ReduceOp.MAX)

    return step


def interface_bytes():
    folder = Path("/sys/class/net/eth1/statistics")
    return [int((folder / f"{way}_bytes").read_text()) for way in ("rx", "tx")]


def recorded():
    return pickle.loads(torch._C._distributed_c10d._dump_fr_trace())


def main(job, rank, folder):
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{folder}/store", world_size=4, rank=int(rank))
    step = {"data_parallel": data_parallel, "subgroups": subgroups}[job]()
    for _ in range(3):
        step()
    dist.barrier()
    earlier, before, began = len(recorded()["entries"]), interface_bytes(), time.monotonic()
    for _ in range(STEPS):
        step()
    seconds, dump = time.monotonic() - began, recorded()
    dist.barrier()
    counted = [(after - start) / STEPS for after, start in zip(interface_bytes(), before)]
    del dump["entries"][:earlier]
    Path(folder, "dumps", f"dump_{rank}").write_bytes(pickle.dumps(dump, 2))
    Path(folder, f"took_{rank}").write_text(json.dumps([STEPS, seconds / STEPS, counted]))
    dist.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:])
