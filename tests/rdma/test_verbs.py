"""Needs an RDMA device: this host's own, or those of scripts/rdma-vm."""

import contextlib
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import (
    BUILD,
    CUDA_DOUBLE,
    ROOT,
    assert_killing_fails_the_case,
    assert_verified,
    axis,
    in_force,
    measure,
    psbench,
)
from job_files import EVERY_KIND
from planted import QUOTA

IN_GUEST = "RDMA_VM_RXE_ADDR" in os.environ
DEVICES = ["rxe0", "siw0"] if IN_GUEST else ["auto"]
# The conformance suite has soft-iWARP too.
SLOW_ON_IWARP = [DEVICES[0], *(pytest.param(each, marks=pytest.mark.long) for each in DEVICES[1:])]
MODES = axis("verbs.mode", "write", "read", "send")
VERBS = "--transport verbs --timeout 120"
NEEDS_CUDA_DOUBLE = pytest.mark.skipif(
    not (BUILD / "cuda-double").is_dir(), reason="built without a CUDA toolkit"
)
UCX_OVER_RC = {"UCX_TLS": "rc_verbs,ud_verbs", **({"UCX_IB_GID_INDEX": "0"} if IN_GUEST else {})}


@pytest.mark.parametrize("device", SLOW_ON_IWARP)
@pytest.mark.parametrize(
    "workload",
    [
        "--strategy both --op add,assign",
        pytest.param("--strategy push,pull", marks=pytest.mark.long),
    ],
)
def test_every_mode_and_strategy_verifies(device, workload):
    shape = f"{VERBS} --set verbs.device={device} {MODES} --ps 3 --workers 2 --iters 2"
    assert_verified(measure(f"{shape} --data-mb 4.000004 {workload}").cases, 6)


@pytest.mark.guest
@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.long
def test_a_whole_shard_is_cut_at_the_largest_message(device):
    cases = measure(
        f"{VERBS} --set verbs.device={device} {MODES} --set verbs.slot=1GiB "
        "--set verbs.depth=2 --chunk whole --data-mb 9.000004 --op add,assign --iters 2"
    ).cases
    assert_verified(cases, 6)
    for case in cases:
        (piece,), (limit,) = in_force(case, "verbs.largest_piece"), in_force(
            case, "verbs.max_msg_sz"
        )
        assert 8_000_000 < int(piece) <= int(limit)


@pytest.mark.long
@pytest.mark.parametrize("device", DEVICES)
def test_every_kind_of_operation_in_a_schedule_verifies(device, tmp_path):
    (tmp_path / "every.txt").write_text(EVERY_KIND)
    flags = f"{VERBS} --set verbs.device={device} {MODES} --replay {tmp_path}/every.txt --iters 2"
    assert_verified(measure(flags).cases, 3)


@pytest.mark.long
def test_models_and_synchronous_steps_verify():
    models = "--model resnet50,vgg16,bert-base --data-mb 2"
    flags = f"{VERBS} {models} --sync --strategy both --workers 2 --iters 1 --set verbs.streams=2"
    assert_verified(measure(flags).cases, 3)


def test_a_post_list_may_be_longer_than_the_credits():
    flags = f"{VERBS} {MODES} --set verbs.depth=8 --strategy both --size 256k --iters 2"
    cases = measure(f"{flags} --block 1k --touch 50 --batch 20").cases
    assert_verified(cases, 3)
    assert all(in_force(case, "batch") == {"20"} for case in cases)


@pytest.mark.long
def test_exchanges_groups_and_the_tree_verify(tmp_path):
    (tmp_path / "m.txt").write_text("0 300K 4\n64K 0 0\n0 0 0\n")
    for flags in (
        f"--matrix {tmp_path}/m.txt",
        "--strategy sendrecv --size 256k --group-size 2 --group-stride 2",
        "--strategy allreduce --algorithm tree --workers 3 --size 256k",
    ):
        assert_verified(measure(f"{VERBS} --iters 1 {flags}").cases, 1)


@pytest.mark.long
def test_every_collective_and_the_hybrid_step_verify():
    flags = f"{VERBS} --workers 3 --dtype bfloat16 --iters 1 --model lm1b --data-mb 1"
    kinds = "allreduce,reduce-scatter,allgather,broadcast,alltoall,hybrid"
    assert_verified(measure(f"{flags} --strategy {kinds}").cases, 6)


@pytest.mark.long
def test_a_soak_outlives_a_server():
    case = psbench(f"soak {VERBS} --data-mb 1 --duration 4 --kill ps:0@1 --out -").case
    assert case["verified"] and len(case["soak"]["outages"]) == 1


@pytest.mark.guest
def test_an_interface_chooses_the_port_under_it():
    said = measure("--transport verbs --interface lo --data-mb 0.1", status=4).stderr
    assert "no active RDMA port is under lo" in said
    interface = Path("/sys/class/infiniband/rxe0/parent").read_text().strip()
    assert measure(f"--transport verbs --interface {interface} --data-mb 0.1").case["verified"]


def test_no_option_is_needed_and_the_choice_is_recorded():
    case = measure(f"{VERBS} --data-mb 4 --iters 2").case
    assert case["verified"]
    for key in ("device", "port", "address", "fabric", "mtu", "link_gbit_per_s"):
        assert in_force(case, f"verbs.{key}")
    if IN_GUEST:
        assert in_force(case, "verbs.address") == {os.environ["RDMA_VM_RXE_ADDR"]}
        assert "rxe0" in case["emulated"]


@pytest.mark.guest
def test_each_message_is_one_write_and_a_run_has_one_send():
    flags = f"{VERBS} --set verbs.device=rxe0 --op assign --chunk 64 --size 64k --iters 3"
    # With the default timeout, a stall of the guest would add retransmissions to the count.
    case = measure(f"{flags} --set verbs.timeout=22").case
    (counters,) = case["counters"].values()
    # Soft-RoCE acknowledges each request that is complete in one packet.
    requests = counters["rdma/rxe0:1/sent_pkts"] / 2
    assert case["repetitions"][0]["messages"] == 3 * 1024
    assert 3 * 1024 <= requests <= 3 * 1024 + 10
    # One frame and one acknowledgement of psbench's end each of the three runs.
    assert counters["rdma/rxe0:1/rdma_recvs"] == 2 * 3


def test_the_ports_counters_are_recorded():
    case = measure(f"{VERBS} --data-mb 4 --iters 2").case
    (counters,), (device,) = case["counters"].values(), in_force(case, "verbs.device")
    assert any(key.startswith(f"rdma/{device}:") and count > 0 for key, count in counters.items())
    assert "credit/stalls" in counters
    if IN_GUEST:
        # It counts packets of at most 4 KiB, and no bytes.
        assert 8e6 / 4096 <= counters["rdma/rxe0:1/sent_pkts"] < 2 * 8e6 / 4096
        assert "rdma/rxe0:1/rx_bytes" not in counters


@pytest.mark.guest
def test_a_quota_is_named():
    (case,) = QUOTA.measure("--repetitions 1")["cases"]
    assert case["limit"]["cause"] == "quota"


@pytest.mark.guest
@NEEDS_CUDA_DOUBLE
def test_gpu_memory_is_staged_where_gpudirect_is_refused():
    flags = f"{VERBS} --memory cuda --strategy both --data-mb 2 --iters 2"
    case = measure(flags, env=CUDA_DOUBLE).case
    assert case["verified"] and in_force(case, "gpu.path") == {"staging"}
    refused = measure(f"{flags} --set verbs.gpu=direct", env=CUDA_DOUBLE, status=4).case
    assert "nvidia-peermem" in refused["reason"]


@pytest.mark.long
def test_ucx_verifies_over_rc_verbs():
    cases = measure(
        f"--transport ucx --timeout 120 {axis('ucx.mode', 'am', 'tag', 'rma')} "
        "--strategy both --ps 2 --data-mb 4.000004 --iters 2",
        env=UCX_OVER_RC,
    ).cases
    assert_verified(cases, 3)
    assert all("rc_verbs/" in lanes for case in cases for lanes in in_force(case, "ucx.lanes"))
    assert not IN_GUEST or "rxe0" in cases[0]["emulated"]
    assert any(key.startswith("rdma/") for each in cases[0]["counters"].values() for key in each)


@pytest.mark.parametrize(
    "flags", [f"--transport verbs --set verbs.device={d}" for d in DEVICES] + ["--transport ucx"]
)
def test_a_peer_killed_mid_transfer_fails_the_case(flags):
    assert_killing_fails_the_case(flags, "ps:1", timeout=20, busy_ticks=500, env=UCX_OVER_RC)


@pytest.mark.guest
@pytest.mark.parametrize("kib, status", [(64, 4), (2048, 1)])
def test_a_low_memlock_limit_is_explained(kib, status):
    nobody = [
        "prlimit",
        f"--memlock={kib * 1024}",
        "setpriv",
        "--reuid=65534",
        "--regid=65534",
        "--clear-groups",
    ]
    # The checkout may be closed to other users.
    with tempfile.TemporaryDirectory(dir="/dev/shm") as public:
        program = shutil.copy(BUILD / "psbench", public)
        shutil.copytree(BUILD / "modules", f"{public}/modules")
        subprocess.run(["chmod", "-R", "a+rX", public], check=True)
        outcome = measure(
            f"{VERBS} --data-mb 4", prefix=nobody, program=program, cwd=public, status=status
        )
    reason = outcome.case["reason"]
    assert (
        f"memlock limit of this process is {kib} KiB" in reason and "ulimit -l unlimited" in reason
    )


@contextlib.contextmanager
def changed(change, undo):
    subprocess.run(change, shell=True, check=True)
    try:
        yield
    finally:
        subprocess.run(undo, shell=True, check=True)


@pytest.mark.guest
def test_a_port_that_is_down_is_explained_and_passed_over():
    with changed(
        "ip link add spare type dummy && rdma link add rxe1 type rxe netdev spare",
        "rdma link delete rxe1; ip link delete spare",
    ):
        down = measure(f"{VERBS} --set verbs.device=rxe1", status=4).case
        assert "rxe1:1 is down" in down["reason"] and "ip link set" in down["reason"]
        assert in_force(measure(f"{VERBS} --data-mb 4 --iters 2 --ps 2").case, "verbs.device") == {
            "rxe0"
        }


@contextlib.contextmanager
def two_more_ports():
    """rxe1 and rxe2 on the ends of a cable, which counts as faster than rxe0's."""
    setup = "ip link add end1 mtu 9000 type veth peer name end2 mtu 9000"
    for n, own in enumerate(["end1", "end2"], 1):
        setup += f"""
            echo 0 >/proc/sys/net/ipv6/conf/{own}/accept_dad
            ip link set {own} address 02:00:00:00:00:0{n} up
            ip addr add 203.0.113.{n}/24 dev {own}
            echo 1 >/proc/sys/net/ipv4/conf/{own}/accept_local
            ip neigh add 203.0.113.{3 - n} lladdr 02:00:00:00:00:0{3 - n} dev {own}
            ip neigh add fe80::ff:fe00:{3 - n} lladdr 02:00:00:00:00:0{3 - n} dev {own}"""
    setup += "; rdma link add rxe1 type rxe netdev end1; rdma link add rxe2 type rxe netdev end2"
    with changed(setup, "rdma link delete rxe1; rdma link delete rxe2; ip link delete end1"):
        yield


@pytest.mark.guest
@pytest.mark.long
def test_a_hosts_tasks_use_both_of_its_ports():
    with two_more_ports():
        flags = "--transport verbs,ucx --timeout 120 --data-mb 1 --iters 2"
        cases = measure(flags, env=UCX_OVER_RC).cases
    assert_verified(cases, 2)
    for case in cases:
        assert [task["nic"] for task in case["tasks"]] == ["rxe1", "rxe2"]
        (counters,) = case["counters"].values()
        assert (
            min(counters["rdma/rxe1:1/rcvd_pkts"], counters["rdma/rxe2:1/sent_pkts"]) > 2e6 / 4096
        )


@pytest.mark.guest
def test_a_task_moves_half_of_its_bytes_through_each_of_two_ports():
    with two_more_ports():
        case = measure(f"{VERBS} --data-mb 4 --iters 2").case
    assert case["verified"]
    assert [task["nics"] for task in case["tasks"]] == [["rxe1", "rxe2"], ["rxe2", "rxe1"]]
    # Only the worker sends data. Soft-RoCE counts packets of at most 4 KiB, and no bytes.
    (counters,) = case["counters"].values()
    sent = [counters[f"rdma/{nic}:1/sent_pkts"] for nic in ("rxe1", "rxe2")]
    assert min(sent) >= 4e6 / 4096 and 0.4 < sent[0] / sum(sent) < 0.6
    assert [nic["name"] for nic in case["nics"]] == ["rxe1:1", "rxe2:1"]
    for nic in case["nics"]:
        assert nic["bytes_out"] == nic["bytes_in"] == pytest.approx(2e6, rel=0.01)
        assert nic["mb_per_s"] > 0


@pytest.mark.guest
@pytest.mark.long
def test_a_port_that_looks_alike_but_reaches_nothing_is_left_out():
    lonely = "ip link add end3 up type veth peer name end4; ip link set end4 up;"
    lonely += "ip addr add 198.18.0.1/24 dev end3; rdma link add rxe3 type rxe netdev end3"
    with two_more_ports(), changed(lonely, "rdma link delete rxe3; ip link delete end3"):
        case = measure(f"{VERBS} --set verbs.timeout=12 --workers 2 --data-mb 0.1 --iters 1").case
    assert case["verified"] and [task["nic"] for task in case["tasks"]] == ["rxe1", "rxe2", "rxe1"]
    assert any("rxe3:1 went unused" in note for note in case["notes"])


@pytest.mark.guest
@pytest.mark.long
def test_a_path_with_a_lower_mtu_is_named():
    flags = f"{VERBS} --set verbs.device=rxe1,rxe2 --set verbs.timeout=12 --data-mb 0.1 --iters 1"
    with two_more_ports():
        subprocess.run("ip route add 203.0.113.2 dev end1 mtu lock 1500".split(), check=True)
        assert "MTU is lower" in measure(flags, status=1).case["reason"]
        assert in_force(measure(f"{flags} --set verbs.mtu=1024").case, "verbs.mtu") == {"1024"}


def test_libfabric_verifies_on_the_port():
    shape = "--strategy push,pull,both,allreduce --data-mb 2.000004 --iters 1"
    device = "--set libfabric.device=rxe0" * IN_GUEST
    cases = measure(f"--transport libfabric --timeout 120 {device} {shape}").cases
    assert_verified(cases, 4)
    assert not IN_GUEST or in_force(cases[0], "libfabric.provider") == {"verbs;ofi_rxm"}
    assert not IN_GUEST or "rxe0" in cases[0]["emulated"]


def hardware_check(device, out, status, env=None):
    """Returns the report, and the titles of its failed steps."""
    quick = f"--transports verbs --device {device} --rounds 1 --seconds 0.2 --sizes 64k"
    flags = f"{quick} --tests *MessagesWithout* --out {out}"
    psbench(flags, program=ROOT / "scripts/hardware-check", status=status, env=env)
    report = (out / "report.md").read_text()
    assert "software device" in report and re.search(r"\| 65536 \| [\d.]+ \| [\d.]+ \|", report)
    return report, re.findall(r"## (.*)\n\nFAILED", report)


@pytest.mark.guest
@pytest.mark.long
@pytest.mark.parametrize("device", DEVICES)
def test_the_hardware_check_runs_through(tmp_path, device):
    assert hardware_check(device, tmp_path, 0)[1] == []


@pytest.mark.guest
@pytest.mark.long
@NEEDS_CUDA_DOUBLE
def test_the_hardware_check_fails_without_gpudirect(tmp_path):
    report, failed = hardware_check("rxe0", tmp_path, 1, CUDA_DOUBLE)
    assert failed == ["GPUDirect RDMA on verbs"]
    assert "GPU path: staging" in report and report.count("memory=cuda\n\n[  PASSED  ]") == 3


@pytest.mark.guest
@pytest.mark.long
def test_an_unreachable_peer_is_explained():
    rule = f"to {os.environ['RDMA_VM_SIW_ADDR']} prohibit pref 0"
    last = "ip rule add pref 1 lookup local && ip rule delete pref 0"
    with changed(f"{last} && ip rule add {rule} ipproto 6", f"ip rule delete {rule} ipproto 6"):
        reason = measure(f"{VERBS} --set verbs.device=siw0 --data-mb 1", status=1).case["reason"]
    assert "unreachable over RDMA" in reason and "siw0" in reason


@pytest.mark.guest
@pytest.mark.parametrize(
    "flags, cpus, nodes",
    [
        ("--pin auto", [0, 2], [0, 0]),
        ("--pin compact", [0, 1], [0, 0]),
        ("--pin spread", [0, 4], [0, 1]),
        ("--ps-cpus 7 --worker-cpus 3", [7, 3], [1, 0]),
    ],
)
def test_threads_and_memory_are_really_bound(flags, cpus, nodes):
    """The guest has 2 nodes of 2 cores of 2 threads."""
    for case in measure(f"--transport tcp,shm --timeout 120 --data-mb 8 --iters 2 {flags}").cases:
        assert [task["cpus"] for task in case["tasks"]] == [[cpu] for cpu in cpus]
        assert [task["memory_nodes"] for task in case["tasks"]] == [[node] for node in nodes]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.long
def test_many_links_connecting_at_once_lose_no_first_message(device):
    flags = f"--set verbs.device={device} --ps 5 --workers 5 --data-mb 0.01 --iters 1"
    assert measure(f"{VERBS} {flags}").case["verified"]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.long
def test_allreduce_verifies(device):
    ring = f"{VERBS} --set verbs.device={device} --strategy allreduce --iters 1"
    cases = measure(f"{ring} --workers 2,3,7 --data-mb 4.000004").cases
    cases += measure(f"{ring} --workers 3 --data-mb 8B {MODES}").cases
    assert_verified(cases, 6)


@pytest.mark.long
def test_operations_in_flight_verify():
    flags = f"{VERBS} --strategy push,pull --op add,assign --in-flight 1000 --data-mb 4kB"
    assert_verified(measure(f"{flags} --iters 100").cases, 4)


@pytest.mark.long
def test_forty_workers_need_few_threads():
    case = measure(f"{VERBS} --ps 2 --workers 40 --data-mb 0.4 --iters 1").case
    assert case["verified"] and case["tasks"][0]["links"] == 40
    assert max(len(task["thread_cpus"]) for task in case["tasks"]) <= os.cpu_count()
