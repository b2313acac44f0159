"""Who is measured against whom, and the ratio that psbench aims for."""

import os
from dataclasses import dataclass
from pathlib import Path

from contestants import (
    ROOT,
    Contestant,
    ib_write_bw,
    inprocess_add,
    iperf3,
    psbench,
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
    goal: float | None = None  # The least for rates, and the most for times.


def pushing_and_pulling(transport: str) -> list[Contestant]:
    return [psbench(f"--transport {transport}{flags}") for flags in ("", " --strategy pull")]


def ucx_shared(size: int) -> list[Contestant]:
    return [ucx_perftest("sm", test, size) for test in ("ucp_put_bw", "ucp_get")]


def core() -> list[Contest]:
    controls = ("", " -C cubic")
    spliced = [iperf3(f"-l 1M -Z{control}") for control in controls]
    tcp = pushing_and_pulling("tcp")
    return [
        *(Contest(ours, spliced, 1.0) for ours in tcp),
        Contest(tcp[0], [two_iperf3("-l 1M -Z -C cubic")]),
        Contest(psbench("--transport tcp --set tcp.streams=1"), spliced),
        *(Contest(ours, [inprocess_add(2)], 1.0) for ours in pushing_and_pulling("shm")),
    ]


def scaling() -> list[Contest]:
    changes = {
        "--ps 16": 0.9,
        "--ps 4 --workers 4 --iters 3": 0.9,
        "--data-mb 1024 --iters 2": 0.95,
    }
    return [
        Contest(psbench(f"--transport {name} {change}"), [psbench(f"--transport {name}")], goal)
        for change, goal in changes.items()
        for name in ("tcp", "shm", "ucx")
    ]


def latency() -> list[Contest]:
    rivals = [sockperf(""), sockperf("--nonblocked")]
    return [
        Contest(psbench_round_trip("--transport tcp --data-mb 4KiB"), rivals, 1.1),
        Contest(psbench_round_trip("--transport shm --data-mb 4KiB"), rivals),
    ]


def ucx() -> list[Contest]:
    over_tcp = [ucx_perftest("tcp", test, 1 << 20) for test in ("tag_bw", "ucp_am_bw")]
    assign = "--transport ucx --op assign"
    mapped = psbench(f"{assign} --set ucx.mode=mapped")
    return [
        *(Contest(ours, ucx_shared(WHOLE), 1.5) for ours in pushing_and_pulling("shm")),
        Contest(psbench("--transport shm"), ucx_shared(64 << 10), 1.5),
        Contest(psbench(f"{assign} --set ucx.tls=tcp --iters 5"), over_tcp, 1.0),
        Contest(mapped, ucx_shared(WHOLE), 1.0),
        Contest(mapped, ucx_shared(64 << 10), 1.0),
    ]


def verbs() -> list[Contest]:
    device = os.environ.get("PSBENCH_RDMA_DEVICE", "rxe0")
    flags = f"--transport verbs --set verbs.device={device} --op assign --data-mb 8MiB --iters 8"
    return [
        Contest(psbench(f"{flags} --chunk {size}"), [ib_write_bw(device, size, (64 << 20) // size)])
        for size in (64 << 10, 512 << 10)
    ]


def against_tensorflow() -> list[Contest]:
    rival = [tensorflow(str(TENSORFLOW_PYTHON))]
    return [
        Contest(psbench("--transport tcp"), rival, 12),
        Contest(psbench("--transport shm"), rival),
    ]


SUITES = {
    "core": core,
    "tensorflow": against_tensorflow,
    "ucx": ucx,
    "scaling": scaling,
    "latency": latency,
    "verbs": verbs,
}
