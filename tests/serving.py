"""Starts `psbench serve`, and runs clients against it."""

import re
from pathlib import Path

from harness import Running, psbench, wait_for


class Server(Running):
    """`address` and `secret` are those of the first command that it prints."""

    def __init__(self, flags="--listen 127.0.0.1:0", env=None, prefix=()):
        super().__init__(f"serve {flags}", env, prefix)
        self.greeting = ""
        while "port" not in (line := self.process.stdout.readline()):
            assert line, self.process.stderr.read()
            self.greeting += line
        self.greeting += line
        command = re.search(
            r"^  (?:PSBENCH_TOKEN=(\w+) )?psbench --connect '?([^'\n]+)", self.greeting, re.M
        )
        self.secret = command[1] or env["PSBENCH_TOKEN"]
        self.address = command[2]
        self.port = int(self.address.rpartition(":")[2])
        self.token = {"PSBENCH_TOKEN": self.secret}

    def client(self, arguments, **options):
        return psbench(f"{arguments} --connect {self.address}", **{"env": self.token, **options})

    def start_client(self, arguments, **options):
        return Running(f"{arguments} --connect {self.address}", env=self.token, **options)

    def wait_until_idle(self):
        wait_for(lambda: self.pids() == [self.process.pid])

    def descriptors(self):
        return len(list(Path(f"/proc/{self.process.pid}/fd").iterdir()))

    def private_kb(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(r"RssAnon:\s*(\d+)", status)[1])
