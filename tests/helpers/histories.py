"""A random history of good calls, wrong calls, kills and restarts, checked after each."""

import contextlib
import io
import os
import random
import signal
import subprocess
import time

from mpiseq.errors import UsageError
from tests.helpers import forking, jobs

COMPLETE, FAILED, LOST, STOPPED = 0, 1, 5, 75
SEEDS = range(int(os.environ.get("MPISEQ_TEST_HISTORIES", 1)))


class History:
    failing_codes = (1,)
    """Those of a wrong call that may leave the status `failed`."""

    def __init__(self, command, seed):
        self.command, self.rng, self.out = command, random.Random(seed), command.folder / "out"
        self.calls, self.expected, self.tried = [], [], set()
        for variant in (0, 1):
            out = command.folder / f"undisturbed-{variant}"
            assert self.run_here(command.call(out, command.units, variant)) == 0
            self.expected.append({unit: command.result(out, unit) for unit in command.units})
            assert all(self.expected[-1].values())
        self.variant = 0
        """That of the last call which ended well."""

    def run(self, words, stop=None):
        return self.run_here(words, stop)

    def run_here(self, words, stop=None):
        """With `stop`, that signal comes a moment after one of the first lines that the command prints."""
        words = list(map(str, words))
        self.calls.append((stop, *words))
        options = {"cwd": self.command.folder, "env": jobs.environment()}
        if stop:
            with subprocess.Popen([*jobs.MPISEQ, *words], stderr=subprocess.PIPE, **options) as process:
                lines = b"".join(process.stderr.readline() for _ in range(self.rng.randint(1, 4)))
                time.sleep(self.rng.random() ** 3 / 4)
                process.send_signal(stop)
                said = (lines + process.communicate(timeout=jobs.TIMEOUT)[1]).decode()
        else:
            process = forking.run((), jobs.MPISEQ, words, timeout=jobs.TIMEOUT, **options)
            said = process.stderr
        self.calls.append((process.returncode, said[-600:]))
        assert "unexpected" not in said and "Traceback" not in said
        return process.returncode

    def status(self):
        with contextlib.suppress(UsageError), contextlib.redirect_stdout(io.StringIO()):
            return jobs.in_process("status", self.out)

    def snapshot(self):
        """What each unit has: the identity of its files if it is finished, and else its saved tasks."""
        command, out = self.command, self.out
        return {
            unit: {(path, path.stat().st_ino, path.stat().st_mtime_ns) for path in command.files(out, unit)}
            if command.is_finished(out, unit)
            else command.saved(out, unit)
            for unit in command.units
        }

    def is_right(self, unit, variant):
        return self.command.result(self.out, unit) == self.expected[variant][unit]

    def play(self):
        command = self.command
        kinds = ["good", "good", "changed", "wrong", "wrong", "wrong", "kill", "kill"]
        kinds += ["restart", "restart and kill"] * command.can_restart + ["delete"] * command.is_job
        self.rng.shuffle(kinds)
        try:
            for kind in [*kinds, "restart" if command.can_restart else "good"]:
                self.step(kind)
        finally:
            print(*self.calls, sep="\n")

    def step(self, kind):
        command, rng, out = self.command, self.rng, self.out
        units = sorted(rng.sample(command.units, rng.randint(1, len(command.units))))
        restarts = command.can_restart and ("restart" in kind or (kind == "wrong" and rng.random() < 0.5))
        variant = rng.randrange(2) if restarts else self.variant ^ (kind == "changed")
        words = command.call(out, units, variant)
        if kind == "wrong":
            words = rng.choice(command.wrong_calls(out, units[0], variant))
        elif kind == "delete":
            words = ["delete", out]
        stop = rng.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM]) if "kill" in kind else None
        before, status_before = self.snapshot(), self.status()
        finished = [unit for unit in command.units if command.is_finished(out, unit)]
        stamps = {unit: command.result(out, unit) for unit in finished}

        code = self.run([*words, *["--restart"] * restarts], stop)

        after = self.snapshot()
        for unit in command.units:
            found = command.result(out, unit).items()
            assert any(found <= one[unit].items() for one in self.expected), f"{unit} has a half result"
            if unit in units and "restart" in kind:
                continue
            if unit in finished:
                files = {(path, path.stat().st_ino, path.stat().st_mtime_ns) for path, *_ in before[unit]}
                assert files == before[unit] and command.result(out, unit) == stamps[unit], f"{unit} was lost"
            elif unit not in units or (code and not stop):
                assert before[unit] <= after[unit], f"saved work of {unit} was lost"
        if kind == "wrong":
            assert code in (1, 2)
        elif kind == "restart":
            assert code == 0
        elif code and not stop and kind != "delete":  # It may be refused only over work of other options.
            assert code == 2 and 1 - variant in self.tried
        if kind != "delete" and code != 2:
            self.tried.add(variant)
        if code == 0 and kind != "delete":
            assert all(self.is_right(unit, variant) for unit in units)
            self.variant = variant
        if command.is_job:
            self.check_status(kind, code, status_before, units, variant)

    def check_status(self, kind, code, before, units, variant):
        status = self.status()
        if kind == "delete":
            assert status == before or (before, status) == (LOST, STOPPED)
        elif code in (0, STOPPED):
            assert status == code
        elif code > 0:  # A wrong call changes nothing, unless it came as far as work.
            assert status == before or (status == FAILED and (code in self.failing_codes or before is None))
        elif status == COMPLETE and before != COMPLETE:
            assert all(self.is_right(unit, variant) for unit in units)
        else:
            assert status in (LOST, STOPPED, FAILED, before)
        if status == COMPLETE:
            run = jobs.run_json(self.out)
            assert run["state"] == "complete" and "Complete" in (self.out / "report.html").read_text()
            assert all(
                (self.out / name).exists() for one in run["samples"].values() for name in one["outputs"]
            )
