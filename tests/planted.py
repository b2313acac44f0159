"""Each cause of a limit, planted for real."""

import contextlib
import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from harness import in_namespaces, psbench, require

TWO_CPUS = ",".join(map(str, sorted(os.sched_getaffinity(0))[:2]))


@contextlib.contextmanager
def on_loopback(setup):
    yield in_namespaces("-n", f"ip link set lo mtu 1500 up && {setup}")


def shaped(how):
    return lambda: on_loopback(f"tc qdisc add dev lo root tbf {how}")


def dropping(percent):
    chain = "add chain inet t c { type filter hook input priority 0; }"
    rule = f"add rule inet t c numgen random mod 100 < {percent} drop"
    return lambda: on_loopback(f"nft 'add table inet t; {chain}; {rule}'")


@contextlib.contextmanager
def on_two_cpus():
    yield ["taskset", "-c", TWO_CPUS]


@contextlib.contextmanager
def busy_processes():
    spin = ["sh", "-c", "while :; do :; done"]
    hogs = [subprocess.Popen(["taskset", "-c", cpu, *spin]) for cpu in TWO_CPUS.split(",")]
    try:
        yield ["taskset", "-c", TWO_CPUS]
    finally:
        for hog in hogs:
            hog.kill()
            hog.wait()


@contextlib.contextmanager
def cpu_quota(cpus):
    """A new cgroup, of whichever version has the CPU controller."""
    if "RDMA_VM_RXE_ADDR" in os.environ and not os.path.ismount("/sys/fs/cgroup"):
        # The RDMA guest starts without cgroups, and they are nobody else's.
        subprocess.run(["mount", "-t", "cgroup2", "none", "/sys/fs/cgroup"], check=True)
        Path("/sys/fs/cgroup/cgroup.subtree_control").write_text("+cpu")
    version_1 = Path("/sys/fs/cgroup/cpu")
    root = version_1 if version_1.is_dir() else version_1.parent
    group = root / f"psbench-test-{os.getpid()}"
    require(os.access(root, os.W_OK), f"cannot make a cgroup in {root}")
    group.mkdir()
    try:
        limit = group / ("cpu.cfs_quota_us" if root == version_1 else "cpu.max")
        require(limit.exists(), f"{root} does not delegate the CPU controller")
        limit.write_text(str(round(cpus * 100_000)))
        yield ["sh", "-c", f'echo $$ >{group}/cgroup.procs && exec "$@"', "sh"]
    finally:
        group.rmdir()


@dataclass
class Plant:
    cause: str
    flags: str
    surroundings: object = on_two_cpus

    def measure(self, flags="--repetitions 3"):
        with self.surroundings() as prefix:
            return psbench(f"{self.flags} {flags} --out -", prefix=prefix).document

    def count_right(self, name, runs):
        """With PSBENCH_RECORD=FOLDER, it keeps the last run there."""
        documents = [self.measure() for _ in range(runs)]
        if folder := os.environ.get("PSBENCH_RECORD"):
            (case,) = documents[-1]["cases"]
            kept = {"format": "psbench-results", "version": 1, "cases": [case]}
            text = json.dumps(kept).replace(json.dumps(case["tasks"][0]["host"]), '"a"')
            Path(folder, f"{self.cause}.{name}.json").write_text(text + "\n")
        causes = [document["cases"][0]["limit"]["cause"] for document in documents]
        print(f"{name}: {causes.count(self.cause)} of {runs} say {self.cause}", set(causes))
        return causes.count(self.cause)


SHORT = "--data-mb 4 --iters 3"
PLANTS = {
    "shaped": Plant("wire", SHORT, shaped("rate 400mbit burst 256k latency 20ms")),
    "shaped-and-dropping": Plant(
        "wire", f"{SHORT} --ps 8", shaped("rate 400mbit burst 32k latency 2ms")
    ),
    "nftables": Plant("loss", SHORT, dropping(3)),
    "receive-buffer": Plant("window", "--data-mb 4 --set tcp.rcvbuf=4KiB"),
    "send-buffer": Plant("window", "--data-mb 0.2 --iters 2 --set tcp.sndbuf=4KiB"),
    "credits": Plant("window", "--transport ucx --data-mb 8 --set ucx.depth=1 --set ucx.slot=4KiB"),
    "small-chunks": Plant("messages", "--data-mb 0.2 --chunk 64"),
    "small-chunks-on-shm": Plant("messages", "--transport shm --data-mb 4 --chunk 64"),
    "loopback": Plant("copy", "--data-mb 64"),
    "taking-turns": Plant("copy", "--data-mb 64 --strategy both"),
    "shared-memory": Plant("add", "--transport shm"),
    "sixteen-servers": Plant("cores", "--ps 16"),
    "busy-processes": Plant("neighbour", "--data-mb 64", busy_processes),
}
QUOTA = Plant(
    "quota", "--transport shm --data-mb 4 --iters 50 --timeout 120", lambda: cpu_quota(0.4)
)
