"""Some peers listen on every interface, so they get a network that has only loopback."""

import os
import subprocess
import sys


def enter_own_network() -> None:
    """Starts this script anew in a network namespace, unless it is in that already."""
    if "PEERS_ISOLATED" not in os.environ:
        as_root = [] if os.geteuid() == 0 else ["--map-root-user"]
        os.environ["PEERS_ISOLATED"] = "1"
        os.execvp("unshare", ["unshare", *as_root, "--net", sys.executable, *sys.argv])
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
