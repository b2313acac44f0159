"""What launchers hand to the hosts, what they store, and whom they admit."""

import os
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from bridged_hosts import FRONT, BridgedHosts
from harness import BUILD, ENDLESS, PSBENCH, Running, psbench, wait_for

SMALL = "--data-mb 0.1 --iters 2 --repetitions 1 --out -"
# Relative, as a user who compares two builds would write them.
PATHS = {"LD_LIBRARY_PATH": "new-libraries", "PSBENCH_MODULE_PATH": "new-modules"}


@pytest.fixture
def hosts(tmp_path):
    with BridgedHosts(tmp_path, 2) as built:
        (tmp_path / "new-modules").mkdir()
        shutil.copy(BUILD / "test-modules/psbench-faulty.so", tmp_path / "new-modules")
        yield built


def start(host, arguments, variables, folder="/"):
    return subprocess.Popen(
        [*host.prefix(folder), PSBENCH, *shlex.split(arguments)],
        env={**os.environ, **variables},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def library_path_of_a_task(host):
    """The tasks of the run itself are known by using a transport that only the module path has."""

    def read():
        for pid in host.tasks():
            try:
                if "psbench-faulty.so" in Path(f"/proc/{pid}/maps").read_text():
                    variables = Path(f"/proc/{pid}/environ").read_text().split("\0")
                    return [each for each in variables if each.startswith("LD_LIBRARY_PATH=")]
            except OSError:
                continue

    return wait_for(read)[0].partition("=")[2].split(":")


def test_a_commands_secrets_are_in_no_file_or_page(tmp_path):
    command = "env SSHPASS=hunter2 sshpass -p hunter2 ssh"
    for flags in (
        f"--hosts a,b --ssh-command '{command}'",
        f"--hosts a,b '--ssh_command={command}'",
        "--condor 2 --condor-line 'environment = TOKEN=hunter2'",
    ):
        psbench(f"--dry-run {flags} --out r.json", cwd=tmp_path)
        page = psbench("report r.json --format html", cwd=tmp_path).stdout
        stored = (tmp_path / "r.json").read_text()
        assert "hunter2" not in stored + page and "***" in stored


@pytest.mark.parametrize("flags", ["", "--copy"])
def test_the_search_paths_reach_tasks_over_ssh(hosts, flags):
    hosts.set_login(2, variables={"LD_LIBRARY_PATH": "/its/own"})
    command = f"--transport faulty {ENDLESS} {flags} {hosts.flags}"
    with Running(command, PATHS, hosts.front.prefix(hosts.folder)):
        wanted = [str(hosts.folder / "new-libraries"), "/its/own"]
        assert library_path_of_a_task(hosts.hosts[1]) == wanted


@pytest.mark.parametrize("meet", ["folder", "address"])
def test_the_search_paths_reach_agents_that_were_started_by_hand(hosts, meet):
    token = {"PSBENCH_TOKEN": os.urandom(16).hex()}
    place = hosts.folder if meet == "folder" else f"{FRONT}:7000"
    command = f"--transport faulty {ENDLESS} --agents 2 --meet {place}"
    with Running(command, PATHS | token, hosts.front.prefix(hosts.folder)):
        own = {"LD_LIBRARY_PATH": "/its/own"}
        agents = [start(host, f"agent --meet {place}", token | own) for host in hosts.hosts]
        wanted = [str(hosts.folder / "new-libraries"), "/its/own"]
        assert library_path_of_a_task(hosts.hosts[1]) == wanted
    for agent in agents:
        agent.communicate(timeout=60)


def test_the_search_paths_reach_ranks_to_which_mpirun_gave_none(hosts):
    def rank(number):
        return {"OMPI_COMM_WORLD_RANK": str(number), "OMPI_COMM_WORLD_SIZE": "2"}

    command = f"--transport faulty {ENDLESS}"
    with Running(command, PATHS | rank(0), hosts.hosts[0].prefix(hosts.folder)):
        other = start(hosts.hosts[1], command, rank(1), hosts.folder)
        assert library_path_of_a_task(hosts.hosts[1])[0] == str(hosts.folder / "new-libraries")
    other.communicate(timeout=60)


def torchrun(rank, job="one", master="h1"):
    return {
        "RANK": str(rank),
        "WORLD_SIZE": "2",
        "LOCAL_WORLD_SIZE": "1",
        "MASTER_ADDR": master,
        "MASTER_PORT": "7300",
        "TORCHELASTIC_RUN_ID": job,
    }


def test_without_a_token_only_the_same_job_joins_and_only_at_the_masters_address(hosts):
    master, other = hosts.hosts
    with Running(SMALL, torchrun(0), master.prefix()) as run:
        assert wait_for(lambda: master.run("ss -Hltn").split()[3::5]) == ["10.77.0.1:7301"]
        for flags, variables in (f"{SMALL} --ps 2", torchrun(1)), (SMALL, torchrun(1, "two")):
            stranger = start(other, flags, variables)
            assert "another job or another command line" in stranger.communicate(timeout=60)[1]
            assert stranger.returncode == 1
        psbench(SMALL, env=torchrun(1), prefix=other.prefix())
        assert run.finish().case["verified"]


def test_a_master_that_lacks_its_address_says_that_it_listens_on_all(hosts):
    master, other = hosts.hosts
    # Debian gives a host's own name a loopback address.
    (hosts.folder / "own").write_text("127.0.1.1 h1\n")
    master.run(f"mount --bind {hosts.folder}/own /etc/hosts")
    with Running(SMALL, torchrun(0), master.prefix()) as run:
        psbench(SMALL, env=torchrun(1), prefix=other.prefix())
        outcome = run.finish()
    assert outcome.case["verified"] and "listens on all" in outcome.stderr


def test_without_a_token_a_rank_takes_no_search_path_from_the_network(hosts):
    master, other = hosts.hosts
    command = f"--transport faulty {ENDLESS}"
    own = {"LD_LIBRARY_PATH": "/its/own", "PSBENCH_MODULE_PATH": str(hosts.folder / "new-modules")}
    with Running(command, PATHS | torchrun(0), master.prefix(hosts.folder)):
        rank = start(other, command, own | torchrun(1))
        assert library_path_of_a_task(other) == ["/its/own"]
    rank.communicate(timeout=60)
