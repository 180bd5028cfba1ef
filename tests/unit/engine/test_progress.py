"""The lines of progress in a log, on a clock that the tests move."""

import io

import pytest

from mpiseq.engine.monitoring.monitor import Monitor
from mpiseq.engine.monitoring.progress import Progress


class Log(io.StringIO):
    now = 1000.0

    def progress(self):
        return Progress(self, clock=lambda: self.now)

    @property
    def lines(self):
        return [line.partition("] ")[2] for line in self.getvalue().splitlines()]


@pytest.fixture
def log():
    return Log()


def test_a_long_stage_logs_its_time_left_each_minute(log):
    with log.progress().meter("align", 200, "reads") as meter:
        for _ in range(150):
            log.now += 1
            meter.advance(1, 10)
    assert log.lines[1:-1] == [
        "align: 30%  600 reads, 10/s, 0:02:20 left",
        "align: 60%  1,200 reads, 10/s, 0:01:20 left",
    ]


def test_a_short_stage_logs_only_its_ends(log):
    with log.progress().meter("sort", 2) as meter:
        log.now += 59
        meter.advance(1)
    assert log.lines == ["sort: started", "sort: done, 59.0 s"]


def test_lines_come_while_no_task_ends(log, tmp_path):
    (tmp_path / "logs").mkdir()
    monitor = Monitor(log.progress())
    with monitor.progress.meter("sort", 4) as meter:
        meter.advance(1)
        log.now += 60
        monitor.open(tmp_path, started=0, heartbeat_timeout=120)
        assert log.lines[-1] == "sort: 25%  0:03:00 left"
    log.now += 600
    monitor.progress.log_when_due()
    assert log.lines[-1] == "sort: done, 60.0 s"


def test_reading_past_finished_work_does_not_count_towards_the_rate(log):
    with log.progress().meter("align", 100) as meter:
        for _ in range(50):
            log.now += 1
            meter.skip(1)
        log.now += 20
        meter.advance(10)
        assert log.lines[-1] == "align: 60%  0:01:20 left"


def test_a_step_logs_its_time_left_and_is_timed(log):
    progress = log.progress()
    with progress.steps() as steps:
        steps("sorting suffixes", 100, 1000)
        log.now += 60
        steps("sorting suffixes", 400, 1000)
        assert log.lines[-1] == "sorting suffixes: 40%  0:02:00 left"
    assert progress.step_seconds == {"sorting suffixes": 60}


def test_a_step_may_learn_its_total_after_it_starts(log):
    with log.progress().steps() as steps:
        steps("ranking", 0, 1)
        log.now += 60
        steps("ranking", 750, 1000)
        assert log.lines[-1] == "ranking: 75%  0:00:20 left"


def test_a_step_shows_its_time_left_on_a_terminal(log):
    log.isatty = lambda: True
    with pytest.raises(KeyboardInterrupt), log.progress().steps() as steps:
        steps("sorting suffixes", 0, 4)
        log.now += 10
        steps("sorting suffixes", 1, 4)
        raise KeyboardInterrupt  # Which leaves the bar as it is.
    assert "0:00:30 left" in log.getvalue()
