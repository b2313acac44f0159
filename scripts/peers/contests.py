"""Who is measured against whom."""

import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Callable

from contestants import (
    ROOT,
    Contestant,
    add_kernel,
    bare,
    earlier_psbench,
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
    fully_verified: Contestant | None = None  # This is `ours` with the default, --verify all.


def with_default(ours: Callable[[str], Contestant], rivals: list[Contestant]) -> Contest:
    """`ours` makes psbench's contestant from further flags."""
    return Contest(ours(""), rivals, ours(" --verify all"))


def pushing_and_pulling(transport: str) -> list[Contestant]:
    return [psbench(f"--transport {transport}{flags}") for flags in ("", " --strategy pull")]


def streaming(flags: str, chunk: int, more: str = "") -> Contestant:
    """One stream without the add, on a working set that stays in cache, as the peers' does."""
    size = max(chunk, 256 << 10)
    shape = f"--op assign --chunk {chunk} --size {size} --in-flight {2 if size > 256 << 10 else 3}"
    return psbench(f"{flags} {shape}{more}", seconds=0.3)


def tcp() -> list[Contest]:
    spliced = [iperf3("-C cubic -l 1048576 -Z")]
    return [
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
    return [Contest(psbench("--transport shm --ps 16"), [psbench("--transport shm")])]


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
        if lanes == "tcp" or size > 4 << 10
    ]


def libfabric() -> list[Contest]:
    contests = []
    for provider in "tcp", "shm":
        flags = f"--transport libfabric --set libfabric.provider={provider}"
        small = psbench_round_trip(f"{flags} --op assign --size 4k")
        contests.append(Contest(small, [fi_pingpong_round_trip(provider)]))
        contests.append(Contest(streaming(flags, 1 << 20), [fi_pingpong_rate(provider, 1 << 20)]))
    return contests


def allreduce_rivals(transport: str, size: int) -> list[Contestant]:
    # Recursive doubling for small sizes; the ring, in segments too, and Rabenseifner's.
    algorithms = (None, 3) if size <= 4 << 10 else (None, 4, 5, 6)
    rivals = [open_mpi_allreduce(transport, number, size) for number in algorithms]
    return [*rivals, gloo_allreduce(size)] if transport == "tcp" else rivals


def allreduce() -> list[Contest]:
    return [
        Contest(psbench_allreduce(transport, size), allreduce_rivals(transport, size))
        for transport in ("tcp", "shm")
        for size in (8, 256, 4 << 10, 64 << 10, 1 << 20, 16 << 20, 10**9)
        if transport == "tcp" or size > 256
    ]


def ucx_overhead() -> list[Contest]:
    flags = "--transport ucx --set ucx.tls=sm,self"
    messages = [
        with_default(partial(streaming, flags, size), [ucx_perftest("sm,self", "tag_bw", size)])
        for size in (64, 4 << 10)
    ]
    puts = [
        with_default(
            partial(streaming, f"{flags} --set ucx.mode=put", size),
            [ucx_perftest("sm,self", "ucp_put_bw", size)],
        )
        for size in (64, 4 << 10, 64 << 10)
    ]

    def in_cache(size: int, more: str) -> Contestant:
        shape = f"--op assign --chunk {size} --size 262144"
        return psbench(f"{flags} --set ucx.mode=put {shape}{more}", seconds=0.3)

    for size in 4 << 10, 64 << 10:
        rivals = [ucx_perftest("sm,self", "ucp_put_bw", size)]
        puts.append(with_default(partial(in_cache, size), rivals))
        # The first shape is that of streaming(). The second is the fastest in an L2 of 1 MiB.
        for shape in "262144 3", "196608 2":
            puts.append(Contest(bare(f"bare_put {size} {shape}"), rivals))
    return messages + puts


def tcp_overhead() -> list[Contest]:
    def rivals(size: int) -> list[Contestant]:
        return [iperf3(f"-C cubic -l {size}{how}") for how in ("", " -N", " -Z")]

    # iperf3 acknowledges nothing, and a long vector comes nearest to that.
    def long_vector(chunk: int, more: str) -> Contestant:
        return psbench(f"--transport tcp --op assign --chunk {chunk} --size 4M{more}", seconds=0.3)

    contests = [
        with_default(partial(long_vector, size), rivals(size))
        for size in (256, 4 << 10, 64 << 10, 1 << 20)
    ]
    return contests + [
        with_default(partial(streaming, "--transport tcp", size), rivals(size))
        for size in (64 << 10, 1 << 20)
    ]


def many_servers() -> list[Contest]:
    contests = []
    for transport, copying in ("tcp", "tcp"), ("ucx", "cma"):
        one = f"--transport {transport}"
        contests += [
            Contest(
                psbench(f"{one} --ps 16"), [psbench(one)], psbench(f"{one} --ps 16 --verify all")
            ),
            Contest(bare(f"bare_servers {copying} 16"), [bare(f"bare_servers {copying} 2")]),
        ]
    return contests


def allreduce_overhead() -> list[Contest]:
    contests = []
    for transport, size in ("shm", 8), ("shm", 256), ("shm", WHOLE), ("tcp", WHOLE):
        rivals = allreduce_rivals(transport, size)
        contests.append(with_default(partial(psbench_allreduce, transport, size), rivals))
        if size == WHOLE:
            medium = "sockets" if transport == "tcp" else "memory"
            contests.append(Contest(bare(f"bare_allreduce {medium}"), rivals))
    return contests


def overhead() -> list[Contest]:
    """The cases in which psbench's own work would show most."""
    contests = ucx_overhead() + tcp_overhead()
    if release := os.environ.get("PSBENCH_RELEASE"):
        flags = "--transport tcp --iters 10"
        rivals = [earlier_psbench(Path(release), flags)]
        contests.append(with_default(lambda more: psbench(flags + more), rivals))
    return contests + many_servers() + allreduce_overhead()


def verbs() -> list[Contest]:
    device = os.environ.get("PSBENCH_RDMA_DEVICE", "rxe0")

    def contest(size: int, writes: int, vectors: int) -> Contest:
        shape = f"--op assign --chunk {size} --size {size * writes // vectors} --iters {vectors}"
        flags = f"--transport verbs --set verbs.device={device} {shape}"
        return with_default(lambda more: psbench(flags + more), [ib_write_bw(device, size, writes)])

    # ib_write_bw acknowledges nothing. The second row shows what doing so more often costs.
    return [
        contest(64, 16384, 4),
        contest(64, 16384, 32),
        contest(4 << 10, 4096, 8),
        contest(64 << 10, 512, 8),
        contest(512 << 10, 64, 8),
    ]


def against_tensorflow() -> list[Contest]:
    return [Contest(psbench("--transport tcp"), [tensorflow(str(TENSORFLOW_PYTHON))])]


SUITES = {
    "overhead": overhead,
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
