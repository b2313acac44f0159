"""`psbench serve` and --connect, on loopback."""

import contextlib
import json
import os
import re
import signal
import socket
import threading
from pathlib import Path

import pytest
from harness import Running, assert_fits_schema, assert_verified, psbench, wait_for
from serving import Server

SHORT = "--size 64k --iters 3 --repetitions 1"


@pytest.fixture
def server():
    with Server() as started:
        yield started


def call(server):
    return socket.create_connection(("127.0.0.1", server.port), timeout=30)


@contextlib.contextmanager
def relay(server, edit=lambda line: line):
    """Passes one connection on to the server, and lets `edit` change each line of the client's."""

    def pump(source, sink, change):
        with contextlib.suppress(OSError):
            for line in source.makefile("rb"):
                sink.sendall(change(line))
            sink.shutdown(socket.SHUT_WR)

    def serve():
        with listener.accept()[0] as client, call(server) as onward:
            back = threading.Thread(target=pump, args=(onward, client, lambda line: line))
            back.start()
            pump(client, onward, edit)
            back.join()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=serve, daemon=True)
        thread.start()
        yield f"127.0.0.1:{listener.getsockname()[1]}"
        thread.join()


def test_the_printed_command_runs_a_timed_test_and_shows_the_secret_nowhere(server, tmp_path):
    with server.start_client(f"--duration 0.6 --interval 0.2 --out {tmp_path}/r.json") as client:
        server.pid_of("ps:0")
        arguments = str([server.command_lines(), client.command_lines()])
        agent = Path(f"/proc/{server.pid_of('guest-agent')}/environ").read_text()
        outcome = client.finish()
    assert outcome.status == 0, outcome.stderr
    saved = (tmp_path / "r.json").read_text()
    assert server.secret not in arguments + agent + saved + outcome.stdout + outcome.stderr
    assert_fits_schema(json.loads(saved))
    assert re.search(r"^ +0\.00-\d\.\d\d s .*bit/s .*retransmission.* RTT ", outcome.stdout, re.M)
    assert "tcp/push/ps=1/workers=1/auto: " in outcome.stdout


def test_a_run_lasts_ten_seconds_unless_something_else_sets_its_length(server):
    def method(flags):
        return server.client(f"{flags} --dry-run --out -").document["context"]["sweep"]

    assert (method("")["duration"], method("")["repetitions"]) == ("10", "1")
    for flags in "--iters 5", "--min-time 1", "sweep":
        assert "duration" not in method(flags)


def test_sweeps_tuning_and_soaks_share_one_server(server):
    sweep = f"sweep --transport tcp,ucx,libfabric --strategy pull,allreduce {SHORT} --no-ceilings"
    assert_verified(server.client(f"{sweep} --out -").cases, 6)
    tuned = server.client("tune --size 64k --iters 3 --ps 1 --chunk 16k --budget 0")
    assert f"--connect={server.address}" in tuned.stdout
    assert server.client("soak --size 64k --duration 0.2 --out -").case["verified"]


def test_the_users_own_secret_is_used_and_not_printed():
    secret = "correct horse battery staple"
    with Server(env={"PSBENCH_TOKEN": secret}) as server:
        assert secret not in server.greeting and "set the same PSBENCH_TOKEN" in server.greeting
        server.client(SHORT, env={"PSBENCH_TOKEN": secret + "\n"})


def test_strangers_start_nothing_and_keep_nobody_out(server):
    idle = server.descriptors()
    refused = server.client(SHORT, env={"PSBENCH_TOKEN": "0" * 32}, status=1)
    assert "has another secret" in refused.stderr
    hello = b'{"type":"hello","version":5}\n'
    with contextlib.ExitStack() as connections:
        for garbage in b"\n", b"[]\n", b'{"proof":""}\n' + hello, hello, os.urandom(100_000):
            with contextlib.suppress(ConnectionError):
                connections.enter_context(call(server)).sendall(garbage)
        for _ in range(600):
            connections.enter_context(call(server))
        assert server.pids() == [server.process.pid]
        server.client(SHORT)
    wait_for(lambda: server.descriptors() == idle)
    server.process.terminate()
    outcome = server.finish()
    assert outcome.status == 0 and outcome.stderr.count(" serving ") == 1


def test_a_recorded_handshake_admits_nobody(server):
    heard = []
    with relay(server, lambda line: heard.append(line) or line) as address:
        psbench(f"{SHORT} --connect {address}", env=server.token)
    assert server.secret.encode() not in b"".join(heard)
    with call(server) as replay:
        replay.sendall(b"".join(heard[:2]))
        with contextlib.suppress(ConnectionError):
            assert b"welcome" not in replay.makefile("rb").read()
    assert server.pids() == [server.process.pid]


@pytest.mark.parametrize(
    "old, new",
    [
        (b'"transport":"tcp"', b'"transport":"/tmp/module"'),
        (b'"options":{}', b'"options":{"tcp.congestion":"../../etc"}'),
        (b'"interfaces":["lo"]', b'"interfaces":["../../../etc"]'),
        (b'"path":"/proc/', b'"path":"/etc/../proc/'),
    ],
)
def test_a_client_names_no_path_on_the_server(server, old, new):
    with relay(server, lambda line: line.replace(old, new)) as address:
        outcome = psbench(f"{SHORT} --connect {address}", env=server.token, status=1)
    assert "takes no path from a client" in outcome.stderr


def test_a_client_sets_no_variable_on_the_server(server):
    variables = {"UCX_TLS": "tcp", "LD_LIBRARY_PATH": "/nowhere", "PSBENCH_MODULE_PATH": "/nowhere"}
    flags = f"--transport ucx --size 64k --duration 60 --connect {server.address}"
    with Running(flags, env={**server.token, **variables}):
        environment = Path(f"/proc/{server.pid_of('guest-agent')}/environ").read_text()
        ours = wait_for(lambda: [pid for pid in server.pids() if pid != server.process.pid][1:])
        with contextlib.suppress(OSError):
            environment += Path(f"/proc/{ours[0]}/environ").read_text()
    assert "UCX_TLS" not in environment and "/nowhere" not in environment


def test_another_version_is_refused_by_both_sides(server):
    with relay(server, lambda line: line.replace(b"(protocol ", b"(protocol 9")) as address:
        outcome = psbench(f"{SHORT} --connect {address}", env=server.token, status=1)
    assert "use one version on both hosts" in outcome.stderr


@pytest.mark.parametrize(
    "first_line, cause",
    [
        (b'{"psbench":"9.0.0 (protocol 77)"}\n', "is psbench 9.0.0 (protocol 77), and this is"),
        (b"SSH-2.0-OpenSSH_9.2\r\n", "does not answer as `psbench serve` does"),
        (b"", "it said nothing for 1 s"),
    ],
)
def test_a_client_says_what_it_has_met_instead(first_line, cause):
    accepted = []

    def greet():
        accepted.append(listener.accept()[0])
        accepted[0].sendall(first_line)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=greet, daemon=True).start()
        flags = f"--start-timeout 1 --connect 127.0.0.1:{listener.getsockname()[1]}"
        assert cause in psbench(flags, env={"PSBENCH_TOKEN": "0" * 32}, status=1).stderr
    accepted[0].close()


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGINT, signal.SIGSTOP])
def test_a_second_client_waits_its_turn_and_a_dead_one_leaves_nothing(server, blow):
    idle = server.descriptors()
    with server.start_client("--size 64k --duration 60 --timeout 3") as first:
        server.pid_of("ps:0")
        assert "is busy with a run from 127.0.0.1" in server.client(SHORT, status=1).stderr
        first.process.send_signal(blow)
        server.wait_until_idle()
    wait_for(lambda: server.descriptors() == idle)
    server.client(SHORT)


def test_a_server_that_ends_takes_its_tasks_along(server):
    with server.start_client("--size 64k --duration 60") as client:
        server.pid_of("ps:0")
        server.process.kill()
        assert client.finish().status == 1
    wait_for(lambda: not server.pids())


@pytest.mark.parametrize(
    "flags, secret, cause",
    [
        ("--connect 127.0.0.1:1", "", "set PSBENCH_TOKEN as `psbench serve` printed it"),
        ("--connect 127.0.0.1:1", "short", "needs 16 characters"),
        ("serve --listen 127.0.0.1:0", "short", "needs 16 characters"),
        ("--connect :7340", "0" * 32, "use the HOST:PORT"),
        ("--connect me@127.0.0.1", "0" * 32, "drop the user's name"),
        ("--connect 127.0.0.1:1 --hosts a,b", "0" * 32, "both say where to run"),
        ("serve --listen 7340", "", "a port needs a colon"),
        ("serve --listen 127.0.0.1:7340 --starting-port 7340", "", "data needs other ports"),
        ("serve -p 7340", "", "use --listen HOST:PORT"),
        ("-c 127.0.0.1", "", "use --connect HOST:PORT"),
    ],
)
def test_each_mistake_has_its_message(flags, secret, cause):
    assert cause in psbench(flags, env={"PSBENCH_TOKEN": secret}, status=2).stderr


def test_a_port_that_is_taken_or_closed_is_named(server):
    assert "another --listen" in psbench(f"serve --listen {server.address}", status=2).stderr
    server.process.terminate()
    server.finish()
    assert f"open TCP port {server.port}" in server.client(SHORT, status=1).stderr
