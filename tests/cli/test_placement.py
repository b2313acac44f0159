"""Plans for machines that are not here."""

from collections import Counter

import pytest
from harness import assert_fits_schema, psbench
from machines import machine

SHUFFLED = [3, 0, 7, 1, 6, 2, 5, 4]
PAIRED = [[f"cuda{gpu}", f"mlx5_{nic}"] for gpu, nic in enumerate(SHUFFLED)]


@pytest.fixture
def plan(tmp_path):
    def run(xml, flags, status=0):
        (tmp_path / "m.xml").write_text(xml)
        outcome = psbench(f"--dry-run --topology {tmp_path}/m.xml --out - {flags}", status=status)
        assert_fits_schema(outcome.document)
        return outcome

    return run


@pytest.mark.parametrize("transport", ["verbs", "ucx", "libfabric"])
def test_each_gpu_takes_the_nic_under_its_switch_on_every_host(plan, transport):
    flags = f"--transport {transport} --memory cuda --hosts a,b,c,d --ps 16 --workers 16"
    outcome = plan(machine(PAIRED), flags)
    for host in "abcd":
        tasks = [task for task in outcome.case["tasks"] if task["host"] == host]
        assert [[task["gpu"], task["nic"]] for task in tasks] == PAIRED
        assert [task["memory_nodes"] for task in tasks] == [[0]] * 4 + [[1]] * 4
        assert all({cpu // 16 for cpu in task["cpus"]} == {*task["memory_nodes"]} for task in tasks)
    assert {task["gpu_nic_path"] for task in outcome.case["tasks"]} == {"PIX"}
    assert outcome.case["notes"] == [] and "mlx5_3  cuda0  0000:13:00.0  PIX" in outcome.stderr


def test_fewer_nics_than_gpus_are_shared_evenly_and_the_longer_paths_named(plan):
    sparse = [names if gpu % 2 else names[:1] for gpu, names in enumerate(PAIRED)]
    case = plan(machine(sparse), "--transport verbs --memory cuda --ps 4 --workers 4").case
    assert list(Counter(task["nic"] for task in case["tasks"]).values()) == [2] * 4
    assert [task["gpu_nic_path"] for task in case["tasks"]] == ["NODE", "PIX"] * 4
    assert "root complex" in case["notes"][0] and "cuda1 to" not in case["notes"][0]


def test_a_gpu_across_the_sockets_is_warned_of(plan):
    xml = machine([["cuda0"], ["cuda1", "mlx5_0"]])
    (note,) = plan(xml, "--transport verbs --memory cuda").case["notes"]
    assert "cross the sockets" in note and "cuda0 to mlx5_0" in note and "cuda1" not in note
    assert plan(xml, "--transport verbs --memory cuda --gpus 1").case["notes"] == []


def test_tasks_keep_to_the_larger_of_two_fabrics(plan):
    xml = machine([["mlx5_0", "mlx5_1"], ["mlx5_2", "mlx5_3"]], storage=["mlx5_0"])
    case = plan(xml, "--transport verbs --ps 3 --workers 3").case
    assert Counter(task["nic"] for task in case["tasks"]) == {f"mlx5_{n}": 2 for n in (1, 2, 3)}


@pytest.mark.parametrize("memory", ["host", "cuda"])
def test_a_cpuset_that_hides_a_socket_leaves_its_devices_alone(plan, memory):
    flags = f"--transport verbs --memory {memory} --ps 2 --workers 2"
    tasks = plan(machine(PAIRED, allowed=0xFFFF0000), flags).case["tasks"]
    assert [task["nic"] for task in tasks] == [nic for _, nic in PAIRED[4:]]
    assert min(cpu for task in tasks for cpu in task["cpus"]) >= 16


@pytest.mark.parametrize(
    "flags, threads",
    [("", 8), ("--workers 4 --hosts a,b,c,d,e", 2), ("--size 1M", 1), ("--set verbs.streams=3", 3)],
)
def test_streams_follow_the_ports_rate(plan, flags, threads):
    hosts = "" if "hosts" in flags else "--hosts a,b"
    case = plan(machine(PAIRED), f"--transport verbs {hosts} {flags}").case
    assert len(case["tasks"][-1]["thread_cpus"]) == threads


def test_what_the_machine_lacks_is_said(plan):
    for xml, flags, cause in [
        (machine([["mlx5_0"]]), "--memory cuda", "no CUDA device"),
        (machine(PAIRED), "--memory cuda --gpus 8", "choose from 0 to 7"),
        (machine(PAIRED), "--transport verbs --set verbs.device=mlx5_9", "no active RDMA port"),
    ]:
        assert cause in plan(xml, flags, status=4).case["reason"]
    assert "no active RDMA port" in plan(machine([["cuda0"]]), "--transport verbs").case["notes"][0]


def test_a_topology_is_read_however_it_was_saved_and_refused_if_it_is_none(tmp_path):
    file, xml = tmp_path / "m.xml", machine(PAIRED)
    tables = set()
    for saved in xml.encode(), ("\n" + xml).replace("\n", "\r\n").encode("utf-16"):
        file.write_bytes(saved)
        tables.add(psbench(f"info --topology {file}").stdout)
    (table,) = tables
    assert "cuda1  0000:23:00.0  PIX       NODE      SYS" in table
    assert "add --dry-run" in psbench(f"--topology {file}", status=2).stderr
    # hwloc leaks the object at which a file breaks off.
    env = {"LSAN_OPTIONS": "detect_leaks=0"}
    for broken in "", "hosts", xml[: len(xml) // 2], "<topology/>":
        file.write_text(broken)
        assert "m.xml" in psbench(f"--dry-run --topology {file}", status=2, env=env).stderr
