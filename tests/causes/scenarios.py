"""A seeded generator of runs, each with one limit planted in it and a random pattern."""

import contextlib
import math
import random
from dataclasses import dataclass

from cluster.fleet import Fleet
from planted import TWO_CPUS, cpu_quota

HOSTS = 4
WITH_SERVERS = ["push", "pull", "both"]
COLLECTIVES = ["allreduce", "reduce-scatter", "allgather", "broadcast", "alltoall"]
EVERY_STRATEGY = [*WITH_SERVERS, *COLLECTIVES, "hybrid"]
ADDING = ["push", "pull", "both", "allreduce", "reduce-scatter"]
KIB, MIB = 1 << 10, 1 << 20


@dataclass
class Pattern:
    strategy: str
    servers: int
    workers: int

    @classmethod
    def draw(cls, rng, strategies=EVERY_STRATEGY, fewest=2, most=6):
        strategy = rng.choice(strategies)
        if strategy == "hybrid":
            fewest = max(fewest, 3)
        tasks = rng.randint(fewest, most)
        if strategy in COLLECTIVES:
            return cls(strategy, 0, tasks)
        servers = rng.randint(1, tasks - (2 if strategy == "hybrid" else 1))
        return cls(strategy, servers, tasks - servers)

    @property
    def tasks(self):
        return self.servers + self.workers

    def traffic(self, size):
        """About how many bytes all links together carry in one operation."""
        return size * self.workers * (2 if self.strategy in ("both", "allreduce", "hybrid") else 1)

    def flags(self, size, mb_per_s, seconds=0.3):
        """With as many iterations as take that long at that rate."""
        iters = max(2, round(seconds * mb_per_s * 1e6 / self.traffic(size)))
        servers = f"--ps {self.servers} " if self.servers else ""
        model = ""
        if self.strategy == "hybrid":
            # Only sparse tensors give its servers any work, and a step moves few of their rows.
            model, size = "--model lm1b ", 8 * size
        shape = f"--strategy {self.strategy} {model}{servers}--workers {self.workers}"
        return f"{shape} --size {size} --iters {iters}"


@dataclass
class Scenario:
    """`also` lists the causes that are present beside the planted one, even on a quiet machine."""

    cause: str
    flags: str
    also: tuple = ()
    hosts: int = 0
    shaper: str = ""
    shaped_side: str = ""
    loss_percent: int = 0
    quota_cpus: float = 0
    faulty_host: int = 1

    @contextlib.contextmanager
    def planted(self, lab):
        """Yields a prefix for the command."""
        with contextlib.ExitStack() as changes:
            prefix = ["taskset", "-c", TWO_CPUS]
            if self.shaper:
                changes.enter_context(self.shaping(lab))
            if self.loss_percent:
                changes.enter_context(self.dropping(lab))
            # The lab's hosts have a /sys of their own, without cgroups.
            if self.quota_cpus:
                yield [*changes.enter_context(cpu_quota(self.quota_cpus)), *prefix]
            else:
                yield [*prefix, *lab.front.prefix(lab.folder)]

    def shaping(self, lab):
        devices = {"ingress": f"h{self.faulty_host}n1", "egress": "eth1", "loopback": "lo"}
        device = devices[self.shaped_side]
        change = f"tc qdisc add dev {device} root tbf {self.shaper}"
        undo = f"tc qdisc del dev {device} root"
        if self.shaped_side == "loopback":
            change, undo = f"ip link set lo mtu 1500; {change}", f"{undo}; ip link set lo mtu 65536"
        if self.shaped_side == "egress":
            return lab.on_host(self.faulty_host, change, undo)
        return lab.changed(change, undo)

    def dropping(self, lab):
        chain = "add chain inet t c { type filter hook input priority 0; }"
        rule = f"add rule inet t c iifname eth1 numgen random mod 100 < {self.loss_percent} drop"
        change = f"nft 'add table inet t; {chain}; {rule}'"
        return lab.on_host(self.faulty_host, change, "nft delete table inet t")

    def arguments(self, lab):
        return f"{self.flags} {lab.on(self.hosts)} --interface eth1" if self.hosts else self.flags


def log_uniform(rng, low, high):
    return round(math.exp(rng.uniform(math.log(low), math.log(high))))


def some_hosts(rng, pattern):
    return rng.randint(2, min(HOSTS, pattern.tasks))


def receiving_host(pattern, hosts):
    """The first host has a server or the root of a broadcast, and the last has a worker."""
    return hosts if pattern.strategy in ("pull", "broadcast", "hybrid") else 1


def sending_host(pattern, hosts):
    return hosts if pattern.strategy in ("push", "hybrid") else 1


def congestion_control(rng):
    return rng.choice(["", " --set tcp.congestion=cubic"])


def cpu_costs(pattern):
    """What else limits a pattern that keeps two CPUs busy. A hybrid step sends rows of 2 kB."""
    crowding = ("cores",) if pattern.tasks > 2 else ()
    return (*crowding, "messages") if pattern.strategy == "hybrid" else crowding


def plant_wire(rng):
    while True:
        pattern = Pattern.draw(rng)
        mbit = log_uniform(rng, 40, 800)
        size = rng.choice([8 * KIB, 32 * KIB, 128 * KIB, 256 * KIB, MIB, 4 * MIB])
        # The link must be several times slower than the CPUs, yet let the warm-up end soon.
        seconds = pattern.traffic(size) / (mbit * 1e6 / 8)
        if 300e-6 < seconds < 1.5 / min(50, 8e6 / size):
            break
    side = rng.choice(["ingress", "ingress", "egress", "egress", "loopback"])
    hosts = 0 if side == "loopback" else some_hosts(rng, pattern)
    burst, latency = rng.choice([16, 64, 256]), rng.choice([5, 20, 50])
    return Scenario(
        "wire",
        pattern.flags(size, mbit / 8 * max(1, hosts / 1.5), 0.5) + congestion_control(rng),
        hosts=hosts,
        shaper=f"rate {mbit}mbit burst {burst}kb latency {latency}ms",
        shaped_side=side,
        faulty_host=(receiving_host if side == "ingress" else sending_host)(pattern, hosts),
    )


def plant_loss(rng):
    pattern = Pattern.draw(rng, most=4)
    hosts = some_hosts(rng, pattern)
    size = rng.choice([MIB, 4 * MIB, 8 * MIB])
    return Scenario(
        "loss",
        pattern.flags(size, 500) + congestion_control(rng),
        hosts=hosts,
        loss_percent=rng.randint(1, 3),
        faulty_host=receiving_host(pattern, hosts),
    )


def plant_window(rng):
    pattern = Pattern.draw(rng, most=4)
    option = f"tcp.{rng.choice(['rcvbuf', 'sndbuf'])}={rng.choice([4, 8, 16])}KiB"
    size = rng.choice([MIB, 4 * MIB])
    flags = f"{pattern.flags(size, 600)} --set {option}"
    return Scenario("window", flags, ("copy", *cpu_costs(pattern)), some_hosts(rng, pattern))


def plant_messages(rng):
    pattern = Pattern.draw(rng, most=4)
    transport, per_second = rng.choice([("tcp", 3e5), ("shm", 1e7)])
    chunk = rng.choice([64, 256, 1024])
    size = chunk * rng.choice([1, 16, 64, 256])
    # A lone message waits for its reply.
    flags = pattern.flags(size, min(chunk * per_second, size * 5e4) / 1e6)
    hosts = rng.choice([0, some_hosts(rng, pattern)]) if transport == "tcp" else 0
    flags += f" --transport {transport} --chunk {chunk}"
    return Scenario("messages", flags, cpu_costs(pattern), hosts)


def plant_copy(rng):
    """Two tasks, whose data passes through sockets, or is not added."""
    pattern = Pattern.draw(rng, WITH_SERVERS + COLLECTIVES, most=2)
    size = rng.choice([4, 16, 64]) * MIB
    if pattern.strategy not in ADDING and rng.random() < 0.5:
        return Scenario("copy", pattern.flags(size, 10000) + " --transport shm")
    return Scenario("copy", pattern.flags(size, 3000), hosts=rng.choice([0, 2]))


def plant_add(rng):
    """Over shared memory, the add reads the sender's tensor itself."""
    pattern = Pattern.draw(rng, ["push", "pull", "reduce-scatter"], most=2)
    size = rng.choice([4, 16, 64]) * MIB
    dtype = rng.choice(["int32", "float32", "bfloat16"])
    return Scenario("add", f"{pattern.flags(size, 10000)} --transport shm --dtype {dtype}")


def plant_cores(rng):
    pattern = Pattern.draw(rng, fewest=6, most=10)
    flags = pattern.flags(rng.choice([4, 16]) * MIB, 3000)
    return Scenario(
        "cores", flags, ("copy", *cpu_costs(pattern)), rng.choice([0, some_hosts(rng, pattern)])
    )


def plant_quota(rng):
    pattern = Pattern.draw(rng, most=4)
    transport, mb_per_s = rng.choice([("tcp", 3000), ("shm", 10000)])
    cpus = rng.choice([0.3, 0.4, 0.5])
    flags = pattern.flags(rng.choice([1, 4]) * MIB, mb_per_s * cpus / 2, 0.6)
    return Scenario("quota", f"{flags} --transport {transport}", quota_cpus=cpus)


# A full link gets the largest share, since CPU load confuses its evidence most.
PLANTS = [plant_wire] * 4 + [plant_loss] * 2 + [plant_window, plant_messages]
PLANTS += [plant_copy, plant_add, plant_cores, plant_quota]


def draw_scenario(seed, number):
    rng = random.Random(f"{seed}/{number}")
    return rng.choice(PLANTS)(rng)


@dataclass
class SlowHost:
    """Hosts with equal links, of which one has 40% of its ingress or egress. Host 0 is none."""

    flags: str
    hosts: int
    mbit: int
    queue: str
    faulty_host: int = 0
    direction: str = ""

    @contextlib.contextmanager
    def planted(self, lab):
        with Fleet(lab, self.hosts, self.mbit, queue=self.queue) as fleet:
            if self.faulty_host:
                slow = fleet.slow_way_in if self.direction == "in" else fleet.slow_way_out
                slow(self.faulty_host, 0.4)
            yield f"{self.flags} {lab.on(self.hosts)} --interface eth1"


SLOWED_TRAFFIC = [
    "--strategy allreduce --algorithm ring",
    "--strategy allreduce --algorithm direct",
    "--strategy allgather",
    "--strategy alltoall",
    "--strategy push --colocate",
]


def draw_slow_host(seed, number, healthy=False):
    """The traffic goes round by the number, so that each kind gets its share of the runs."""
    rng = random.Random(f"{seed}/{number}/{healthy}")
    traffic = SLOWED_TRAFFIC[number % len(SLOWED_TRAFFIC)]
    hosts, mbit = rng.randint(4, 8), rng.choice([100, 200])
    size = rng.choice([1, 2, 4]) * MIB
    iters = max(1, round(mbit * 40_000 / size / (2 if "allreduce" in traffic else 1)))
    flags = f"{traffic} --size {size} --iters {iters}{congestion_control(rng)}"
    fault = () if healthy else (rng.randint(1, hosts), rng.choice(["in", "out"]))
    return SlowHost(flags, hosts, mbit, rng.choice(["20ms", "100ms"]), *fault)
