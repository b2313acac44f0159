"""The libfabric transport on doubles of the cxi, EFA and verbs providers.

doubles/personalities/ enforces rules that were read in each provider's source. These
tests show that psbench keeps those rules, and say nothing of rates or of a real NIC.
"""

import pytest
from bridged_hosts import BridgedHosts
from harness import (
    BUILD,
    assert_fits_schema,
    assert_verified,
    axis,
    in_force,
    in_namespaces,
    measure,
    psbench,
)
from nic_families import Tree, write

LIBFABRIC = "--transport libfabric"
SMALL = f"{LIBFABRIC} --size 64k --iters 2"
MODES = axis("libfabric.mode", "send", "write")
CXI_SERVICE = {"SLINGSHOT_VNIS": "1", "SLINGSHOT_DEVICES": "cxi0", "SLINGSHOT_SVC_IDS": "2"}


class Node:
    """A host with NICs of one family, and a library with the provider for them."""

    def __init__(self, folder, provider, cards=1, host=0):
        family = "mlx5-roce" if provider == "verbs" else provider
        self.tree = Tree(folder / f"tree{host}", family, cards, host)
        self.log = folder / "log"
        self.setup = f"ip link set lo up && {self.tree.mounts()}"
        self.variables = {
            "PSBENCH_MODULE_PATH": str(BUILD / "personalities"),
            "PSBENCH_PROVIDER": provider,
            "PSBENCH_PROVIDER_LOG": str(self.log),
            **CXI_SERVICE,
        }

    def options(self, **variables):
        return {"prefix": in_namespaces("-mn", self.setup), "env": self.variables | variables}

    def measure(self, flags, status=0, **variables):
        return measure(flags, status=status, **self.options(**variables))

    def recorded(self, event):
        lines = (line.split() for line in self.log.read_text().splitlines())
        return [value for kind, value in lines if kind == event]


def notes_of(case):
    return " ".join(case["notes"])


@pytest.mark.parametrize("provider, rate", [("cxi", "200"), ("efa", None)])
def test_info_lists_the_nics_and_only_a_rate_that_is_true(tmp_path, provider, rate):
    node = Node(tmp_path, provider, cards=2)
    said = psbench("info", **node.options()).stdout
    section = said.partition("\nlibfabric: usable")[2].partition("  --set")[0]
    facts = dict(line.strip().split(": ", 1) for line in section.splitlines()[1:])
    assert facts["libfabric.provider"] == provider and "test double" in facts["emulated"]
    assert all(port in facts["nics"] for port in node.tree.ports)
    assert facts.get("libfabric.link_gbit_per_s") == rate


@pytest.mark.parametrize("provider", ["cxi", "efa"])
def test_both_modes_keep_the_rules_for_registration_and_are_marked_emulated(tmp_path, provider):
    shape = "--strategy both --size 256k --chunk 16k --iters 2"
    outcome = Node(tmp_path, provider).measure(f"{LIBFABRIC} {MODES} {shape}")
    assert_verified(outcome.cases, 2)
    for case in outcome.cases:
        assert case["emulated"] and in_force(case, "libfabric.provider") == {provider}


@pytest.mark.parametrize("provider", ["efa", "verbs"])
def test_threads_do_not_share_a_domain_and_its_lock(tmp_path, provider):
    node = Node(tmp_path, provider)
    flags = f"{SMALL} --chunk 16k --set libfabric.streams=2 --threads 2"
    assert node.measure(flags).case["verified"]
    assert node.recorded("threads") == ["1"] * 4


def test_a_threads_links_share_one_of_cxis_resource_groups(tmp_path):
    node = Node(tmp_path, "cxi")
    flags = f"{SMALL} --chunk 16k --set libfabric.streams=2"
    assert node.measure(f"{flags} --threads 1", PSBENCH_CXI_DOMAINS="1").case["verified"]
    reason = node.measure(f"{flags} --threads 2", 1, PSBENCH_CXI_DOMAINS="1").case["reason"]
    assert "resource groups" in reason and "--threads" in reason


def test_a_missing_cxi_service_is_explained(tmp_path):
    reason = Node(tmp_path, "cxi").measure(SMALL, 4, SLINGSHOT_SVC_IDS="").case["reason"]
    assert "CXI service" in reason and "srun" in reason


@pytest.mark.parametrize("universe, depth", [({}, 128), ({"FI_UNIVERSE_SIZE": "8"}, 60)])
def test_unread_writes_fit_cxis_event_queue(tmp_path, universe, depth):
    flags = f"{LIBFABRIC} --set libfabric.mode=write --size 1k --in-flight 300 --iters 600"
    case = Node(tmp_path, "cxi").measure(f"{flags} --set libfabric.depth=128", **universe).case
    assert case["verified"] and in_force(case, "libfabric.depth") == {str(depth)}
    assert in_force(case, "FI_UNIVERSE_SIZE") == set(universe.values())


def test_an_hsn_interface_chooses_the_nic_on_its_card_whatever_their_numbers(tmp_path):
    node = Node(tmp_path, "cxi", cards=2)
    classes = node.tree.root / "sys/class/net"
    for card, name in enumerate(["hsn7", "hsn0"]):
        (classes / f"hsn{card}").unlink()
        folder = node.tree.card(card) / "net"
        (classes / name).symlink_to((folder / f"hsn{card}").rename(folder / name))
    node.setup += (
        " && ip link add hsn0 type veth peer name hsn7 && ip addr add 10.77.0.1/24 dev hsn0"
        " && ip link set hsn0 up && ip link set hsn7 up"
    )
    case = node.measure(f"{SMALL} --interface hsn0").case
    assert case["verified"] and in_force(case, "libfabric.device") == {"cxi1"}


def test_efa_reads_with_the_device_and_says_what_it_does_not(tmp_path):
    node = Node(tmp_path, "efa")
    flags = f"{LIBFABRIC} --size 1MiB --iters 2 --set libfabric.streams=1"
    send, written = node.measure(f"{flags} {MODES}").cases
    assert all(tuple(map(int, each.split("."))) >= (1, 18) for each in node.recorded("api"))
    assert in_force(send, "libfabric.rdma_read") == {"device"} and "EFA" not in notes_of(send)
    assert "EFA emulates RDMA write" in notes_of(written)
    assert not in_force(send, "FI_EFA_USE_DEVICE_RDMA"), "it aborts on a device that cannot read"
    assert in_force(node.measure(SMALL).case, "libfabric.rdma_read") == {"unused below 1 MiB"}


def test_an_old_library_is_not_asked_for_a_newer_api_and_gets_advice(tmp_path):
    node = Node(tmp_path, "efa")
    case = node.measure(SMALL, PSBENCH_LIBRARY_VERSION="1.17").case
    assert case["verified"] and set(node.recorded("api")) == {"1.17"}
    assert "FI_EFA_USE_DEVICE_RDMA=1" in notes_of(case)


def test_no_nap_is_on_efas_wait_descriptor(tmp_path):
    node = Node(tmp_path, "efa")
    assert node.measure(f"{SMALL} --wait block --straggler worker:0=20ms").case["verified"]
    assert node.recorded("threads") and not node.recorded("wait")


def test_another_ports_rxd_offer_does_not_displace_the_one_of_fi_verbs_iface(tmp_path):
    node = Node(tmp_path, "verbs", cards=2)
    write(node.tree.port(0), {"rate": "400 Gb/sec (4X NDR)"})
    case = node.measure(SMALL, FI_VERBS_IFACE="ens1np0").case
    assert case["verified"] and in_force(case, "libfabric.provider") == {"verbs;ofi_rxm"}
    assert in_force(case, "libfabric.device") == {"mlx5_1:1"}
    only_rxd = node.measure(f"{SMALL} --set libfabric.provider=verbs", 4, FI_VERBS_IFACE="none")
    assert "verbs;ofi_rxd" in only_rxd.case["reason"]


@pytest.fixture
def two_nodes(tmp_path):
    def equip(provider, cards):
        nodes = [Node(tmp_path, provider, cards, host) for host in (1, 2)]
        for number, node in enumerate(nodes, 1):
            hosts.hosts[number - 1].run(node.tree.mounts())
            hosts.set_login(number, variables=node.variables)
        return hosts, nodes

    with BridgedHosts(tmp_path, 2) as hosts:
        yield equip


@pytest.mark.parametrize("provider, cards, gbit", [("efa", 4, None), ("cxi", 2, 200)])
def test_a_task_uses_all_its_nics_and_the_result_gives_each_ones_rate(
    two_nodes, provider, cards, gbit
):
    hosts, nodes = two_nodes(provider, cards)
    flags = f"{LIBFABRIC} --size 4MiB --chunk 256KiB --iters 4 --repetitions 1 --out -"
    outcome = hosts.psbench(flags)
    assert_fits_schema(outcome.document)
    case, ports = outcome.case, nodes[0].tree.ports
    assert case["verified"] and case["emulated"] and case["limit"]
    assert "BYPASSED" not in outcome.stderr
    assert [len(task["nics"]) for task in case["tasks"]] == [cards, cards]
    assert [(nic["host"], nic["name"]) for nic in case["nics"]] == [
        (host, port) for host in ("h1", "h2") for port in ports
    ]
    for nic in case["nics"]:
        assert nic["bytes_in"] + nic["bytes_out"] == (4 << 20) / cards
        assert nic["mb_per_s"] > 0 and nic.get("gbit_per_s") == gbit
    for port in ports:
        received = case["counters"]["h1"][f"rdma/{port}/rx_bytes"]
        assert received == pytest.approx(4 * (4 << 20) / cards, rel=0.01)


@pytest.mark.parametrize("provider, cards", [("cxi", 2), ("efa", 1)])
def test_check_has_a_rail_for_each_nic(two_nodes, provider, cards):
    hosts, nodes = two_nodes(provider, cards)
    flags = f"check {LIBFABRIC} --size 256k --min-time 0.01 --tolerance 99% --out -"
    # The verdict depends on how busy the machine is.
    check = hosts.psbench(flags, status=(0, 1, 3)).document["check"]
    assert check["finished"] and check["emulated"]
    ends = [{"h1": port, "h2": port} for port in nodes[0].tree.ports]
    assert [rail["nics"] for rail in check["rails"]] == ends
    for rail in check["rails"]:
        assert len(rail["pairs"]) == 2 and not rail["failures"]
