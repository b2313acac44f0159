"""A few hosts made of namespaces, on one bridge, for tests that need no real sshd."""

import json
import os
import shlex
import sys

from cluster.lab import Host
from harness import ROOT, psbench, require

FRONT = "10.77.0.254"


class BridgedHosts:
    """Host hN is 10.77.0.N. psbench runs on the front host, which holds the bridge."""

    def __init__(self, folder, count):
        require(os.geteuid() == 0, "hosts made of namespaces need root")
        self.folder = folder
        names = [f"h{n}" for n in range(1, count + 1)]
        addresses = "".join(f"10.77.0.{name[1:]} {name}\n" for name in names)
        (folder / "hosts").write_text(f"127.0.0.1 localhost\n{addresses}")
        self.front, *self.hosts = (Host(name, folder / "hosts") for name in ["front", *names])
        self.front.run("ip link add br0 type bridge; ip link set br0 up")
        self.front.run(f"ip addr add {FRONT}/24 dev br0")
        for n, host in enumerate(self.hosts, 1):
            self.front.run(f"ip link add h{n} type veth peer name eth0 netns {host.holder.pid}")
            self.front.run(f"ip link set h{n} master br0 up")
            host.run(f"ip addr add 10.77.0.{n}/24 dev eth0; ip link set eth0 up")
            self.set_login(n)
        # Relative to the folder, so that no result file has a path of this machine in it.
        words = [sys.executable, str(ROOT / "tests/doubles/ssh.py"), str(folder)]
        (folder / "ssh").write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
        (folder / "ssh").chmod(0o755)
        self.flags = f"--hosts {','.join(names)} --ssh-command ./ssh"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for host in self.front, *self.hosts:
            host.close()

    def set_login(self, n, inward=0, outward=0, variables=None):
        """Sets the delays of the host's ssh, in seconds, and what its login scripts export."""
        kept = {key: os.environ[key] for key in ("PATH", "ASAN_OPTIONS") if key in os.environ}
        login = {
            "prefix": self.hosts[n - 1].prefix(),
            "variables": {
                **kept,
                "SSH_CONNECTION": f"{FRONT} 1 10.77.0.{n} 22",
                **(variables or {}),
            },
            "inward": inward,
            "outward": outward,
        }
        (self.folder / f"h{n}.json").write_text(json.dumps(login))

    def shape(self, n, rate, burst="256kb"):
        """Limits what flows into the host."""
        self.front.run(f"tc qdisc add dev h{n} root tbf rate {rate} burst {burst} limit 16mb")

    def psbench(self, arguments, **options):
        return psbench(
            f"{arguments} {self.flags}", prefix=self.front.prefix(self.folder), **options
        )
