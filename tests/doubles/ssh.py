"""ssh.py FOLDER [FLAG...] -- HOST COMMAND: stands in for ssh, to the hosts of bridged_hosts.py.

As after a login, the command starts in another folder and has none of the caller's variables.
FOLDER/HOST.json says how to enter the host, and how long each direction of the stream is delayed.
"""

import json
import os
import queue
import subprocess
import sys
import threading
import time
from pathlib import Path


def relay(source, sink, delay):
    pending = queue.Queue()

    def read():
        while True:
            block = os.read(source, 65536)
            pending.put((time.monotonic() + delay, block))
            if not block:
                return

    threading.Thread(target=read, daemon=True).start()
    with open(sink, "wb", closefd=sink != 1) as stream:
        while (item := pending.get())[1]:
            time.sleep(max(0, item[0] - time.monotonic()))
            stream.write(item[1])
            stream.flush()


name, command = sys.argv[-2:]
host = json.loads(Path(sys.argv[1], f"{name}.json").read_text())
words = [*host["prefix"], "sh", "-c", command]
if not host["inward"] and not host["outward"]:
    os.execvpe(words[0], words, host["variables"])
their_input, inward = os.pipe()
outward, their_output = os.pipe()
shell = subprocess.Popen(words, stdin=their_input, stdout=their_output, env=host["variables"])
os.close(their_input)
os.close(their_output)
threading.Thread(target=relay, args=(0, inward, host["inward"]), daemon=True).start()
relay(outward, 1, host["outward"])
os._exit(shell.wait())
