"""Runs the real program, from the build folder named by PSBENCH_BUILD."""

import contextlib
import json
import os
import re
import shlex
import signal
import statistics
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import jsonschema
import pytest

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / os.environ.get("PSBENCH_BUILD", "build")
PSBENCH = str(BUILD / "psbench")
TOOLS = ROOT / "build-tools/bin"
WITH_DOUBLES = {"PSBENCH_MODULE_PATH": str(BUILD / "test-modules")}
CUDA_DOUBLE = {"PSBENCH_MODULE_PATH": str(BUILD / "cuda-double")}
ENDLESS = "--data-mb 4 --iters 100000000 --repetitions 1"
# For an `ab` whose verdict is not under test: no noise crosses this threshold.
ANY_SPEED = "--budget 0 --threshold 99%"


def strict_json(text):
    def refuse(constant):
        raise ValueError(f"{constant} is not JSON")

    def unique(pairs):
        assert len(dict(pairs)) == len(pairs), "a key is repeated"
        return dict(pairs)

    return json.loads(text, parse_constant=refuse, object_pairs_hook=unique)


@dataclass
class Outcome:
    status: int
    stdout: str
    stderr: str

    @property
    def document(self):
        return strict_json(self.stdout)

    @property
    def cases(self):
        return self.document["cases"]

    @property
    def case(self):
        (only,) = self.cases
        return only


def psbench(arguments, status=0, env=None, prefix=(), program=PSBENCH, **options):
    """Runs to the end, and checks the exit status, which may be a tuple of several."""
    words = shlex.split(arguments) if isinstance(arguments, str) else arguments
    done = subprocess.run(
        [*prefix, program, *map(str, words)],
        capture_output=True,
        text=True,
        env={**os.environ, **(env or {})},
        timeout=280,
        **options,
    )
    assert done.returncode in (status if isinstance(status, tuple) else [status]), done.stderr
    return Outcome(done.returncode, done.stdout, done.stderr)


def measure(arguments, **options):
    """One repetition of each case of a sweep, and a short one unless its length is given."""
    if not re.search(r"--iters|--min-time|\.ya?ml", arguments):
        arguments += " --iters 10"
    return psbench(f"sweep --no-ceilings --repetitions 1 --out - {arguments}", **options)


def undisturbed(run):
    """Returns the outcome of run(), which is repeated up to twice if other work took CPU time.

    A software shaper can fall below its rate while a hypervisor holds its CPU. The run that lost
    the least CPU time counts, and the rates have no say in that.
    """

    def lost_share(outcome):
        return max(
            statistics.median(
                each["disturbance"].get("neighbour_share", 0) for each in case["repetitions"]
            )
            for case in outcome.cases
        )

    outcomes = [run()]
    while len(outcomes) < 3 and lost_share(outcomes[-1]) >= 0.05:
        outcomes.append(run())
    return min(outcomes, key=lost_share)


def assert_verified(cases, count):
    assert [(c["name"], c.get("reason")) for c in cases if not c["verified"]] == []
    assert len(cases) == count


def closed(schema):
    """The same, but refusing keys that it does not list."""
    if not isinstance(schema, dict):
        return schema
    strict = {key: closed(value) for key, value in schema.items()}
    return (
        {"additionalProperties": False, **strict}
        if "type" in schema and "properties" in schema
        else strict
    )


def assert_fits_schema(document):
    schema = closed(json.loads((ROOT / "docs/results.schema.json").read_text()))
    jsonschema.validate(document, schema, jsonschema.Draft202012Validator)


def wait_for(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return value


def stat_fields(pid):
    """From the state on. None once the process has ended."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return None
    return None if not fields or fields[0] == "Z" else fields


class Running:
    """A psbench in a session of its own, by which its descendants are known."""

    def __init__(self, arguments, env=None, prefix=()):
        self.process = subprocess.Popen(
            [*prefix, PSBENCH, *shlex.split(arguments)],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
            env={**os.environ, **(env or {})},
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for pid in self.pids():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        self.process.communicate()

    def pids(self):
        every = (int(name) for name in os.listdir("/proc") if name.isdigit())
        return [
            pid
            for pid in every
            if (fields := stat_fields(pid)) and int(fields[3]) == self.process.pid
        ]

    def command_lines(self):
        lines = {}
        for pid in self.pids():
            with contextlib.suppress(OSError):
                lines[pid] = Path(f"/proc/{pid}/cmdline").read_text().split("\0")[1:-1]
        return lines

    def pid_of(self, label):
        """Of "agent", or of a task such as "ps:1"."""
        return wait_for(
            lambda: next(
                (pid for pid, words in self.command_lines().items() if words[-1:] == [label]), None
            )
        )

    def listening(self):
        pids = self.pids()
        table = subprocess.check_output(["ss", "-Hltnp"], text=True).splitlines()
        return [
            line.split()[3].rpartition(":")[::2]
            for line in table
            if any(f"pid={pid}," in line for pid in pids)
        ]

    def wait_until_busy(self, ticks=30):
        def used(pid):
            fields = stat_fields(pid)
            return int(fields[11]) + int(fields[12]) if fields else 0

        self.pid_of("worker:0")
        before = {pid: used(pid) for pid in self.pids()}
        wait_for(lambda: sum(used(pid) - was for pid, was in before.items()) > ticks, 120)

    def finish(self, seconds=120):
        stdout, stderr = self.process.communicate(timeout=seconds)
        return Outcome(self.process.returncode, stdout, stderr)


def require(condition, reason):
    """A missing prerequisite skips a test, except in CI."""
    if not condition:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def require_scipy():
    try:
        import scipy.integrate
        import scipy.stats
    except ImportError:
        require(False, "python3-scipy is not installed")
    return scipy


def in_namespaces(flags, setup):
    """A prefix that runs a command in new namespaces, after a shell command there."""
    unshare = ["unshare", *([] if os.geteuid() == 0 else ["--map-root-user"]), flags]
    prefix = [*unshare, "sh", "-c", f'PATH=$PATH:/usr/sbin; {setup} && exec "$@"', "sh"]
    trial = subprocess.run([*prefix, "true"], capture_output=True, text=True)
    require(trial.returncode == 0, f"cannot set up namespaces: {trial.stderr}")
    return prefix


def shaped_loopback(rate):
    return in_namespaces(
        "-n",
        "ip link set lo up && " f"tc qdisc add dev lo root tbf rate {rate} burst 1mb latency 10ms",
    )


def assert_killing_fails_the_case(
    flags, victim, blow=signal.SIGKILL, timeout=3, busy_ticks=30, **options
):
    with Running(f"{flags} --ps 2 {ENDLESS} --timeout {timeout} --out -", **options) as run:
        run.wait_until_busy(busy_ticks)
        os.kill(run.pid_of(victim), blow)
        struck = time.monotonic()
        outcome = run.finish()
        assert time.monotonic() - struck < timeout
        assert outcome.status == 1 and outcome.case["status"] == "failed"
        assert re.match(f"(lost the |the )?{victim} ", outcome.case["reason"])
        assert outcome.case["reason"] in outcome.stderr
        wait_for(lambda: not run.pids(), 2)


def axis(key, *values):
    return " ".join(f"--set {key}={value}" for value in values)


def in_force(case, key):
    return {task["in_force"][key] for task in case["tasks"] if key in task["in_force"]}
