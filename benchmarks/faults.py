"""A seeded fault campaign: `python -m benchmarks.faults [--trials N]`.

Each trial runs a small sample with `-n`, and strikes once, at a random moment of a random stage. The job must
end with the undisturbed run's outputs: by itself, or after one more run where it was stopped. The trials with a
full disk mount a small file system, so they are left out unless this runs as root.
"""

import argparse
import contextlib
import gzip
import json
import os
import random
import re
import shutil
import signal
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from benchmarks.processes import children, descendants, is_alive, ranks_under
from mpiseq.engine.checkpoint import FILE_NAME
from mpiseq.errors import Stopped
from mpiseq.simulation import simulate_demo
from mpiseq.system.children import child, kill_descendants, run_tool

STAGES = ["start", "sites", "align", "duplicates", "sort", "recalibrate", "call", "gather", "statistics"]

_PAIRS = 2000
_SECONDS_UNTIL_HUNG = 180
_OPTIONS = ["--sample", "S", "--chunk-bases", "50k", "--region-size", "20k", "--memory", "2M"]


class TrialFailed(Exception):
    pass


@dataclass(frozen=True)
class Target:
    """A running job."""

    pid: int
    out: Path
    rng: random.Random

    def rank(self, wanted: Callable[[int], bool]) -> int | None:
        ranks = [pid for rank, pid in sorted(ranks_under(self.pid).items()) if wanted(rank)]
        return self.rng.choice(ranks) if ranks else None


def send(pid: int | None, number: signal.Signals) -> bool:
    with contextlib.suppress(ProcessLookupError):
        if pid:
            os.kill(pid, number)
            return True
    return False


def kill_tool(target: Target) -> bool:
    tools = [tool for rank in ranks_under(target.pid).values() for tool in children(rank)]
    return bool(tools) and send(target.rng.choice(tools), signal.SIGKILL)


def fill_disk(target: Target) -> bool:
    with contextlib.suppress(OSError), (target.out / "filler").open("wb", buffering=0) as filler:
        while True:
            filler.write(bytes(1 << 20))
    return True


def damage_file(target: Target) -> bool:
    with contextlib.suppress(FileNotFoundError, IndexError):
        path = target.rng.choice([*sorted(target.out.glob("work/*/*")), *target.out.glob(FILE_NAME)])
        at = target.rng.randrange(path.stat().st_size + 1)
        harm = target.rng.choice(["overwrite", "truncate"] + ["remove"] * (path.name != FILE_NAME))
        if harm == "remove":
            path.unlink()
        elif harm == "truncate":
            os.truncate(path, at)
        else:
            with path.open("r+b") as file:
                os.pwrite(file.fileno(), target.rng.randbytes(8), max(0, at - 8))
        return True
    return False


class Fault(NamedTuple):
    strike: Callable[[Target], bool]
    """False if there was nothing to strike yet."""
    stages: list[str] = STAGES
    options: tuple[str, ...] = ()
    may_stop: bool = False
    may_redo: bool = False


FAULTS = {
    "kill a worker": Fault(lambda target: send(target.rank(lambda rank: rank > 0), signal.SIGKILL)),
    "kill rank 0": Fault(lambda target: send(target.rank(lambda rank: rank == 0), signal.SIGKILL)),
    "kill the tool": Fault(kill_tool, ["align", "call"], ("--aligner", "bwa-mem")),
    "stop a rank": Fault(
        lambda target: send(target.rank(lambda rank: True), signal.SIGSTOP),
        options=("--heartbeat-timeout", "3"),
    ),
    "SIGTERM": Fault(
        lambda target: bool(target.rank(lambda rank: True)) and send(target.pid, signal.SIGTERM),
        may_stop=True,
    ),
    "a full disk": Fault(fill_disk, may_stop=True, may_redo=True),
    "a damaged file": Fault(damage_file, STAGES[1:], may_redo=True),
}


class Campaign:
    def __init__(self, work: Path) -> None:
        self._work = work
        sample = simulate_demo(work / "input")
        inputs: list[str | Path] = ["-r", sample.reference, "--known-sites", sample.known_sites]
        for mate, path in enumerate([sample.reads_1, sample.reads_2], 1):
            with gzip.open(path) as reads:
                (work / f"{mate}.fq").write_bytes(b"".join(islice(reads, 4 * _PAIRS)))
            inputs += [f"-{mate}", work / f"{mate}.fq"]
        self._command: list[str | Path] = [sys.executable, "-m", "mpiseq", "run", *inputs, *_OPTIONS]
        self._expected = {}
        for options in dict.fromkeys([FAULTS["kill the tool"].options, ()]):
            run_tool([*self._command, *options, "-n", "3", "-o", work / "undisturbed", "--restart"])
            self._expected["--aligner" in options] = _outputs(work / "undisturbed")
        stages = json.loads((work / "undisturbed" / "run.json").read_text())["stages"]
        self._seconds = {"start": 1.0, **{name: stage["seconds"] for name, stage in stages.items()}}

    def trial(self, name: str, seed: int) -> str:
        """The stage in which the fault struck. Raises TrialFailed, and then keeps the trial's folder."""
        rng, fault = random.Random(seed), FAULTS[name]
        out = self._work / f"trial-{seed}"
        shutil.rmtree(out, ignore_errors=True)
        out.mkdir()
        command = [*self._command, *fault.options, "-o", out, "-n", str(rng.choice([2, 3]))]
        with _small_disk(out) if fault.strike is fill_disk else contextlib.nullcontext():
            with child(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as job:
                struck_in, processes = self._strike(fault, job, out, rng)
                try:
                    status = job.wait(_SECONDS_UNTIL_HUNG)
                except subprocess.TimeoutExpired:
                    kill_descendants(job.pid)
                    raise TrialFailed("it hung") from None
            (out / "filler").unlink(missing_ok=True)
            if status == Stopped.exit_status and fault.may_stop:
                status = subprocess.run(command, capture_output=True, timeout=_SECONDS_UNTIL_HUNG).returncode
            self._check(fault, out, status, processes)
        shutil.rmtree(out)
        return struck_in

    def _strike(
        self, fault: Fault, job: subprocess.Popen[bytes], out: Path, rng: random.Random
    ) -> tuple[str, list[int]]:
        stage = rng.choice(fault.stages)
        while job.poll() is None and stage not in _stages_begun(out):
            time.sleep(0.002)
        time.sleep(rng.uniform(0, self._seconds[stage]))
        while job.poll() is None:
            struck_in, processes = _stages_begun(out)[-1], descendants(job.pid)
            if fault.strike(Target(job.pid, out, rng)):
                return struck_in, processes
            time.sleep(0.002)
        return "missed", []

    def _check(self, fault: Fault, out: Path, status: int, processes: list[int]) -> None:
        if status:
            raise TrialFailed(f"it ended with status {status}")
        if _outputs(out) != self._expected["--aligner" in fault.options]:
            raise TrialFailed("its outputs are missing, or differ")
        deadline = time.monotonic() + 5
        while any(map(is_alive, processes)):
            if time.monotonic() > deadline:
                raise TrialFailed("it left a process behind")
            time.sleep(0.05)
        done = Counter(re.findall(rb'^\{"done":(\[.*?\])', (out / FILE_NAME).read_bytes(), re.MULTILINE))
        # A lane that is not wholly aligned is read again, and its end is noted again.
        redone = [
            task
            for task, count in done.items()
            if count > 1 and b'"stream"' not in task and b'.count"' not in task
        ]
        if redone and not fault.may_redo:
            raise TrialFailed(f"it redid the finished task {redone[0].decode()}")


def _outputs(out: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in out.glob("S.*")}


def _stages_begun(out: Path) -> list[str]:
    log = out / "logs" / "mpiseq.log"
    begun = re.findall(r"\] (\w+): started", log.read_text()) if log.exists() else []
    return ["start", *(stage for stage in begun if stage in STAGES)]


@contextlib.contextmanager
def _small_disk(folder: Path) -> Iterator[None]:
    run_tool(["mount", "-t", "tmpfs", "-o", "size=16m", "small", folder])
    try:
        yield
    finally:
        run_tool(["umount", "--lazy", folder])


def run_campaign(
    work: Path, trials: int, seed: int, at_once: int
) -> tuple[Counter[tuple[str, str]], list[str]]:
    """How often each fault struck in each stage, and the trials that failed."""
    campaign = Campaign(work)
    names = [name for name, fault in FAULTS.items() if fault.strike is not fill_disk or os.geteuid() == 0]
    strikes: Counter[tuple[str, str]] = Counter()
    failures = []

    def trial(number: int) -> None:
        name = names[number % len(names)]
        try:
            strikes[name, campaign.trial(name, seed + number)] += 1
        except TrialFailed as failure:
            failures.append(f"seed {seed + number}, {name}: {failure}")
            print(failures[-1], file=sys.stderr, flush=True)

    with ThreadPoolExecutor(at_once) as pool:
        list(pool.map(trial, range(trials)))
    return strikes, failures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, default="benchmark-work")
    parser.add_argument("--trials", type=int, default=210)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--at-once", type=int, default=2, help="trials that run side by side")
    arguments = parser.parse_args()
    work = arguments.work.absolute() / "faults"
    strikes, failures = run_campaign(work, arguments.trials, arguments.seed, arguments.at_once)
    columns = [*STAGES, "missed"]
    print(f"{'passed, by stage':<16}", *(f"{stage:>11}" for stage in columns))
    for name in FAULTS:
        print(f"{name:<16}", *(f"{strikes[name, stage]:>11}" for stage in columns))
    print(f"{strikes.total()} trials passed, {len(failures)} failed")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
