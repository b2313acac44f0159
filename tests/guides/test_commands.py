"""Runs the commands of the README and the guides as they are written, on hosts of namespaces.

A page's comments say what hosts it needs. PSBENCH_RECORD=FOLDER saves what the commands print.
"""

import contextlib
import os
import re
import subprocess
from pathlib import Path

import pytest
from bridged_hosts import BridgedHosts
from cluster.fleet import tbf
from harness import BUILD, ROOT
from manual import GUIDES, commands_in, name_of
from serving import Server

STEP = re.compile(
    r"^```console\n(?P<block>.*?)^```$"
    r"|<!-- The test makes (?P<count>\d+) hosts, with links of (?P<rate>\d+) Mbit/s\. -->"
    r"|<!-- The test slows what h(?P<host>\d+) sends to (?P<slower>\d+) Mbit/s\. -->",
    re.M | re.S,
)
# A verdict may depend on the machine's speed, so any of them will do.
VERDICTS = {"ab": {0, 3}, "compare": {0, 3}, "trend": {0, 3}, "check": {0, 1, 3}}


def shaping(device, mbit):
    return tbf(device, int(mbit), burst="32kb")


class Terminal(contextlib.ExitStack):
    def __init__(self, folder):
        super().__init__()
        self.folder, self.lab, self.secret = folder, None, ""
        self.variables = {"PATH": f"{folder}/lab:{BUILD}:{os.environ['PATH']}"}
        (folder / "examples").symlink_to(ROOT / "examples")

    def make_hosts(self, count, mbit):
        (self.folder / "lab").mkdir()
        self.lab = self.enter_context(BridgedHosts(self.folder / "lab", count))
        for n, host in enumerate(self.lab.hosts, 1):
            self.lab.front.run(shaping(f"h{n}", mbit))
            host.run(shaping("eth0", mbit))

    def prefix_for(self, name):
        if self.lab is None:
            return []
        return (self.lab.hosts[int(name[1:]) - 1] if name else self.lab.front).prefix(self.folder)

    def run(self, command):
        prefix = self.prefix_for(command.host)
        if command.line == "psbench serve":
            server = self.enter_context(Server("", prefix=prefix))
            self.secret = server.secret
            return server.greeting
        if command.line == "export PSBENCH_TOKEN=...":
            self.variables["PSBENCH_TOKEN"] = self.secret
            return ""
        done = subprocess.run(
            [*prefix, "bash", "-ec", command.line],
            cwd=self.folder,
            env={**os.environ, **self.variables},
            capture_output=True,
            text=True,
            timeout=600,
        )
        words = command.line.split()
        allowed = VERDICTS.get(words[1], {0}) if words[0] == "psbench" else {0}
        assert done.returncode in allowed, f"{command.line}\n{done.stdout}{done.stderr}"
        return done.stdout


def headings_of_tables(text):
    """Gives the first word of each line that follows a blank one and has three or more columns."""
    return re.findall(r"\n\n *([a-z]+)  +\S.*  \S", text)


@pytest.mark.parametrize("page", GUIDES, ids=name_of)
def test_the_commands_work_and_print_what_the_page_shows(page, tmp_path):
    transcript = ""
    with Terminal(tmp_path) as terminal:
        for step in STEP.finditer(page.read_text()):
            if step["count"]:
                terminal.make_hosts(int(step["count"]), step["rate"])
            if step["host"]:
                terminal.lab.hosts[int(step["host"]) - 1].run(shaping("eth0", step["slower"]))
            for command in commands_in(step["block"] or ""):
                printed = terminal.run(command)
                transcript += f"{command.host}$ {command.line}\n{printed}"
                assert printed or not command.output, command.line
                # Of a measurement, only the layout repeats.
                assert set(headings_of_tables(command.output)) <= set(headings_of_tables(printed))
                if "--dry-run" in command.line:
                    assert set(command.output.splitlines()) <= {"...", *printed.splitlines()}
    assert "$ psbench" in transcript
    if folder := os.environ.get("PSBENCH_RECORD"):
        Path(folder, page.stem + ".txt").write_text(transcript)
