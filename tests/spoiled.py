"""Runs every strategy, operation and element type over a transport that spoils one payload."""

import re

from harness import BUILD, assert_verified, axis, measure

DTYPES = "--dtype int32,float32,bfloat16"
# Large enough that every collective has payloads of three pages, and few rounds of warm-up.
SHAPE = "--size 768k --chunk 64k --iters 3"
SPARSE_MODEL = "name,elements,row_elements,touch\ndense,98304\ntable,98304,16384,100%\n"


def spoil(transport, flags, faults, env=None, status=1):
    folders = [BUILD / "spoiling-module", (env or {}).get("PSBENCH_MODULE_PATH", "")]
    settings = {"PSBENCH_SPOILED": transport, "PSBENCH_MODULE_PATH": ":".join(map(str, folders))}
    flags = f"--transport spoiling {flags} {axis('spoiling.fault', *faults)}"
    return measure(flags, env={**(env or {}), **settings}, status=status).cases


def assert_caught(transport, flags, count, faults=("word", "page"), env=None, receiver=r"\w+"):
    """The spoiled round is a timed one, and neither the first nor the last of them."""
    planned = spoil(transport, f"{flags} --dry-run", ["none"], env, status=0)
    (middle,) = {case["warmup_iters"] + 1 for case in planned}
    cases = spoil(transport, f"{flags} --set spoiling.round={middle}", faults, env)
    assert len(cases) == count * len(faults)
    for case in cases:
        assert case["status"] == "failed" and not case["verified"], case["name"]
        assert re.search(rf"{receiver}:\d.*verification failed", case["reason"]), case["reason"]


def assert_all_caught(transport, folder, more="", env=None):
    def caught(flags, count, receiver):
        assert_caught(transport, f"{SHAPE} {more} {flags}", count, env=env, receiver=receiver)

    healthy = f"{SHAPE} {more} --strategy both,allreduce --workers 2"
    assert_verified(spoil(transport, healthy, ["none"], env, status=0), 2)
    caught(f"--strategy push,both --op add,assign {DTYPES}", 12, "ps")
    reads = f"--strategy pull,both --op add,assign {DTYPES} --set spoiling.at=dialler"
    caught(f"{reads} --workers 2", 12, "worker")
    collectives = "allreduce,reduce-scatter,allgather,broadcast,alltoall,sendrecv"
    caught(f"--strategy {collectives} {DTYPES}", 18, "worker")
    (folder / "model.csv").write_text(SPARSE_MODEL)
    caught(f"--strategy hybrid --model {folder}/model.csv {DTYPES}", 3, "(ps|worker)")
