"""A run is announced once, yet each chunk is a send of its own, and none can go astray."""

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
    "am with headers": (f"{UCX}=am", 5000),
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
@pytest.mark.parametrize("way", ["am", "am with headers", "tag", "put"])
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


def fail_by(way, fault, flags, folder):
    """Tampers with a call amid the last round but one, and gives the reason for the failure."""
    healthy, calls = run_tampered(way, flags.partition("--timeout")[0], folder)
    target = calls - 2 * (calls // (healthy["warmup_iters"] + 5)) + 9
    tampering = {"PSBENCH_TAMPER": fault, "PSBENCH_TAMPERED_CALL": str(target)}
    case, calls = run_tampered(way, flags, folder, status=1, **tampering)
    assert calls > target
    return case["reason"]


# A repeated put writes the same bytes to the same place, and a repeated tag matches no receive.
@pytest.mark.parametrize("flags", ["--op assign --verify last", "--op add"])
@pytest.mark.parametrize(
    "way, fault",
    [(way, "swap") for way in WAYS]
    + [(way, "repeat") for way in ("copy", "sendfile", "am", "am with headers")]
    + [("put", "lose")],
)
def test_one_chunk_astray_within_a_run_fails_the_case(way, fault, flags, tmp_path):
    reason = fail_by(way, fault, flags, tmp_path)
    assert re.search("verification failed|arrived twice|lost or repeated", reason), reason


@pytest.mark.parametrize("way", ["copy", "am"])
def test_a_receiver_waits_for_a_lost_chunk_until_the_timeout(way, tmp_path):
    assert "no task made progress" in fail_by(way, "lose", "--op assign --timeout 5", tmp_path)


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


def test_more_pieces_may_be_announced_than_the_ring_holds():
    ways = f"{axis('ucx.mode', 'am', 'tag', 'rma')} {axis('ucx.tls', 'sm,self', 'tcp')}"
    cases = measure(f"--transport ucx {ways} --set ucx.streams=1 --size 20M --iters 1").cases
    assert_verified(cases, 6)
    assert all(in_force(case, "ucx.depth") == {"32"} for case in cases)


def socket_calls(flags, folder):
    """Gives the case, and the calls with which it sent and set options."""
    calls = "trace=sendto,sendmsg,sendfile,splice,setsockopt"
    case = measure(flags, prefix=["strace", "-ff", "-o", folder / "calls", "-e", calls]).case
    assert case["verified"]
    return case, "".join(file.read_text() for file in folder.iterdir())


@pytest.mark.parametrize(
    "size, buffer, corked", [("512k", "2M", True), ("64k", "2M", False), ("512k", "128k", False)]
)
def test_only_a_long_run_is_corked_and_its_chunks_spliced(size, buffer, corked, tmp_path):
    flags = f"--size {size} --chunk 16k --iters 5 --set tcp.streams=1 --set tcp.sndbuf={buffer}"
    case, calls = socket_calls(flags, tmp_path)
    assert calls.count("TCP_CORK, [0]") == calls.count("TCP_CORK, [1]")
    assert (calls.count("TCP_CORK, [1]") >= 5) == corked
    chunks = len(re.findall(r"^splice\(.*, 16384, .* = [1-9]", calls, re.M))
    assert chunks == (32 * (case["warmup_iters"] + 5) if corked else 0)


def test_a_full_socket_is_uncorked_before_the_wait(tmp_path):
    """A send buffer that is smaller than a segment would otherwise drain only every 200 ms."""
    flags = "--set tcp.send=sendfile --set tcp.sndbuf=4k --size 128k --chunk 64k --iters 1"
    _, calls = socket_calls(flags, tmp_path)
    after_full = re.findall(r"^sendfile.*EAGAIN.*\n(.*)", calls, re.M)
    assert after_full and all("TCP_CORK, [0]" in call for call in after_full)


def test_blocks_that_sendfile_takes_one_by_one_are_no_batch():
    flags = f"--size 1M --block 8k --touch 50 --batch 8 {axis('tcp.send', 'copy', 'sendfile')}"
    assert [in_force(case, "batch") for case in measure(flags).cases] == [{"8"}, {"1"}]
