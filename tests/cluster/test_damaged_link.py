"""A real link overwrites four bytes of one packet, in a round that later ones overwrite."""

import pytest

# A veth device leaves TCP's checksum unchecked, as a NIC with a faulty offload would.
DAMAGE = """nft -f - <<END
table ip damage {
  chain input {
    type filter hook input priority 0;
    iifname eth1 meta l4proto tcp meta length > 1000 quota over 25 mbytes \
      numgen inc mod 1000000 0 counter @th,1920,32 set 0x12345678
  }
}
END"""


def run_damaged(lab, flags, status):
    # A veth device reorders packets between CPUs, which TCP takes for losses. Damage to a needless
    # retransmission would be discarded with it, so the sender is told to tolerate any reordering.
    tolerance = lab.ipv4_sysctls(1, tcp_sack=0, tcp_reordering=300)
    lab.hosts[0].run("ip tcp_metrics flush")  # A cached value would override the sysctl.
    with tolerance, lab.on_host(2, DAMAGE, "nft delete table ip damage"):
        flags += " --size 1M --iters 100 --repetitions 1"
        case = lab.psbench(f"{lab.on(2)} --interface eth1 {flags} --out -", status=status).case
        assert "counter packets 1 " in lab.hosts[1].run("nft list table ip damage")
    return case


@pytest.mark.parametrize(
    "flags, receiver",
    [
        ("--strategy allreduce", "worker:1"),
        ("--strategy allreduce --dtype bfloat16", "worker:1"),
        ("--strategy allgather", "worker:1"),
        ("--strategy alltoall", "worker:1"),
        ("--strategy pull --op assign", "worker:0"),
        ("--strategy pull", "worker:0"),
    ],
)
def test_the_case_fails_and_names_the_receiver(lab, flags, receiver):
    case = run_damaged(lab, flags, 1)
    assert not case["verified"]
    assert case["reason"].startswith(f"on h2, {receiver}: verification failed")


def test_verify_last_misses_it(lab):
    assert run_damaged(lab, "--strategy allgather --verify last", 0)["verification"] == "last"
