"""Hosts made of namespaces, each with a real sshd, on a control network and a data network."""

import contextlib
import os
import shlex
import shutil
import signal
import subprocess
from pathlib import Path

from harness import psbench, require, wait_for

FRONT = "10.77.0.254"


def command_line(pid):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{pid}/cmdline").read_text().replace("\0", " ").strip()
    return ""


class Host:
    def __init__(self, name, hosts_file):
        self.name = name
        setup = (
            f"hostname {name} && mount -t sysfs sysfs /sys && ip link set lo up && "
            f"mount --bind {shlex.quote(str(hosts_file))} /etc/hosts && echo up && exec cat"
        )
        self.holder = subprocess.Popen(
            ["unshare", "-numi", "sh", "-c", setup], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        require(self.holder.stdout.readline() == b"up\n", "cannot make namespaces")
        self.network = os.readlink(f"/proc/{self.holder.pid}/ns/net")
        self.daemons = [self.holder]

    def prefix(self, folder="/"):
        return ["nsenter", "-t", str(self.holder.pid), "-n", "-u", "-m", "-i", f"-w{folder}"]

    def run(self, script):
        return subprocess.check_output([*self.prefix(), "sh", "-ec", script], text=True)

    def start(self, *command, **options):
        options = {"stdin": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, **options}
        self.daemons.append(subprocess.Popen([*self.prefix(), *map(str, command)], **options))
        return self.daemons[-1]

    def pids(self):
        """All in its network namespace, which only what was started here can be in."""
        found = []
        for pid in filter(str.isdigit, os.listdir("/proc")):
            with contextlib.suppress(OSError):
                if os.readlink(f"/proc/{pid}/ns/net") == self.network:
                    found.append(int(pid))
        return found

    def tasks(self):
        return [pid for pid in self.pids() if " task " in command_line(pid)]

    def psbench_pids(self):
        return [pid for pid in self.pids() if "psbench" in command_line(pid)]

    @staticmethod
    def signal(pids, blow):
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, blow)

    def close(self):
        self.signal(self.pids(), signal.SIGKILL)
        for daemon in self.daemons:
            daemon.communicate()


class Lab:
    """Host hN is 10.77.0.N on eth0 and 10.78.0.N on eth1. The front host holds the bridges."""

    def __init__(self, folder, count):
        require(os.geteuid() == 0, "hosts with their own sshd need root")
        require(shutil.which("/usr/sbin/sshd"), "needs sshd: scripts/install-deps cluster")
        self.folder = folder
        self.ssh = f"ssh -F {folder}/config"
        names = "".join(f"10.77.0.{n} h{n}\n" for n in range(1, 100))
        (folder / "hosts").write_text(f"127.0.0.1 localhost\n{FRONT} front\n{names}")
        for key in "host", "id", "stranger":
            subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", folder / key])
        (folder / "known").write_text("* " + (folder / "host.pub").read_text())
        (folder / "config").write_text(
            f"IdentityFile {folder}/id\nUserKnownHostsFile {folder}/known\n"
            "KexAlgorithms curve25519-sha256\nCiphers aes128-gcm@openssh.com\n"
        )
        banner = "printf 'Welcome!\\n{no newline'"
        (folder / ".bashrc").write_text(f"[[ $BASH_EXECUTION_STRING = *psbench* ]] && {banner}")
        Path("/run/sshd").mkdir(exist_ok=True)
        self.front = Host("front", folder / "hosts")
        self.front.run(
            "for n in 0 1; do ip link add br$n type bridge; ip link set br$n up; done;"
            f"ip addr add {FRONT}/24 dev br0"
        )
        self.hosts = [self.add_host(n) for n in range(1, count + 1)]
        for host in self.hosts:
            wait_for(lambda: host.run("ss -Hltn"))

    def add_host(self, n):
        host = Host(f"h{n}", self.folder / "hosts")
        for net in 0, 1:
            self.front.run(
                f"ip link add h{n}n{net} type veth peer name eth{net} netns {host.holder.pid};"
                f"ip link set h{n}n{net} master br{net} up"
            )
            host.run(f"ip addr add 10.{77 + net}.0.{n}/24 dev eth{net}; ip link set eth{net} up")
        options = [
            f"AuthorizedKeysFile={self.folder}/id.pub",
            f"SetEnv=HOME={self.folder} ASAN_OPTIONS={os.environ.get('ASAN_OPTIONS', '')}",
            "StrictModes=no",
            "PasswordAuthentication=no",
            "PidFile=none",
        ]
        keys = ["-f", "/dev/null", "-h", self.folder / "host"]
        host.start("/usr/sbin/sshd", "-De", *keys, *(f"-o{option}" for option in options))
        return host

    def close(self):
        for host in [self.front, *self.hosts]:
            host.close()

    def on(self, count):
        names = ",".join(host.name for host in self.hosts[:count])
        return f"--hosts {names} --ssh-command '{self.ssh}'"

    def psbench(self, arguments, launcher=(), **options):
        return psbench(arguments, prefix=[*self.front.prefix(self.folder), *launcher], **options)

    def leftovers(self):
        return [
            command_line(pid) for host in [self.front, *self.hosts] for pid in host.psbench_pids()
        ]

    @contextlib.contextmanager
    def changed(self, change, undo):
        self.front.run(change)
        try:
            yield
        finally:
            self.front.run(undo)

    def cut(self, n, net=0):
        """Packets vanish, and neither end is told."""
        return self.changed(
            f"ip link set h{n}n{net} nomaster", f"ip link set h{n}n{net} master br{net}"
        )

    def shaped(self, n, rate, net=0):
        """What flows into the host."""
        return self.changed(
            f"tc qdisc add dev h{n}n{net} root tbf rate {rate} burst 256kb latency 50ms",
            f"tc qdisc del dev h{n}n{net} root",
        )

    @contextlib.contextmanager
    def on_host(self, n, change, undo):
        self.hosts[n - 1].run(change)
        try:
            yield
        finally:
            self.hosts[n - 1].run(undo)

    @contextlib.contextmanager
    def ipv4_sysctls(self, n, **values):
        with contextlib.ExitStack() as changes:
            for name, value in values.items():
                path = f"/proc/sys/net/ipv4/{name}"
                usual = self.hosts[n - 1].run(f"cat {path}").strip()
                changes.enter_context(
                    self.on_host(n, f"echo {value} >{path}", f"echo {usual} >{path}")
                )
            yield

    def bytes_into(self, n, net):
        return int(self.hosts[n - 1].run(f"cat /sys/class/net/eth{net}/statistics/rx_bytes"))
