import os
import re
import signal
import socket

import pytest
from harness import (
    ENDLESS,
    WITH_DOUBLES,
    Running,
    assert_killing_fails_the_case,
    measure,
    strict_json,
    wait_for,
)


@pytest.mark.parametrize("transport", ["tcp", "shm"])
@pytest.mark.parametrize("victim", ["ps:1", "worker:0", "agent"])
@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP])
def test_a_killed_or_frozen_process_is_named_within_the_timeout(transport, victim, blow):
    assert_killing_fails_the_case(f"--transport {transport}", victim, blow)


def test_a_task_that_aborts_is_blamed_only_if_no_peer_was_killed():
    assert_killing_fails_the_case("", "ps:1", signal.SIGABRT)
    with Running(f"--transport shm {ENDLESS} --out -") as run:
        run.wait_until_busy()
        server, worker = run.pid_of("ps:0"), run.pid_of("worker:0")
        os.kill(server, signal.SIGABRT)
        wait_for(lambda: server not in run.pids())
        os.kill(worker, signal.SIGKILL)
        assert run.finish().case["reason"].startswith("worker:0 was killed")


def test_a_stalled_transport_fails_its_case_and_the_next_one_runs():
    stalled, sound = measure(
        "--transport faulty --set faulty.fault=hang --set faulty.fault=none "
        "--data-mb 0.1 --timeout 2",
        env=WITH_DOUBLES,
        status=1,
    ).cases
    assert "no task made progress" in stalled["reason"]
    assert sound["verified"]


@pytest.mark.parametrize("blow, whole_group", [(signal.SIGINT, True), (signal.SIGTERM, False)])
def test_an_interrupt_leaves_valid_json_and_no_process(blow, whole_group):
    with Running(f"--ps 2 {ENDLESS} --out -") as run:
        run.wait_until_busy()
        (os.killpg if whole_group else os.kill)(run.process.pid, blow)
        outcome = run.finish()
        assert outcome.status == 130 and not outcome.case["verified"]
        assert run.pids() == []


def test_killing_the_coordinator_leaves_nothing_but_a_valid_file(tmp_path):
    shared_before = os.listdir("/dev/shm")
    with Running(f"--transport shm --ps 2 {ENDLESS} --out {tmp_path}/r.json") as run:
        run.wait_until_busy()
        os.kill(run.pid_of("ps:1"), signal.SIGSTOP)
        run.process.kill()
        wait_for(lambda: not run.pids(), 2)
    # Tests that run beside this one have files there too, but only a leaked one stays.
    new = set(os.listdir("/dev/shm")) - set(shared_before)
    wait_for(lambda: not new & set(os.listdir("/dev/shm")))
    assert os.listdir(tmp_path) == ["r.json"]
    assert not strict_json((tmp_path / "r.json").read_text())["cases"][0]["verified"]


def test_only_loopback_is_listened_on_and_strangers_are_dropped():
    with Running(f"--ps 2 {ENDLESS} --out -") as run:
        run.wait_until_busy()
        pids = run.pids()
        listening = run.listening()
        assert [host for host, _ in listening] == ["127.0.0.1"] * 2
        assert not re.search("[0-9a-f]{16}", str(run.command_lines()))

        for _, port in listening:
            with socket.create_connection(("127.0.0.1", int(port)), timeout=10) as stranger:
                stranger.sendall(b"0" * 32 + bytes(8))
                assert stranger.recv(1) == b""
        run.wait_until_busy()
        assert run.pids() == pids
