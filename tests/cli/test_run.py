import itertools
import os
import re
import socket

import pytest
from harness import (
    Running,
    assert_verified,
    in_namespaces,
    measure,
    psbench,
    require,
    strict_json,
    undisturbed,
)

EVERY_WORKLOAD = "--strategy push,pull,both --op add,assign --dtype int32,float32"


@pytest.mark.concurrent
@pytest.mark.parametrize("transport", ["tcp", "shm"])
def test_every_workload_verifies_with_uneven_shards(transport):
    cases = measure(
        f"--transport {transport} {EVERY_WORKLOAD} --ps 3 --workers 2 "
        "--data-mb 1.000004 --chunk 100004 --iters 3"
    ).cases
    assert_verified(cases, 12)
    for case in cases:
        assert [t["bytes"] for t in case["tasks"]] == [333336, 333336, 333332] + [1000004] * 2


@pytest.mark.concurrent
def test_streams_share_each_shard():
    streams = "--transport tcp,shm --set tcp.streams=3 --set shm.streams=3"
    shape = "--ps 2 --workers 2 --data-mb 0.400004 --iters 2 --chunk 8KiB --threads 6"
    cases = measure(f"{streams} {shape} --strategy push,pull,both --op add,assign").cases
    cases += measure(f"{streams} {shape} --strategy both --model vgg16 --sync").cases
    assert_verified(cases, 14)
    for case in cases:
        assert [len(task["thread_cpus"]) for task in case["tasks"]] == [6] * 4
        assert [len(row) for row in case["link_mb_per_s"]] == [2, 2]


def test_only_large_shards_get_a_second_stream():
    def streams(flags):
        case = measure(f"--transport shm --iters 1 {flags}").case
        return case["tasks"][0]["in_force"]["shm.streams"]

    assert [streams("--data-mb 16"), streams("--data-mb 16 --ps 2")] == ["2", "1"]
    assert streams("--data-mb 16 --chunk whole") == "1"
    assert streams(f"--data-mb 16 --ps-cpus {min(os.sched_getaffinity(0))}") == "1"


def test_edge_sizes_verify():
    cases = measure(
        "--transport tcp,shm --strategy push,both --op add,assign --ps 2 --workers 3 "
        "--data-mb 0.000008,0.0001 --chunk 24 --iters 1"
    ).cases
    assert_verified(cases, 16)


@pytest.mark.concurrent
def test_four_workers_pushing_at_once_lose_no_update():
    assert_verified(
        measure(
            "--transport tcp,shm --strategy push,both --workers 4 --data-mb 0.3 "
            "--chunk whole --iters 500 --pin none"
        ).cases,
        4,
    )


def test_figures_follow_from_bytes_and_time():
    for case in measure("--strategy push,pull,both --ps 2 --workers 2 --data-mb 2 --iters 7").cases:
        (repetition,) = case["repetitions"]
        directions = 2 if case["params"]["strategy"] == "both" else 1
        assert repetition["payload_bytes"] == 2 * 7 * 2_000_000
        assert repetition["wire_bytes"] == directions * repetition["payload_bytes"]
        assert repetition["mb_per_s"] == pytest.approx(28 / repetition["seconds"])
        assert repetition["mb_per_s"] == pytest.approx(2 * min(repetition["worker_mb_per_s"]))
        latency = case["latency_us"]
        assert 0 < latency["p50"] <= latency["p99"] <= latency["max"] < repetition["seconds"] * 1e6
        adder, other = (
            ("worker", "ps") if case["params"]["strategy"] == "pull" else ("ps", "worker")
        )
        assert case["roles"][adder]["adding_share"] > 0 == case["roles"][other]["adding_share"]
        for cost in case["roles"].values():
            assert cost["cpu_seconds_per_gb"] > 0 and cost["moving_share"] > 0


def test_the_originals_command_line_works(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    out = tmp_path / "result.json"
    text = psbench(f"--data_mb=1 --workers=2 --strategy=pull --starting_port={port} --out {out}")
    assert re.findall(r"^worker (\d) done: \d+\.\d\d MB per second$", text.stdout, re.M) == [
        "0",
        "1",
    ]
    (case,) = strict_json(out.read_text())["cases"]
    rates = sorted(r["mb_per_s"] for r in case["repetitions"])
    assert case["mb_per_s"] == pytest.approx(
        {
            "median": (rates[2] + rates[3]) / 2,
            "ci_low": rates[0],
            "ci_high": rates[5],
            "confidence": 0.96875,
        }
    )


def test_a_port_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        case = measure(f"--data-mb 1 --starting-port {port}", status=1).case
    assert f"ps:0: cannot listen on 127.0.0.1:{port}" in case["reason"]


def test_options_in_force_are_read_back():
    case = measure(
        "--data-mb 1 --set tcp.send=zerocopy --set tcp.congestion=reno "
        "--set tcp.rcvbuf=100kB --set tcp.family=ipv6"
    ).case
    expected = {
        "tcp.send": "zerocopy",
        "tcp.kernel_copied": "yes",
        "tcp.congestion": "reno",
        "tcp.rcvbuf": "200000",
        "tcp.family": "ipv6",
    }
    assert expected.items() <= case["tasks"][1]["in_force"].items()


@pytest.mark.unsanitized
def test_a_process_uses_its_tensors_and_little_more():
    for case in measure("--transport tcp,shm --strategy push,pull,both --iters 1").cases:
        tensors = {"ps": 128e6, "worker": 256e6 if case["params"]["strategy"] == "both" else 128e6}
        for role, cost in case["roles"].items():
            assert tensors[role] <= cost["peak_memory_bytes"] <= tensors[role] + 64e6


@pytest.mark.unsanitized
@pytest.mark.quiet
def test_the_rate_of_a_shaped_link_is_reported_truly():
    """The link is so slow that its queue stays full while a task waits for a CPU."""
    tbf = "tc qdisc add dev lo root tbf rate 80mbit burst 128kb limit 64mb"
    shaped = in_namespaces("-n", f"ip link set lo up mtu 9000 && {tbf}")
    flags = "--data-mb 8 --iters 2 --repetitions 1 --out -"
    case = undisturbed(lambda: psbench(flags, prefix=shaped)).case
    assert 8.8 <= case["mb_per_s"]["median"] <= 10.08


def test_shm_needs_no_room_in_dev_shm():
    small = in_namespaces("-m", "mount -t tmpfs -o size=64m none /dev/shm")
    assert_verified(measure("--transport shm --data-mb 100 --iters 1", prefix=small).cases, 1)


def test_binding_is_read_back_and_stays_inside_the_inherited_affinity():
    cpus = sorted(os.sched_getaffinity(0))
    require(len(cpus) > 1, "needs two CPUs")
    first, last = cpus[0], cpus[-1]

    def bound(flags, **options):
        case = measure(f"--data-mb 1 {flags}", **options).case
        return [task["cpus"] for task in case["tasks"]], case["notes"]

    assert bound(f"--ps-cpus {last} --worker-cpus {first}")[0] == [[last], [first]]
    assert bound("--pin none")[0] == [cpus, cpus]
    assert bound("", prefix=["taskset", "-c", str(last)]) == (
        [[last], [last]],
        ["more threads than cores: 2 busy threads share 1"],
    )


def test_two_runs_side_by_side_do_not_collide():
    arguments = "sweep --no-ceilings --transport tcp,shm --ps 2 --data-mb 4 --repetitions 3 --out -"
    with Running(arguments) as one, Running(arguments) as other:
        assert_verified(one.finish().cases + other.finish().cases, 4)


def test_a_dry_run_plans_and_starts_nothing(tmp_path):
    trace = tmp_path / "trace"
    cases = measure(
        "--transport tcp,shm --ps 1,2 --set tcp.send=copy --set tcp.send=splice --dry-run",
        prefix=["strace", "-f", "-o", trace, "-e", "trace=clone,clone3,fork,vfork,connect"],
        env={"ASAN_OPTIONS": "detect_leaks=0"},
    ).cases
    assert [c["status"] for c in cases] == ["planned"] * 6
    assert len({c["name"] for c in cases}) == 6
    assert not re.search("clone|fork|connect", trace.read_text())


def test_info_lists_transports_and_options():
    info = psbench("info --json").document
    tcp, shm = itertools.islice(info["transports"], 2)
    assert tcp["available"] and shm["available"]
    assert "tcp.send" in [option["key"] for option in tcp["options"]]
    assert info["host"]["cpus"] == sorted(os.sched_getaffinity(0))
    assert "shm: usable" in psbench("info").stdout
