"""What differs on Arm hosts and QEMU cannot show: their sysfs, their page size and their names."""

import os
import sys
from pathlib import Path

import pytest
from harness import Running, assert_verified, in_namespaces, measure, psbench, wait_for
from machines import machine

pytestmark = pytest.mark.unsanitized


def test_arm_cpus_are_told_apart(tmp_path):
    def name_of(part):
        numbers = f'<info name="CPUImplementer" value="0x41"/><info name="CPUPart" value="{part}"/>'
        node = '<object type="NUMANode"'
        (tmp_path / "arm.xml").write_text(machine([["mlx5_0"]]).replace(node, numbers + node))
        return psbench("info --json --topology arm.xml", cwd=tmp_path).document["host"]["cpu"]

    assert "0xd4f" in name_of("0xd4f") and "0xd40" in name_of("0xd40")


def test_tensors_are_aligned_to_the_kernels_huge_page(tmp_path):
    page = 64 << 20
    (tmp_path / "size").write_text(f"{page}\n")
    kernels = "/sys/kernel/mm/transparent_hugepage/hpage_pmd_size"
    prefix = in_namespaces("-m", f"mount --bind '{tmp_path}/size' {kernels}")

    def starts_of_tensors(pid):
        lines = Path(f"/proc/{pid}/maps").read_text().splitlines()
        ranges = [line.split()[0].split("-") for line in lines if "memfd:psbench" in line]
        return [int(start, 16) for start, end in ranges if int(end, 16) - int(start, 16) >= page]

    with Running("--transport shm --size 128M --iters 100000000", prefix=prefix) as run:
        worker = run.pid_of("worker:0")
        assert {start % page for start in wait_for(lambda: starts_of_tensors(worker))} == {0}


def test_zerocopy_links_share_a_memlock_limit_of_one_send():
    # The kernel charges each send its own pages and two more, so large pages soon use a limit up.
    limit = 3 * os.sysconf("SC_PAGESIZE")
    prefix = ["prlimit", f"--memlock={limit}"]
    if os.geteuid() == 0:
        prefix += ["setpriv", "--bounding-set=-ipc_lock"]
    flags = "--set tcp.send=zerocopy --workers 4 --size 32k --iters 3"
    assert_verified(measure(flags, prefix=prefix).cases, 1)


def test_a_host_with_another_cpu_is_not_told_to_copy_the_program(tmp_path):
    foreign = bytearray(Path(sys.executable).read_bytes()[:4096])
    foreign[18:20] = b"\xff\xff"  # The ELF header's machine.
    for name, content in ("psbench", foreign), ("ssh", b'#!/bin/bash\nexec sh -c "${@: -1}"\n'):
        (tmp_path / name).write_bytes(content)
        (tmp_path / name).chmod(0o755)
    flags = f"--hosts 127.0.0.2, --ssh-command ./ssh --remote-program '{tmp_path}/psbench'"
    assert "another kind of CPU" in psbench(flags, status=1, cwd=tmp_path).stderr
