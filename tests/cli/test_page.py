"""The page that a user sends on: its conclusion, its units, and busbw. Nothing here measures."""

import csv
import html
import io
import json
import re

import pytest
from harness import ROOT, psbench
from result_files import QUIET, case, save, scaled

FORMS = ["table", "markdown", "html"]
SIZES = [64, 1024, 65536, 1048576]
COMMAND = ["psbench", "sweep", "--size", "64..1M", "--label", "it's new"]
RELEASED = ROOT / "tests/released/0.3.0/results"


def words(command, form, status=0):
    """Gives what a reader sees, without tags, escapes and line breaks."""
    text = psbench(f"{command} --format {form}", status=status).stdout
    if form in ("html", "svg"):
        text = html.unescape(re.sub(r"<style>.*?</style>|<[^>]*>", " ", text, flags=re.S))
    return " ".join(text.replace("\\", "").split())


def sized(transport, size, rate, cause, **more):
    name = f"{transport}/push/ps=1/workers=1/{size / 1e6}MB"
    limit = {"cause": cause, "sentence": f"Diagnosis of {transport} as {cause}."}
    params = {"transport": transport, "data_mb": size / 1e6}
    return case(scaled(QUIET, rate / 1000), name, params=params, limit=limit, **more)


@pytest.fixture
def sweep(tmp_path):
    lanes = [{"role": "ps", "in_force": {"ucx.lanes": "cma/memory,sysv/memory"}}]
    doubt = [{"kind": "disturbed", "sentence": "A neighbour was busy."}]
    causes = ["messages", "messages", "copy", "add"]
    skipped = case([], "v", params={"transport": "verbs"}, status="skipped", verified=False)
    cases = [{**skipped, "reason": "verbs needs an RDMA device"}]
    for size, rate, cause in zip(SIZES, [4.75, 100, 4000, 6000], causes):
        cases.append(sized("tcp", size, rate, cause, warnings=doubt * (size == 1024)))
    for size, rate, cause in zip(SIZES, [9.5, 300, 2000, 1500], causes):
        cases.append(sized("ucx", size, rate, cause, tasks=lanes))
    return save(tmp_path / "sweep.json", *cases, command=COMMAND)


@pytest.mark.parametrize("form", FORMS)
def test_the_conclusion_says_what_won_at_which_sizes_and_why(sweep, form):
    text = words(f"report {sweep}", form)
    assert (
        "64 B to 1 KiB: ucx over shared memory is fastest, at 2.00x to 3.00x tcp (DISTURBED), and "
        "reaches 300 MB/s (2.40 Gbit/s). Both are limited by the cost of each message."
    ) in text
    assert (
        "64 KiB to 1 MiB: tcp is fastest, at 2.00x to 4.00x ucx over shared memory, and reaches "
        "6000 MB/s (48.0 Gbit/s). Both are limited by copying, then by the add."
    ) in text
    assert text.count("as messages") == text.count("A neighbour was busy") == 1


@pytest.mark.parametrize("form", ["markdown", "html"])
def test_a_page_opens_with_the_conclusion_and_ends_with_what_was_skipped(sweep, form):
    text = words(f"report {sweep}", form)
    command = "psbench sweep --size 64..1M --label 'it'''s new'"
    order = ["is fastest", "A neighbour was busy", command, "bit rate", "Diagnosis of"]
    places = [text.index(each) for each in order]
    assert places == sorted(places) and text.endswith("skipped: verbs needs an RDMA device")


def test_ties_do_not_break_up_one_transports_lead(tmp_path):
    cases = [sized("tcp", size, 1000, "copy") for size in SIZES]
    cases += [sized("shm", size, rate, "add") for size, rate in zip(SIZES, [1001, 2000] * 2)]
    text = words(f"report {save(tmp_path / 'r.json', *cases)}", "table")
    assert "64 B to 1 MiB: shm is fastest, at 1.00x to 2.00x tcp, and reaches" in text
    assert "At 2 of these 4 sizes they tie within the noise." in text


def test_a_chart_names_the_route_and_rings_the_point_in_doubt(sweep):
    assert psbench(f"report {sweep} --format svg").stdout.count('class="halo"') == 1
    text = words(f"report {sweep}", "svg")
    assert "Warning: DISTURBED" in text and "ucx over shared memory" in text


@pytest.mark.parametrize(
    "lanes, route",
    [("tcp/eth0", "tcp on eth0"), ("rc_mlx5/mlx5_0:1|posix/memory", "RDMA on mlx5_0:1 and shared")],
)
def test_a_route_is_put_in_words(lanes, route, tmp_path):
    measured = sized("ucx", 64, 1, "add", tasks=[{"in_force": {"ucx.lanes": lanes}}])
    assert f"ucx over {route}" in words(f"report {save(tmp_path / 'r.json', measured)}", "table")


@pytest.mark.parametrize("form", FORMS)
def test_people_see_readable_sizes_and_rates(sweep, form):
    commands = f"report {sweep}", f"compare {sweep} {sweep}", f"trend {sweep.parent}"
    texts = [words(command, form) for command in commands]
    for text in texts:
        assert "64 B" in text and not re.search(r"\de-0|\dMB|\b0\.\d+ Gbit", text)
    assert "38.0 Mbit/s" in texts[0]


def test_programs_still_get_the_names(sweep):
    for command in [f"report {sweep} --format {form}" for form in ("csv", "github")] + [
        f"compare {sweep} {sweep} --format junit",
        f"trend {sweep.parent} --out -",
    ]:
        assert "tcp/push/ps=1/workers=1/6.4e-05MB" in psbench(command).stdout


def test_a_run_and_its_progress_are_readable_and_lead_with_busbw():
    outcome = psbench("--strategy allreduce --size 64 --iters 2 --repetitions 1 --verbose")
    assert "/64 B/iters=2 #1: busbw " in outcome.stderr
    assert "/64 B/iters=2: busbw " in outcome.stdout


@pytest.mark.parametrize("form", FORMS)
def test_a_check_gives_bit_rates_and_opens_with_its_findings(form):
    text = words(f"report {RELEASED}/check.json", form)
    assert re.search(r"h2 \w+ slowly: [\d.]+ Mbit/s, \d+% of [^.]* [\d.]+ Mbit/s", text)
    assert text.index("slowly") < text.index("the median of 12") and "Gbit/s" not in text


def test_an_emulated_check_says_so_in_its_exports(tmp_path):
    document = json.loads((RELEASED / "check.json").read_text())
    document["check"]["emulated"] = "a software NIC"
    (tmp_path / "c.json").write_text(json.dumps(document))
    for form in *FORMS, "junit", "csv":
        assert "nothing of hardware: a software NIC" in words(f"report {tmp_path}/c.json", form)


def collective(rates, name="c", factor=0.375, **more):
    """No formula over its strategy gives this busbw, so it can come only from the file."""
    params = {"strategy": "allreduce", "ps": 0, "workers": 8, **more.pop("params", {})}
    measured = case(rates, name, params=params, **more)
    for launch in measured["repetitions"]:
        rate = launch["mb_per_s"]
        launch.update(algbw_mb_per_s=rate / 8, busbw_mb_per_s=rate * factor)
    return measured


@pytest.mark.parametrize("form", [*FORMS, "svg"])
def test_people_see_a_collectives_busbw(form, tmp_path):
    limit = {"cause": "add", "ceiling": "the add", "ceiling_mb_per_s": 2000, "share": 0.5}
    limit["sentence"] = "Limited. It reaches 50% of the add (2000 MB/s)."
    rival = collective(scaled(QUIET, 0.4), "s", params={"transport": "shm"})
    file = save(tmp_path / "r.json", collective(QUIET, limit=limit), rival)
    text = words(f"report {file}", form)
    assert "busbw" in text and "375" in text and not re.search(r"\b(1000|2000)\b", text)
    if form != "svg":
        assert "reaches busbw 375 MB/s (3.00 Gbit/s)" in text and "374-376" in text
        assert "of the add (busbw 750 MB/s)" in text
    row = next(csv.DictReader(io.StringIO(psbench(f"report {file} --format csv").stdout)))
    assert (row["mb_per_s"], row["busbw_mb_per_s"]) == ("1000", "375")


def test_a_file_without_busbw_is_ranked_on_equal_terms(tmp_path):
    params = {"transport": "shm", "strategy": "allreduce", "ps": 0, "workers": 8}
    file = save(tmp_path / "r.json", collective(QUIET), case(scaled(QUIET, 0.5), params=params))
    assert "tcp is fastest, at 2.00x shm" in words(f"report {file}", "table")


@pytest.mark.parametrize("form", FORMS)
def test_gates_show_busbw_and_write_mb_per_s(form, tmp_path):
    for run in range(8):
        rates = scaled(QUIET, (1 if run < 4 else 0.4) + run / 1e5)
        save(tmp_path / f"{run}.json", collective(rates))
    compare = f"compare {tmp_path}/0.json {tmp_path}/7.json"
    for text in words(compare, form, status=3), words(f"trend {tmp_path}", form):
        assert re.search(r"375[ |]+150 ", text) and "c (busbw) regressed" in text
    assert psbench(f"{compare} --out -", status=3).case["baseline"] == pytest.approx(1000, abs=1)


def test_a_verdict_is_not_passed_off_as_one_on_busbw(tmp_path):
    old = save(tmp_path / "old.json", collective(QUIET))
    new = save(tmp_path / "new.json", collective(QUIET, factor=0.5))
    assert "busbw" not in words(f"compare {old} {new}", "table")


def test_a_collectives_soak_shows_busbw(tmp_path):
    intervals = [{"seconds": 1, "timed_seconds": 1, "mb_per_s": rate} for rate in (1200, 800)]
    soak = {"interval_seconds": 1, "intervals": intervals}
    text = words(f"report {save(tmp_path / 'r.json', collective([1000], soak=soak))}", "html")
    assert "the worst had busbw 300 MB/s" in text and "450 MB/s" in text and "1200" not in text


def test_the_csv_has_every_parameter(tmp_path):
    flags = "--strategy allreduce --algorithm ring --wait spin --set tcp.send=copy"
    (planned,) = psbench(f"{flags} --dry-run --out -").cases
    file = save(tmp_path / "r.json", planned)
    text = psbench(f"report {file} --format csv").stdout
    headings, fields = csv.reader(io.StringIO(text))
    row = dict(zip(headings, fields))
    assert len(row) == len(headings) == len(fields)
    for key, value in {**planned["params"].pop("options"), **planned["params"]}.items():
        field = row.get(f"param_{key}", row[key])
        assert (field if isinstance(value, str) else json.loads(field)) == value, key
    assert row["param_algorithm"] == row["algorithm"] == "ring" and row["tcp.send"] == "copy"
