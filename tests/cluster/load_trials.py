"""`serve`, open loops and background traffic on shaped links, beside iperf3, ping and theory.

Run it by name with -s, as root on a quiet machine. It takes about seven minutes.
"""

import contextlib
import json
import os
import re
import signal
import statistics
import subprocess
import sys
import time

import pytest
from bridged_hosts import FRONT, BridgedHosts
from harness import psbench, wait_for
from serving import Server


@contextlib.contextmanager
def served(folder):
    """The server is on h2, and clients run on h1."""
    with BridgedHosts(folder, 2) as lab, Server("", prefix=lab.hosts[1].prefix()) as server:
        on_client = lab.hosts[0].prefix()
        yield lab, server, lambda flags: server.client(f"{flags} --out -", prefix=on_client).case


@contextlib.contextmanager
def cpus_kept_awake():
    """A virtual CPU wakes from idle too late for a shaper whose burst is two packets."""
    spinners = [
        subprocess.Popen(
            ["taskset", "-c", str(cpu), "chrt", "--idle", "0", "sh", "-c", "while :; do :; done"]
        )
        for cpu in os.sched_getaffinity(0)
    ]
    try:
        yield
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()


def shape(lab, settings, hosts=(1, 2)):
    for n in hosts:
        lab.front.run(f"tc qdisc add dev h{n} root handle 1: tbf {settings}")


@pytest.mark.parametrize("both_ways", [False, True])
@pytest.mark.parametrize("rate, burst", [("20mbit", "32kb"), ("1gbit", "512kb")])
def test_the_rate_agrees_with_iperf3(tmp_path, rate, burst, both_ways):
    with served(tmp_path) as (lab, _, client):
        shape(lab, f"rate {rate} burst {burst} latency 20ms")
        lab.hosts[1].start("iperf3", "-s", "--logfile=/dev/null")
        wait_for(lambda: ":5201" in lab.hosts[1].run("ss -Hltn"))
        end = json.loads(lab.hosts[0].run(f"iperf3 -c h2 -J {'--bidir' * both_ways}"))["end"]
        theirs = statistics.mean(
            end[key]["bits_per_second"] / 1e6 for key in end if key.startswith("sum_received")
        )
        began = time.monotonic()
        case = client("--strategy sendrecv" * both_ways)
        took = time.monotonic() - began
    ours = 8 * case.get("busbw_mb_per_s", case["mb_per_s"]["median"])
    print(f"\n{rate} {both_ways=}: {ours:.2f} and {theirs:.2f} Mbit/s, in {took:.1f} s")
    assert ours == pytest.approx(theirs, rel=0.03) and took < 13


STRANGERS = """
import os, socket, sys, time
def call():
    return socket.create_connection(("h2", int(sys.argv[1])))
for garbage in b"\\n", b"[]\\n", b"GET / HTTP/1.1\\r\\n\\r\\n", os.urandom(1000):
    call().sendall(garbage)
idle = [call() for _ in range(200)]
time.sleep(60)
"""


def test_strangers_start_nothing_and_keep_nobody_out(tmp_path):
    with served(tmp_path) as (lab, server, client):
        shape(lab, "rate 20mbit burst 32kb latency 20ms")
        idle = server.descriptors()
        wrong = {"PSBENCH_TOKEN": "0" * 32}
        refused = server.client("", env=wrong, prefix=lab.hosts[0].prefix(), status=1)
        assert "has another secret" in refused.stderr
        lab.hosts[0].start(sys.executable, "-c", STRANGERS, str(server.port))
        wait_for(lambda: server.descriptors() >= idle + 200)
        assert server.pids() == [server.process.pid]
        assert client("--duration 1")["verified"]


def test_many_runs_and_killed_clients_leave_the_server_as_it_was(tmp_path):
    with served(tmp_path) as (lab, server, client):
        shape(lab, "rate 1gbit burst 512kb latency 20ms")
        client("--size 64k --iters 1 --repetitions 1")
        before = server.descriptors(), server.private_kb()
        for _ in range(100):
            client("--size 64k --iters 1 --repetitions 1")
        for n in range(20):
            with server.start_client("", prefix=lab.hosts[0].prefix()) as doomed:
                time.sleep(0.05 * n)
                doomed.process.kill()
                server.wait_until_idle()
        client("--size 64k --iters 1 --repetitions 1")
        after = server.descriptors(), server.private_kb()
    print(f"\ndescriptors and kB: {before} before, {after} after")
    assert after == before


@pytest.mark.parametrize("load", [0.5, 0.8])
def test_queueing_delay_follows_the_md1_formula(tmp_path, load):
    # An operation is 11 full frames with its header. The link is slow, so that the queue's delay is
    # long beside the stalls of a virtual machine.
    size, frames, bits_per_s = 11 * 1448 - 48, 11, 20e6
    service = (size + 48 + 66 * frames) * 8 / bits_per_s
    with served(tmp_path) as (lab, _, client), cpus_kept_awake():
        shape(lab, "rate 20mbit burst 3028 limit 16mb", [2])
        flags = f"--size {size} --set tcp.congestion=cubic --repetitions 1"
        idle = client(f"{flags} --rate 100 --arrivals even --iters 200")["latency_us"]["p50"]
        case = client(f"{flags} --rate {load / service} --iters 10000")
    waited = case["latency_us"]["mean"] - idle
    formula = 1e6 * service * load / 2 / (1 - load)
    stolen = max(host["cpu/steal_seconds"] for host in case["counters"].values())
    print(f"\nThe hypervisor took {stolen:.2f} s.", end="")
    print(f"\nat {load:.0%}: {waited:.0f} us of queueing, and {formula:.0f} us by the formula")
    assert waited == pytest.approx(formula, rel=0.25) and not case["open_loop"]["overloaded"]


def test_a_stall_of_200_ms_shows_in_p99(tmp_path):
    with served(tmp_path) as (lab, server, _):
        shape(lab, "rate 1gbit burst 512kb latency 20ms")
        flags = "--rate 2000 --duration 2 --interval 0.5 --out -"
        with server.start_client(flags, prefix=lab.hosts[0].prefix()) as client:
            client.process.stderr.readline()
            receiver = server.pid_of("ps:0")
            os.kill(receiver, signal.SIGSTOP)
            time.sleep(0.2)
            os.kill(receiver, signal.SIGCONT)
            case = client.finish().case
    print(f"\np99 {case['latency_us']['p99'] / 1e3:.0f} ms")
    assert 150e3 < case["latency_us"]["p99"] < 250e3 and not case["open_loop"]["overloaded"]


@pytest.mark.parametrize("queues", ["fifo", "pfifo_fast", "htb"])
def test_a_probe_beside_bulk_traffic_agrees_with_ping(tmp_path, queues):
    with served(tmp_path) as (lab, server, _):
        # Each queue holds about 20 ms. Without offloads, a packet in it is one frame.
        lab.hosts[0].run("ip link set eth0 gso_max_segs 1")
        if queues == "htb":
            lab.front.run(
                "tc qdisc add dev h2 root handle 1: htb default 20;"
                "tc class add dev h2 parent 1: classid 1:1 htb rate 100mbit quantum 1514;"
                "for c in 10 20; do tc class add dev h2 parent 1:1 classid 1:$c htb rate 50mbit"
                " ceil 100mbit quantum 1514;"
                "tc qdisc add dev h2 parent 1:$c bfifo limit 250k; done;"
                "tc filter add dev h2 parent 1: protocol ip u32 match ip tos 0x10 0xfc flowid 1:10"
            )
        elif queues == "pfifo_fast":
            # A router takes a packet's priority from its traffic class, and a bridge does not.
            lab.hosts[0].run(f"ip route add 10.77.0.2 via {FRONT}")
            lab.front.run(
                "cd /proc/sys/net/ipv4; echo 1 >ip_forward; echo 0 | tee conf/*/send_redirects;"
                "ip link set h2 txqueuelen 165;"
                "tc qdisc add dev h2 root handle 1: tbf rate 100mbit burst 16kb latency 20ms;"
                "tc qdisc add dev h2 parent 1:1 pfifo_fast"
            )
        else:
            shape(lab, "rate 100mbit burst 16kb latency 20ms", [2])
        tos = 0 if queues == "fifo" else 16
        flags = f"--size 64 --rate 200 --set tcp.tos={tos} --duration 4 --out -"
        bulk = "--background '--set tcp.congestion=cubic'"
        with server.start_client(f"{flags} {bulk}", prefix=lab.hosts[0].prefix()) as client:
            client.process.stderr.readline()
            pings = lab.hosts[0].run("ping -c 100 -i 0.02 h2")
            case = client.finish().case
    ping = statistics.median(map(float, re.findall(r"time=([\d.]+)", pings)))
    loaded, alone = (
        each["latency_us"]["p50"] / 1e3 for each in (case, case["background"]["alone"])
    )
    print(f"\n{queues}: {alone:.3f} ms alone, {loaded:.3f} loaded, and unmarked ping {ping:.3f}")
    assert 8 * case["background"]["mb_per_s"] > 90
    if tos:
        assert loaded < alone + 0.5 and ping > 10
    else:
        assert loaded == pytest.approx(ping, rel=0.25) and ping > 10


def test_the_generator_sustains_200_000_operations_a_second():
    case = psbench("--transport shm --rate 200k --size 64 --duration 5 --out -").case
    print(f"\n{case['operations_per_s']:.0f} a second, {case['open_loop']}, {case['latency_us']}")
    assert case["operations_per_s"] > 199_000 and not case["open_loop"]["overloaded"]
