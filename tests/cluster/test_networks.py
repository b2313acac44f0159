"""Networks that are slow, ambiguous or unusable."""

import contextlib
import json

import pytest
from harness import in_force, psbench, wait_for

SMALL = "--data-mb 2 --iters 2 --repetitions 1 --out -"
OVER_TCP = "--transport ucx --set ucx.tls=tcp"


@pytest.mark.parametrize(
    "hosts, flags", [(2, ""), (2, OVER_TCP), (3, "--workers 2 --sync"), (3, "--strategy allreduce")]
)
def test_a_slow_link_is_no_stall(lab, hosts, flags):
    shape = "tc qdisc add dev eth0 root tbf rate 10mbit burst 32kb latency 50ms"
    with lab.on_host(2, shape, "tc qdisc del dev eth0 root"):
        # Each operation takes longer than the timeout, and fits the sender's buffers.
        flags = f"{lab.on(hosts)} {flags} --data-mb 3 --iters 1 --timeout 2 --repetitions 1"
        assert lab.psbench(f"{flags} --out -").case["verified"]


@pytest.fixture
def one_subnet(lab):
    """h1 and h2 get a third interface, e2, on the subnet of eth1, which the routes prefer."""
    h1, h2 = lab.hosts[:2]
    h1.run(f"ip link add e2 type veth peer name e2 netns {h2.holder.pid}")
    with contextlib.ExitStack() as undo:
        undo.callback(h1.run, "ip link del e2")
        for n, host in enumerate((h1, h2), 1):
            host.run(f"ip addr add 10.78.0.{100 + n}/24 dev e2; ip link set e2 up")
        wait_for(lambda: all(h.run("cat /sys/class/net/e2/operstate") == "up\n" for h in (h1, h2)))
        yield lambda: int(h1.run("cat /sys/class/net/e2/statistics/rx_bytes"))


def test_data_leaves_by_the_chosen_interface_or_not_at_all(lab, one_subnet):
    case = lab.psbench(f"{lab.on(2)} --interface e2 {SMALL}").case
    assert in_force(case, "interface") == {"e2"}
    assert one_subnet() > case["repetitions"][0]["payload_bytes"]
    reason = lab.psbench(f"{lab.on(2)} --interface e2 {OVER_TCP} {SMALL}", status=1).case["reason"]
    assert "leaves by eth1" in reason and "e2 shares its subnet with eth1" in reason


@pytest.mark.quiet
def test_every_host_has_counters_and_the_cluster_an_add_ceiling(lab, tmp_path):
    with lab.shaped(1, "200mbit"):
        flags = f"--workers 2 --data-mb 4 --iters 3 --repetitions 1 --out {tmp_path}/r.json"
        printed = lab.psbench(f"sweep {lab.on(3)} {flags}").stdout
    (case,) = json.loads((tmp_path / "r.json").read_text())["cases"]
    assert list(case["counters"]) == ["h1", "h2", "h3"] and "DID NOT CROSS" not in printed
    server = case["counters"]["h1"]
    assert server["payload/bytes_from_other_hosts"] == 24e6 < server["net/eth0/rx_bytes"] < 26e6
    assert case["limit"]["cause"] == "wire" and case["ceilings"]["add_mb_per_s"][0] > 25
    assert "h1, h2, h3 (" in psbench(f"report {tmp_path}/r.json --format html").stdout


def test_data_that_arrives_by_another_nic_is_called_out(lab, tmp_path):
    detour = "route {} 10.77.0.1/32 via 10.78.0.1 dev eth1"
    lab.hosts[0].run("echo 0 | tee /proc/sys/net/ipv4/conf/*/rp_filter")
    with lab.on_host(2, "ip " + detour.format("add"), "ip " + detour.format("del")):
        outcome = lab.psbench(
            f"sweep {lab.on(2)} --data-mb 2 --repetitions 1 --no-ceilings --out -"
        )
    assert "data left by eth1" in outcome.stderr and "BYPASSED" not in outcome.stderr

    # A module that does not say which interface it used has only eth0's counters recorded.
    document = outcome.document
    counters = document["cases"][0]["counters"]["h1"]
    assert counters.pop("net/eth1/rx_bytes") > 20e6
    (tmp_path / "r.json").write_text(json.dumps(document))
    printed = psbench(f"report {tmp_path}/r.json").stdout
    assert "NIC BYPASSED" in printed and "THE DATA DID NOT CROSS eth0 on h1" in printed


def test_a_hostfiles_ifhn_chooses_the_data_network(lab, tmp_path):
    (tmp_path / "hosts").write_text("h1 ifhn=10.78.0.1\nh2:2 user=root ifhn=10.78.0.2\n")
    case = lab.psbench(f"--cluster {tmp_path}/hosts --ssh-command '{lab.ssh}' {SMALL}").case
    assert in_force(case, "interface") == {"eth1"}


def test_link_local_addresses_are_explained(lab):
    with contextlib.ExitStack() as changes:
        changes.enter_context(
            lab.changed("ip addr add fe80::fe/64 dev br0 nodad", "ip addr del fe80::fe/64 dev br0")
        )
        for n in 1, 2:
            swap = [f"addr add fe80::{n}/64 dev eth0 nodad"]
            swap += [f"addr del 10.{77 + net}.0.{n}/24 dev eth{net}" for net in (0, 1)]
            back = [f"addr del fe80::{n}/64 dev eth0"]
            back += [f"addr add 10.{77 + net}.0.{n}/24 dev eth{net}" for net in (0, 1)]
            changes.enter_context(lab.on_host(n, *("ip " + "; ip ".join(c) for c in (swap, back))))
        flags = f"--hosts fe80::1%br0,fe80::2%br0 --ssh-command '{lab.ssh}' {SMALL}"
        assert "link-local" in lab.psbench(flags, status=2).stderr
        assert lab.psbench(f"{flags} --tunnel").case["verified"]
