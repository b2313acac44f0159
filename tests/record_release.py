"""record_release.py: stores what the psbench in PSBENCH_BUILD promises. It needs root.

First write two files in tests/released/VERSION: commands.json, with command lines that use every
new flag, and names.json, whose keys are flags that name cases in new ways. Only what no earlier
release promised is stored.
"""

import json
import re
import tempfile
from pathlib import Path

from bridged_hosts import BridgedHosts
from harness import in_namespaces, psbench
from releases import RELEASED, SHORT_CHECK, figures_of, fresh_outputs, planned, promised, releases
from releases import INPUTS, JOB, UNDER_LOAD, run_on_a_taken_port, typed_paths

# A value for each option that has no list of choices.
SAMPLES = {
    "address": "127.0.0.1",
    "congestion": "reno",
    "depth": "4",
    "device": "mlx5_0",
    "devices": "lo",
    "gid": "3",
    "pkey": "0",
    "port": "1",
    "provider": "tcp",
    "rcvbuf": "1MiB",
    "sl": "3",
    "slot": "64KiB",
    "sndbuf": "1MiB",
    "staging": "64KiB",
    "streams": "2",
    "timeout": "12",
    "tls": "tcp",
    "tos": "96",
}
RELEASE = psbench("--version").stdout.split()[1]
EARLIER = releases()[: releases().index(RELEASE)]


def save(name, value, indent=1):
    file = RELEASED / RELEASE / name
    file.parent.mkdir(exist_ok=True)
    separators = None if indent else (",", ":")
    file.write_text(json.dumps(value, indent=indent, separators=separators) + "\n")


def save_what_is_new(name, groups):
    for release in EARLIER:
        for group, old in promised(release, name).items():
            groups[group] = {
                key: item for key, item in groups[group].items() if old.get(key) != item
            }
    save(name, {group: items for group, items in groups.items() if items})


def check_that_every_flag_is_used():
    for command in re.findall(r"^  ([a-z]+) ", psbench("--help").stdout.split("Examples")[0], re.M):
        lines = [promised(release, "commands.json").get(command) for release in [*EARLIER, RELEASE]]
        offered = set(re.findall(r"^  (--[a-z-]+)", psbench(f"{command} --help").stdout, re.M))
        assert offered == set(re.findall(r"--[a-z-]+", json.dumps(lines))), command


def options_of(transport):
    options = {}
    for option in transport["options"]:
        entry = options[option["key"]] = {"choices": option["choices"]}
        if not option["choices"]:
            entry["samples"] = [option["default_value"], SAMPLES[option["key"].split(".")[1]]]
    return options


def result_files(folder):
    neutral = {"prefix": in_namespaces("-u", "hostname node")}
    sweep = "sweep --transport tcp,shm --strategy push,allreduce --data-mb 2 --repetitions 3"
    soak = "soak --data-mb 1 --ps 2 --duration 1.2 --interval 0.2 --kill ps:0@0.5"
    with BridgedHosts(folder, 4) as hosts:
        hosts.shape(2, "100mbit")
        cluster = hosts.psbench("--ps 2 --workers 2 --data-mb 4 --iters 2 --repetitions 3 --out -")
        assert [slow["hosts"] for slow in cluster.case["slow"]] == [["h2"]]
        for n in 1, 3, 4:
            hosts.shape(n, "400mbit")
        check = hosts.psbench(f"{SHORT_CHECK} --min-time 0.3 --out -", status=3).document
        assert [(each["kind"], each["hosts"]) for each in check["findings"]] == [("slow", ["h2"])]
    return {
        "sweep": psbench(f"{sweep} --out -", **neutral).document,
        "cluster": cluster.document,
        "check": check,
        "soak": psbench(f"{soak} --out -", **neutral).document,
        "load": psbench(f"{UNDER_LOAD} --out -", **neutral).document,
        "job": psbench(f"{JOB} --out -", cwd=INPUTS, **neutral).document,
        "failed": run_on_a_taken_port("sweep --transport tcp,shm --repetitions 2", **neutral),
    }


def record(folder):
    check_that_every_flag_is_used()
    transports = psbench("info --json").document["transports"]
    save_what_is_new("options.json", {each["name"]: options_of(each) for each in transports})
    names = {
        flags: [re.sub(r"_cpus=\d+", "_cpus={cpu}", case["name"]) for case in planned(flags)]
        for flags in promised(RELEASE, "names.json")
    }
    save("names.json", names)
    for kind, document in result_files(folder).items():
        save(f"results/{kind}.json", document, None)
        save(f"figures/{kind}.json", figures_of(RELEASED / RELEASE / f"results/{kind}.json"), None)
    output = fresh_outputs(folder)
    keys = {kind: dict(sorted(typed_paths(output(kind)))) for kind in output.kinds}
    # The kinds of result file share most of their keys, and each is stored once.
    shared = set(keys["run"])
    for kind in keys.keys() - {"run", "check"}:
        if ".context.psbench" in keys[kind]:
            keys[kind] = {path: form for path, form in keys[kind].items() if path not in shared}
    save_what_is_new("keys.json", keys)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        record(Path(scratch))
