"""Prints the time and memory that `import` takes for large logs. Run it by name with -s."""

import time

import pytest
from benchmark_logs import iperf3_json, nccl, osu, perftest_bw
from harness import psbench

DEBUG_LINE = "node-0:90:90 [0] NCCL INFO Channel 00/0 : 0[0] -> 1[1] [send] via NET/IB/0\n"
INTERVAL = {"sum": {"start": 0, "end": 1, "bytes": 117_625_000, "bits_per_second": 941e6}}


def repeated(text, size):
    return text * (size // len(text))


def long_iperf3_run(size):
    each = len(iperf3_json(intervals=[INTERVAL] * 2)) - len(iperf3_json(intervals=[INTERVAL]))
    return iperf3_json(intervals=[INTERVAL] * (size // each))


LOGS = {
    "one nccl-tests run among debug lines": lambda size: repeated(DEBUG_LINE, size) + nccl(),
    "one long iperf3 run": long_iperf3_run,
    "many perftest runs": lambda size: repeated(perftest_bw(), size),
    "many nccl-tests runs": lambda size: repeated(nccl(named=True), size),
    "many OSU runs": lambda size: repeated(osu(), size),
}


@pytest.mark.parametrize("mb", [25, 100])
@pytest.mark.parametrize("kind", LOGS)
def test_a_large_log_is_imported(tmp_path, kind, mb):
    log = tmp_path / "log.txt"
    log.write_text(LOGS[kind](mb * 10**6))
    began = time.monotonic()
    outcome = psbench(f"import {log} --out {tmp_path}/r.json", prefix=["/usr/bin/time", "-f%M"])
    megabytes = int(outcome.stderr.split()[-1]) * 1024 / 1e6
    print(f"{kind}, {mb} MB: {time.monotonic() - began:.1f} s and {megabytes:.0f} MB")
    for file in tmp_path.iterdir():
        file.unlink()
