"""A transport that spoils the third chunk of shard 1 is always caught."""

import re

import pytest
from harness import WITH_DOUBLES, assert_verified, measure

SHAPE = (
    "--transport faulty --ps 2 --data-mb 0.04 --chunk 4096 "
    "--set faulty.link=1 --set faulty.offset=8192"
)
WHOLE_CHUNK_FAULTS = ["drop", "repeat", "misplace", "stale", "drop-message", "repeat-message"]
PATHS = [("push", "ps"), ("pull", "worker"), ("both", "ps"), ("both", "worker")]


def spoil(faults, flags):
    settings = " ".join(f"--set faulty.fault={fault}" for fault in faults)
    cases = measure(f"{SHAPE} {settings} {flags}", env=WITH_DOUBLES, status=1).cases
    offsets = []
    for case in cases:
        assert case["status"] == "failed" and not case["verified"], case["name"]
        assert "mb_per_s" not in case
        found = re.search(r"verification failed in shard 1 at offset (\d+)", case["reason"])
        assert found, case["reason"]
        offsets.append(int(found[1]))
    return offsets


def last_round(flags):
    case = measure(f"{SHAPE} {flags} --dry-run", env=WITH_DOUBLES).cases[0]
    return case["warmup_iters"] + case["params"]["iters"] - 1


def test_the_double_passes_when_it_behaves():
    assert_verified(
        measure(
            f"{SHAPE} --strategy push,pull,both --op add,assign --workers 1,2", env=WITH_DOUBLES
        ).cases,
        12,
    )


@pytest.mark.parametrize("strategy, at", PATHS)
@pytest.mark.parametrize("iters", [3, 100])
def test_a_spoilt_chunk_in_the_first_timed_round(strategy, at, iters):
    flags = f"--strategy {strategy} --iters {iters} --set faulty.at={at}"
    first_timed = last_round(flags) - iters + 1
    offsets = spoil(WHOLE_CHUNK_FAULTS, f"{flags} --op add,assign --set faulty.round={first_timed}")
    assert len(offsets) == 12 and all(8192 <= offset <= 12288 for offset in offsets)


@pytest.mark.parametrize("strategy, at", PATHS)
@pytest.mark.parametrize("iters", [3, 100])
def test_one_flipped_bit(strategy, at, iters):
    flags = f"--strategy {strategy} --iters {iters} --set faulty.at={at}"
    overwritten = (strategy, at) == ("both", "worker")
    when = last_round(flags) - (0 if overwritten else iters - 1)
    bits = "--set faulty.bit=3200 --set faulty.bit=3231"
    assert spoil(["flip"], f"{flags} {bits} --set faulty.round={when}") == [8592] * 2


@pytest.mark.parametrize("strategy, at", PATHS)
def test_a_top_bit_flipped_in_every_round_does_not_cancel(strategy, at):
    assert (
        spoil(
            ["flip"],
            f"--strategy {strategy} --op add,assign --iters 100,101 "
            f"--set faulty.at={at} --set faulty.bit=3231",
        )
        == [8592] * 4
    )


@pytest.mark.parametrize("strategy, at", PATHS)
def test_float32_with_several_workers(strategy, at):
    offsets = spoil(
        ["drop", "misplace", "stale"],
        f"--strategy {strategy} --dtype float32 --workers 3 "
        f"--iters 100 --set faulty.at={at} --set faulty.round=70",
    )
    # In `both`, whichever worker reads next finds its own stamp spoilt.
    assert len(offsets) == 3 and set(offsets) <= {8192, 8196, 8200}
