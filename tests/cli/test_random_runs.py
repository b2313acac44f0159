"""Valid command lines that nobody chose. Each must succeed, and write a file that fits the schema.

PSBENCH_RANDOM_RUNS sets how many there are (12), and PSBENCH_RANDOM_SEED the first one's seed (0).
"""

import os
import random
import shlex

import pytest
from bridged_hosts import BridgedHosts
from harness import BUILD, CUDA_DOUBLE, assert_fits_schema, psbench, strict_json

FIRST = int(os.environ.get("PSBENCH_RANDOM_SEED", 0))
SEEDS = range(FIRST, FIRST + int(os.environ.get("PSBENCH_RANDOM_RUNS", 12)))
# Dealt out by the seed, so that even a few runs have every command.
COMMANDS = "run sweep soak run tune run check sweep run remote reproduce run".split()
COLLECTIVES = {
    "allreduce": ["ring", "doubling", "direct", "tree"],
    "reduce-scatter": ["ring"],
    "allgather": ["ring"],
    "broadcast": ["ring", "direct", "tree"],
    "alltoall": [],
    "sendrecv": [],
}
OPTIONS = {
    "tcp": ["tcp.send=copy", "tcp.send=splice", "tcp.staging=64KiB", "tcp.rcvbuf=1MiB"],
    "shm": ["shm.streams=1"],
    "ucx": ["ucx.mode=tag", "ucx.mode=rma", "ucx.mode=mapped", "ucx.tls=tcp"],
    "libfabric": ["libfabric.provider=tcp", "libfabric.mode=write"],
    "cuda-ipc": ["cuda-ipc.mode=copy"],
}
MODULES = {
    "ucx": "modules/psbench-ucx.so",
    "libfabric": "modules/psbench-libfabric.so",
    "cuda-ipc": "cuda-double/psbench-cuda-ipc.so",
}


class Flags(random.Random):
    def __init__(self, seed):
        super().__init__(seed)
        self.words = []

    def add(self, flag, *values, chance=1):
        """Returns the value that it chose, or None if it left the flag out."""
        if self.random() >= chance:
            return None
        value = self.choice(values or [True])
        self.words.append(f"--{flag}={shlex.quote(str(value))}" if values else f"--{flag}")
        return value

    def add_data_path(self, transports):
        transport = self.add("transport", *transports)
        self.add("set", *OPTIONS[transport], chance=0.3)
        self.add("pin", "none", "compact", "spread", chance=0.2)
        self.add("wait", "auto", "block", chance=0.2)
        self.add("threads", 1, 2, chance=0.2)
        self.add("label", "x", 'a "b", <c>', chance=0.2)
        return transport

    def add_workload(self, command):
        strategy = self.add("strategy", *["push", "pull", "both"] * 2, "hybrid", *COLLECTIVES)
        has_servers, plain = strategy not in COLLECTIVES, strategy in ("push", "pull", "both")
        self.add("workers", *range(1 if plain else 2, 5))
        self.add("dtype", "int32", "float32", "bfloat16")
        self.add("verify", "all", "last", chance=0.3)
        if has_servers:
            self.add("ps", *(["1", "1,2"] if command in ("sweep", "tune") else [1, 2, 3]))
            self.add("colocate", chance=0.1)
        elif COLLECTIVES[strategy]:
            self.add("algorithm", *COLLECTIVES[strategy], chance=0.6)
        if strategy == "hybrid" or self.random() < 0.15:
            self.add("model", "lm1b" if strategy == "hybrid" else self.choice(["vgg16", "lm1b"]))
            self.add("data-mb", 0.5, 2)
            self.add("fuse", "4KiB", "1MiB", chance=0.4)
            if has_servers:
                self.add("placement", "single", "round-robin", "balanced", chance=0.4)
        elif plain and self.random() < 0.2:
            self.add("size", "64k", "1M")
            self.add("block", 64, 1000, "4KiB")
            self.add("touch", 10, 50, 100, chance=0.7)
        else:
            self.add("size", 256, 1002, "8k", 100_004, "1M", round(2 ** self.uniform(8, 22)))
        self.add("chunk", 4096, 10_000, "64KiB", "whole", chance=1 if command == "tune" else 0.4)
        self.add("batch", 1, 8, chance=0.2)
        self.add("straggler", "worker:0=1ms", chance=0.1)
        if plain:
            self.add("op", "add", "assign")
            sparse = any(word.startswith(("--block", "--model=lm1b")) for word in self.words)
            if not self.add("sync", chance=0.2) and strategy != "both" and not sparse:
                self.add("in-flight", 2, 5, chance=0.3)

    def add_sampling(self):
        self.add("repetitions", 1, 1, 2, 3)
        if not self.add("iters", 1, 2, 3, 10, 17, chance=0.85):
            self.add("min-time", 0.005, chance=0.5)
        if self.add("precision", "50%", chance=0.1):
            self.add("budget", 0)
        self.add("seed", 1, 99, chance=0.1)
        self.add("verbose", chance=0.1)


def command_line(seed):
    """Gives the command, its flags and its transport."""
    command, flags = COMMANDS[seed % len(COMMANDS)], Flags(seed)
    across_hosts = command in ("check", "remote")
    transport = flags.add_data_path(["tcp"] if across_hosts else ["tcp", "shm", *OPTIONS])
    if command == "check":
        flags.add("min-time", 0.02)
        flags.add("size", "64k", "1M", chance=0.7)
        flags.add("op", "add", "assign")
        flags.add("quick", chance=0.5)
        flags.add("min-rate", "1Mbit", "9000Gbit", chance=0.5)
        flags.add("max-latency", "1us", "1s", chance=0.3)
        flags.add("tolerance", "95%")
        flags.add("timeout", 30)
    elif command == "reproduce":
        flags.add("dry-run")  # Its cases have a gigabyte.
    else:
        flags.add_workload(command)
    if command == "soak":
        flags.add("duration", 0.3)
        flags.add("interval", 0.1, 1)
        flags.add("kill", "worker:0@0.1", chance=0.4)
    elif command == "tune":
        flags.add("budget", 0, 0.3)
        flags.add("iters", 2, 10, chance=0.8)
    elif command != "check":
        flags.add_sampling()
    if command == "sweep":
        flags.add("no-ceilings", chance=0.5)
    if command == "run" and not flags.add("dry-run", chance=0.05):
        flags.add("trace", "trace.json", chance=0.1)
    return command, " ".join(flags.words), transport


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_run_fits_the_schema(seed, tmp_path):
    command, flags, transport = command_line(seed)
    if transport in MODULES and not (BUILD / MODULES[transport]).exists():
        pytest.skip(f"built without the {transport} module")
    line = f"{'run' if command == 'remote' else command} {flags} --out r.json"
    print("psbench", line)
    if command in ("check", "remote"):
        with BridgedHosts(tmp_path, 3) as hosts:
            hosts.psbench(line, status=(0, 3) if command == "check" else 0)
    else:
        psbench(line, env=CUDA_DOUBLE if transport == "cuda-ipc" else {}, cwd=tmp_path)
    document = strict_json((tmp_path / "r.json").read_text())
    assert_fits_schema(document)
    assert document["check"]["finished"] if command == "check" else document["cases"]
    assert all(case["verified"] != ("--dry-run" in flags) for case in document["cases"])
