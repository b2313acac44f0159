"""How often `psbench check` is right. It needs a quiet machine: `scripts/test fleet`."""

import json
import time

import pytest
from fleet import Fleet, found
from lab import Lab


@pytest.fixture(scope="module")
def large_lab(tmp_path_factory):
    built = Lab(tmp_path_factory.mktemp("large"), 64)
    yield built
    built.close()


def findings_of(fleet, runs, flags=""):
    outcomes = []
    for _ in range(runs):
        start = time.monotonic()
        command = f"{fleet.flags} --out - {flags}"
        outcomes.append(found(json.loads(fleet.lab.psbench(command, status=(0, 3)).stdout)))
        print(f"{time.monotonic() - start:.0f} s:", outcomes[-1] or "no finding", flush=True)
    return outcomes


def test_a_healthy_fleet_has_no_finding(lab):
    with Fleet(lab, 8, mbit=400) as fleet:
        assert findings_of(fleet, 20) == [set()] * 20


def test_three_faults_are_named(lab):
    with Fleet(lab, 8, mbit=400) as fleet:
        planted = fleet.plant_three()
        assert findings_of(fleet, 10).count(planted) >= 9


def test_a_quick_check_finds_the_slow_one_of_64_hosts(large_lab):
    with Fleet(large_lab, 64, mbit=40) as fleet:
        fleet.slow_way_out(37, 0.5)
        assert findings_of(fleet, 1, "--quick") == [{("slow", "out", "h37")}]
