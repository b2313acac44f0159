"""Input that is too large is refused at once, and memory is reckoned truly."""

import contextlib
import json
import re
import time
from pathlib import Path

import pytest
from harness import Running, measure, psbench

pytestmark = pytest.mark.unsanitized

# A refusal must need little of either.
LITTLE = ["prlimit", "--as=1024000000", "--cpu=3"]


@pytest.mark.parametrize("reader", ["sweep", "--model", "--cluster", "report", "reproduce --with"])
def test_a_huge_or_endless_file_is_refused(tmp_path, reader):
    with open(tmp_path / "huge", "w") as huge:
        huge.write("a\n" * 100_000)
        huge.truncate(10**9)
    assert "too large" in psbench(f"{reader} {tmp_path}/huge", prefix=LITTLE, status=2).stderr
    assert "not text" in psbench(f"{reader} /dev/zero", prefix=LITTLE, status=2).stderr
    endless = [*LITTLE, "sh", "-c", 'yes | "$@"', "sh"]
    assert "too large" in psbench(f"{reader} /dev/stdin", prefix=endless, status=2).stderr


def test_the_limit_can_be_moved(tmp_path):
    (tmp_path / "s.yaml").write_text("ps: 2\n" + "# filler\n" * 500_000)
    assert "PSBENCH_MAX_FILE_MB" in psbench(f"sweep {tmp_path}/s.yaml", status=2).stderr
    psbench(f"sweep {tmp_path}/s.yaml --dry-run", env={"PSBENCH_MAX_FILE_MB": "5"})


def numbers(count):
    return str(list(range(1, count + 1)))


BOMB = "x-0: &a0 [1, 1]\n" + "".join(f"x-{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(60))
GROUPS = "".join(f"  g{i}: *g\n" for i in range(2000))


@pytest.mark.parametrize(
    "reader, text, cause",
    [
        ("sweep", f"groups:\n  g: &g {{iters: {numbers(90)}, ps: {numbers(90)}}}\n{GROUPS}", ""),
        ("sweep", f"x-g: &g {{iters: 1..1000000, ps: 1..64}}\ngroups:\n{GROUPS}", "100000 cases"),
        ("sweep", f"iters: {numbers(50_000)}\nx-g: &g {{ps: 1}}\ngroups:\n{GROUPS}", "many cases"),
        ("sweep", BOMB, "aliases"),
        ("sweep", "ps: &a [*a]", "aliases"),
        ("sweep", ", ps: 2", "out of place"),
        ("sweep", "{ps: 2},\n", "out of place"),
        ("--cluster", ", x\nnodes:\n- address: a", "out of place"),
        ("--cluster", f"{BOMB}nodes:\n- address: a", "aliases"),
        ("--cluster", "gpu[1-999999999]", "65536 hosts"),
        ("--cluster", "a[1-300]b[1-300]", "65536 hosts"),
        ("--cluster", "a[1-60000]\n" * 1000, "hosts are named"),
        ("report", json.dumps({str(key): 1 for key in range(300_000)}), "keys"),
    ],
    ids=range(13),
)
def test_a_small_file_cannot_multiply_itself(tmp_path, reader, text, cause):
    (tmp_path / "file").write_text(text)
    said = psbench(f"{reader} {tmp_path}/file", prefix=LITTLE, status=2).stderr
    assert re.search(cause or "cases|aliases", said)


def test_a_huge_range_of_hosts_is_refused():
    assert "65536 hosts" in psbench("--hosts gpu[1-999999999]", prefix=LITTLE, status=2).stderr


@pytest.mark.parametrize(
    "reader, text",
    [
        ("--model", "a,0\ntotal,0\n" * 200_000 + "b,1\n"),
        ("--cluster", "a slots" + " " * 2_000_000 + "= 2\n"),
        ("--cluster", json.dumps({"worker": [f"h{n}:1" for n in range(50_000)]}, indent=0)),
    ],
    ids=range(3),
)
def test_a_large_file_within_the_limit_is_read(tmp_path, reader, text):
    (tmp_path / "file").write_text(text)
    assert "planned" in psbench(f"--dry-run {reader} {tmp_path}/file", prefix=LITTLE).stdout


def test_a_dry_run_plans_what_this_machine_could_not_hold():
    case = measure("--data-mb 400000 --dry-run").case
    assert case["status"] == "planned" and any("MB of memory" in note for note in case["notes"])
    assert 8e11 <= case["memory_needed_bytes"] < 8.01e11


def test_only_a_few_buffers_are_enlarged_to_huge_pages():
    def needed(flags):
        return measure(f"--transport shm --dry-run {flags}").case["memory_needed_bytes"]

    assert needed("--size 512k") == needed("--size 2M") > needed("--size 511k") + 3e6
    assert needed("--ps 8 --size 16M") == needed("--ps 8 --size 4M") + (12 << 20)


def bytes_in(file, keys):
    return 1024 * sum(map(int, re.findall(rf"^(?:{keys}):\s+(\d+)", Path(file).read_text(), re.M)))


def private_memory(pids):
    return sum(bytes_in(f"/proc/{pid}/status", "RssAnon|VmPTE") for pid in pids)


def shared_memory():
    return bytes_in("/proc/meminfo", "Shmem")


@pytest.mark.parametrize("transport", ["tcp", "shm", "ucx"])
def test_the_memory_check_and_the_peaks_hold_what_is_used(tmp_path, transport):
    flags = f"--transport {transport} --ps 16 --workers 16 --data-mb 4"
    before = shared_memory()
    used = 0
    with Running(f"{flags} --iters 40 --repetitions 1 --out {tmp_path}/r.json") as run:
        while run.process.poll() is None:
            with contextlib.suppress(OSError):
                used = max(used, private_memory(run.pids()) + shared_memory() - before)
            time.sleep(0.05)
    (case,) = json.loads((tmp_path / "r.json").read_text())["cases"]
    # The estimate for tcp includes the sockets' buffers, which may be the tensors' own pages.
    buffers = 256 * 250_000 * (transport == "tcp")
    assert 0.7 * used <= case["memory_needed_bytes"] <= 1.3 * (used + buffers)
    assert 16 * sum(cost["peak_memory_bytes"] for cost in case["roles"].values()) >= 0.9 * used
