"""The report's history, charts and units."""

import random
import subprocess
import sys

import pytest

from mpiseq.engine.monitoring.history import History
from mpiseq.engine.monitoring.status import Status
from mpiseq.report import charts, units
from tests.helpers.jobs import environment
from tests.helpers.reporting import launches_of


@pytest.mark.parametrize("damage", [b"", b"[]", b"\xff", b'{"format_version": 1, "launches": [{"x": 1}]}'])
def test_a_damaged_history_is_left_out(damage, tmp_path):
    launches_of(tmp_path, 1, 1)
    (tmp_path / "logs" / "launches.json").write_bytes(damage)
    assert History(tmp_path, Status("new", [], 0, None, 120, 0), None).launches == []


def test_bars_are_as_high_as_the_axis_says():
    rng = random.Random(0)
    for _ in range(200):
        counts = {name: rng.randint(1, 10 ** rng.randint(0, 7)) for name in ("C>A", "C>T")}
        depth = {"values": [0], "length": 1}
        plots = {"depth": depth, "inserts": {"step": 1, "pairs": []}, "qualities": [[], []], "indels": []}
        (chart,) = charts.sample_charts(plots | {"substitutions": counts})
        top = float(chart.y_ticks[-1].text.replace("k", "e3").replace("M", "e6"))
        assert chart.y_ticks[-1].place == charts.HEIGHT and top < 2 * max(counts.values())
        for shape, count in zip(chart.shapes, reversed(counts.values()), strict=True):
            height = int(shape.path.split("V")[1].partition("h")[0])
            assert height == pytest.approx(charts.HEIGHT * count / top, abs=1)


def test_units_round_into_the_next():
    assert list(map(units.size, [0, 999, 999_499, 999_500])) == ["0 B", "999 B", "999 kB", "1 MB"]
    assert list(map(units.duration, [0.25, 99.96, 3599.7])) == ["0.25 s", "1 min 40 s", "1 h 0 min"]


def test_workflows_do_not_import_jinja():
    modules = "mpiseq.pipelines.reads.pipeline, mpiseq.pipelines.map.pipeline"
    code = f"import sys, {modules}; sys.exit('jinja2' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], env=environment(), check=True)
