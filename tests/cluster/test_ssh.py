import contextlib
import json
import os
import re
import shlex
import signal
import subprocess
import time
from pathlib import Path

import pytest
from checks import SWEEP, assert_swept_on_four_hosts, busy_run
from harness import BUILD, ENDLESS, PSBENCH, WITH_DOUBLES, Running
from harness import assert_fits_schema, assert_verified, psbench, undisturbed, wait_for
from lab import command_line

SMALL = "--data-mb 1 --iters 2 --repetitions 1 --out -"


def test_a_sweep_verifies(lab):
    outcome = lab.psbench(f"{SWEEP} {lab.on(4)}")
    assert_swept_on_four_hosts(outcome, "ssh")
    assert_fits_schema(outcome.document)
    assert "share a machine" in outcome.cases[0]["notes"][0]


def test_allreduce_has_a_rank_on_each_host(lab):
    ring = f"sweep --strategy allreduce --no-ceilings {lab.on(3)} {SMALL}"
    cases = lab.psbench(f"{ring} --transport tcp,ucx --set ucx.tls=tcp").cases
    cases += lab.psbench(f"{ring} --workers 6 --starting-port 7100").cases
    cases += lab.psbench(f"{ring} --tunnel").cases
    assert_verified(cases, 4)
    hosts = ["".join(task["host"] for task in case["tasks"]) for case in cases]
    assert hosts == ["h1h2h3", "h1h2h3", "h1h1h2h2h3h3", "h1h2h3"]
    assert [task["port"] for task in cases[2]["tasks"]] == list(range(7100, 7106))


def test_a_rank_need_not_listen(lab):
    """In a small all-reduce, each pair has one link, so the first rank only connects."""
    flags = f"{lab.on(3)} --strategy allreduce --size 8 --repetitions 1 --out -"
    assert lab.psbench(f"{flags} --tunnel").case["verified"]
    tasks = lab.psbench(f"{flags} --starting-port 7100").case["tasks"]
    assert [task.get("port") for task in tasks] == [None, 7101, 7102]


def test_a_tunnel_tells_a_listening_worker_from_a_server(lab):
    flags = "--strategy hybrid --model lm1b --data-mb 2 --workers 2 --repetitions 1 --out -"
    assert lab.psbench(f"{lab.on(3)} {flags} --tunnel --timeout 10").case["verified"]


def test_a_tunnel_never_takes_the_port_of_a_task(lab):
    """With so few ports, a choice that ignores the tasks' listeners soon falls on one."""
    # Sockets in TIME_WAIT would use up the range after a run or two.
    settings = {"ip_local_port_range": "20000 20011", "tcp_max_tw_buckets": "0"}
    with contextlib.ExitStack() as changes:
        for n in 1, 2, 3:
            changes.enter_context(lab.ipv4_sysctls(n, **settings))
        for _ in range(4):
            flags = f"--strategy allreduce {lab.on(3)} {SMALL} --tunnel --timeout 10"
            assert lab.psbench(flags).case["verified"]


@pytest.mark.unsanitized
@pytest.mark.quiet
def test_a_slow_host_is_named_with_its_rate(lab, tmp_path):
    flags = f"{lab.on(4)} --ps 2 --workers 2 --data-mb 16 --iters 3 --repetitions 1 --out -"
    with lab.shaped(2, "200mbit"):
        outcome = undisturbed(lambda: lab.psbench(flags))
    (tmp_path / "r.json").write_text(outcome.stdout)
    case = outcome.case
    (slow,) = case["slow"]
    assert slow["hosts"] == ["h2"] and slow["mb_per_s"] == pytest.approx(25, rel=0.1)
    assert slow["usual_mb_per_s"] == pytest.approx(2 * min(r[0] for r in case["link_mb_per_s"]))
    for form in "table", "markdown", "html":
        report = psbench(f"report {tmp_path}/r.json --format {form}").stdout
        assert "Host h2 is slow" in report and "worker:1 h4" in report


@pytest.mark.parametrize("interface", ["eth1", "10.78.0.0/16"])
def test_data_keeps_to_the_chosen_interface(lab, interface):
    before = [lab.bytes_into(1, net) for net in (0, 1)]
    outcome = lab.psbench(f"{SWEEP} {lab.on(2)} --interface {interface}")
    assert_verified(outcome.cases, 4)
    control, data = (lab.bytes_into(1, net) - before[net] for net in (0, 1))
    assert data > sum(c["repetitions"][0]["payload_bytes"] for c in outcome.cases) > 20 * control


def test_an_interface_that_a_host_lacks_is_named(lab):
    said = lab.psbench(f"{lab.on(2)} --interface ib0", status=2).stderr
    assert "ib0 matches nothing that is up on h1" in said and "eth1 (10.78.0.1/24)" in said


def test_a_files_roles_and_ports_are_used(lab, tmp_path):
    (tmp_path / "nabu").write_text("worker,h1,1,\nps,h3,7001,\nps,h3,7005,\nworker,h2,1,0\n")
    flags = f"--cluster {tmp_path}/nabu --ssh-command '{lab.ssh}' {ENDLESS}"
    with Running(flags, prefix=lab.front.prefix()):
        wait_for(lambda: all(f"10.77.0.3:{p}" in lab.hosts[2].run("ss -Htn") for p in (7001, 7005)))
        assert [len(host.tasks()) for host in lab.hosts[:4]] == [1, 1, 2, 0]


def test_shared_memory_between_hosts_is_refused(lab):
    said = lab.psbench(f"{lab.on(2)} --transport shm", status=4).stderr
    assert "shm cannot run between hosts" in said
    said = lab.psbench(f"{lab.on(2)} --transport ucx --set ucx.mode=mapped", status=4).stderr
    assert "ucx cannot run on h1" in said and "shares memory" in said
    assert lab.psbench(f"{lab.on(1)} --transport shm {SMALL}").case["verified"]


def test_a_failed_case_leaves_the_agents_fit_for_the_next(lab):
    flags = f"sweep {lab.on(2)} --transport tcp --starting-port 22 --set tcp.send=copy {SMALL}"
    cases = lab.psbench(f"{flags} --iters 1,2 --no-ceilings", status=1).cases
    assert [c["reason"][:28] for c in cases] == ["on h1, ps:0: cannot listen o"] * 2


def test_a_soak_restarts_a_server_on_its_host(lab):
    flags = f"soak {lab.on(3)} --ps 2 --data-mb 2 --duration 1.5 --kill ps:1@0.3 --out -"
    case = lab.psbench(flags).case
    assert case["verified"] and case["soak"]["outages"][0]["restarted"] == ["ps:1"]


def test_a_tunnel_joins_hosts_that_cannot_reach_each_other(lab):
    isolate = "for n in 1 2 3; do bridge link set dev h${n}n0 isolated %s; done"
    with lab.changed(isolate % "on", isolate % "off"):
        direct = lab.psbench(f"{lab.on(2)} {SMALL} --timeout 2", status=1).case
        flags = f"sweep {lab.on(3)} --tunnel --transport all --ps 1,2 --workers 2 {SMALL}"
        cases = lab.psbench(f"{flags} --strategy both --repetitions 2 --no-ceilings").cases
    assert "h1" in direct["reason"]
    assert_verified(cases[:2], 2)
    assert all(case["tunnelled"] for case in cases[:2])
    assert all("--tunnel" in case["reason"] for case in cases[2:])


def programs_of_tasks(host):
    """Returns None if one has just ended, as the task that probes the transports soon does."""
    with contextlib.suppress(OSError):
        return [Path(f"/proc/{task}/exe").readlink() for task in host.tasks()]


def test_the_program_and_its_modules_are_copied_and_removed(lab, tmp_path):
    scratch = tmp_path / "a b'; $(x) \"c"
    scratch.mkdir()
    nodes = [{"address": name, "ssh_config": "all"} for name in ("h1", "h2")]
    ssh = {"all": {"username": "root", "port": 22, "shared_envs": {"TMPDIR": str(scratch)}}}
    (tmp_path / "spec.yml").write_text(json.dumps({"nodes": nodes, "ssh": ssh}))
    flags = f"--cluster {tmp_path}/spec.yml --ssh-command '{lab.ssh}' --copy"
    with Running(f"{flags} {ENDLESS}", prefix=lab.front.prefix(), env=WITH_DOUBLES) as run:
        wait_for(
            lambda: lab.bytes_into(1, 0) and len(list(scratch.glob("*/modules/*faulty*"))) == 2
        )
        (program,) = wait_for(lambda: programs_of_tasks(lab.hosts[0]))
        assert scratch in program.parents
        run.process.kill()
    wait_for(lambda: not list(scratch.iterdir()))
    assert lab.psbench(f"{flags} --transport ucx --set ucx.tls=tcp {SMALL}").case["verified"]


@pytest.mark.parametrize("name", ["a b", "it's", 'x"y', "a;touch owned", "$(touch owned)`id`\\!"])
def test_a_path_is_only_data(lab, tmp_path, name):
    (tmp_path / name).symlink_to(PSBENCH)
    path = shlex.quote(str(tmp_path / name))
    assert lab.psbench(f"{lab.on(1)} --remote-program {path} {SMALL}").case["verified"]
    assert not list(Path.home().glob("owned")) and not list(lab.folder.glob("owned"))


def test_a_path_with_a_leading_dash_is_no_option(lab):
    said = lab.psbench(f"{lab.on(1)} --remote-program=-c", status=1).stderr
    assert "./-c: not found" in said


@pytest.mark.parametrize(
    "flags, words",
    [
        ("--hosts h1,h99", ["h99"]),
        ("--hosts h1,unknown.invalid", ["unknown.invalid", "resolve"]),
        ("--hosts h2 --ssh-command 'ssh -F none -i stranger -oUserKnownHostsFile=known'",
         ["h2", "Permission denied"]),
        ("--hosts h2 --ssh-command 'ssh -F none -i id -oUserKnownHostsFile=none'",
         ["h2", "Host key verification failed"]),
        ("--hosts h2 --remote-program /no/psbench", ["h2", "/no/psbench: not found", "--copy"]),
    ],
)  # fmt: skip
@pytest.mark.quiet
def test_a_host_that_cannot_start_is_named_within_the_timeout(lab, flags, words):
    start = time.monotonic()
    outcome = lab.psbench(f"--ssh-command '{lab.ssh}' {flags} --timeout 3 --out -", status=1)
    assert time.monotonic() - start < 3.5
    assert all(word in outcome.stderr and word in outcome.document["error"] for word in words)


def test_another_version_is_refused(lab, tmp_path):
    other = tmp_path / "other"
    other.write_text(
        f"""#!/bin/sh\ncat | "{PSBENCH}" "$@" | sed -u 's/"psbench":"[^"]*"/"psbench":"9.9.9"/'"""
    )
    other.chmod(0o755)
    said = lab.psbench(f"{lab.on(2)} --remote-program {other}", status=1).stderr
    assert "has psbench 9.9.9" in said and "one version on every host" in said


@pytest.mark.parametrize("net, flags", [(0, ""), (1, "--interface eth1")])
@pytest.mark.quiet
def test_a_cut_link_is_named_within_the_timeout(lab, net, flags):
    with busy_run(lab, f"{lab.on(4)} {flags}") as run, lab.cut(2, net):
        cut = time.monotonic()
        outcome = run.finish()
        assert time.monotonic() - cut < 4
        assert outcome.status == 1 and " on h2 " in outcome.case["reason"]
        wait_for(lambda: not lab.leftovers(), 6)


@pytest.mark.parametrize("blow", [signal.SIGINT, signal.SIGKILL])
def test_nothing_outlives_the_coordinator(lab, blow):
    with busy_run(lab, lab.on(4)) as run:
        (os.killpg if blow == signal.SIGINT else os.kill)(run.process.pid, blow)
        assert run.finish().status == (130 if blow == signal.SIGINT else -blow)
        wait_for(lambda: not lab.leftovers(), 3)


def test_a_sweep_that_loses_a_host_stops_and_resumes(lab, live_file):
    out = live_file
    flags = f"sweep {lab.on(2)} --ps 1,2,3 --data-mb 8 --repetitions 8 --no-ceilings --timeout 2"

    def cases():
        return json.loads(out.read_text())["cases"]

    # On a slow link, so that seconds of the sweep are left when it is cut.
    with lab.shaped(1, "2gbit"), Running(f"{flags} --out {out}", prefix=lab.front.prefix()) as run:
        wait_for(lambda: out.exists() and any(case["repetitions"] for case in cases()))
        with lab.cut(2):
            outcome = run.finish()
    assert outcome.status == 1 and "cannot start psbench on h2" in outcome.stderr
    lab.front.run("ip neigh flush all")
    lab.psbench(f"{flags} --out {out} --resume", status=1)
    assert sorted(case["status"] for case in cases()) == ["failed", "ok", "ok"]


def usage_at(lab, count):
    """The threads and descriptors of all psbench processes, with count x count links."""
    flags = f"{lab.on(count)} --ps {count} --workers {count} {ENDLESS}"
    with Running(flags, prefix=lab.front.prefix()):
        everywhere = [lab.front, *lab.hosts[:count]]
        wait_for(
            lambda: sum(h.run("ss -Htn state established").count("\n") for h in everywhere)
            == 2 * count * count + 2 * count,
            60,
        )
        pids = [p for h in everywhere for p in h.pids() if command_line(p).startswith(str(BUILD))]
        return [sum(len(os.listdir(f"/proc/{p}/{kind}")) for p in pids) for kind in ("task", "fd")]


@pytest.mark.unsanitized
@pytest.mark.quiet
def test_sixteen_by_sixteen_verify_and_cost_no_more_than_their_links(lab):
    case = lab.psbench(f"{lab.on(16)} --ps 16 --workers 16 --strategy both {SMALL}").case
    assert case["verified"] and len({task["host"] for task in case["tasks"]}) == 16
    servers, workers = ({t["host"] for t in case["tasks"] if t["role"] == r} for r in case["roles"])
    assert not servers & workers
    small = usage_at(lab, 4)
    wait_for(lambda: not lab.leftovers())
    for before, after in zip(small, usage_at(lab, 16)):
        assert before < after <= 16 * before


def test_a_low_descriptor_limit_is_explained(lab):
    said = lab.psbench(lab.on(16), launcher=["prlimit", "--nofile=48"], status=2).stderr
    assert "needs 64 file descriptors" in said and "ulimit -Hn" in said
    limited = lab.folder / "limited"
    limited.write_text(f'#!/bin/sh\nexec prlimit --nofile=40 "{PSBENCH}" "$@"\n')
    limited.chmod(0o755)
    said = lab.psbench(f"{lab.on(2)} --remote-program {limited} --workers 8", status=2).stderr
    assert "h1 allows 40" in said


def test_a_copy_brings_the_libraries_that_a_host_lacks(lab):
    listing = subprocess.check_output(["ldd", PSBENCH], text=True)
    own = re.findall(r"=> (\S*lib(?:hwloc|fmt|icu|hwy|yaml|boost|stdc)\S*)", listing)
    hide = "; ".join(f"mount --bind /dev/null {file}" for file in own)
    with lab.on_host(2, hide, "umount " + " ".join(own)):
        assert "use --copy" in lab.psbench(f"{lab.on(2)} {SMALL}", status=1).stderr
        assert lab.psbench(f"{lab.on(2)} {SMALL} --copy").case["verified"]


@pytest.mark.parametrize("verb", ["closed", "reset"])
def test_a_dropped_handshake_is_tried_again_in_newer_words(lab, tmp_path, verb):
    (tmp_path / "ssh").write_text(
        f"mkdir {tmp_path}/once 2>/dev/null && "
        f"echo Connection {verb} by h1 port 22 >&2 && exit 255\n"
        f'exec {lab.ssh} "$@"'
    )
    assert lab.psbench(f"--hosts h1,h2 --ssh-command 'sh {tmp_path}/ssh' {SMALL}").case["verified"]
