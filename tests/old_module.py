"""The example transport as a binary module of release 0.2.0, built from frozen copies alone."""

import os
import subprocess

from harness import BUILD, ROOT

RELEASE = ROOT / "tests/released/0.2.0"
HEADERS = RELEASE / "include"
EXAMPLE = RELEASE / "unix_transport.cpp"


def compile_cpp(include_root, *arguments, source=None):
    command = ["g++", "-std=c++20", "-O0", "-pthread", "-I", include_root, *arguments]
    done = subprocess.run(command, input=source, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def old_example_module():
    """Builds the module unless it is up to date. Gives the environment that offers it as `unix`."""
    module = BUILD / "released-modules/psbench-unix.so"
    sources = [*sorted((RELEASE / "library").rglob("*.cpp")), EXAMPLE]
    newest = max(file.stat().st_mtime for file in [*sources, *HEADERS.rglob("*.h")])
    if not module.exists() or module.stat().st_mtime <= newest:
        module.parent.mkdir(exist_ok=True)
        # Another test process must never load half a file.
        partial = module.with_suffix(f".{os.getpid()}")
        unit = "".join(f'#include "{file}"\n' for file in sources)
        flags = ["-shared", "-fPIC", "-Wl,-z,defs", "-o", partial, "-x", "c++", "-", "-lfmt"]
        compile_cpp(HEADERS, *flags, source=unit)
        partial.replace(module)
    return {"PSBENCH_MODULE_PATH": str(module.parent)}
