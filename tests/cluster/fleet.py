"""A lab's hosts as a fleet with shaped links, and the faults that can be planted in it."""

import contextlib
import itertools
import json
import signal
import threading

from harness import assert_fits_schema, stat_fields

MBIT = 200
BRIEF = "--min-time 0.1"


def tbf(device, mbit, queue="20ms", burst="64kb"):
    shape = f"rate {mbit:.0f}mbit burst {burst} latency {queue}"
    return f"tc qdisc replace dev {device} root tbf {shape}"


class Fleet(contextlib.ExitStack):
    """Whatever is planted goes when the block ends."""

    def __init__(self, lab, count, mbit=MBIT, nets=(1,), queue="20ms"):
        super().__init__()
        self.lab, self.count, self.mbit = lab, count, mbit
        self.tables = itertools.count()
        self.leaves = {}
        self.flags = f"check {lab.on(count)}" + (" --interface eth1" if nets == (1,) else "")
        for n in range(1, count + 1):
            for net in nets:
                port, own = f"h{n}n{net}", f"eth{net}"
                self.enter_context(
                    lab.changed(tbf(port, mbit, queue), f"tc qdisc del dev {port} root")
                )
                self.enter_context(
                    lab.on_host(n, tbf(own, mbit, queue), f"tc qdisc del dev {own} root")
                )

    def slow_way_out(self, n, share, net=1):
        self.lab.hosts[n - 1].run(tbf(f"eth{net}", share * self.mbit))

    def slow_way_in(self, n, share, net=1):
        self.lab.front.run(tbf(f"h{n}n{net}", share * self.mbit))

    def slow(self, n, share):
        self.slow_way_out(n, share)
        self.slow_way_in(n, share)

    def share_a_bottleneck(self, n, links):
        """All that the host sends, on both of its NICs, passes one queue."""
        nics = "for nic in eth0 eth1; do {}; done"
        redirect = nics.format(
            "tc qdisc add dev $nic clsact;"
            "tc filter add dev $nic egress u32 match u32 0 0 action mirred egress redirect dev pcie"
        )
        setup = f"ip link add name pcie up type ifb; {tbf('pcie', links * self.mbit)}; {redirect}"
        undo = nics.format("tc qdisc del dev $nic clsact") + "; ip link del pcie"
        self.enter_context(self.lab.on_host(n, setup, undo))

    def meanwhile(self, act):
        """Runs act(ended) on a thread. The event is set when the block ends."""
        ended = threading.Event()
        thread = threading.Thread(target=act, args=[ended])
        thread.start()
        self.callback(thread.join)
        self.callback(ended.set)

    def crash(self, n, times, rest=0.5):
        """Kills one of the host's tasks, again and again. The list grows with each."""
        host, killed = self.lab.hosts[n - 1], []

        def kills(pid):
            # A task that is stopped first cannot end by itself just before the blow.
            host.signal([pid], signal.SIGSTOP)
            while (fields := stat_fields(pid)) and fields[0] != "T":
                pass
            host.signal([pid], signal.SIGKILL)
            return fields is not None

        def act(ended):
            before = self.lab.bytes_into(n, 1)
            while not ended.wait(0.1) and self.lab.bytes_into(n, 1) < before + 100_000:
                pass
            while len(killed) < times and not ended.wait(0.05):
                for pid in filter(kills, host.tasks()[:1]):
                    killed.append(pid)
                    ended.wait(rest)

        self.meanwhile(act)
        return killed

    def outage(self, n, seconds, silent=False, after_bytes=2_000_000):
        """Takes the host's switch port away for a while. A silent one keeps its carrier."""
        port = f"ip link set h{n}n1"
        back = f"{port} master {self.switch_of(n)}"
        change = (f"{port} nomaster", back) if silent else (f"{port} down", f"{port} up")

        def act(ended):
            before = self.lab.bytes_into(n, 1)
            while not ended.wait(0.1) and self.lab.bytes_into(n, 1) < before + after_bytes:
                pass
            with self.lab.changed(*change):
                ended.wait(seconds)

        self.meanwhile(act)

    def rule(self, n, hook, rule):
        table = f"planted_{next(self.tables)}"
        chain = f"chain c {{ type filter hook {hook} priority 0; {rule}; }}"
        self.enter_context(
            self.lab.on_host(
                n,
                f"echo 'table ip {table} {{ {chain}; }}' | nft -f -",
                f"nft delete table ip {table}",
            )
        )

    def lose(self, sender, receiver, hook="input"):
        rule = (
            f"ip saddr 10.78.0.{sender} ip daddr 10.78.0.{receiver} numgen random mod 100 < 1 drop"
        )
        self.rule(receiver if hook == "input" else sender, hook, rule)

    def plant_three(self):
        self.slow_way_out(2, 0.75)
        self.slow_way_in(5, 0.4)
        self.lose(3, 7)
        return {("slow", "out", "h2"), ("slow", "in", "h5"), ("lossy", "out", "h3", "h7")}

    def switch_of(self, n):
        return next((leaf for leaf, hosts in self.leaves.items() if n in hosts), "br1")

    def add_leaf(self, hosts, links):
        """Moves hosts to a new switch, whose uplink is as fast as `links` of their links."""
        leaf = f"leaf{len(self.leaves) + 1}"
        self.leaves[leaf] = list(hosts)
        setup = (
            f"ip link add {leaf} up type bridge;"
            f"ip link add {leaf}in up master br1 type veth peer name {leaf}out;"
            f"ip link set {leaf}out up master {leaf}"
        )
        move = "; ".join(f"ip link set h{n}n1 master BRIDGE" for n in hosts)
        undo = move.replace("BRIDGE", "br1") + f"; ip link del {leaf}in; ip link del {leaf}"
        self.enter_context(self.lab.changed(f"{setup}; {move.replace('BRIDGE', leaf)}", undo))
        self.shape_uplink(leaf, links)

    def shape_uplink(self, leaf, links):
        self.lab.front.run("; ".join(tbf(leaf + way, links * self.mbit) for way in ("in", "out")))

    def add_leaves(self, count, folder):
        """Spreads the hosts over leaves, whose uplinks have room to spare, and tells the check."""
        for first in range(count):
            hosts = range(first * self.count // count + 1, (first + 1) * self.count // count + 1)
            self.add_leaf(hosts, 1.25 * len(hosts))
        rows = [
            f"h{n},{leaf},{port},rack{leaf[-1]}\n"
            for leaf, hosts in self.leaves.items()
            for port, n in enumerate(hosts, 1)
        ]
        (folder / "switches.csv").write_text("host,switch,port,rack\n" + "".join(rows))
        self.flags += f" --switches {folder}/switches.csv"

    def check(self, flags="", status=3):
        outcome = self.lab.psbench(f"{self.flags} --out - {flags}", status=status)
        assert_fits_schema(outcome.document)
        return outcome


def pairs_in(file):
    document = json.loads(file.read_text()) if file.exists() else {}
    return [pair for rail in document.get("check", {}).get("rails", []) for pair in rail["pairs"]]


def blamed_by(finding):
    if "switch_part" not in finding:
        return finding["hosts"]
    return [finding["switch_part"], *finding.get("switches", [finding.get("switch")])]


def found(document):
    return {(f["kind"], f["direction"], *blamed_by(f)) for f in document["findings"]}
