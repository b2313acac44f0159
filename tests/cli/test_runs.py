"""A run of chunks is announced once, yet each chunk is a send of its own, and none can go astray."""

import re
import struct

import pytest
from harness import BUILD, assert_verified, axis, in_force, measure

pytestmark = pytest.mark.unsanitized

CHUNKS = 32
UCX = "--transport ucx --set ucx.tls=sm,self --set ucx.mode"
# The flags of each way of sending, and a chunk size at which a whole run fits the buffers.
WAYS = {
    "copy": ("--set tcp.send=copy", 300),
    "sendfile": ("--set tcp.send=sendfile", 300),
    "am": (f"{UCX}=am", 60),
    "tag": (f"{UCX}=tag", 60),
    "put": (f"{UCX}=put", 60),
}


def run_tampered(way, flags, folder, status=0, **variables):
    """Gives the case, and how many calls the library got with a chunk as their whole payload."""
    transport, chunk = WAYS[way]
    count = folder / "count"
    count.write_bytes(bytes(8))
    env = {
        "LD_PRELOAD": str(BUILD / "tests/libtampered-calls.so"),
        "PSBENCH_CHUNK_BYTES": str(chunk),
        "PSBENCH_CALL_COUNT": str(count),
        **variables,
    }
    shape = f"--chunk {chunk} --size {chunk * CHUNKS} --iters 5"
    case = measure(f"{transport} {shape} {flags}", env=env, status=status).case
    return case, struct.unpack("Q", count.read_bytes())[0]


@pytest.mark.parametrize("op", ["add", "assign"])
@pytest.mark.parametrize("way", ["am", "tag", "put"])
def test_ucx_gets_a_call_for_each_message(way, op, tmp_path):
    case, calls = run_tampered(way, f"--op {op}", tmp_path)
    assert case["repetitions"][0]["messages"] == 5 * CHUNKS
    assert calls == (case["warmup_iters"] + 5) * CHUNKS


@pytest.mark.parametrize("method, call", [("copy", "send(to|msg)"), ("sendfile", "sendfile")])
def test_tcp_makes_a_call_for_each_message_and_has_a_header_for_each_run(method, call, tmp_path):
    trace = ["strace", "-ff", "-o", tmp_path / "calls", "-e", "trace=sendto,sendmsg,sendfile"]
    flags = f"--set tcp.send={method} --chunk 300 --size {300 * CHUNKS} --iters 5"
    case = measure(flags, prefix=trace).case
    threads = [
        [int(size) for size in re.findall(r"^send.* = (\d+)$", text, re.M)]
        for file in tmp_path.iterdir()
        if len(re.findall(rf"^{call}\(.* = 300$", text := file.read_text(), re.M)) >= CHUNKS
    ]
    (sizes,) = threads
    rounds = case["warmup_iters"] + 5
    assert case["repetitions"][0]["messages"] == 5 * CHUNKS
    assert sum(size >= 300 for size in sizes) == rounds * CHUNKS
    # The rest is the 40 bytes of each header, and what opened the connection.
    assert 0 <= sum(sizes) - rounds * (CHUNKS * 300 + 40) < 100


def faults_of(way):
    """A repeated put writes the same bytes to the same place, and so harms nothing."""
    return ["lose", "swap"] + (["repeat"] if way in ("copy", "sendfile", "am") else [])


@pytest.mark.parametrize("flags", ["--op assign --verify last", "--op add"])
@pytest.mark.parametrize("way, fault", [(way, fault) for way in WAYS for fault in faults_of(way)])
def test_one_chunk_astray_within_a_run_fails_the_case(way, fault, flags, tmp_path):
    healthy, calls = run_tampered(way, flags, tmp_path)
    per_round = calls // (healthy["warmup_iters"] + 5)
    tampering = {"PSBENCH_TAMPER": fault, "PSBENCH_TAMPERED_CALL": str(calls - 2 * per_round + 9)}
    case, _ = run_tampered(way, f"{flags} --timeout 2", tmp_path, status=1, **tampering)
    # A receiver that waits for the lost chunk sees nothing wrong until its time is up.
    waits = fault == "lose" and way != "put"
    evidence = "no task made progress" if waits else "verification failed|twice|lost or repeated"
    assert re.search(evidence, case["reason"]), case["reason"]


def test_runs_of_every_length_verify_in_every_ucx_mode():
    modes = axis("ucx.mode", "am", "tag", "rma", "put")
    flags = f"--transport ucx {modes} --strategy both --op add,assign --size 100004 --chunk 64,5000"
    assert_verified(measure(f"{flags} {axis('ucx.depth', 'auto', 7)} --iters 3").cases, 32)


def test_the_pieces_of_a_run_may_take_the_rendezvous_protocol():
    flags = "--transport ucx --op add,assign --size 100004 --chunk 1000 --iters 3"
    assert_verified(measure(flags, env={"UCX_RNDV_THRESH": "100"}).cases, 2)


def test_a_limit_on_file_sizes_does_not_stop_tcp():
    limited = ["prlimit", "--fsize=1000000", "--"]
    case = measure("--size 4M --chunk 64k", prefix=limited).case
    assert case["verified"] and "sendfile" not in in_force(case, "tcp.send")


def test_a_send_buffer_smaller_than_a_segment_is_not_left_corked():
    flags = "--set tcp.send=sendfile --set tcp.sndbuf=4k --size 1M --chunk 64k --iters 3"
    assert measure(flags).case["verified"]
