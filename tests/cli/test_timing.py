"""How long a repetition is, and when its clock starts."""

import pytest
from bridged_hosts import BridgedHosts
from harness import assert_fits_schema, psbench

SHORT = "--size 8 --repetitions 1 --out -"


def assert_long_enough(case):
    """Ten operations are enough only if they were seen to take 0.1 s."""
    iters, first = case["params"]["iters"], case["repetitions"][0]
    assert iters > 10 or (iters == 10 and first["seconds"] >= 0.1)
    assert case["timing"] == "auto" and "iters" not in case["name"]
    assert {each["payload_bytes"] for each in case["repetitions"]} == {8 * iters}


@pytest.mark.parametrize(
    "command",
    [
        f"run {SHORT}",
        f"sweep {SHORT} --transport tcp,shm --repetitions 2",
        "sweep --data-mb 8B --repetitions 1 --no-ceilings --out -",
        "tune --size 8 --ps 1 --chunk 1MiB --budget 0 --out -",
    ],
)
def test_every_command_chooses_the_iterations_under_the_same_name(command):
    outcome = psbench(command)
    assert_fits_schema(outcome.document)
    for case in outcome.cases:
        assert_long_enough(case)


def test_slow_operations_are_still_timed_ten_times():
    case = psbench(f"{SHORT} --straggler worker:0=20ms").case
    assert case["params"]["iters"] == 10 and len(case["repetitions"]) == 1


def test_iterations_that_were_given_are_kept_even_at_the_default(tmp_path):
    (tmp_path / "s.yaml").write_text("groups: {a: {iters: 10}, b: {strategy: pull}}")
    given, chosen = psbench(f"sweep {tmp_path}/s.yaml --no-ceilings {SHORT}").cases
    assert (given["params"]["iters"], given["timing"]) == (10, "iters")
    assert_long_enough(chosen)


def test_the_other_lengths_are_recorded():
    assert psbench(f"{SHORT} --min-time 0.01").case["timing"] == "min-time"
    assert psbench("soak --size 8 --duration 0.3 --out -").case["timing"] == "duration"


def test_a_slow_control_connection_is_not_timed(tmp_path):
    """The order to start reaches one host a quarter of a second late, and only that way is slow,
    so no measurement of round trips could make up for it. In the ring, it is three links away."""
    delay = 0.25
    flags = "sweep --strategy push,allreduce --algorithm ring --workers 6 --size 8k --iters 2"
    with BridgedHosts(tmp_path, 6) as hosts:
        hosts.set_login(4, inward=delay)
        outcome = hosts.psbench(f"{flags} --no-ceilings --repetitions 2 --out -")
    assert_fits_schema(outcome.document)
    for case in outcome.cases:
        assert "h4" in {task["host"] for task in case["tasks"]}
        assert case["timing"] == "iters+barrier"
        # The delay would be in every launch, unlike a stall of the machine.
        assert min(each["seconds"] for each in case["repetitions"]) < 0.9 * delay
