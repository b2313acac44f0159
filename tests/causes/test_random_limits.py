"""Scores the diagnosis on limits that nobody chose. It needs root and a quiet machine.

PSBENCH_SEED chooses the scenarios, and PSBENCH_RUNS how many runs there are. Each scenario runs
once on the quiet machine and once beside busy processes, which shows what those really cost it.
With PSBENCH_RECORD=FOLDER, the runs are added to trials.jsonl there, for the unit tests to replay.
"""

import contextlib
import json
import os
import random
from pathlib import Path

import pytest
from cluster.lab import Lab
from harness import psbench
from planted import TWO_CPUS, busy_processes
from scenarios import HOSTS, Scenario, draw_scenario
from scoring import grade, tally, truth_of


@pytest.fixture
def lab(tmp_path):
    # The hosts' daemons, and so the tasks, inherit the CPUs that the busy processes take.
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, map(int, TWO_CPUS.split(",")))
    with contextlib.closing(Lab(tmp_path, HOSTS)) as built:
        yield built
    os.sched_setaffinity(0, allowed)


def rate_of(case):
    return case["mb_per_s"]["median"]


def run_twice(lab, scenario, name):
    with scenario.planted(lab) as prefix:
        arguments = f"{scenario.arguments(lab)} --repetitions 1 --out -"
        quiet = psbench(arguments, prefix=prefix).case
        with busy_processes():
            busy = psbench(arguments, prefix=prefix).case
        verified = 1
        if "verification" in (quiet["limit"]["cause"], busy["limit"]["cause"]):
            lighter = psbench(f"{arguments} --verify last", prefix=prefix).case
            verified = rate_of(quiet) / rate_of(lighter)
    kept = rate_of(busy) / rate_of(quiet)
    truths = truth_of(scenario, verified), truth_of(scenario, verified, kept)
    for case, truth in zip((quiet, busy), truths):
        load = f"busy, at {kept:.0%} of its quiet rate" if truth["busy"] else "quiet"
        label = f"{name}, {load}: {scenario}"
        if (verdict := grade(truth, case)) != "right":
            print(f"{verdict}: {label}\n    {case['limit']['sentence']}")
        head = {"format": "psbench-results", "version": 1, "context": {"label": label}}
        yield {**head, "truth": truth, "cases": [case]}


def record(run):
    if folder := os.environ.get("PSBENCH_RECORD"):
        with Path(folder, "trials.jsonl").open("a") as file:
            print(json.dumps(run, separators=(",", ":")), file=file)


@pytest.mark.parametrize(
    "flags, hosts",
    [
        ("--size 1M --iters 4", 2),
        ("--size 8k --iters 500", 2),
        ("--ps 2 --workers 3 --size 8k --iters 300", 4),
        ("--ps 2 --workers 3 --size 256k --strategy pull --iters 8", 2),
        ("--strategy alltoall --workers 4 --size 128k --iters 40", 4),
    ],
)
def test_a_full_link_is_blamed_on_nothing_else(lab, flags, hosts):
    shaper = "rate 80mbit burst 256kb latency 10ms"
    receiver = 2 if "pull" in flags else 1
    scenario = Scenario("wire", flags, (), hosts, shaper, "ingress", faulty_host=receiver)
    for run in run_twice(lab, scenario, "a full link"):
        record(run)
        assert grade(run["truth"], run["cases"][0]) != "wrong"


def test_random_limits_are_named(lab):
    seed = os.environ.get("PSBENCH_SEED") or str(random.randrange(1 << 20))
    count = int(os.environ.get("PSBENCH_RUNS", 100))
    runs = []
    for number in range(count // 2):
        for run in run_twice(lab, draw_scenario(seed, number), f"seed {seed} #{number}"):
            record(run)
            runs.append(run)
    quiet, busy = tally(runs)
    print(f"seed {seed}: quiet {dict(quiet)}, busy {dict(busy)}")
    assert quiet["wrong"] + busy["wrong"] <= 0.02 * count
    assert quiet["right"] >= 0.9 * quiet.total()
    assert busy["right"] >= 0.7 * busy.total()
