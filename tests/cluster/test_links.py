"""Exchanges on four hosts with a link of 100 Mbit/s each way, and what their links report."""

import pytest
from fleet import Fleet
from harness import undisturbed

MB_PER_S = 12.5

pytestmark = pytest.mark.quiet


def run_on_four_hosts(lab, flags, launches=1):
    sweep = f"sweep {lab.on(4)} --interface eth1 --no-ceilings --repetitions {launches} --out -"
    return undisturbed(lambda: lab.psbench(f"{sweep} {flags}")).case


def assert_links_agree_with_the_interfaces(case):
    host_of = {f"{task['role']}:{task['index']}": task["host"] for task in case["tasks"]}
    resent = {host: each["tcp/bytes_retransmitted"] for host, each in case["counters"].items()}
    for host, counters in case["counters"].items():
        for end, counter in ("from", "tx_bytes"), ("to", "rx_bytes"):
            links = [link for link in case["links"] if host_of[link[end]] == host]
            operations = case["params"]["iters"] * len(case["repetitions"])
            payload = operations * sum(link["bytes"] for link in links)
            # Retransmissions, headers, and the ACKs of the other direction come on top.
            again = sum(resent[sender] for sender in {host_of[link["from"]] for link in links})
            assert payload <= counters[f"net/eth1/{counter}"] <= 1.08 * payload + again + 400_000


def test_sendrecv_fills_both_directions_at_once(lab):
    with Fleet(lab, 4, mbit=8 * MB_PER_S):
        case = run_on_four_hosts(lab, "--strategy sendrecv --size 12MB --iters 1", launches=3)
    print(f"sendrecv: {[link['mb_per_s'] / MB_PER_S for link in case['links']]}")
    assert len(case["links"]) == 4 and case["slow"] == []
    assert min(link["mb_per_s"] for link in case["links"]) >= 0.9 * MB_PER_S
    assert_links_agree_with_the_interfaces(case)


def test_a_matrix_takes_the_time_that_its_busiest_host_needs(lab, tmp_path):
    (tmp_path / "m.txt").write_text("0 3MB 1MB 0\n1MB 0 0 1MB\n0 2MB 0 1MB\n500kB 1MB 0 0\n")
    with Fleet(lab, 4, mbit=8 * MB_PER_S):
        case = run_on_four_hosts(lab, f"--matrix {tmp_path}/m.txt --iters 2", launches=3)
    slowdown = MB_PER_S / 6 / case["steps_per_s"]
    print(f"matrix: {slowdown}")
    assert 1 < slowdown < 1.15 and case["slow"] == []
    assert_links_agree_with_the_interfaces(case)


@pytest.mark.parametrize(
    "flags, direction", [("--strategy allgather", "in"), ("--strategy push --colocate", "out")]
)
def test_a_slow_host_is_named_though_its_links_wait_for_each_other(lab, flags, direction):
    with Fleet(lab, 4, mbit=8 * MB_PER_S) as fleet:
        (fleet.slow_way_in if direction == "in" else fleet.slow_way_out)(3, 0.25)
        (slow,) = run_on_four_hosts(lab, f"{flags} --size 3M --iters 1", launches=3)["slow"]
    assert slow["hosts"] == ["h3"] and slow["direction"] == direction
    assert slow["mb_per_s"] < 1.05 * 0.25 * MB_PER_S
    assert slow["sentence"].startswith(f"h3 {'receives' if direction == 'in' else 'sends'} slowly")
