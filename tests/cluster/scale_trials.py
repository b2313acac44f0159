"""Prints how long a launch takes as hosts are added, and how near a matrix comes to its links.

Run it by name with -s, as root on a quiet machine. It takes about two minutes.
"""

import random
import statistics
import time

import pytest
from fleet import Fleet
from test_links import MB_PER_S, run_on_four_hosts
from test_ssh import usage_at


@pytest.mark.parametrize("count", [2, 4, 8, 16])
def test_launching_on_more_hosts(lab, count):
    flags = f"run {lab.on(count)} --ps {count} --workers {count} --data-mb 0.1 --iters 2"
    seconds = []
    for _ in range(5):
        began = time.monotonic()
        assert lab.psbench(f"{flags} --repetitions 1 --out -").case["verified"]
        seconds.append(time.monotonic() - began)
    descriptors = usage_at(lab, count)[1]
    print(f"{count} hosts: {statistics.median(seconds):.2f} s and {descriptors} descriptors")


@pytest.mark.parametrize("mb", [2, 12])
@pytest.mark.parametrize("seed", range(4))
def test_a_random_matrix_takes_longer_than_its_busiest_host_needs(lab, tmp_path, mb, seed):
    draw = random.Random(seed)
    rows = [[0 if i == j else 4 * draw.randrange(1, 1000) for j in range(4)] for i in range(4)]
    (tmp_path / "m.txt").write_text("".join(" ".join(map(str, row)) + "\n" for row in rows))
    flags = f"--matrix {tmp_path}/m.txt --size {mb}MB --iters 1"
    with Fleet(lab, 4, mbit=8 * MB_PER_S):
        case = run_on_four_hosts(lab, flags, launches=3)
    mean = statistics.mean(map(sum, rows))
    busiest_mb = mb * max(map(sum, [*rows, *zip(*rows)])) / mean
    slowdown = MB_PER_S / busiest_mb / case["steps_per_s"]
    print(f"{mb} MB a rank, seed {seed}: {slowdown:.2f} times the least time")
    assert case["verified"] and slowdown > 1
