"""A real HTCondor pool, from the Debian 13 root that `scripts/test condor` prepares."""

import os
import signal
from pathlib import Path

import pytest
from checks import SWEEP, assert_swept_on_four_hosts, busy_run
from harness import BUILD, wait_for
from lab import FRONT

pytestmark = pytest.mark.condor

CONFIGURATION = f"""
RELEASE_DIR = /usr
LIBEXEC = /usr/libexec/condor
LOCAL_DIR = /pool/$(HOSTNAME)
RUN = $(LOG)
LOCK = $(LOG)
CONDOR_HOST = {FRONT}
NETWORK_INTERFACE = 10.77.0.*
ALLOW_READ = 10.77.0.*
ALLOW_WRITE = $(ALLOW_READ)
ALLOW_DAEMON = $(ALLOW_READ)
ALLOW_NEGOTIATOR = $(ALLOW_READ)
ALLOW_ADMINISTRATOR = $(ALLOW_READ)
SEC_DEFAULT_AUTHENTICATION_METHODS = FS
CONDOR_DEVELOPERS = NONE
CONDOR_DEVELOPERS_COLLECTOR = NONE
ENABLE_KERNEL_TUNING = false
ENABLE_URL_TRANSFERS = false
RUNBENCHMARKS = false
BASE_CGROUP =
DOCKER =
SINGULARITY =
STARTD_DETECT_GPUS =
MAIL = /bin/true
NUM_CPUS = 1
NUM_SLOTS = 1
UPDATE_INTERVAL = 2
NEGOTIATOR_INTERVAL = 2
NEGOTIATOR_CYCLE_DELAY = 1
"""

ENTER = """
mount --bind "$0" "$0"; mount -t proc proc "$0/proc"; mount --rbind /sys "$0/sys"
mount --rbind /dev "$0/dev"; mount --bind /etc/hosts "$0/etc/hosts"
mkdir -p "$0$1"; mount --bind "$1" "$0$1"; shift
exec chroot "$0" env CONDOR_CONFIG=/pool/config "$@"
"""


@pytest.fixture(scope="module")
def submitter(whole_lab):
    """A prefix that runs a command as an ordinary user on the pool's submit host."""
    root = Path(os.environ["PSBENCH_CONDOR_ROOT"])
    inside = ["unshare", "-m", "sh", "-ec", ENTER, str(root), str(BUILD)]
    (root / "pool").mkdir(exist_ok=True)
    (root / "pool/config").write_text(CONFIGURATION)
    for host in [whole_lab.front, *whole_lab.hosts[:4]]:
        daemons = "COLLECTOR NEGOTIATOR SCHEDD" if host is whole_lab.front else "STARTD"
        start = (
            f"cd /pool; rm -rf {host.name}; install -do condor {host.name}/log {host.name}/spool "
            f"{host.name}/execute; _CONDOR_DAEMON_LIST='MASTER {daemons}' exec condor_master -f"
        )
        host.start(*inside, "sh", "-ec", start)
        wait_for(lambda: ":9618" in host.run("ss -Hltn"))
    wait_for((root / "pool/front/spool/.schedd_address").exists)
    return [*inside, "setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]


@pytest.fixture
def queue(lab, submitter):
    def jobs():
        return lab.psbench("-af JobStatus", submitter, program="condor_q").stdout.split()

    yield jobs
    wait_for(lambda: not jobs())


def test_a_sweep_verifies(lab, submitter, queue):
    outcome = lab.psbench(f"{SWEEP} --condor 4 --start-timeout 120", submitter)
    assert_swept_on_four_hosts(outcome, "condor")
    assert "waiting for the agents" in outcome.stderr and queue() == []


@pytest.mark.parametrize("blow", [signal.SIGINT, signal.SIGKILL])
def test_running_jobs_go_with_the_coordinator(lab, submitter, queue, blow):
    with busy_run(lab, "--condor 4", submitter) as run:
        os.killpg(run.process.pid, blow)
        wait_for(lambda: not queue() and not lab.leftovers())


def test_waiting_jobs_go_with_a_killed_coordinator(lab, submitter, queue):
    never = 'requirements = Machine == "nowhere"'
    run = lab.front.start(*submitter, BUILD / "psbench", "--condor=2", "--condor-line", never)
    wait_for(lambda: queue() == ["1", "1"])
    run.kill()
    wait_for(lambda: not queue())


def test_a_cut_link_is_named(lab, submitter, queue):
    with busy_run(lab, "--condor 4", submitter) as run, lab.cut(2):
        assert "the agent on h2 stopped responding" in run.finish().case["reason"]
        wait_for(lambda: not lab.leftovers())


def test_a_held_job_is_explained(lab, submitter, queue):
    said = lab.psbench("--condor 1 --condor-line 'hold = true'", submitter, status=1).stderr
    assert "HTCondor holds a job: submitted on hold" in said
