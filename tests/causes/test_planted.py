"""How often each planted cause gets its name. It needs a quiet machine: `scripts/test causes`."""

import pytest
from harness import psbench
from planted import PLANTS, QUOTA

RUNS = 20


@pytest.mark.parametrize("name", PLANTS)
def test_a_planted_cause_is_named(name):
    assert PLANTS[name].count_right(name, RUNS) >= 18


@pytest.mark.guest
def test_a_quota_is_named():
    assert QUOTA.count_right("cgroup", RUNS) >= 18


@pytest.mark.parametrize("transport", ["tcp", "shm", "ucx"])
def test_an_undisturbed_run_blames_nobody(transport):
    flags = f"--transport {transport} --repetitions 3 --out -"
    causes = [psbench(flags).case["limit"]["cause"] for _ in range(RUNS)]
    print(f"undisturbed {transport}:", set(causes))
    assert not {"loss", "quota", "neighbour"} & set(causes)
