"""Replayed and generated jobs beside real PyTorch jobs, on shaped hosts and at full size.

Run it with `scripts/test jobs`, as root on a quiet machine. It takes about six minutes.
"""

import gzip
import json
import os
import subprocess
import time
from pathlib import Path

import pytest
from fleet import Fleet
from harness import PSBENCH, ROOT, Running, assert_verified, stat_fields, undisturbed
from job_files import DEEPSEEK_V3, LLAMA_70B, nccl_events, planned, write_json

PYTHON = os.environ.get("PSBENCH_TORCH_PYTHON", ROOT / "build-torch/bin/python")
HERE = Path(__file__).parent
MBIT = 100


def on_shaped_hosts(lab, flags):
    command = f"run {lab.on(4)} --interface eth1 --link-rate {MBIT}Mbit --repetitions 1 {flags}"
    outcome = lab.psbench(f"{command} --out -")
    assert outcome.case["verified"]
    return outcome


def interface_bytes(lab):
    files = "/sys/class/net/eth1/statistics/[rt]x_bytes"
    return [int(word) for host in lab.hosts[:4] for word in host.run(f"cat {files}").split()]


@pytest.mark.parametrize("job", ["data_parallel", "subgroups"])
def test_a_replay_sends_a_real_jobs_bytes_in_its_time(lab, tmp_path, job):
    (tmp_path / "dumps").mkdir()
    settings = {**os.environ, "GLOO_SOCKET_IFNAME": "eth1", "TORCH_FR_BUFFER_SIZE": "2000"}
    with Fleet(lab, 4, mbit=MBIT, queue="200ms"):
        ranks = [
            host.start(
                PYTHON, HERE / "torch_job.py", job, rank, tmp_path, env=settings, stderr=None
            )
            for rank, host in enumerate(lab.hosts[:4])
        ]
        assert [rank.wait(200) for rank in ranks] == [0] * 4
        took = [json.loads((tmp_path / f"took_{rank}").read_text()) for rank in range(4)]
        steps = took[0][0]
        # The difference of two launches leaves out the set-up and the warm-up.
        counts = [interface_bytes(lab)]
        for passes in 1, 2:
            case = on_shaped_hosts(lab, f"--replay {tmp_path}/dumps --iters {passes}").case
            counts.append(interface_bytes(lab))
    replayed = [(third - 2 * second + first) / steps for first, second, third in zip(*counts)]
    ratios = [ours / theirs for ours, theirs in zip(replayed, (n for t in took for n in t[2]))]
    real = max(seconds for _, seconds, _ in took)
    least, ours = (case["step"][key] / steps for key in ("least_seconds", "communication_seconds"))
    print(f"{job}: bytes {min(ratios):.3f} to {max(ratios):.3f} of the job's")
    print(f"{job}: links {least:.3f} s, replay {ours:.3f} s, job {real:.3f} s")
    assert ratios == pytest.approx([1] * 8, rel=0.05)
    assert least <= ours <= 1.1 * real


@pytest.mark.parametrize("skew", ["hot:4", "hot:1000", "zipf:1"])
def test_a_hot_rank_slows_the_experts_by_what_its_link_allows(lab, tmp_path, skew):
    model = write_json(tmp_path / "config.json", DEEPSEEK_V3)
    # The fewer the tokens, the more time an even exchange loses while TCP shares out the links.
    flags = f"--strategy moe --model {model} --parallelism ep8 --tokens 1024 --iters 1"
    flags = f"run {lab.on(8)} --interface eth1 --link-rate {MBIT}Mbit --repetitions 1 {flags}"
    with Fleet(lab, 8, mbit=MBIT, queue="1s"):
        even, hot = (
            undisturbed(lambda: lab.psbench(f"{flags} --skew {each} --out -")).case["step"]
            for each in ("uniform", skew)
        )
    allowed, slowed = (hot[key] / even[key] for key in ("least_seconds", "communication_seconds"))
    print(f"{skew}: slowed {slowed:.3f} times, and the link allows {allowed:.3f}")
    over = [step["communication_seconds"] / step["least_seconds"] for step in (even, hot)]
    print(f"{skew}: even {over[0]:.3f} and skewed {over[1]:.3f} times the least time")
    assert slowed == pytest.approx(allowed, rel=0.15) and min(over) >= 1
    assert hot["slowest_rank"] == "worker:0"


def test_a_slow_host_is_the_slowest_rank(lab, tmp_path):
    (tmp_path / "s.txt").write_text("ranks 4\nallreduce 1M\nalltoall 2M\n")
    with Fleet(lab, 4, mbit=MBIT, queue="1s") as fleet:
        healthy = on_shaped_hosts(lab, f"--replay {tmp_path}/s.txt --iters 3").case
        fleet.slow(3, 0.4)
        case = on_shaped_hosts(lab, f"--replay {tmp_path}/s.txt --iters 3").case
    assert healthy["slow"] == [] and healthy["step"]["slowest_factor"] < 1.25
    assert case["step"]["slowest_rank"] == "worker:2" and case["step"]["slowest_factor"] > 1.25


def proportional_bytes(pid):
    try:
        lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
    except OSError:
        return 0
    return sum(1024 * int(line.split()[1]) for line in lines if line.startswith("Pss:"))


def test_llama_70b_plans_at_once_and_runs_in_little_memory(tmp_path):
    flags = f"--strategy train --model {write_json(tmp_path / 'config.json', LLAMA_70B)}"
    began = time.monotonic()
    planned(f"{flags} --parallelism tp8-pp4-dp8 --micro-batches 64")
    print(f"planned in {time.monotonic() - began:.2f} s")
    assert time.monotonic() - began < 2
    flags += " --parallelism tp2-pp2-dp4 --scale 0.01 --transport tcp,ucx --repetitions 1"
    most = 0
    with Running(f"sweep {flags} --out {tmp_path}/r.json") as run:
        while stat_fields(run.process.pid):
            most = max(most, sum(map(proportional_bytes, run.pids())))
            time.sleep(0.2)
        print(run.finish().stdout, f"all processes had at most {most / 1e6:.0f} MB")
    assert_verified(json.loads((tmp_path / "r.json").read_text())["cases"], 2)
    assert 0 < most < 4e9


def cost_of_planning(path):
    """Returns the CPU seconds and the peak bytes of a dry run."""
    process = subprocess.Popen(
        [PSBENCH, "run", "--dry-run", "--replay", path], stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024


@pytest.mark.parametrize("others", [0, 50])
def test_a_large_profile_is_read_as_a_stream(tmp_path, others):
    other = dict(ph="X", cat="cpu_op", name="aten::mm", ts=1.5, args={"Input Dims": [[64, 64]] * 9})
    with gzip.open(tmp_path / "t.json.gz", "wt", compresslevel=1) as file:
        size = file.write('{"distributedInfo": {"rank": 0, "world_size": 2}, "traceEvents": [{}')
        while size < 500e6:
            events = nccl_events(size, "allreduce", 1 + size % 1000) + [other] * others
            size += file.write("," + json.dumps(events)[1:-1])
        file.write("]}")
    seconds, peak = cost_of_planning(tmp_path / "t.json.gz")
    print(
        f"500 MB, {others} other events for each collective: {seconds:.1f} s, {peak / 1e6:.0f} MB"
    )
    assert peak < 500e6


def test_planning_takes_linear_time(tmp_path):
    def seconds_for(count):
        kinds = ["allreduce", "alltoall", "allgather", "broadcast"]
        lines = (f"{kinds[n % 4]} {64 + 4 * n} group=g\n" for n in range(count))
        (tmp_path / "s.txt").write_text("ranks 8\ngroup g 0-3 4-7\n" + "".join(lines))
        return min(cost_of_planning(tmp_path / "s.txt")[0] for _ in range(3))

    short, long = seconds_for(10_000), seconds_for(100_000)
    print(f"10,000 different operations plan in {short:.2f} s, and 100,000 in {long:.2f} s")
    assert long < 20 * short


def test_each_family_has_the_parameters_that_transformers_counts(tmp_path):
    families = """llama granite mistral ministral ministral3 mixtral qwen2 qwen2_moe qwen3 qwen3_moe
    deepseek_v2 deepseek_v3 glm4_moe gpt_oss llama4_text gemma gemma2 gemma3_text phi phi3 phimoe
    olmo2 olmoe"""
    command = [PYTHON, HERE / "count_parameters.py", tmp_path, *families.split()]
    counts = json.loads(subprocess.check_output(command).splitlines()[-1])
    assert len(counts) == 46
    assert {path: planned(f"--model {path}")["model"]["elements"] for path in counts} == counts
