"""`psbench serve` behind a firewall and behind NAT, and the traffic class on the wire."""

import json

import pytest
from bridged_hosts import BridgedHosts
from harness import assert_verified
from serving import Server

SHORT = "--size 64k --iters 3 --repetitions 1 --timeout 10 --out -"


@pytest.fixture
def hosts(tmp_path):
    with BridgedHosts(tmp_path, 2) as lab:
        yield lab


def close_all_ports_but(host, allowed):
    host.run(
        "nft add table inet wall;"
        "nft 'add chain inet wall in { type filter hook input priority 0; }';"
        "nft 'add rule inet wall in iif eth0 tcp flags & (syn|ack) == syn"
        f" tcp dport != {allowed} drop'"
    )


def test_only_the_ports_that_the_server_names_need_to_be_open(hosts):
    client, serving = hosts.hosts
    close_all_ports_but(client, "1")
    close_all_ports_but(serving, "{ 9000, 9100-9115 }")
    with Server("--listen :9000 --starting-port 9100", prefix=serving.prefix()) as server:
        assert server.address == "10.77.0.2:9000" and "9100-9115" in server.greeting
        shapes = "--strategy push,pull,sendrecv,allreduce,alltoall --ps 2 --workers 4"
        cases = server.client(f"sweep --no-ceilings {shapes} {SHORT}", prefix=client.prefix()).cases
        loaded = f"{SHORT} --background '--strategy sendrecv --size 64k'"
        assert server.client(loaded, prefix=client.prefix()).case["background"]["verified"]
    assert_verified(cases, 5)
    for case, served in zip(cases, 2 * [["ps:0", "ps:1"]] + 3 * [["worker:2", "worker:3"]]):
        there = [task for task in case["tasks"] if task["host"] == "10.77.0.2"]
        assert [f"{task['role']}:{task['index']}" for task in there] == served


def test_a_server_is_reached_through_its_public_address(hosts):
    client, serving = hosts.hosts
    client.run("ip route add 192.0.2.1 via 10.77.0.2")
    serving.run(
        "nft add table ip edge;"
        "nft 'add chain ip edge in { type nat hook prerouting priority 0; }';"
        "ip addr add 172.31.0.5/32 dev eth0;"
        "nft add rule ip edge in ip daddr 192.0.2.1 dnat 172.31.0.5"
    )
    with Server("--listen 172.31.0.5", prefix=serving.prefix()) as server:
        server.address = "192.0.2.1"
        assert server.client(f"--strategy sendrecv {SHORT}", prefix=client.prefix()).case[
            "verified"
        ]


def test_foreground_and_background_each_have_their_traffic_class(hosts):
    client, serving = hosts.hosts
    for host in hosts.hosts:
        host.run(
            "nft add table ip seen;"
            "nft 'add chain ip seen in { type filter hook input priority 0; }';"
            "for dscp in 46 8; do nft add rule ip seen in ip dscp $dscp counter; done"
        )
    with Server("", prefix=serving.prefix()) as server:
        flags = (
            f"{SHORT} --set tcp.tos=184 --background '--size 1M --strategy pull --set tcp.tos=32'"
        )
        server.client(flags, prefix=client.prefix())

    def counted(host):
        rules = [
            each["rule"]
            for each in json.loads(host.run("nft -j list chain ip seen in"))["nftables"]
            if "rule" in each
        ]
        return [rule["expr"][-1]["counter"]["bytes"] for rule in rules]

    (acks, pulled), (pushed, requests) = counted(client), counted(serving)
    assert pushed > 6 * 65536 > acks > 0 and pulled > 2**20 and requests > 0


def test_the_diagnosis_has_the_rtt_of_the_run_and_not_of_its_end(hosts):
    client, serving = hosts.hosts
    hosts.front.run("tc qdisc add dev h2 root tbf rate 20mbit burst 16kb limit 1mb")
    flags = "--size 64k --in-flight 4 --set tcp.congestion=cubic --duration 2 --interval 0.2"
    with Server("", prefix=serving.prefix()) as server:
        with server.start_client(f"{flags} --out -", prefix=client.prefix()) as run:
            for _ in range(7):
                run.process.stderr.readline()
            hosts.front.run("tc qdisc change dev h2 root tbf rate 10gbit burst 1mb limit 1mb")
            case = run.finish().case
    queued = min(each["rtt_us"] for each in case["repetitions"][0]["intervals"][:7])
    assert case["counters"]["h1"]["tcp/mean_rtt_us"] > 0.9 * queued > 1000
