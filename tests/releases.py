"""Real outputs of every kind, and the parts of them that a release promises.

record_release.py stores these for a release, and cli/test_promises.py compares them with today's.
"""

import csv
import io
import json
import os
import re
import shlex
import signal
import socket
from functools import cache

from bridged_hosts import BridgedHosts
from harness import ANY_SPEED, ENDLESS, PSBENCH, ROOT, Running, measure, psbench, strict_json

RELEASED = ROOT / "tests/released"
INPUTS = RELEASED / "0.4.0/inputs"
UNDER_LOAD = "--size 64 --rate 4000 --duration 0.5 --background '--size 64k --workers 2'"
JOB = "--replay schedule.txt --step-time 1s --iters 2 --repetitions 3"
TINY = "--data-mb 0.1 --iters 2"
SHORT_CHECK = "check --transport tcp --min-time 0.03 --size 64k --timeout 30"
PROSE = {"sentence", "ceiling", "detail", "extra", "range"}
# The keys within these depend on the machine, or on what the diagnosis found.
FREE_KEYS = re.compile(r"\.(counters|nics|tasks\[\]\.libraries|disturbance|limit\.evidence)$")


def promised(release, name):
    return json.loads((RELEASED / release / name).read_text())


def releases():
    folders = [folder.name for folder in RELEASED.iterdir() if folder.is_dir()]
    return sorted(folders, key=lambda name: [int(number) for number in name.split(".")])


def filled(text):
    cpu = min(os.sched_getaffinity(0))
    return text.replace("{cpu}", str(cpu)).replace("{psbench}", shlex.quote(shlex.quote(PSBENCH)))


def planned(arguments):
    return psbench(f"{filled(arguments)} --dry-run --out -", cwd=RELEASED).cases


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text)))


def exported(file, form):
    text = psbench(["report", file, "--format", form]).stdout
    return rows_of(text) if form == "csv" else strict_json(text)


def metrics_of(file):
    """Gives the labels of each Prometheus metric, as the keys of an object."""
    text = psbench(["report", file, "--format", "prometheus"]).stdout
    series = re.findall(r"^(\w+)(\S*)", text, re.M)
    return {name: dict.fromkeys(re.findall(r'(\w+)="', labels), "") for name, labels in series}


def run_on_a_taken_port(command="run", **options):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        flags = f"{command} {TINY} --starting-port {taken.getsockname()[1]} --out -"
        return psbench(flags, status=1, **options).document


def run_until_interrupted():
    with Running(f"{ENDLESS} --out -") as run:
        run.pid_of("worker:0")
        run.process.send_signal(signal.SIGINT)
        outcome = run.finish()
    assert outcome.status == 130
    return outcome.document


def run_with_an_agent():
    with socket.create_server(("127.0.0.1", 0)) as free:
        meet = f"--meet 127.0.0.1:{free.getsockname()[1]} --start-timeout 30"
    token = {"PSBENCH_TOKEN": os.urandom(16).hex()}
    with Running(f"{TINY} --repetitions 1 --agents 1 {meet} --out -", token) as run:
        psbench(f"agent {meet}", env=token)
        outcome = run.finish()
    assert outcome.status == 0, outcome.stderr
    return outcome.document


def compare_with_a_slower_copy(folder):
    slower = promised("0.2.0", "results/sweep.json")
    for case in slower["cases"]:
        for repetition in case["repetitions"]:
            repetition["mb_per_s"] /= 1000
    (folder / "slower.json").write_text(json.dumps(slower))
    files = [RELEASED / "0.2.0/results/sweep.json", folder / "slower.json"]
    return psbench(["compare", *files, "--out", "-"], status=3).document


def fresh_outputs(folder):
    """Gives a function that makes one kind of output. Between them, the kinds end with every exit
    status."""
    sweep, lines, check = (
        folder / "history/sweep.json",
        folder / "soak.jsonl",
        folder / "check.json",
    )
    sweep.parent.mkdir()

    def stored_sweep():
        # What is in force depends on how tcp sends.
        transports = "--transport tcp,shm,ucx --set tcp.send=splice"
        psbench(f"sweep {transports} {TINY} --repetitions 2 --label x --out '{sweep}'")
        return strict_json(sweep.read_text())

    def stored_check():
        with BridgedHosts(folder, 3) as hosts:
            hosts.psbench(f"{SHORT_CHECK} --min-rate 9000Gbit --out {check.name}", status=3)
        return strict_json(check.read_text())

    soak = "soak --data-mb 0.1 --ps 2 --duration 0.8 --interval 0.1 --kill ps:0@0.3"
    sides = filled("--baseline {psbench} --candidate {psbench}")
    unavailable = "--transport verbs --set verbs.device=none --out -"
    collective = f"{TINY} --strategy allreduce --workers 3"
    makers = {
        "run": lambda: psbench(f"{TINY} --repetitions 2 --out -").document,
        "sweep": stored_sweep,
        "model": lambda: measure("--model resnet50 --data-mb 1 --iters 1 --ps 2 --sync").document,
        "collective": lambda: measure(collective).document,
        "blocks": lambda: measure(f"{TINY} --block 4000 --touch 50").document,
        "load": lambda: psbench(f"{UNDER_LOAD} --out -").document,
        "job": lambda: psbench(f"{JOB} --out -", cwd=INPUTS).document,
        "imported": lambda: psbench("import iperf3.log --out -", cwd=INPUTS).document,
        "agent": run_with_an_agent,
        "soak": lambda: psbench(f"{soak} --jsonl '{lines}' --out -").document,
        "jsonl": lambda: output("soak") and list(map(strict_json, lines.read_text().splitlines())),
        "check": stored_check,
        "check csv": lambda: output("check") and exported(check, "csv"),
        "planned": lambda: psbench("--dry-run --out -").document,
        "failed": run_on_a_taken_port,
        "refused": lambda: psbench("--ps many --out -", status=2).document,
        "skipped": lambda: psbench(unavailable, status=4).document,
        "interrupted": run_until_interrupted,
        "info": lambda: psbench("info --json").document,
        "compare": lambda: compare_with_a_slower_copy(folder),
        "ab": lambda: psbench(f"ab {sides} {TINY} --repetitions 2 {ANY_SPEED} --out -").document,
        "trend": lambda: output("sweep")
        and psbench(["trend", sweep.parent, "--out", "-"]).document,
        "csv": lambda: output("sweep") and exported(sweep, "csv"),
        "prometheus": lambda: output("sweep") and metrics_of(sweep),
        "check prometheus": lambda: output("check") and metrics_of(check),
        "gbench": lambda: output("sweep") and exported(sweep, "gbench"),
        "github": lambda: output("sweep") and exported(sweep, "github"),
        "bencher": lambda: output("sweep") and list(exported(sweep, "bencher").values()),
    }

    @cache
    def output(kind):
        return makers[kind]()

    output.kinds = list(makers)
    return output


def typed_paths(value, path=""):
    """Such as (".cases[].name", "string")."""
    if isinstance(value, dict):
        yield path, "object"
        for key, item in () if FREE_KEYS.search(path) else value.items():
            yield from typed_paths(item, f"{path}.{key}")
    elif isinstance(value, list):
        yield path, "array"
        for item in value:
            yield from typed_paths(item, f"{path}[]")
    else:
        names = {bool: "boolean", int: "number", float: "number", str: "string"}
        yield path, names.get(type(value), "null")


def as_figure(cell):
    try:
        return float(cell)
    except ValueError:
        return cell


def without_prose(value):
    if isinstance(value, dict):
        return {key: without_prose(item) for key, item in value.items() if key not in PROSE}
    return [without_prose(item) for item in value] if isinstance(value, list) else value


def figures_of(file):
    rows = exported(file, "csv")
    figures = {"csv": [{key: as_figure(cell) for key, cell in row.items()} for row in rows]}
    if "check" in json.loads(file.read_text()):
        return figures
    figures.update({form: exported(file, form) for form in ("gbench", "github", "bencher")})
    columns = {"rate": "mb_per_s", "p99": "p99_us", "cpu": "cpu_seconds_per_gb"}
    for metric, column in columns.items():
        # A soak has no latency, and a failed case has no figure at all.
        status = 0 if all(row[column] for row in rows) else 1
        command = ["compare", file, file, "--metric", metric, "--out", "-"]
        figures[f"compare {metric}"] = psbench(command, status=status).document
    return without_prose(figures)
