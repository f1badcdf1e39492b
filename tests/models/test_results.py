import json
from xml.etree import ElementTree

import pytest
from rich.console import Console

from models import chart
from models.inputs import Size
from models.results import Report, Result, Timing


def result(name, speedup, matches=True, cold_build_seconds=None):
    timings = [Timing(1, 0.01, 0.01 * speedup, 0.02, 0.008), Timing(2, 0.01, 0.005 * speedup, None, 0.004)]
    return Result(name, Size(1, 128), matches, cold_build_seconds, timings)


def test_the_mean_leaves_out_wrong_answers():
    report = Report([result("a", 2), result("b", 8), result("wrong", 100, matches=False)])
    assert json.loads(report.json())["mean_speedups"] == pytest.approx({"1": 4, "2": 2})


def test_exit_status():
    assert Report([result("a", 2)]).exit_status() == 0
    assert Report([result("a", 2, matches=False)]).exit_status() == 1
    assert Report([result("a", 2)], {"b": "refused"}).exit_status() == 2


def test_the_table_fits_a_narrow_terminal():
    console = Console(width=80, color_system=None)
    with console.capture() as capture:
        console.print(Report([result("piper_ljspeech_medium", 3, True, 12.34)], {"b": "refused"}).table())
    rows = [" ".join(line.split()) for line in capture.get().splitlines()]
    assert "piper_ljspeech_medium 1x128 1 10 30 20 8 3.00x 12.3" in rows
    assert "b error" in rows
    assert "aotc ORT OpenVINO floor build" in rows
    assert "geometric mean of 1 2 1.50x" in rows


def test_the_chart_has_a_bar_for_each_timing():
    picture = ElementTree.fromstring(chart.svg(Report([result("a<b", 2), result("c", 8)])))
    texts = [element.text for element in picture.findall("{*}text")]
    assert texts[-9:] == ["c", "8.00", "4.00", "a<b", "2.00", "1.00", "geometric mean", "4.00", "2.00"]
