"""The example transports of earlier releases, built unchanged against today's library."""

import os
import subprocess

from harness import BUILD, ROOT

LIBRARY = BUILD / "transport/libpsbench_transport.a"


def build_module(source, module):
    command = ["g++", "-std=c++20", "-O0", "-pthread", "-shared", "-fPIC", "-Wl,-z,defs"]
    command += ["-I", BUILD / "include/transport", source, LIBRARY, "-lfmt", "-o", module]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def released_example(release):
    """Gives the environment that offers it as `unix`. Only that of 0.2.0 is not cooperative."""
    module = BUILD / f"released-modules/{release}/psbench-unix.so"
    if not module.exists() or module.stat().st_mtime <= LIBRARY.stat().st_mtime:
        module.parent.mkdir(parents=True, exist_ok=True)
        # Another test process must never load half a file.
        partial = module.with_suffix(f".{os.getpid()}")
        build_module(ROOT / f"tests/released/{release}/unix_transport.cpp", partial)
        partial.replace(module)
    return {"PSBENCH_MODULE_PATH": str(module.parent)}
