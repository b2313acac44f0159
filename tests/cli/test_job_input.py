"""Schedules and traces are read with the right sizes, or refused with the cause."""

import gzip
import json
import os
import pickle
import pickletools

import pytest
from harness import psbench
from job_files import (
    LLAMA_70B,
    dump,
    entry,
    gloo_events,
    nccl_events,
    pickled,
    planned,
    profile,
    refusal,
    rows,
    said,
    write_dumps,
    write_json,
)

WORLD = ("0", "default_pg")


def saved_lines(path, flags=""):
    text = psbench(f"run --dry-run --replay {path} --save-schedule - {flags}").stdout
    return [line for line in text.splitlines() if line and not line.startswith("#")]


def megatron_dump(rank):
    """Two stages of two tensor-parallel ranks."""
    tensor, pipeline = (str(1 + rank // 2), "TENSOR"), (str(3 + rank % 2), "PIPELINE")
    groups = {
        WORLD: [0, 1, 2, 3],
        tensor: [rank // 2 * 2, rank // 2 * 2 + 1],
        pipeline: [rank % 2, rank % 2 + 2],
    }
    entries = [
        entry("_all_gather_base", tensor, 7, [4, 100], [8, 100], "BFloat16"),
        entry("send 0->1" if rank < 2 else "recv 1<-0", pipeline, 0, [50], dtype="Long"),
        entry("coalesced", pipeline, 0, None),
        entry("_reduce_scatter_base", tensor, 8, [300], [150], "Float8_e4m3fn"),
        entry("all_to_all", WORLD, 1, [10, 3], [4 * (rank + 1), 3]),
        entry("all_reduce_barrier", WORLD, 2, []),
    ]
    return dump(entries, groups)


@pytest.mark.parametrize(
    "encode",
    [
        pickled,
        lambda value: pickle.dumps(value, 5),
        lambda value: json.dumps(value).encode(),
        lambda value: json.dumps(value, indent=1).encode("utf-16"),
        lambda value: gzip.compress(pickled(value)),
    ],
    ids=["protocol 2", "protocol 5", "json", "utf-16", "gzip"],
)
def test_a_flight_recorders_dumps_give_whole_buffers_in_bytes(tmp_path, encode):
    folder = write_dumps(tmp_path / "d", {rank: megatron_dump(rank) for rank in range(4)}, encode)
    (folder / "README.txt").write_text("These are from the run of Monday.")
    case = planned(f"--replay {folder}")
    assert rows(case) == [
        ("default_pg", "alltoallv", 4, 120, 1),
        ("default_pg", "barrier", 4, 0, 1),
        ("TENSOR", "allgather", 2, 1600, 1),
        ("TENSOR", "reduce-scatter", 2, 300, 1),
        ("PIPELINE", "send", 2, 400, 1),
    ]
    assert said(case, "lacks an all-to-all's splits") and said(case, "README.txt")
    assert not said(case, "cut to")
    lines = saved_lines(folder)
    assert "group PIPELINE 0,2 1,3" in lines and "send 400B group=PIPELINE to=1" in lines
    assert f"alltoallv {'; '.join(['12,24,36,48'] * 4)} group=default_pg" in lines


def test_one_ranks_dump_implies_the_others(tmp_path):
    everyone = write_dumps(tmp_path / "all", {rank: megatron_dump(rank) for rank in range(4)})
    whole = [line for line in saved_lines(everyone) if not line.startswith("alltoall")]
    for rank in 0, 3:
        alone = saved_lines(everyone / f"dump_{rank}")
        assert [line for line in alone if not line.startswith("alltoall")] == whole
    assert said(planned(f"--replay {everyone}/dump_3"), "only rank 3 of 4 was traced")
    (everyone / "dump_1").unlink()
    assert said(planned(f"--replay {everyone}"), "no trace of the ranks 1")


def test_ranks_are_cut_to_what_all_have(tmp_path):
    def window(first, last):
        entries = [entry("all_reduce", WORLD, n, [n]) for n in range(first, last + 1)]
        return dump(entries, {WORLD: [0, 1, 2]})

    folder = write_dumps(tmp_path / "d", {0: window(1, 9), 1: window(3, 5), 2: window(2, 9)})
    case = planned(f"--replay {folder}")
    assert rows(case, "bytes") == [(12,), (16,), (20,)]
    assert said(case, "leaves out 11 of their 20 entries")
    assert said(
        case, "ranks 0,2 stopped at allreduce 9 in default_pg; rank 1 stopped at allreduce 5"
    )


def test_gloos_groups_are_the_ranks_that_name_them(tmp_path):
    def of_rank(rank):
        own = (str(1 + rank % 2), "undefined")
        scattered = [4, 12] if rank == 2 else None
        return dump(
            [
                entry("all_gather", own, 1, [30], [2, 30], backend="gloo"),
                entry("scatter", WORLD, 1, scattered, [12], backend="gloo"),
            ]
        )

    folder = write_dumps(tmp_path / "d", {rank: of_rank(rank) for rank in range(4)})
    lines = saved_lines(folder)
    assert {"group 1 0,2", "group 2 1,3", "scatter 192B group=default_pg root=2"} <= set(lines)
    assert "add --workers" in refusal(f"--replay {folder}/dump_0")
    assert "name a folder that has all 4" in refusal(f"--replay {folder}/dump_0 --workers 4")
    assert said(planned(f"--replay {folder}"), "the highest in the folder is taken for the last")
    gathered = dump([entry("all_gather", WORLD, 1, [30], [4, 30], backend="gloo")])
    half = write_dumps(tmp_path / "half", {0: gathered, 1: gathered})
    assert "gathers from more than the 2 ranks" in refusal(f"--replay {half}")
    assert rows(planned(f"--replay {half} --workers 4"), "ranks", "bytes") == [(4, 480)]


def test_receives_that_were_posted_early_do_not_deadlock(tmp_path):
    def of_rank(rank):
        names = [f"recv {rank}<-{(rank - 1) % 3}", f"send {rank}->{(rank + 1) % 3}"]
        return dump([entry(name, WORLD, 0, [8]) for name in names], {WORLD: [0, 1, 2]})

    case = planned(f"--replay {write_dumps(tmp_path / 'd', {r: of_rank(r) for r in range(3)})}")
    assert rows(case, "operation", "all_ranks", "count") == [("send", 3, 1)]
    assert said(case, "posted early")


def test_a_job_that_hung_is_refused_with_its_ranks(tmp_path):
    groups = {WORLD: [0, 1], ("1", "other"): [0, 1]}
    both = [entry("all_reduce", group, 4, [2]) for group in groups]
    crossed = write_dumps(tmp_path / "a", {0: dump(both, groups), 1: dump(both[::-1], groups)})
    assert "of rank 1 (allreduce 8B group=other) waits for rank 0" in refusal(f"--replay {crossed}")
    other = dump([entry("broadcast", WORLD, 4, [2])], groups)
    unlike = write_dumps(tmp_path / "b", {0: dump(both[:1], groups), 1: other})
    assert "rank 0 has allreduce 4 in default_pg" in refusal(f"--replay {unlike}")


def test_a_pickle_is_only_data(tmp_path):
    class Command:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    shared = [0] * 10
    for _ in range(12):
        shared = [shared] * 10
    loop = []
    loop.append(loop)
    whole = pickled(megatron_dump(0))
    for contents, cause in [
        (pickle.dumps({"entries": [Command()]}, 2), "not plain data"),
        (pickle.dumps({"entries": [Command()]}, 4), "not plain data"),
        (pickle.dumps({"entries": shared}, 2), "expands to far more"),
        (pickle.dumps({"entries": loop}, 2), "expands to far more"),
        (whole[:-40], "cut short"),
        (gzip.compress(whole)[:-40], "unexpected end of file"),
        (pickled([1, 2]), "no dump of the flight recorder"),
        (pickled(dump([entry("all_reduce", WORLD, 1, ["many"])])), "not as PyTorch writes"),
    ]:
        (tmp_path / "dump_0").write_bytes(contents)
        assert cause in refusal(f"--replay {tmp_path}/dump_0")
    assert not (tmp_path / "ran").exists()
    builders = "GLOBAL STACK_GLOBAL REDUCE BUILD INST OBJ NEWOBJ NEWOBJ_EX EXT1 PERSID BINPERSID"
    for opcode in pickletools.opcodes:
        if opcode.name in builders.split():
            (tmp_path / "dump_0").write_bytes(b"\x80\x02NN" + opcode.code.encode("latin-1") + b".")
            assert "not plain data" in refusal(f"--replay {tmp_path}/dump_0")


def test_a_profilers_collectives_count_once(tmp_path):
    wide = {"Process Group Ranks": "[0, 2, ..., 62]", "Global rank start": 0}
    events = [
        *nccl_events(30, "_allgather_base", 10, 320, range(32), "1", **wide)[1:],
        *nccl_events(10, "allreduce", 1000, ranks=range(64)),
        *nccl_events(20, "allreduce", 1000, ranks=range(64)),
        *nccl_events(25, "wait", 0, ranks=range(64)),
        *nccl_events(40, "send", 7, ranks=(0, 32), group="2", **{"Dst Rank": 32}),
    ]
    events[0]["args"]["Global rank stride"] = 2
    path = tmp_path / "host_123.pt.trace.json.gz"
    path.write_bytes(gzip.compress(json.dumps(profile(0, 64, events, steps=2)).encode()))
    case = planned(f"--replay {path} --step-time 1s")
    assert rows(case) == [
        ("0", "allreduce", 64, 2000, 2),
        ("1", "allgather", 32, 640, 1),
        ("2", "send", 2, 14, 1),
    ]
    assert case["step"]["job_steps"] == 2 and case["params"]["workers"] == 64
    kernels = [event for event in events if event["cat"] == "kernel"]
    only_kernels = write_json(tmp_path / "k.json", profile(0, 64, kernels))
    unmarked = planned(f"--replay {only_kernels}")
    assert rows(unmarked, "count") == [(2,), (1,)]
    assert said(unmarked, "does not mark the job's steps") and not said(case, "does not mark")


def test_a_traces_whole_numbers_may_have_a_decimal_point(tmp_path):
    events = nccl_events(1, "allreduce", 3_000_000, ranks=range(4))
    events += nccl_events(2, "send", 7, ranks=range(4), **{"Dst Rank": 3})
    clean = write_json(tmp_path / "clean.json", profile(1, 4, events))
    pointed = write_json(tmp_path / "pointed.json", json.loads(clean.read_text(), parse_int=float))
    assert saved_lines(pointed) == saved_lines(clean)
    for damaged in 1.5, -1, None, "many":
        events[0]["args"]["In msg nelems"] = damaged
        path = write_json(tmp_path / "damaged.json", profile(1, 4, events))
        assert "no whole number" in refusal(f"--replay {path}")


def test_a_profilers_splits_count_rows(tmp_path):
    for rank, splits in enumerate(["[1, 3]", "[2, 2]"]):
        events = nccl_events(1, "all_to_allv", 400, [300, 500][rank], **{"In split size": splits})
        write_json(tmp_path / f"{'ba'[rank]}.json", profile(rank, 2, events))
    assert "alltoallv 200,600; 400,400 group=0" in saved_lines(tmp_path)
    assert not said(planned(f"--replay {tmp_path}"), "splits")


def test_a_profile_of_gloo_has_its_types_and_roots(tmp_path):
    listed = ["TensorList", "", "Scalar"]
    events = [
        *gloo_events(1, "allreduce_", listed, [[[50]], [], []], [], ("c10::BFloat16", [50])),
        *gloo_events(5, "broadcast_", listed, [[[50]], [], []], ["", "", "2"], ("long int", [50])),
        *gloo_events(9, "allgather_", ["", "TensorList"], [[], [[6]]], [], ("float", [6])),
    ]
    path = write_json(tmp_path / "t.json", profile(1, 3, events))
    assert saved_lines(path)[-3:] == [
        "allreduce 100B group=default_pg",
        "broadcast 400B group=default_pg root=2",
        "allgather 72B group=default_pg",
    ]
    write_json(path, profile(1, 3, events, pg_config=[{"pg_name": "1", "ranks": [0, 1]}]))
    assert "does not record which group" in refusal(f"--replay {path}")


@pytest.mark.parametrize(
    "contents, cause",
    [
        (profile(0, 2, [dict(name="record_param_comms", ts=1, args={})]), "record_shapes=True"),
        (profile(0, 2, [dict(name="aten::mm", ts=1)]), "holds no communication"),
        (profile(0, 4096, nccl_events(1, "allreduce", 8)), "at most 1024 ranks"),
        (json.dumps(profile(0, 2, nccl_events(1, "allreduce", 8)))[:-9], "not valid JSON"),
        (LLAMA_70B, "neither a schedule nor a trace"),
        ("", "it is empty"),
        ("allreduce 4k", "line 1: a schedule begins with its number of ranks"),
        ("ranks 2\nalreduce 4k", "line 2: 'alreduce' is unknown; did you mean 'allreduce'?"),
        ("ranks 2\nallreduce 4k group=tp", "no line above defines a group 'tp'"),
        ("ranks 2\nallreduce 4k root=1", "does not take 'root=1'"),
        ("ranks 2\nallreduce lots", "'lots' is no size"),
        ("ranks 2\nsend 4k", "needs its peer"),
        ("ranks 2\ncompute 500", "no time with its unit"),
        ("ranks 2\ngroup tp 0 1", "join a group's ranks with commas"),
        ('{"timestamp": 0, "input_length": 9}\n' * 2, "as --requests"),
        ("ranks 3\ngroup a 0-1\nbarrier group=a", "rank 2 is in no group 'a'"),
        ("ranks 3\ngroup a 0-1 1-2", "rank 1 is in 'a' twice"),
        ("ranks 3\nalltoallv 0,4;4,0", "the matrix has 2 rows"),
        ("ranks 2\nrepeat 3\nbarrier", "has no 'end'"),
        ("ranks 2\nrepeat 9999\nrepeat 9999\nbarrier\nend\nend", "more than 4000000 operations"),
        ("ranks 2\ncompute 1ms", "send each other nothing"),
        ("ranks 2\nrecv 4 from=1\non 1", "has the rank itself as its peer"),
    ],
    ids=range(22),
)
def test_a_bad_file_gets_its_cause(tmp_path, contents, cause):
    (tmp_path / "f").write_text(contents if isinstance(contents, str) else json.dumps(contents))
    assert cause in refusal(f"--replay {tmp_path}/f")


def test_each_reader_has_a_size_limit(tmp_path):
    padding = " " * 1_100_000
    files = {
        "schedule": f"ranks 2\nbarrier\n{padding}".encode(),
        "dump_0": pickled(megatron_dump(0) | {"padding": padding}),
        "trace.gz": gzip.compress(f'{{"traceEvents": [{padding}]}}'.encode()),
    }
    for name, contents in files.items():
        (tmp_path / name).write_bytes(contents)
    model = write_json(tmp_path / "config.json", LLAMA_70B)
    requests = f"--strategy kv --model {model} --requests {tmp_path}/schedule"
    for flags in [requests, *(f"--replay {tmp_path / name}" for name in files)]:
        outcome = psbench(f"run --dry-run {flags}", status=2, env={"PSBENCH_MAX_FILE_MB": "1"})
        assert "is too large" in outcome.stderr
