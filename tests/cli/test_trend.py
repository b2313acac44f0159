import random
import re
from xml.etree import ElementTree

import pytest
from harness import psbench
from result_files import QUIET, case, save, scaled


def test_trend_warns_of_a_collapse_in_the_latest_run(tmp_path):
    for run, rate in enumerate([*QUIET, 1000, 100]):
        save(tmp_path / f"{run}.json", case([rate]))
    assert "far off its level at 7" in psbench(f"trend {tmp_path}").stderr


def test_trend_names_the_commit_where_the_level_changed(tmp_path):
    noise = random.Random(1)
    for run in range(100):
        rates = [
            [1000 * level * noise.lognormvariate(0, 0.1) for _ in range(6)]
            for level in (0.85 if run >= 60 else 1, 1)
        ]
        save(
            tmp_path / f"{noise.random()}.json",
            case(rates[0], "stepped"),
            case(rates[1], "flat"),
            label=f"<c{run}>",
            date=f"2026-01-01T00:{run // 60:02}:{run % 60:02}Z",
        )
    (tmp_path / "damaged.json").write_text("{")
    outcome = psbench(
        f"trend {tmp_path} --out - --out {tmp_path}/trend.svg --out {tmp_path}/trend.html"
    )
    stepped, flat = outcome.cases
    (step,) = stepped["steps"]
    assert abs(step["index"] - 60) <= 2 and step["label"] == f"<c{step['index']}>"
    assert step["change"] == pytest.approx(-0.15, abs=0.03) and step["verdict"] == "regressed"
    assert -0.25 < step["change_low"] < -0.15 < step["change_high"] < -0.05
    assert flat["steps"] == [] and "damaged.json" in outcome.stderr
    assert step["label"] in "".join(ElementTree.parse(tmp_path / "trend.svg").getroot().itertext())
    assert step["label"] not in (tmp_path / "trend.html").read_text()
    assert step["label"] in psbench(f"trend {tmp_path}").stdout


def test_trend_says_what_else_changed_at_a_step(tmp_path):
    for run, rate in enumerate([*QUIET, *scaled(QUIET, 0.5)]):
        save(tmp_path / f"{run:02}.json", case([rate]), cpu="y" if run >= 6 else "x")
    text = psbench(f"trend {tmp_path}").stdout
    assert "CPU differs: 'x' became 'y'" in text and re.search(r"-50\.\d% to -49\.\d%", text)


def test_trend_explains_a_history_that_is_too_short(tmp_path):
    assert "no result file" in psbench(f"trend {tmp_path}", status=2).stderr
    save(tmp_path / "only.json", case([100]))
    assert "too few runs" in psbench(f"trend {tmp_path} --out {tmp_path}/t.svg").stdout
