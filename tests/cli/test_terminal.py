"""What a person sees."""

import json
import re

import pytest
from harness import ROOT, psbench

COMMANDS = "run sweep reproduce tune soak check report ab compare trend info agent".split()
QUICK = "sweep --no-ceilings --repetitions 1 --iters 2"


def assert_fits(text):
    assert [line for line in text.splitlines() if len(line) > 100] == []
    assert not re.search(r"\de-0\d", text)


def prose(text):
    return " ".join(text.split())


@pytest.mark.parametrize(
    "flags",
    [
        "--transport all --strategy push,allreduce --size 64,1M",
        "--model resnet50 --data-mb 1 --sync --ps 2 --placement single,balanced --fuse off,1MiB",
        "--dry-run --ps 1,2 --workers 1,2 --op add,assign --dtype int32,float32 --chunk 4k,whole "
        "--pin none,compact --wait spin,block --set tcp.congestion=cubic --set tcp.congestion=reno "
        "--set tcp.send=copy --set tcp.send=zerocopy --set tcp.staging=4k..8k",
    ],
)
def test_a_sweep_fits_the_terminal(flags):
    assert_fits(psbench(f"{QUICK} {flags}").stdout)


def test_stored_files_and_comparisons_fit_too():
    for file in (ROOT / "tests/released/0.2.0/results").glob("*.json"):
        assert_fits(psbench(f"report {file}").stdout)
    file = ROOT / "results/measured/reproduce.json"
    for command in f"report {file} {file}", f"report {file} --format original":
        assert_fits(psbench(command).stdout)
    assert_fits(psbench(f"compare {file} {file}").stdout)
    assert_fits(psbench("--size 1k --iters 2 --repetitions 1").stdout)


def test_what_is_shared_is_said_once_and_the_winner_last(tmp_path):
    file = tmp_path / "r.json"
    text = psbench(f"{QUICK} --transport all --strategy push,pull --size 1M --out {file}").stdout
    assert text.startswith("ps=1, workers=1, 1 MiB, iters=2; ") and text.count("workers=1") == 1
    assert re.search(r"^strategy +transport +MB/s +(\S+ +)?bit rate", text, re.M)
    unusable = re.findall(r"^(\S+): cannot run here", psbench("info").stdout, re.M)
    for transport in unusable:
        assert len([line for line in text.splitlines() if transport in line]) == 1
    ending = prose(text.split("\n\n")[-1])
    assert re.findall(r"(push|pull): [^:]*? ran at \d+\.\d\dx \w+", ending) == ["push", "pull"]
    assert ending.count("too few launches to rank") == 2
    # So short a run may show no limit at all.
    document = json.loads(file.read_text())
    for case in document["cases"]:
        case["limit"] = {"cause": "copy", "sentence": "Limited by copying."}
    file.write_text(json.dumps(document))
    assert prose(psbench(f"report {file}").stdout.split("\n\n")[-1]).count("limited by") == 2


def test_a_size_sweep_is_a_curve_with_its_half_peak(tmp_path):
    file = tmp_path / "curve.json"
    psbench(f"{QUICK} --transport shm --size 8..128 --out {file}")
    document = json.loads(file.read_text())
    for case, rate in zip(document["cases"], [10, 49, 50, 100, 90]):
        case["repetitions"][0].update(mb_per_s=rate, disturbance={})
        case["warnings"] = []
    file.write_text(json.dumps(document))
    text = psbench(f"report {file}").stdout
    assert re.search(r"size +MB/s +bit rate +latency +p99 +msg/s", text)
    assert re.findall(r"^ *(\d+) B ", text.split("\n\n")[1], re.M) == ["8", "16", "32", "64", "128"]
    assert "peak is 100 MB/s, at 64 B. Half of the peak is first reached at 32 B" in text
    page = psbench(f"report {file} --format html").stdout
    assert all(f">{title}</h2>" in page for title in ("Latency by size", "Messages by size"))


@pytest.mark.parametrize("command", COMMANDS)
def test_help_fits_and_its_examples_use_real_flags(command, tmp_path):
    text = psbench(f"{command} --help").stdout
    assert_fits(text)
    examples = re.findall(r"^  psbench (.*)", text, re.M)
    assert examples or command in ("info", "agent")
    for example in examples:
        assert set(re.findall(r"--[a-z-]+", example)) <= set(re.findall(r"^  (--\S+)", text, re.M))
        if "--dry-run" in text:
            psbench(f"{example} --dry-run", cwd=tmp_path)


def test_help_begins_with_the_common_flags():
    text = psbench("sweep --help").stdout
    assert re.findall(r"^  (--\S+)", text, re.M)[:3] == ["--transport", "--strategy", "--size"]
    assert {"Common", "Sampling", "Hosts", "Examples"} <= set(re.findall(r"^(\w+):$", text, re.M))
