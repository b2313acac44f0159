"""What every launcher must do."""

import contextlib

from harness import ENDLESS, Running, assert_verified, in_force, wait_for

SWEEP = (
    "sweep --transport tcp,ucx --set ucx.tls=tcp --strategy push,both --ps 2 --workers 2 "
    "--data-mb 2 --iters 2 --repetitions 1 --no-ceilings --out -"
)


def assert_swept_on_four_hosts(outcome, launcher):
    assert_verified(outcome.cases, 4)
    context = outcome.document["context"]
    assert context["launcher"] == launcher
    addresses = {host["name"]: host["address"] for host in context["hosts"]}
    assert addresses == {f"h{n}": f"10.77.0.{n}" for n in (1, 2, 3, 4)}
    for case in outcome.cases:
        assert sorted(task["host"] for task in case["tasks"]) == ["h1", "h2", "h3", "h4"]
        assert [len(row) for row in case["link_mb_per_s"]] == [2, 2]
    assert in_force(outcome.cases[-1], "ucx.lanes") == {"tcp/eth0"}


@contextlib.contextmanager
def busy_run(lab, flags, launcher=(), **options):
    """With data flowing into h1."""
    prefix = [*lab.front.prefix(lab.folder), *launcher]
    arguments = f"run --ps 2 --workers 2 {ENDLESS} --timeout 4 --out - {flags}"

    def received():
        return sum(lab.bytes_into(n, net) for n in (1, 2) for net in (0, 1))

    with Running(arguments, prefix=prefix, **options) as run:
        wait_for(lambda: all(host.tasks() for host in lab.hosts[:4]), 90)
        before = received()
        wait_for(lambda: received() > before + 100_000_000)
        yield run
