"""Scores how a collective or a colocated run names its slow host. It needs root.

PSBENCH_SEED chooses the scenarios. PSBENCH_RUNS says how many have a slow host (50), and 20 more
have none. With PSBENCH_RECORD=FOLDER, the cases are added to slow_hosts.jsonl there.
"""

import collections
import contextlib
import json
import os
import random
from pathlib import Path

import pytest
from cluster.lab import Lab
from scenarios import SLOWED_TRAFFIC, draw_slow_host

SEED = os.environ.get("PSBENCH_SEED") or str(random.randrange(1 << 20))


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    with contextlib.closing(Lab(tmp_path_factory.mktemp("lab"), 8)) as built:
        yield built


def slow_parts(lab, scenario):
    with scenario.planted(lab) as flags:
        case = lab.psbench(f"sweep {flags} --no-ceilings --repetitions 2 --out -").case
    if folder := os.environ.get("PSBENCH_RECORD"):
        with Path(folder, "slow_hosts.jsonl").open("a") as file:
            print(json.dumps({"scenario": vars(scenario), "case": case}), file=file)
    return case["slow"]


def test_the_slow_host_alone_is_named(lab):
    count = int(os.environ.get("PSBENCH_RUNS", 50))
    named, directions = collections.Counter(), 0
    for number in range(count):
        scenario = draw_slow_host(SEED, number)
        parts, host = slow_parts(lab, scenario), f"h{scenario.faulty_host}"
        if [part["hosts"] for part in parts] == [[host]]:
            named[SLOWED_TRAFFIC[number % len(SLOWED_TRAFFIC)]] += 1
            directions += parts[0].get("direction") == scenario.direction
        else:
            print(f"missed: {scenario}: {[part['hosts'] for part in parts]}")
        assert all(host in part["hosts"] for part in parts), f"seed {SEED} #{number}"
    print(f"seed {SEED}: {dict(named)} of {count} in all, {directions} with the right direction")
    for traffic in SLOWED_TRAFFIC:
        assert named[traffic] >= 0.9 * (count // len(SLOWED_TRAFFIC)), traffic


def test_nobody_is_named_on_healthy_hosts(lab):
    for number in range(20):
        assert slow_parts(lab, draw_slow_host(SEED, number, True)) == [], f"seed {SEED} #{number}"
