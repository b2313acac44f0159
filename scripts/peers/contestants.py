"""Programs that each measure one figure over loopback: 10^6 bytes a second, or a round trip."""

import contextlib
import functools
import json
import os
import re
import shlex
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Callable, Iterator, Sequence

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / os.environ.get("PSBENCH_BUILD", "build")
MIB_IN_MB = 2**20 / 1e6  # perftest and ucx_perftest print MiB/s as "MB/s".


@dataclass(frozen=True)
class Contestant:
    name: str
    measure: Callable[[], float]
    unit: str = "MB/s"


def output_of(command: Sequence[object]) -> str:
    done = subprocess.run(
        [str(word) for word in command], capture_output=True, text=True, timeout=600
    )
    if done.returncode != 0:
        raise RuntimeError(f"{command[0]} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


@functools.cache
def two_cores() -> tuple[int, int]:
    """The CPUs that psbench gives its server and its worker. Every peer gets the same."""
    plan = json.loads(output_of([BUILD / "psbench", "--dry-run", "--set=tcp.streams=1", "--out=-"]))
    server, worker = plan["cases"][0]["tasks"]
    return server["cpus"][0], worker["cpus"][0]


def on_two_cores(*command: object) -> list[object]:
    return ["taskset", "-c", ",".join(map(str, two_cores())), *command]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextlib.contextmanager
def serving(command: Sequence[object], port: int) -> Iterator[None]:
    """Keeps a server up, from the moment that it listens."""
    with subprocess.Popen([str(word) for word in command], stdout=subprocess.DEVNULL) as server:
        try:
            while not output_of(["ss", "-Hltn", f"sport = {port}"]):
                if server.poll() is not None:
                    raise RuntimeError(f"{command[0]} ended before it listened")
                time.sleep(0.02)
            yield
        finally:
            server.kill()


def run_psbench(flags: str) -> Any:
    command = on_two_cores(BUILD / "psbench", *shlex.split(flags), "--repetitions=1", "--out=-")
    return json.loads(output_of(command))["cases"][0]


@functools.cache
def psbench(flags: str) -> Contestant:
    return Contestant(f"psbench {flags}", lambda: float(run_psbench(flags)["mb_per_s"]["median"]))


@functools.cache
def psbench_round_trip(flags: str) -> Contestant:
    def measure() -> float:
        return float(run_psbench(f"{flags} --iters 30000")["latency_us"]["p50"])

    return Contestant(f"psbench {flags}", measure, "µs")


@functools.cache
def sockperf(flags: str) -> Contestant:
    def measure() -> float:
        port = free_port()
        receiver, sender = two_cores()
        both = ["--tcp", "-i", "127.0.0.1", "-p", port, *shlex.split(flags)]
        with serving(["taskset", "-c", receiver, "sockperf", "server", *both], port):
            client = ["sockperf", "ping-pong", "-m", 4096, "-t", 1, "--full-rtt", *both]
            report = output_of(["taskset", "-c", sender, *client])
        return float(re.findall(r"percentile 50.000 = +([\d.]+)", report)[0])

    return Contestant(f"sockperf ping-pong -m 4096 {flags}".strip(), measure, "µs")


def run_iperf3(flags: str, receiver: int, sender: int) -> float:
    port = free_port()
    with serving(["iperf3", "-s", "-B", "127.0.0.1", "-p", port, "-A", receiver], port):
        client = ["iperf3", "-c", "127.0.0.1", "-p", port, "-A", sender, "-t", 1, "-J"]
        report = json.loads(output_of(client + list(shlex.split(flags))))
    return float(report["end"]["sum_received"]["bits_per_second"]) / 8e6


@functools.cache
def iperf3(flags: str) -> Contestant:
    return Contestant(f"iperf3 {flags}", lambda: run_iperf3(flags, *two_cores()))


@functools.cache
def two_iperf3(flags: str) -> Contestant:
    """Placed as psbench's two streams are. Before version 3.16, -P shares one thread."""

    def measure() -> float:
        with ThreadPoolExecutor() as pool:
            return sum(pool.map(lambda cpu: run_iperf3(flags, cpu, cpu), two_cores()))

    return Contestant(f"2 x iperf3 {flags}", measure)


@functools.cache
def inprocess_add_program() -> Path:
    program = BUILD / "inprocess-add"
    source = Path(__file__).with_name("inprocess_add.cpp")
    output_of(["g++", "-std=c++20", "-O3", "-march=native", "-pthread", source, "-o", program])
    return program


@functools.cache
def inprocess_add(cores: int) -> Contestant:
    return Contestant(
        f"in-process add, {cores} core{'s' * (cores > 1)}",
        lambda: float(output_of(on_two_cores(inprocess_add_program(), 128, cores))),
    )


@functools.cache
def ucx_perftest(lanes: str, test: str, size: int) -> Contestant:
    def measure() -> float:
        port = free_port()
        receiver, sender = two_cores()
        program: list[object] = ["env", f"UCX_TLS={lanes}", "ucx_perftest", "-p", port]
        total = 1_280_000_000 if lanes != "tcp" else 640_000_000
        with serving([*program, "-c", receiver], port):
            flags = ["-t", test, "-s", size, "-n", total // size, "-w", 2, "-f", "-v"]
            row = output_of([*program, "-c", sender, "127.0.0.1", *flags]).splitlines()[-1]
        return float(row.split(",")[5]) * MIB_IN_MB

    return Contestant(f"ucx_perftest {lanes} {test} {size}", measure)


@functools.cache
def ib_write_bw(device: str, size: int, count: int) -> Contestant:
    def measure() -> float:
        port = free_port()
        program: list[object] = [
            "ib_write_bw",
            "-F",
            "-d",
            device,
            "-s",
            size,
            "-n",
            count,
            "-p",
            port,
        ]
        with serving(program, port):
            rows = [line.split() for line in output_of([*program, "127.0.0.1"]).splitlines()]
        return next(float(row[3]) for row in rows if row[:1] == [str(size)]) * MIB_IN_MB

    return Contestant(f"ib_write_bw {device} {size}", measure)


@functools.cache
def tensorflow(python: str) -> Contestant:
    def measure() -> float:
        out = BUILD / "tensorflow-peer.json"
        script = Path(__file__).with_name("tensorflow-ps")
        output_of(on_two_cores(python, script, "--first-only", "--repetitions=1", "--out", out))
        return float(json.loads(out.read_text())["cases"][0]["mb_per_s"]["median"])

    return Contestant("TensorFlow over gRPC", measure)
