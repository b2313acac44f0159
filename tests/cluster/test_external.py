"""Runs whose processes something else starts: mpirun, srun, an orchestrator or a person."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from checks import SWEEP, assert_swept_on_four_hosts, busy_run
from harness import PSBENCH, ROOT, Outcome, Running, require, wait_for
from lab import FRONT

CHECK = "check --interface eth1 --min-time 0.03 --size 64k --tolerance 95% --out -"
TOKEN = {"PSBENCH_TOKEN": "sixteen letters!"}
SRUN = "srun -N 4".split()
WHOLE_HOSTS = "salloc -N 4 --exclusive srun --whole --ntasks-per-node=1 --cpu-bind=none"
SMALL = "--data-mb 1 --iters 2 --repetitions 1 --out -"


def outputs_of(processes):
    """Reads them all at once, since a rank that has filled its pipe holds the others up."""
    with ThreadPoolExecutor(len(processes)) as pool:
        return list(pool.map(lambda process: process.communicate(timeout=120)[0], processes))


@pytest.fixture(scope="module")
def mpirun(whole_lab):
    require(shutil.which("mpirun"), "needs Open MPI: scripts/install-deps cluster")
    return [
        *"mpirun --allow-run-as-root --oversubscribe --bind-to none".split(),
        *"--mca oob_tcp_if_include 10.77.0.0/24 --mca routed direct".split(),
        *["--mca", "plm_rsh_agent", whole_lab.ssh, "--host", "h1,h2,h3,h4", "-n", "4"],
    ]


@pytest.fixture(scope="module")
def slurm(whole_lab):
    """A prefix for Slurm's commands."""
    require(shutil.which("srun"), "needs Slurm: scripts/install-deps cluster")
    folder = whole_lab.folder / "slurm"
    folder.mkdir()
    (folder / "slurm.conf").write_text(
        f"""ClusterName=test
        SlurmctldHost=front({FRONT})
        AuthType=auth/none
        CredType=cred/none
        SlurmUser=root
        StateSaveLocation={folder}
        SlurmdSpoolDir={folder}/%n
        SlurmctldPidFile={folder}/ctld.pid
        SlurmdPidFile={folder}/%n.pid
        ProctrackType=proctrack/linuxproc
        TaskPlugin=task/affinity
        SelectType=select/cons_tres
        SlurmdParameters=config_overrides
        NodeName=h[1-4] CPUs=2
        PartitionName=all Nodes=ALL Default=YES
        """
    )
    (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1")  # Needs none mounted.
    configured = ["env", f"SLURM_CONF={folder}/slurm.conf"]
    daemons = [whole_lab.front.start(*configured, "/usr/sbin/slurmctld", "-D")]
    wait_for(lambda: ":6817" in whole_lab.front.run("ss -Hltn"))
    for host in whole_lab.hosts[:4]:
        (folder / host.name).mkdir()
        daemons.append(host.start(*configured, "/usr/sbin/slurmd", "-D"))
    wait_for(lambda: whole_lab.front.run(shlex.join(configured) + " sinfo -ho %t") == "idle\n")
    yield configured
    for daemon in daemons:
        daemon.kill()


@pytest.fixture
def launcher(request):
    """Starts a command once on each of four hosts."""
    if request.param == "mpirun":
        return request.getfixturevalue("mpirun")
    return [*request.getfixturevalue("slurm"), *SRUN]


both_launchers = pytest.mark.parametrize("launcher", ["mpirun", "srun"], indirect=True)


def name_of(launcher):
    return "srun" if "srun" in launcher else "mpirun"


def assert_all_gone(lab, launcher):
    wait_for(lambda: not lab.leftovers(), 10)
    if "srun" in launcher:
        wait_for(lambda: not lab.front.run(shlex.join(launcher[:2]) + " squeue -h"))


@both_launchers
def test_the_ranks_form_one_run(lab, launcher):
    assert_swept_on_four_hosts(lab.psbench(SWEEP, launcher), name_of(launcher))
    assert not list(lab.folder.glob(".psbench*"))


@both_launchers
@pytest.mark.parametrize("blow", [signal.SIGTERM, signal.SIGKILL])
def test_nothing_outlives_the_launcher(lab, launcher, blow):
    with busy_run(lab, "", launcher) as run:
        run.process.send_signal(blow)
        assert_all_gone(lab, launcher)


@both_launchers
def test_a_cut_data_link_is_named(lab, launcher):
    with busy_run(lab, "--interface eth1", launcher) as run, lab.cut(2, 1):
        cut = time.monotonic()
        outcome = run.finish()
        assert outcome.status == 1 and " on h2 " in outcome.case["reason"]
        assert time.monotonic() - cut < 8  # The launcher takes its time too.
        assert_all_gone(lab, launcher)


def test_ranks_on_one_host_meet_over_loopback_and_share_its_cpus(lab, mpirun):
    local = [*mpirun[:5], "-n", "3"]
    outcome = lab.psbench(f"--transport shm {SMALL}", local)
    assert [host["address"] for host in outcome.document["context"]["hosts"]] == ["127.0.0.1"]
    assert outcome.case["verified"] and "one_host" in [w["kind"] for w in outcome.case["warnings"]]
    distinct_cpus = {task["cpus"][0] for task in outcome.case["tasks"]}
    assert len(distinct_cpus) == min(2, len(os.sched_getaffinity(0)))
    assert lab.psbench("--dry-run --out -", local).case["status"] == "planned"


def test_the_documented_srun_line_gives_whole_hosts_and_another_is_warned_of(lab, slurm):
    assert WHOLE_HOSTS in (ROOT / "docs/reference/clusters.md").read_text()
    whole = lab.psbench(f"--colocate {SMALL}", [*slurm, *WHOLE_HOSTS.split()])
    assert [host["cpus"] for host in whole.document["context"]["hosts"]] == [
        sorted(os.sched_getaffinity(0))
    ] * 4
    assert whole.case["verified"] and len(whole.case["tasks"]) == 8
    bound = lab.psbench(SMALL, [*slurm, "srun", "-N4", "--cpu-bind=map_cpu:0"])
    assert any("may use only 1 of the" in note for note in bound.case["notes"])


@both_launchers
def test_ranks_can_check_their_hosts(lab, launcher):
    document = lab.psbench(CHECK, launcher).document
    assert len(document["check"]["rails"][0]["pairs"]) == 12


def test_a_batch_script_is_not_taken_for_a_rank(lab, slurm):
    command = shlex.join([PSBENCH, *SMALL.split()[:-1], f"{lab.folder}/batch.json"])
    lab.front.run(shlex.join([*slurm, "sbatch", "-W", "-N4", "-o/dev/null", "--wrap", command]))
    document = json.loads((lab.folder / "batch.json").read_text())
    assert document["cases"][0]["verified"] and "launcher" not in document["context"]


def test_ranks_without_a_shared_folder_say_so_and_measure_nothing(lab, slurm):
    apart = ["srun", "-N2", "sh", "-c", 'cd "$(mktemp -dp .)" && exec "$@"', "sh"]
    outcome = lab.psbench("--timeout 2", [*slurm, *apart], status=1)
    assert "rank 1 did not come" in outcome.stderr and "must be shared" in outcome.stderr
    assert "MB per second" not in outcome.stdout


@pytest.mark.parametrize("secret", [TOKEN, {}], ids=["address", "folder"])
def test_tf_config_forms_one_run_with_its_roles(lab, secret):
    cluster = {
        "ps": ["h3:2222", "h4:2223"],
        "chief": ["h2:2222"],
        "worker": ["h1:2222"],
        "evaluator": ["h5:2222"],
    }
    flags = shlex.split(SWEEP.replace("--ps 2 --workers 2", ""))
    processes = {}
    for job, members in cluster.items():
        for index, member in enumerate(members):
            config = json.dumps({"cluster": cluster, "task": {"type": job, "index": str(index)}})
            processes[job, index] = subprocess.Popen(
                [*lab.hosts[int(member[1]) - 1].prefix(lab.folder), PSBENCH, *flags],
                env={**os.environ, **secret, "TF_CONFIG": config},
                stdout=subprocess.PIPE,
                text=True,
            )
    printed = dict(zip(processes, outputs_of(processes.values())))
    assert [process.returncode for process in processes.values()] == [0] * 5
    outcome = Outcome(0, printed.pop(("chief", 0)), "")
    assert set(printed.values()) == {""}
    assert_swept_on_four_hosts(outcome, "TF_CONFIG")
    seats = [(task["host"], task.get("port")) for task in outcome.cases[0]["tasks"]]
    assert seats == [("h3", 2222), ("h4", 2223), ("h2", None), ("h1", None)]


STYLES = {
    "torchrun": "RANK={n} WORLD_SIZE=4 LOCAL_WORLD_SIZE=1 "
    "MASTER_ADDR=h1 MASTER_PORT=7300 TORCHELASTIC_RUN_ID=none",
    "kubeflow": "RANK={n} WORLD_SIZE=32 PET_NODE_RANK={n} PET_NNODES=4 "
    "PET_MASTER_ADDR=h1 PET_MASTER_PORT=7300",
    "RANK": "RANK={n} WORLD_SIZE=4 MASTER_ADDR={master} MASTER_PORT=7300 KUBERNETES_SERVICE_HOST=x",
    "indexed job": "JOB_COMPLETION_INDEX={n} WORLD_SIZE=4 MASTER_ADDR=h1",
}


def run_pods(lab, style, flags, ranks=range(4)):
    """They share no folder, and something else has MASTER_PORT."""
    store = lab.hosts[0].start("/usr/bin/python3", "-m", "http.server", "-b", "10.77.0.1", 7300)
    pods = []
    for n in ranks:
        variables = STYLES[style].format(n=n, master="h1" if n else "localhost").split()
        command = [*lab.hosts[n].prefix("/proc"), "env", *variables, PSBENCH, *shlex.split(flags)]
        pods.append(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
    printed = outputs_of(pods)
    store.kill()
    assert {(pod.returncode, text) for pod, text in zip(pods[1:], printed[1:])} == {(0, "")}
    return Outcome(pods[0].returncode, printed[0], "")


@pytest.mark.parametrize("style", STYLES)
def test_pods_form_one_run_by_their_variables(lab, style):
    assert_swept_on_four_hosts(run_pods(lab, style, SWEEP), style)


def test_a_rank_that_never_comes_is_a_finding(lab):
    outcome = run_pods(lab, "indexed job", f"{CHECK} --start-timeout 3", ranks=[0, 2, 3])
    assert [(f["kind"], f["hosts"]) for f in outcome.document["findings"]] == [
        ("unreachable", ["rank 1"])
    ]
    assert [host["name"] for host in outcome.document["context"]["hosts"]] == [
        "h1",
        "rank 1",
        "h3",
        "h4",
    ]


def start_agent(host, place, env=TOKEN):
    command = [PSBENCH, "agent", "--meet", place]
    return host.start(*command, env={**os.environ, **env}, stderr=subprocess.PIPE, text=True)


def test_agents_started_by_hand_need_the_token(lab):
    place = f"{FRONT}:7000"
    with Running(f"{SWEEP} --agents 4 --meet {place}", TOKEN, lab.front.prefix()) as run:
        stranger = start_agent(lab.hosts[4], place, {"PSBENCH_TOKEN": "another long token"})
        assert stranger.wait(30) == 1 and "same token" in stranger.stderr.read()
        agents = [start_agent(host, place) for host in lab.hosts[:4]]
        assert_swept_on_four_hosts(run.finish(), "by hand")
    assert [agent.wait(10) for agent in agents] == [0] * 4


IMPOSTOR = """
import socket, sys
listener = socket.create_server(("", 7001))
while True:
    caller, _ = listener.accept()
    heard = caller.recv(36)
    assert sys.argv[1].encode() not in heard
    caller.sendall(heard + b'{"type": "hello", "version": 2}\\n')
    try:
        print(b"welcome" in caller.recv(9999) + caller.recv(9999), flush=True)
    except OSError:
        print(False, flush=True)
"""


def test_an_agent_obeys_nobody_who_lacks_the_token(lab):
    command = ["/usr/bin/python3", "-c", IMPOSTOR, *TOKEN.values()]
    impostor = lab.front.start(*command, stdout=subprocess.PIPE, text=True)
    agent = start_agent(lab.hosts[0], f"{FRONT}:7001")
    assert agent.wait(30) == 1 and "same token" in agent.stderr.read()
    assert [impostor.stdout.readline() for _ in range(3)] == ["False\n"] * 3
    impostor.kill()


def test_an_agent_cut_off_from_its_coordinator_leaves(lab):
    agents = [start_agent(host, lab.folder, {}) for host in lab.hosts[:4]]
    with busy_run(lab, f"--agents 4 --meet {lab.folder}") as run, lab.cut(3):
        assert "the agent on h3 stopped responding" in run.finish().case["reason"]
        assert [agent.wait(10) for agent in agents] == [0, 0, 1, 0]
