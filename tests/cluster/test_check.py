"""`psbench check`, on hosts whose links are shaped far below what the CPUs can do."""

import json
import os
import re
import shlex
import signal
import time
from xml.etree import ElementTree

import pytest
from fleet import BRIEF, MBIT, Fleet, found, pairs_in
from harness import CUDA_DOUBLE, PSBENCH, Running, psbench, wait_for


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
    assert text.index("h5 receives slowly") < text.index("Mbit/s to")
    # A command is not wrapped, so that it can be pasted.
    assert max(len(line) for line in text.splitlines() if " check --" not in line) <= 100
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


@pytest.mark.exhaustive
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


@pytest.mark.parametrize(
    "blow", [signal.SIGKILL, pytest.param(signal.SIGSTOP, marks=pytest.mark.exhaustive)]
)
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
    assert finding["evidence"] == {"path_mtu": 1000, "interface_mtu": 1500}
    assert "MTU is about 1000 bytes" in finding["sentence"]


@pytest.mark.exhaustive
def test_loss_in_the_senders_own_host_counts_too(lab):
    with Fleet(lab, 4) as fleet:
        fleet.lose(4, 1, "output")
        assert found(fleet.check().document) == {("lossy", "out", "h4", "h1")}


@pytest.mark.exhaustive
def test_a_thin_trunk_is_congestion_between_its_sides(lab):
    with Fleet(lab, 6, mbit=100) as fleet:
        fleet.add_leaf([2, 3, 6], links=1)
        (finding,) = fleet.check("--min-time 0.15").document["findings"]
    assert finding["kind"] == "congested"
    assert finding["groups"] == [["h1", "h4", "h5"], ["h2", "h3", "h6"]]


def test_a_thin_uplink_and_a_slow_host_are_told_apart_and_located(lab, tmp_path):
    with Fleet(lab, 6, mbit=100) as fleet:
        fleet.add_leaves(3, tmp_path)
        fleet.shape_uplink("leaf2", links=1)
        fleet.slow_way_out(6, 0.4)
        document = fleet.check(f"{BRIEF} --bad-hosts {tmp_path}/bad").document
        assert found(document) == {("congested", "both", "uplink", "leaf2"), ("slow", "out", "h6")}
        assert (tmp_path / "bad").read_text() == "h6\n"
        slow, thin = sorted(document["findings"], key=lambda each: "switch" in each)
        assert thin["evidence"]["oversubscription"] == pytest.approx(2, rel=0.2)
        assert slow["locations"] == [
            {
                "host": "h6",
                "nic": "eth1",
                "address": "10.78.0.6",
                "mac": lab.hosts[5].run("cat /sys/class/net/eth1/address").strip(),
                "switch": "leaf3",
                "port": "2",
                "rack": "rack3",
            }
        ]

        fleet.slow_way_out(6, 1)
        retest = shlex.split(slow["retest"].replace("ssh ***", lab.ssh))[1:]
        repaired = lab.psbench([*retest, "--out", "-"]).document
    assert [host["name"] for host in repaired["context"]["hosts"]] == ["h6", "h5", "h1", "h2"]


def test_a_limit_that_a_hosts_nics_share_shows_with_all_rails_at_once(lab):
    with Fleet(lab, 4, mbit=100, nets=(0, 1)) as fleet:
        fleet.share_a_bottleneck(2, links=1.2)
        document = fleet.check(BRIEF).document
    assert found(document) == {("slow", "out", "h2")}
    evidence = document["findings"][0]["evidence"]
    assert evidence["rails"] == 2 and evidence["mb_per_s"] == pytest.approx(1.2 * 12.5, rel=0.2)
    assert document["check"]["all_rails"]["healthy_mb_per_s"] == pytest.approx(25, rel=0.2)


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


def ends_of(pairs):
    return {(pair["from"], pair["to"]) for pair in pairs}


def test_an_interrupted_check_resumes_and_measures_only_suspect_pairs_again(lab, live_file):
    file = live_file
    with Fleet(lab, 4) as fleet:
        command = f"{fleet.flags} {BRIEF} --tolerance 50% --out {file}"
        with Running(command, prefix=lab.front.prefix()) as run:
            wait_for(lambda: len(pairs_in(file)) >= 4)
            os.kill(run.process.pid, signal.SIGKILL)
        before = pairs_in(file)
        assert len(before) < 12 and "unfinished" in psbench(f"report {file}").stdout
        assert "same flags" in lab.psbench(f"{command} --resume --op assign", status=2).stderr
        time.sleep(1)  # Dates are in seconds.
        text = " ".join(lab.psbench(f"{command} --resume").stdout.split())
        (rail,) = json.loads(file.read_text())["check"]["rails"]
        assert "no finding" in text and len(rail["pairs"]) == 12
        # A stall of the machine can make a healthy pair a suspect. The unit tests show on a model
        # that no other pair is retested.
        retests = rail.get("retests", [])
        changed = [pair for pair in before if pair not in rail["pairs"]]
        assert ends_of(changed) <= ends_of(retests)
        timed_again = ends_of(pair for pair in retests if "mb_per_s" in pair)
        dates = [pair["date"] for pair in before if not ends_of([pair]) & timed_again]
        assert re.search(f"{len(dates)} of the pairs (was|were) kept", text)
        assert f"The oldest was measured at {min(dates)}" in text

        fleet.slow_way_out(2, 0.2)
        assert "were kept" not in lab.psbench(f"{command} --resume", status=3).stdout
    assert found(json.loads(file.read_text())) == {("slow", "out", "h2")}


def test_a_check_that_reaches_nobody_fails_and_spares_the_old_files(lab, tmp_path):
    for name in "c.json", "c.html", "bad":
        (tmp_path / name).write_text("old")
    outputs = f"--out {tmp_path}/c.json --out {tmp_path}/c.html --bad-hosts {tmp_path}/bad"
    outcome = lab.psbench(f"check {lab.on(3)} --remote-program /nowhere {outputs}", status=1)
    assert "on h1" in outcome.stderr and "/nowhere: not found; use --copy" in outcome.stderr
    assert {file.read_text() for file in tmp_path.iterdir()} == {"old"}


def test_half_of_the_hosts_are_slow_and_named_as_their_hostfile_spells_them(lab, tmp_path):
    (tmp_path / "hosts").write_text("H1 slots=8\nH2 slots=8\nh3 slots=8\nH4 slots=8\n")
    with Fleet(lab, 4) as fleet:
        fleet.flags = f"check --cluster {tmp_path}/hosts --ssh-command '{lab.ssh}' --interface eth1"
        fleet.slow_way_out(2, 0.4)
        fleet.slow_way_out(3, 0.4)
        outcome = fleet.check(f"{BRIEF} --bad-hosts {tmp_path}/bad")
    assert (tmp_path / "bad").read_text() == "H2,h3\n"
    printed = float(outcome.stderr.split("the median of 12 pairs has ")[1].split()[0])
    for finding in outcome.document["findings"]:
        assert finding["evidence"]["median_mb_per_s"] == pytest.approx(printed, rel=0.005)


def test_hosts_have_the_names_that_slurm_gives_them(lab, tmp_path):
    with Fleet(lab, 3) as fleet, lab.on_host(2, "ip link set eth1 down", "ip link set eth1 up"):
        for n, host in enumerate(lab.hosts[:3], 1):
            host.start("env", f"SLURMD_NODENAME=Node{n}", PSBENCH, "agent", "--meet", tmp_path)
        fleet.flags = f"check --agents 3 --meet {tmp_path} --interface eth1"
        fleet.check(f"--min-time 0.03 --tolerance 50% --bad-hosts {tmp_path}/bad")
    assert (tmp_path / "bad").read_text() == "Node2\n"


def test_a_check_goes_on_after_a_stop_that_is_longer_than_its_timeout(lab, live_file):
    with Fleet(lab, 3) as fleet:
        command = f"{fleet.flags} {BRIEF} --tolerance 50% --timeout 3 --out {live_file}"
        with Running(command, prefix=lab.front.prefix()) as run:
            wait_for(lambda: pairs_in(live_file))
            os.killpg(run.process.pid, signal.SIGSTOP)
            time.sleep(4)
            os.killpg(run.process.pid, signal.SIGCONT)
            outcome = run.finish()
    assert outcome.status == 0 and len(pairs_in(live_file)) == 6, outcome.stdout


def test_hosts_whose_tasks_crash_or_whose_link_flaps_are_unstable(lab):
    with Fleet(lab, 4) as fleet:
        killed = fleet.crash(2, times=3)
        fleet.outage(4, 0.1)
        findings = fleet.check(f"{BRIEF} --tolerance 50%").document["findings"]
    assert len(killed) == 3
    assert [(each["kind"], each["hosts"], each["evidence"]) for each in findings] == [
        ("unstable", ["h2"], {"count": 3, "crashes": 3}),
        ("unstable", ["h4"], {"count": 1, "link_downs": 1}),
    ]


def test_every_agent_that_is_killed_is_named(lab, live_file, tmp_path):
    command = f"check {lab.on(5)} {BRIEF} --size 64k --out {live_file} --bad-hosts {tmp_path}/bad"
    with Running(command, prefix=lab.front.prefix()) as run:
        wait_for(lambda: pairs_in(live_file))
        for host in lab.hosts[:5]:
            host.signal(host.psbench_pids(), signal.SIGKILL)
        assert run.finish().status == 3
    assert (tmp_path / "bad").read_text() == "h1,h2,h3,h4,h5\n"


def test_a_probe_that_hangs_everywhere_blames_no_host(lab, tmp_path):
    os.mkfifo(tmp_path / "psbench-libfabric.so")  # Loading it never ends.
    wrapper = tmp_path / "psbench"
    wrapper.write_text(f'#!/bin/sh\nPSBENCH_MODULE_PATH={tmp_path} exec {PSBENCH} "$@"\n')
    wrapper.chmod(0o755)
    flags = f"{BRIEF} --tolerance 50% --timeout 2 --remote-program {wrapper}"
    with Fleet(lab, 2) as fleet:
        check = fleet.check(flags, status=0).document["check"]
        named = fleet.check(f"{flags} --transport libfabric", status=1)
    assert check["transport"] == "tcp"
    assert any(note.startswith("libfabric was not chosen") for note in check["notes"])
    assert "findings" not in named.document and "failed on 2 of 2 hosts" in named.stderr


def assert_unchecked(outcome, reason):
    assert outcome.document["findings"] == [] and "inconclusive" in outcome.stderr
    (unchecked,) = outcome.document["check"]["unchecked"]
    assert sorted(unchecked["hosts"]) == ["h1", "h2"] and reason in unchecked["sentence"]


def test_data_that_takes_shared_memory_is_not_the_rails(lab, tmp_path):
    with Fleet(lab, 2) as fleet:
        for host in lab.hosts[:2]:  # As containers with --ipc=host.
            sharing = ["nsenter", "-t", os.getpid(), "-i"]
            host.start(*sharing, PSBENCH, "agent", "--meet", tmp_path)
        fleet.flags = f"check --agents 2 --meet {tmp_path} --interface eth1"
        outcome = fleet.check(f"--min-time 0.03 --transport ucx --out {tmp_path}/c.xml", status=1)
    assert_unchecked(outcome, "went through shared memory")
    (rail,) = outcome.document["check"]["rails"]
    assert not any("mb_per_s" in pair or "latency_us" in pair for pair in rail["pairs"])
    assert ElementTree.parse(tmp_path / "c.xml").getroot().get("errors") == "2"


def test_rdma_ports_that_nothing_can_open_are_unchecked(lab, tmp_path):
    """As in a container that sees its host's sysfs, and has no /dev/infiniband."""
    port = tmp_path / "infiniband/mlx5_0/ports/1"
    for folder in port, tmp_path / "net", tmp_path / "infiniband_verbs/uverbs977":
        folder.mkdir(parents=True)
    (port / "state").write_text("4: ACTIVE\n")
    (port / "../../node_type").write_text("1: CA\n")
    (tmp_path / "infiniband_verbs/uverbs977/ibdev").write_text("mlx5_0\n")
    mount = f"mount --bind /sys/class/net {tmp_path}/net; mount --rbind {tmp_path} /sys/class"
    with Fleet(lab, 2) as fleet:
        for n in 1, 2:
            fleet.enter_context(lab.on_host(n, mount, f"umount -l /sys/class {tmp_path}/net"))
        fleet.flags = f"check {lab.on(2)}"
        outcome = fleet.check("--min-time 0.03 --size 64k --tolerance 95%", status=1)
    assert_unchecked(outcome, "sysfs lists the RDMA ports mlx5_0:1, but nothing can open them")
    check = outcome.document["check"]
    assert check["transport"] == "tcp" and [r["name"] for r in check["rails"]] == ["eth0", "eth1"]


def test_a_timing_that_is_always_paused_is_not_kept(lab):
    def wake_the_tasks(ended):
        while not ended.wait(0.01):
            lab.hosts[1].signal(lab.hosts[1].tasks(), signal.SIGCONT)

    with Fleet(lab, 2) as fleet:
        fleet.meanwhile(wake_the_tasks)
        outcome = fleet.check("--min-time 0.2 --transport tcp --size 64k", status=1)
    assert_unchecked(outcome, "each of 5 tries was paused")
