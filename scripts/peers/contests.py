"""Who is measured against whom."""

import os
from dataclasses import dataclass
from pathlib import Path

from contestants import (
    ROOT,
    Contestant,
    add_kernel,
    fi_pingpong_rate,
    fi_pingpong_round_trip,
    gloo_allreduce,
    ib_write_bw,
    inprocess_add,
    iperf3,
    open_mpi_allreduce,
    psbench,
    psbench_allreduce,
    psbench_round_trip,
    sockperf,
    tensorflow,
    two_iperf3,
    ucx_perftest,
)

WHOLE = 128_000_000
TENSORFLOW_PYTHON = Path(os.environ.get("TENSORFLOW_PYTHON", ROOT / "build-tf/bin/python"))


@dataclass(frozen=True)
class Contest:
    ours: Contestant
    rivals: list[Contestant]  # The one with the best median counts.


def pushing_and_pulling(transport: str) -> list[Contestant]:
    return [psbench(f"--transport {transport}{flags}") for flags in ("", " --strategy pull")]


def streaming(flags: str, chunk: int) -> Contestant:
    """One stream without the add, on a working set that stays in cache, as the peers' does."""
    size = max(chunk, 256 << 10)
    shape = f"--op assign --chunk {chunk} --size {size} --in-flight {2 if size > 256 << 10 else 3}"
    return psbench(f"{flags} {shape}", seconds=0.3)


def tcp() -> list[Contest]:
    spliced = [iperf3("-C cubic -l 1048576 -Z")]
    return [
        *(
            Contest(
                streaming("--transport tcp", size),
                [iperf3(f"-C cubic -l {size}{how}") for how in ("", " -N", " -Z")],
            )
            for size in (256, 4 << 10, 64 << 10, 1 << 20)
        ),
        Contest(
            streaming("--transport tcp --batch 64", 256), [streaming("--transport tcp", 16 << 10)]
        ),
        *(Contest(ours, spliced) for ours in pushing_and_pulling("tcp")),
        Contest(psbench("--transport tcp"), [two_iperf3("-C cubic -l 1048576 -Z")]),
    ]


def kernels() -> list[Contest]:
    return [
        Contest(psbench("--transport shm"), [inprocess_add(2)]),
        Contest(psbench("--transport shm --dtype bfloat16"), [psbench("--transport shm")]),
        *(
            Contest(add_kernel("bfloat16", size), [add_kernel("int32", size)])
            for size in (256 << 10, 128 << 20)
        ),
    ]


def pages() -> list[Contest]:
    contests = []
    for transport in "tcp", "shm":
        flags = f"--transport {transport} --strategy pull --op assign"
        for block in "64k", "8k":
            scattered = psbench(f"{flags} --block {block} --touch 50", seconds=0.2)
            contests.append(Contest(scattered, [psbench(flags, seconds=0.2)]))
    return contests


def scaling() -> list[Contest]:
    return [
        Contest(psbench(f"--transport {name} --ps 16"), [psbench(f"--transport {name}")])
        for name in ("tcp", "shm", "ucx")
    ]


def latency() -> list[Contest]:
    rivals = [sockperf(""), sockperf("--nonblocked")]
    return [Contest(psbench_round_trip("--transport tcp --size 4k"), rivals)]


def ucx() -> list[Contest]:
    return [
        Contest(
            streaming(f"--transport ucx --set ucx.tls={lanes}", size),
            [ucx_perftest(lanes, test, size) for test in ("tag_bw", "ucp_am_bw")],
        )
        for lanes in ("sm,self", "tcp")
        for size in (64, 4 << 10, 64 << 10, 1 << 20)
    ]


def libfabric() -> list[Contest]:
    contests = []
    for provider in "tcp", "shm":
        flags = f"--transport libfabric --set libfabric.provider={provider}"
        small = psbench_round_trip(f"{flags} --op assign --size 4k")
        contests.append(Contest(small, [fi_pingpong_round_trip(provider)]))
        contests.append(Contest(streaming(flags, 1 << 20), [fi_pingpong_rate(provider, 1 << 20)]))
    return contests


def allreduce() -> list[Contest]:
    def rivals(transport: str, size: int) -> list[Contestant]:
        # Recursive doubling for small sizes; the ring, in segments too, and Rabenseifner's.
        algorithms = (None, 3) if size <= 4 << 10 else (None, 4, 5, 6)
        return [*(open_mpi_allreduce(transport, n, size) for n in algorithms), gloo_allreduce(size)]

    return [
        Contest(psbench_allreduce(transport, size), rivals(transport, size))
        for transport in ("tcp", "shm")
        for size in (8, 256, 4 << 10, 64 << 10, 1 << 20, 16 << 20, WHOLE, 10**9)
    ]


def verbs() -> list[Contest]:
    device = os.environ.get("PSBENCH_RDMA_DEVICE", "rxe0")
    flags = f"--transport verbs --set verbs.device={device} --op assign"
    return [
        Contest(
            psbench(f"{flags} --chunk {size} --size {size * count // 8} --iters 8"),
            [ib_write_bw(device, size, count)],
        )
        for size, count in ((64, 4096), (4 << 10, 4096), (64 << 10, 512), (512 << 10, 64))
    ]


def against_tensorflow() -> list[Contest]:
    return [Contest(psbench("--transport tcp"), [tensorflow(str(TENSORFLOW_PYTHON))])]


SUITES = {
    "tcp": tcp,
    "latency": latency,
    "ucx": ucx,
    "libfabric": libfabric,
    "kernels": kernels,
    "pages": pages,
    "scaling": scaling,
    "allreduce": allreduce,
    "tensorflow": against_tensorflow,
    "verbs": verbs,
}
