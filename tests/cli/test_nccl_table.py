"""The table of nccl-tests, as the scripts that were written for it read it."""

import json
import signal

import pytest
from harness import WITH_DOUBLES, Running, psbench, wait_for
from result_files import case, save


def collective(size_mb, strategy="allreduce", **more):
    params = {"strategy": strategy, "ps": 0, "workers": 4, "data_mb": size_mb}
    return case([8000], f"{strategy}/{size_mb}", params=params, **{"verification": "all", **more})


def table_of(file):
    return psbench(f"report {file} --format nccl").stdout.splitlines()


def rows_by_heading(lines):
    """Finds the table between its two landmarks, and its columns by name, as SuperBench does."""
    (top,) = (n for n, line in enumerate(lines) if "out-of-place" in line)
    assert lines[top].split() == ["#", "out-of-place", "in-place"]
    assert lines[-2].startswith("# Out of bounds values : ")
    names = lines[top + 1].split()[1:]
    assert names == "size count type redop root".split() + "time algbw busbw #wrong".split() * 2
    rows = [line.split() for line in lines[top + 3 : -2]]
    assert all(len(row) == 13 and row[5:9] == row[9:] for row in rows)
    return [dict(zip(names, row)) for row in rows]


@pytest.mark.parametrize(
    "strategy, busbw", [("allreduce", 3), ("allgather", 1.5), ("broadcast", 2)]
)
def test_a_minimal_file_gives_whole_rows(strategy, busbw, tmp_path):
    lines = table_of(save(tmp_path / "r.json", collective(2, strategy), collective(1, strategy)))
    assert [
        (row["size"], row["time"], row["algbw"], float(row["busbw"]), row["#wrong"])
        for row in rows_by_heading(lines)
    ] == [("1000000", "500.00", "2.00", busbw, "0"), ("2000000", "1000.00", "2.00", busbw, "0")]
    assert "the in-place columns repeat" in lines[1] and lines[-2].endswith(": 0 OK")
    assert [float(line.split()[5]) for line in lines if "bandwidth" in line] == [busbw]


@pytest.mark.parametrize("check", [{"verification": "last"}, {"verified": False}])
def test_data_that_was_not_all_checked_is_not_called_right(check, tmp_path):
    lines = table_of(save(tmp_path / "r.json", collective(1, **check)))
    assert [row["#wrong"] for row in rows_by_heading(lines)] == ["N/A"]


@pytest.mark.parametrize(
    "outcome, ending",
    [
        ({"status": "planned", "reason": "not run"}, "0 UNFINISHED"),
        ({"status": "failed", "reason": "worker:1 was killed"}, "0 UNFINISHED"),
        ({"status": "failed", "reason": "other words", "corrupt": True}, "1 FAILED"),
        ({"status": "failed", "reason": "worker:1: verification failed in round 3"}, "1 FAILED"),
    ],
)
def test_only_wrong_data_is_out_of_bounds(outcome, ending, tmp_path):
    lines = table_of(save(tmp_path / "r.json", collective(1), collective(2, **outcome)))
    assert len(rows_by_heading(lines)) == 1 and lines[-2].endswith(f": {ending}")
    assert "# This table is unfinished: 1 of its 2 sizes have no row." in lines
    assert any("FAILED" in line for line in lines) == (outcome["status"] == "failed")


def test_an_interrupted_sweep_is_unfinished(live_file):
    flags = "--strategy allreduce --size 8,64k --iters 2 --repetitions 100000 --no-ceilings"
    with Running(f"sweep {flags} --out {live_file}") as run:
        wait_for(lambda: live_file.exists() and '"wire_bytes"' in live_file.read_text())
        run.process.send_signal(signal.SIGINT)
        assert run.finish().status == 130
    lines = table_of(live_file)
    assert lines[-2].endswith(": 0 UNFINISHED") and "FAILED" not in "".join(lines)


def test_damaged_data_fails_the_table(tmp_path):
    file = tmp_path / "r.json"
    flags = "--strategy allreduce --algorithm ring --workers 3 --data-mb 36864B --chunk 4096"
    fault = "--set faulty.fault=flip --set faulty.offset=24576 --set faulty.bit=3200"
    fault += " --set faulty.link=1"
    psbench(f"{flags} --transport faulty {fault} --out {file}", env=WITH_DOUBLES, status=1)
    assert json.loads(file.read_text())["cases"][0]["corrupt"]
    assert table_of(file)[-2].endswith(": 1 FAILED")
