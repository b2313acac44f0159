import copy
import csv
import io
import json
import os
import re
import shutil
import subprocess
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pytest
from harness import CUDA_DOUBLE, ROOT, WITH_DOUBLES, assert_fits_schema, measure, psbench, require

FORMATS = ["table", "markdown", "csv", "html", "svg", "gbench", "github", "bencher", "original"]
HOSTILE = "=1+1 </title><script>alert(1)</script>\"'&|*x*[a](b)\x1b[2J\nend"


@pytest.fixture(scope="module")
def measured():
    return psbench(
        "sweep --transport tcp,shm --ps 1,2 --data-mb 1,2 --chunk 64KiB,256KiB "
        "--iters 2 --repetitions 1 --out -"
    ).document


@pytest.fixture
def document(measured):
    return copy.deepcopy(measured)


@pytest.fixture
def report(tmp_path):
    def render(*documents, format="table", status=0):
        files = [tmp_path / f"file{index}.json" for index in range(len(documents))]
        for file, each in zip(files, documents):
            file.write_bytes(
                each if isinstance(each, bytes) else json.dumps(each, indent=1).encode()
            )
        outcome = psbench(["report", *files, "--format", format], status=status)
        return outcome.stderr if status else outcome.stdout

    return render


def with_rates(case, rates):
    case["repetitions"] = [{**case["repetitions"][0], "mb_per_s": rate} for rate in rates]


def test_real_output_keeps_to_the_schema(document):
    faults = (
        "--transport faulty --data-mb 0.1 --set faulty.fault=flip --set faulty.fault=unavailable"
    )
    committed = [
        json.loads(file.read_text()) for file in (ROOT / "results/measured").glob("*.json")
    ]
    for each in [
        document,
        *committed,
        measure("--dry-run --label x").document,
        measure(faults, env=WITH_DOUBLES, status=1).document,
        psbench("--ps 0 --out -", status=2).document,
        measure("--transport all --data-mb 1", env=CUDA_DOUBLE).document,
    ]:
        assert_fits_schema(each)


def test_the_committed_results_still_open():
    files = [*(ROOT / "results/measured").glob("*.json"), *(ROOT / "tests/released").glob("*.json")]
    assert len(files) > 1
    for file in files:
        rows = list(csv.DictReader(io.StringIO(psbench(f"report {file} --format csv").stdout)))
        assert [row["name"] for row in rows] == [
            case["name"] for case in json.loads(file.read_text())["cases"]
        ]


def test_differences_inside_the_noise_are_ties(document, report):
    tcp, shm = document["cases"] = [document["cases"][0], document["cases"][8]]
    with_rates(tcp, [100, 110, 120])
    with_rates(shm, [115, 125, 130])
    assert " 0.88x (tie) " in report(document) and " fastest " in report(document)
    with_rates(shm, [210, 220, 230])
    assert " 0.50x " in report(document) and " fastest " in report(document)
    assert "(tie)" not in report(document)


def test_files_are_merged_and_told_apart(document, report):
    labelled = {**document, "context": {**document["context"], "label": "new"}}
    names = [
        row["name"] for row in csv.DictReader(io.StringIO(report(document, labelled, format="csv")))
    ]
    assert len(set(names)) == 32 and names[0].endswith(" [file0]") and names[-1].endswith(" [new]")


def test_the_exports_have_the_shapes_that_their_readers_want(document, report):
    case = document["cases"][0]
    with_rates(case, [100, 200, 400])
    row = json.loads(report(document, format="github"))[0]
    assert (row["name"], row["unit"], row["value"]) == (case["name"], "MB/s", 200)
    assert isinstance(row["range"], str) and isinstance(row["extra"], str)
    measures = json.loads(report(document, format="bencher"))[case["name"]]
    assert measures["mb-per-s"] == {"value": 200, "lower_value": 100, "upper_value": 400}


def test_a_page_does_not_repeat_an_old_files_secret(document, report):
    document["context"]["command"] = ["psbench", "--ssh-command", "env SSHPASS=hunter2 ssh"]
    page = report(document, format="html")
    assert "--ssh-command env SSHPASS=" in page and "hunter2" not in page


def test_google_benchmarks_compare_reads_the_export(document, report, tmp_path):
    compare = Path("/usr/share/benchmark/compare.py")
    require(compare.exists(), "libbenchmark-tools is not installed")
    document["cases"] = document["cases"][:1]
    document["cases"][0]["params"]["data_mb"] = 0.000008
    for name, scale in (("old", 2), ("new", 1)):
        with_rates(document["cases"][0], [scale * rate for rate in range(100, 110)])
        (tmp_path / f"{name}.out").write_text(report(document, format="gbench"))
    text = subprocess.check_output(
        ["/usr/bin/python3", compare, "--no-color", "benchmarks", "old.out", "new.out"],
        cwd=tmp_path,
        text=True,
    )
    assert text.count("+1.0000") >= 10 and "U Test" in text
    assert re.search(r" 40 +80 ", text), "8 bytes take this many nanoseconds, at 200 and 100 MB/s"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        assert not {"src", "onerror"} & {name for name, _ in attributes}

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def hostile(document):
    document["context"].update(label=HOSTILE, date=HOSTILE, psbench=HOSTILE, command=[HOSTILE])
    document["context"]["hosts"][0].update(name=HOSTILE, cpu=HOSTILE)
    for case in document["cases"]:
        case.update(name=HOSTILE + case["name"], notes=[HOSTILE], emulated=HOSTILE)
        case.update(timing=HOSTILE, warnings=[{"kind": HOSTILE, "sentence": HOSTILE}])
        case["params"]["options"] = {"a.b": HOSTILE}
        case["params"]["chunk"] += HOSTILE
        case["counters"] = {HOSTILE: {HOSTILE: 1}, "other": {}}
        case["limit"]["evidence"] = {HOSTILE: 1}
        case["limit"]["sentence"] = case["tasks"][0]["host"] = HOSTILE
    document["cases"][0].update(status="failed", reason=HOSTILE)
    return document


def test_hostile_text_stays_text(hostile, report):
    page = Page(report(hostile, hostile, format="html"))
    assert "script" not in page.tags and "<script>alert(1)</script>" in page.text
    drawing = ElementTree.fromstring(report(hostile, format="svg"))
    assert not any("script" in node.tag for node in drawing.iter())
    assert "<script>" in "".join(drawing.itertext())

    markdown = report(hostile, format="markdown")
    rows = [line for line in markdown.splitlines() if line.startswith("|")]
    assert len(rows) == 18 and len({len(re.findall(r"(?<!\\)\|", row)) for row in rows}) == 1
    assert not re.search(r"<|(?<!\\)[*\[]", markdown)

    table = list(csv.reader(io.StringIO(report(hostile, format="csv"))))
    assert len(table) == 17 and len({len(row) for row in table}) == 1
    assert not any(cell.startswith("=") for row in table for cell in row)
    assert "\x1b" not in report(hostile) + report(hostile, format="original")


def test_a_browser_shows_every_section(hostile, report, tmp_path):
    browser = shutil.which("chromium")
    require(browser, "chromium is not installed")
    (tmp_path / "page.html").write_text(report(hostile, format="html"))
    flags = (
        "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
        "--disable-component-update --disable-sync --dump-dom"
    ).split()
    flags += [f"--user-data-dir={tmp_path}/profile", "--host-resolver-rules=MAP * ~NOTFOUND"] + [
        "--no-sandbox"
    ] * (os.geteuid() == 0)
    page = Page(
        subprocess.run(
            [browser, *flags, f"file://{tmp_path}/page.html"],
            capture_output=True,
            text=True,
            timeout=120,
            check=True,
        ).stdout
    )
    assert "script" not in page.tags and page.tags.count("svg") >= 8
    for section in (
        "Side by side",
        "Rate by servers",
        "Rate by size",
        "Servers and chunk",
        "Latency, CPU and time",
        "Latency by size",
        "Messages by size",
        "Evidence",
        "Pinning",
        "Context",
        "Without a rate",
    ):
        assert page.text.count(section) == 2, "a heading, and a link to it"


def test_a_result_file_reads_the_same_however_it_was_saved(document, report):
    clean = report(document, format="csv")
    text = json.dumps(document, indent=1)
    by_hand = (
        text.replace('"push"', '"PUSH"')
        .replace('"data_mb": 2.0', '"data_mb": "2 MB"')
        .replace("{", '{"unknown": [1],', 1)
    )
    for saved in (
        text.replace("\n", "\r\n").encode("utf-8-sig"),
        text.encode("utf-16"),
        f"// mine\n{by_hand}".encode(),
    ):
        assert report(saved, format="csv") == clean


@pytest.mark.parametrize(
    "damage, message",
    [
        (lambda text: "", "it is empty"),
        (lambda text: text[: len(text) // 2], "it is truncated at line"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "upgrade psbench"),
        (lambda text: "[1, 2]", "not a result file"),
        (lambda text: "[" * 100000, "nested too deeply"),
        (lambda text: text.replace('"cases":', '"cases"'), r"line \d+ is not valid JSON"),
        (
            lambda text: text.replace('"repetitions": [', '"repetitons": ['),
            r"line \d+: unknown key 'repetitons' in case 1; did you mean 'repetitions'",
        ),
        (lambda text: text.replace('"ps": 1', '"ps": -1'), '"ps" must be a whole number'),
        (lambda text: text.replace('"iters": 2', '"iters": []'), '"iters" holds the wrong kind'),
        (lambda text: re.sub(r'"mb_per_s": \d', '"mb_per_s": -1', text), "impossible rate"),
    ],
)
def test_a_damaged_file_gets_a_clear_error(document, report, damage, message):
    error = report(damage(json.dumps(document, indent=1)).encode(), status=2)
    assert "file0.json" in error and re.search(message, error)


def test_a_report_never_overwrites_its_input(document, tmp_path):
    file = tmp_path / "r.json"
    file.write_text(json.dumps(document))
    assert (
        "would overwrite" in psbench(f"report {file} --format gbench --out {file}", status=2).stderr
    )


@pytest.mark.parametrize("format", [each for each in FORMATS if each != "svg"])
def test_a_file_without_rates_can_be_shown(report, format):
    assert not re.search(r"\b(nan|inf)\b", report(measure("--dry-run").document, format=format))
