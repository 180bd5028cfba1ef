"""Progress: live bars on a terminal, and plain timed lines everywhere else."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    import rich.progress

_SECONDS_BETWEEN_LINES = 60.0


class Meter:
    """How far a stage has come. `total` is in the units of `advance`'s weight, or None if unknown."""

    def __init__(self, progress: "Progress", name: str, total: float | None, unit: str) -> None:
        self.name = name
        self.total = total
        self.done = 0.0
        self.tasks = 0
        self.all_tasks: int = progress.meters[name].all_tasks if name in progress.meters else 0
        """With those of earlier windows."""
        self.ended: float | None = None
        self._progress = progress
        self._unit = unit
        self._count = 0
        self._skipped = 0.0
        self._seconds_skipping = 0.0
        self._start = self._last_line = self._last_move = progress.clock()

    def advance(self, weight: float, count: int = 0) -> None:
        """Note a finished task, and the number of units that it handled."""
        self.tasks += 1
        self.all_tasks += 1
        self._count += count
        self._move(weight)

    def _move(self, weight: float) -> None:
        self.done += weight
        self._last_move = self._progress.clock()
        self._progress.show(self)
        self.log_when_due()

    def log_when_due(self) -> None:
        if self._progress.clock() - self._last_line >= _SECONDS_BETWEEN_LINES:
            self._last_line = self._progress.clock()
            share = f"{self.done / self.total:.0%}  " if self.total else ""
            self._progress.log(f"{self.name}: {share}{self.pace()}")

    def skip(self, weight: float) -> None:
        """Note work that an earlier launch did, and the time spent reading past it. Neither tells the rate."""
        self._seconds_skipping += self._progress.clock() - self._last_move
        self._skipped += weight
        self._move(weight)

    def seconds(self) -> float:
        return (self.ended or self._progress.clock()) - self._start

    def seconds_left(self) -> float | None:
        worked = self.done - self._skipped
        if not self.total or worked <= 0:
            return None
        return max(0.0, self.total - self.done) * (self.seconds() - self._seconds_skipping) / worked

    def pace(self) -> str:
        elapsed = self.seconds()
        rate = self._count / max(elapsed - self._seconds_skipping, 1e-6)
        parts = [f"{self._count:,} {self._unit}, {rate:,.0f}/s"] if self._count > 1 else []
        left = self.seconds_left()
        parts.append(f"{timedelta(seconds=round(left))} left" if left else f"{elapsed:.1f} s")
        return ", ".join(parts)


class Progress:
    """Writes to the user's `stream`, if there is one, and to a log. Any thread may use it."""

    def __init__(self, stream: TextIO | None, clock: Callable[[], float] = time.monotonic) -> None:
        self.clock = clock
        self.meters: dict[str, Meter] = {}
        """The latest of each name."""
        self.step_seconds: dict[str, float] = {}
        """Of the work outside the stages, such as fetching a file or building an index."""
        self._open_meters: list[Meter] = []
        self._stream = stream
        self._is_terminal = stream is not None and stream.isatty()
        self._log: TextIO | None = None
        self._bars: rich.progress.Progress | None = None
        self._rows: dict[Meter, rich.progress.TaskID] = {}
        self._lock = threading.RLock()

    def log_to(self, log: TextIO) -> None:
        self._log = log

    def say(self, message: str) -> None:
        """Tell the user something that should stay on the screen."""
        with self._lock:
            self._write(self._log, _timed(message))
            if self._bars:
                self._bars.console.print(message, markup=False, highlight=False, emoji=False, soft_wrap=True)
            else:
                self._write(self._stream, message)

    def warn(self, message: str) -> None:
        self.say(f"mpiseq: warning: {message}")

    def log(self, message: str) -> None:
        """Write a timed line, except to a terminal, where a bar says the same."""
        with self._lock:
            self._write(self._log, _timed(message))
            self._write(None if self._is_terminal else self._stream, _timed(message))

    def log_when_due(self) -> None:
        """Keep the lines coming while no task ends."""
        for meter in list(self._open_meters):
            meter.log_when_due()

    @contextlib.contextmanager
    def meter(self, name: str, total: float | None, unit: str = "") -> Iterator[Meter]:
        meter = Meter(self, name, total, unit)
        self.meters[name] = meter
        self.log(f"{name}: started")
        self.show(meter)
        self._open_meters.append(meter)
        try:
            yield meter
            meter.total = meter.done = meter.done or 1
            meter.ended = self.clock()
            self.show(meter)
            self.log(f"{name}: done, {meter.pace()}")
        finally:
            self._open_meters.remove(meter)
            with self._lock:
                if self._bars:
                    self._bars.stop()
                self._bars = None
                self._rows.clear()

    @contextlib.contextmanager
    def steps(self) -> Iterator["Steps"]:
        with contextlib.ExitStack() as stack:
            yield Steps(self, stack)

    def show(self, meter: Meter) -> None:
        if not self._is_terminal:
            return
        with self._lock:
            bars = self._bars = self._bars or self._start_bars()
            if meter not in self._rows:
                self._rows[meter] = bars.add_task(meter.name, pace="")
            bars.update(self._rows[meter], total=meter.total, completed=meter.done, pace=meter.pace())

    def _start_bars(self) -> "rich.progress.Progress":
        from rich import console, progress

        bars = progress.Progress(
            progress.TextColumn("{task.description:<11}", markup=False),
            progress.BarColumn(bar_width=24),
            progress.TaskProgressColumn(),
            progress.TextColumn("{task.fields[pace]}", markup=False),
            console=console.Console(file=self._stream),
            refresh_per_second=4,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        bars.start()
        return bars

    @staticmethod
    def _write(stream: TextIO | None, line: str) -> None:
        if stream is not None:
            with contextlib.suppress(OSError):  # A closed pipe or a full disk must not hide the real error.
                print(line, file=stream, flush=True)


class Steps:
    """A callback for work that announces its own steps, as (name, done, total). Each gets a meter."""

    def __init__(self, progress: Progress, stack: contextlib.ExitStack) -> None:
        self._progress = progress
        self._stack = stack
        self._meter: Meter | None = None

    def __call__(self, step: str, done: int, total: int) -> None:
        if self._meter is None or self._meter.name != step:
            self._stack.close()
            self._meter = self._stack.enter_context(self._progress.meter(step, total or None))
            self._stack.callback(self._note_time, self._meter)
            self._meter.skip(done)  # That much was done before the meter's clock began.
        self._meter.total = total or None
        self._meter.advance(done - self._meter.done)

    def _note_time(self, meter: Meter) -> None:
        seconds = self._progress.step_seconds
        seconds[meter.name] = seconds.get(meter.name, 0) + meter.seconds()


def _timed(message: str) -> str:
    return f"[{time.strftime('%Y-%m-%d %H:%M:%S')}] {message}"
