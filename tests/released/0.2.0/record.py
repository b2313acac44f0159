"""How the expectations in this folder were recorded. Needs root, and psbench 0.2.0 in build/.

commands.json and layout.cpp were written, not recorded. The other C++ files are copies.
"""

import json
import os
import re
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path[:0] = [str(HERE.parents[1] / folder) for folder in ("", "cli", "cluster")]
for name in "options", "names", "keys":  # The tests read these as they are imported.
    if not (HERE / f"{name}.json").exists():
        (HERE / f"{name}.json").write_text("{}")

import test_promises as promises
from harness import PSBENCH, Running, in_namespaces, psbench
from lab import Host

NAMED = [
    "run",
    "--transport shm --strategy pull --ps 4 --workers 2 --data-mb 64",
    "--data-mb 4KiB",
    "--data-mb 0.000004",
    "--data-mb 0.25GB --chunk whole",
    "--iters 10 --chunk auto --op add --dtype int32 --pin auto --wait auto --memory host",
    "--iters 3 --chunk 65536 --op assign --dtype float32 --pin spread --wait spin",
    "--ps-cpus {cpu} --worker-cpus {cpu}",
    "--memory cuda --gpus 0,1",
    "--transport cuda-ipc",
    "--transport verbs --set verbs.mode=read",
    "sweep --model resnet50,vgg16,bert-base",
    "--set tcp.streams=1 --straggler worker:1=0.05s --sync --fuse 4194304 --placement balanced"
    " --model resnet50 --gpus 0 --memory cuda --wait block --worker-cpus {cpu} --ps-cpus {cpu}"
    " --pin compact --dtype float32 --op assign --chunk 1MB --iters 2 --data-mb 8 --workers 2"
    " --ps 3 --strategy both",
    "--set tcp.staging=262144 --set tcp.send=auto --set tcp.congestion=reno",
    "--label x --repetitions 3 --timeout 9 --starting-port 20000 --hosts 127.0.0.2,127.0.0.3",
    "sweep --data-mb 2,1 --workers 1,2 --ps 2,1 --strategy pull,push --transport shm,tcp",
    "sweep --dtype int32,float32 --op add,assign --chunk 64KiB..128KiB --iters 1,2",
    "sweep --pin auto,none,compact,spread --wait auto,spin,block",
    "sweep --model resnet50 --placement single,round-robin,balanced,partitioned --fuse off,1MiB",
    "sweep --workers 2 --sync=off,on --straggler none,worker:0=1ms",
    "sweep --transport tcp,shm,ucx --ps 1..2 --set ucx.mode=tag --set ucx.mode=am"
    " --set tcp.streams=1 --set tcp.streams=2 --set tcp.send=splice --set tcp.send=copy",
    "reproduce --transport tcp,shm",
]
SAMPLES = {
    "sndbuf": "1MiB",
    "rcvbuf": "1MiB",
    "congestion": "reno",
    "staging": "64KiB",
    "streams": "2",
    "tls": "tcp",
    "devices": "lo",
    "depth": "4",
    "slot": "64KiB",
    "device": "mlx5_0",
    "port": "1",
    "gid": "3",
    "pkey": "0",
    "address": "127.0.0.1",
    "tos": "96",
    "sl": "3",
}


def save(name, value, indent=1):
    (HERE / name).parent.mkdir(exist_ok=True)
    separators = None if indent else (",", ":")
    (HERE / name).write_text(json.dumps(value, indent=indent, separators=separators) + "\n")


def on_four_hosts(folder):
    """What flows into h2 is held to 100 Mbit/s."""
    (folder / "hosts").write_text("127.0.0.1 localhost\n")
    front, *hosts = (Host(name, folder / "hosts") for name in "front h1 h2 h3 h4".split())
    token, meet = {"PSBENCH_TOKEN": os.urandom(16).hex()}, "10.77.0.254:7000"
    try:
        front.run("ip link add br0 type bridge; ip link set br0 up")
        front.run("ip addr add 10.77.0.254/24 dev br0")
        for n, host in enumerate(hosts, 1):
            front.run(f"ip link add h{n} type veth peer name eth0 netns {host.holder.pid}")
            front.run(f"ip link set h{n} master br0 up")
            host.run(f"ip addr add 10.77.0.{n}/24 dev eth0; ip link set eth0 up")
        front.run("tc qdisc add dev h2 root tbf rate 100mbit burst 256kb latency 50ms")
        flags = "--ps 2 --workers 2 --data-mb 4 --iters 2 --repetitions 3"
        with Running(f"{flags} --agents 4 --meet {meet} --out -", token, front.prefix()) as run:
            for host in hosts:
                host.start(PSBENCH, "agent", "--meet", meet, env={**os.environ, **token})
            document = run.finish().document
    finally:
        for host in front, *hosts:
            host.close()
    assert [slow["hosts"] for slow in document["cases"][0]["slow"]] == [["h2"]]
    return document


assert psbench("--version").stdout == "psbench 0.2.0\n"
for command, flags in promises.promised("commands.json").items():
    offered = set(re.findall(r"^  (--[a-z-]+)", psbench(f"{command} --help").stdout, re.M))
    assert offered == set(re.findall(r"--[a-z-]+", json.dumps(flags))), command

save(
    "options.json",
    {
        transport["name"]: {
            option["key"]: {"choices": option["choices"]}
            if option["choices"]
            else {
                "choices": [],
                "samples": [option["default_value"], SAMPLES[option["key"].split(".")[1]]],
            }
            for option in transport["options"]
        }
        for transport in psbench("info --json").document["transports"]
    },
)
save(
    "names.json",
    {
        flags: [
            re.sub(r"_cpus=\d+", "_cpus={cpu}", case["name"]) for case in promises.planned(flags)
        ]
        for flags in NAMED
    },
)

neutral = {"prefix": in_namespaces("-u", "hostname node")}
with tempfile.TemporaryDirectory() as scratch:
    documents = {
        "sweep": psbench(
            "sweep --transport tcp,shm,ucx --ps 1,2 --data-mb 2 --repetitions 4 --out -", **neutral
        ).document,
        "cluster": on_four_hosts(Path(scratch)),
        "soak": psbench(
            "soak --data-mb 1 --ps 2 --duration 1.2 --interval 0.2 --kill ps:0@0.5 --out -",
            **neutral,
        ).document,
        "failed": promises.run_on_a_taken_port(
            "sweep --transport tcp,shm --repetitions 2", **neutral
        ),
    }
    for kind, document in documents.items():
        save(f"results/{kind}.json", document, None)
        save(f"figures/{kind}.json", promises.figures_of(HERE / f"results/{kind}.json"), None)
    save(
        "keys.json",
        {
            kind: dict(sorted(promises.typed_paths(output)))
            for kind, output in promises.fresh_outputs(Path(scratch)).items()
        },
    )
