"""`psbench check`, on hosts whose links are shaped far below what the CPUs can do."""

import json
import os
import signal
from xml.etree import ElementTree

import pytest
from fleet import MBIT, Fleet, found
from harness import CUDA_DOUBLE, Running, psbench, wait_for

BRIEF = "--min-time 0.1"


def pairs_in(file):
    document = json.loads(file.read_text()) if file.exists() else {}
    return [pair for rail in document.get("check", {}).get("rails", []) for pair in rail["pairs"]]


def test_three_faults_are_named_in_every_output(lab, tmp_path):
    with Fleet(lab, 8) as fleet, lab.on_host(
        4, "ip link set eth1 mtu 1400", "ip link set eth1 mtu 1500"
    ):
        planted = fleet.plant_three()
        outcome = fleet.check(
            f"--out {tmp_path}/c.xml --out {tmp_path}/c.html --bad-hosts {tmp_path}/bad"
        )
    assert found(outcome.document) == planted
    check = outcome.document["check"]
    assert check["differences"] == [
        {"property": "mtu", "value": "1400", "usual": "1500", "hosts": ["h4"]}
    ]
    (rail,) = check["rails"]
    assert len({(pair["from"], pair["to"]) for pair in rail["pairs"]}) == len(rail["pairs"]) == 56
    assert all(
        pair["mb_per_s"] < 1.02 * MBIT / 8 and pair["latency_us"] > 0 for pair in rail["pairs"]
    )
    assert rail["loaded"] and all(pair["latency_us"] > 0 for pair in rail["loaded"])

    text = outcome.stderr[outcome.stderr.index("Checked 8 hosts over tcp: 3 findings") :]
    assert text.index("The way into h5 is slow") < text.index("MB/s to")
    assert max(map(len, text.splitlines())) <= 100
    assert (tmp_path / "bad").read_text() == "h2,h5\n"
    failed = [
        test.get("name")
        for test in ElementTree.parse(tmp_path / "c.xml").getroot()
        if test[0].tag == "failure"
    ]
    assert failed == ["h2", "h5", "the fabric"]
    (tmp_path / "c.json").write_text(outcome.stdout)
    assert psbench(f"report {tmp_path}/c.json").stdout == text
    assert (
        psbench(f"report {tmp_path}/c.json --format html").stdout
        == (tmp_path / "c.html").read_text()
    )


def test_a_bad_second_nic_is_named(lab):
    with Fleet(lab, 4, nets=(0, 1)) as fleet:
        fleet.slow_way_out(3, 0.5)
        document = fleet.check(BRIEF).document
    assert found(document) == {("slow", "out", "h3")} and document["findings"][0]["nic"] == "eth1"
    assert [rail["name"] for rail in document["check"]["rails"]] == ["eth0", "eth1"]


def test_hosts_that_are_dead_cut_off_or_without_the_nic_leave_the_rest_checked(lab):
    with Fleet(lab, 7) as fleet, lab.cut(1), lab.cut(3, 1):
        with lab.on_host(6, "ip link set eth1 down", "ip link set eth1 up"):
            document = fleet.check(f"{BRIEF} --timeout 3").document
    assert found(document) == {("unreachable", "both", f"h{n}") for n in (1, 3, 6)}
    assert sum("mb_per_s" in pair for pair in document["check"]["rails"][0]["pairs"]) == 12


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP])
def test_a_host_that_dies_halfway_leaves_the_rest_checked(lab, live_file, blow):
    file = live_file
    with Fleet(lab, 5) as fleet:
        with Running(
            f"{fleet.flags} {BRIEF} --timeout 3 --out {file}", prefix=lab.front.prefix()
        ) as run:
            wait_for(lambda: len(pairs_in(file)) >= 6)
            victims = lab.hosts[1].psbench_pids()
            lab.hosts[1].signal(victims, blow)
            status = run.finish().status
            lab.hosts[1].signal(lab.hosts[1].psbench_pids(), signal.SIGKILL)
    assert status == 3 and found(json.loads(file.read_text())) == {("unreachable", "both", "h2")}
    assert sum("h2" not in (p["from"], p["to"]) and "mb_per_s" in p for p in pairs_in(file)) == 12


def test_a_host_that_spoils_data_is_named(lab):
    with Fleet(lab, 4) as fleet:
        fleet.rule(
            3, "output", "oifname eth1 meta l4proto tcp meta length > 1400 @th,8000,8 set 85"
        )
        document = fleet.check(BRIEF).document
    assert found(document) == {("corrupt", "out", "h3")}


def test_a_fabric_that_carries_only_small_packets_is_not_healthy(lab):
    with Fleet(lab, 2) as fleet:
        for host in 1, 2:
            fleet.rule(host, "input", "iifname eth1 meta length > 1000 drop")
        (finding,) = fleet.check(f"{BRIEF} --timeout 2").document["findings"]
    assert finding["kind"] == "unreachable" and sorted(finding["hosts"]) == ["h1", "h2"]


def test_loss_in_the_senders_own_host_counts_too(lab):
    with Fleet(lab, 4) as fleet:
        fleet.lose(4, 1, "output")
        assert found(fleet.check().document) == {("lossy", "out", "h4", "h1")}


def test_a_thin_trunk_is_congestion_between_its_sides(lab):
    with Fleet(lab, 6, mbit=100) as fleet:
        fleet.split([2, 3, 6])
        (finding,) = fleet.check("--min-time 0.15").document["findings"]
    assert finding["kind"] == "congested"
    assert finding["groups"] == [["h1", "h4", "h5"], ["h2", "h3", "h6"]]


def test_two_hosts_are_too_few_to_blame_and_limits_apply(lab):
    with Fleet(lab, 2) as fleet:
        outcome = fleet.check(f"{BRIEF} --min-rate 1Gbit")
        assert found(outcome.document) in [
            {("slow", "both", *pair)} for pair in (("h1", "h2"), ("h2", "h1"))
        ]
        assert "too few hosts to tell who is at fault" in outcome.stderr
        late = fleet.check(f"{BRIEF} --min-rate 100Mbit --max-latency 1us").document
        assert [finding["kind"] for finding in late["findings"]] == ["latency"]


@pytest.mark.parametrize("flags", ["--transport ucx --set ucx.tls=tcp", "--memory cuda"])
def test_other_transports_and_gpu_memory_are_checked(lab, flags):
    with Fleet(lab, 2) as fleet:
        env = CUDA_DOUBLE if "cuda" in flags else {}
        check = lab.psbench(
            f"{fleet.flags} {BRIEF} --tolerance 50% --out - {flags}", env=env
        ).document["check"]
    assert len(check["rails"][0]["pairs"]) == 2 and ("emulated" in check) == bool(env)


def test_an_interrupted_check_resumes_without_measuring_a_pair_again(lab, live_file):
    file = live_file
    with Fleet(lab, 4) as fleet:
        command = f"{fleet.flags} {BRIEF} --tolerance 50% --out {file}"
        with Running(command, prefix=lab.front.prefix()) as run:
            wait_for(lambda: len(pairs_in(file)) >= 4)
            os.kill(run.process.pid, signal.SIGKILL)
        before = pairs_in(file)
        assert len(before) < 12 and "unfinished" in psbench(f"report {file}").stdout
        assert "same flags" in lab.psbench(f"{command} --resume --op assign", status=2).stderr
        assert "no finding" in lab.psbench(f"{command} --resume").stdout
    assert pairs_in(file)[: len(before)] == before and len(pairs_in(file)) == 12


def test_a_check_that_reaches_nobody_fails_and_spares_the_old_files(lab, tmp_path):
    for name in "c.json", "c.html", "bad":
        (tmp_path / name).write_text("old")
    outputs = f"--out {tmp_path}/c.json --out {tmp_path}/c.html --bad-hosts {tmp_path}/bad"
    outcome = lab.psbench(f"check {lab.on(3)} --remote-program /nowhere {outputs}", status=1)
    assert "on h1" in outcome.stderr and "/nowhere: not found; use --copy" in outcome.stderr
    assert {file.read_text() for file in tmp_path.iterdir()} == {"old"}
