"""A link that is down is a fault of its host, and no mistake in the command line."""

import pytest
from harness import wait_for

SMALL = "--data-mb 1 --iters 1"


def wait_until_down(host, interface):
    wait_for(lambda: host.run(f"cat /sys/class/net/{interface}/operstate") != "up\n")


@pytest.fixture
def console(lab, tmp_path):
    """Flags that reach h1 and h2 without their networks, as a batch system does."""
    script = tmp_path / "console"
    cases = "".join(f"{h.name}) enter='{' '.join(h.prefix())}';; " for h in lab.hosts[:2])
    find_host = f'until [ -n "$enter" ]; do case $1 in {cases}esac; shift; done'
    script.write_text(f'#!/bin/sh\n{find_host}\nexec $enter sh -c "$*"\n')
    script.chmod(0o755)
    return f"--hosts h1,h2 --ssh-command {script}"


@pytest.mark.parametrize("command", ["tune", "run", "sweep"])
def test_a_host_whose_links_have_no_carrier_is_named(lab, console, command):
    ports = "ip link set h2n0 {0}; ip link set h2n1 {0}"
    with lab.changed(ports.format("down"), ports.format("up")):
        for interface in "eth0", "eth1":
            wait_until_down(lab.hosts[1], interface)
        stderr = lab.psbench(f"{command} {console} {SMALL}", status=1).stderr
    assert "the link eth0 (10.77.0.2/24) on h2 is down" in stderr
    assert "another address" not in stderr


@pytest.mark.parametrize("interface", ["eth1", "10.78.0.0/24"])
def test_the_chosen_link_is_named_if_it_is_down(lab, interface):
    with lab.on_host(2, "ip link set eth1 down", "ip link set eth1 up"):
        stderr = lab.psbench(f"tune {lab.on(2)} --interface {interface} {SMALL}", status=1).stderr
    assert "the link eth1 (10.78.0.2/24) on h2 is down" in stderr


def test_a_link_that_no_host_has_is_still_a_mistake(lab):
    stderr = lab.psbench(f"tune {lab.on(2)} --interface eth7 {SMALL}", status=2).stderr
    assert "matches nothing that is up on h1" in stderr
