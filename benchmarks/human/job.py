"""The whole job: from reads to a recalibrated BAM and a gVCF."""

import os
import shutil
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from benchmarks.human.figures import Figures, Notebook, table
from benchmarks.human.reads import ReadSet
from benchmarks.human.watching import watch
from benchmarks.human.workload import require_made
from benchmarks.measuring import pinned
from benchmarks.pipes import Command
from benchmarks.processes import ranks_under
from benchmarks.runs import MPISEQ, read_run
from benchmarks.trial import SAMPLE
from mpiseq.errors import ToolError, UsageError
from mpiseq.system.children import run_tool


class Job(NamedTuple):
    reads: ReadSet
    ranks: int
    options: tuple[str, ...]

    def name(self, kind: str) -> str:
        return f"{kind}-{self.reads.folder.name}"

    def out(self, kind: str) -> Path:
        return self.reads.genome.work / "results" / self.name(kind)

    def command(self, out: Path, *more: str) -> Command:
        genome, (first, second) = self.reads.genome, self.reads.files
        files: Command = ["-r", genome.reference, "-1", first, "-2", second, "-o", out]
        calling: Command = ["--known-sites", genome.known_sites, "--caller", "haplotype", "--sample", SAMPLE]
        return [*MPISEQ, "run", "-n", str(self.ranks), *files, *calling, *more, *self.options]

    def prepare(self) -> None:
        genome = self.reads.genome
        require_made(genome.reference, genome.known_sites, *self.reads.files)
        run_tool([*MPISEQ, "index", genome.reference])


@dataclass
class _Killer:
    rank: int
    seconds: float
    receipt: Path
    """So that a resumed job loses no second rank."""

    def __call__(self, pid: int, seconds: float) -> None:
        if (
            seconds >= self.seconds
            and not self.receipt.exists()
            and (victim := ranks_under(pid).get(self.rank))
        ):
            os.kill(victim, signal.SIGKILL)
            self.receipt.write_text(f"{seconds}\n")


def run(job: Job, killed: bool, kill_after: float | None, notebook: Notebook) -> str:
    kind = "killed" if killed else "run"
    if killed and kill_after is None:
        if not (undisturbed := notebook.read(job.name("run"))):
            raise UsageError("run the job without --killed first, or give --kill-after")
        kill_after = undisturbed["wall_seconds"] / 2
    notebook.kept_or_measured(job.name(kind), lambda: _measure(job, kind, kill_after, notebook))
    columns = {one: figures for one in ("run", "killed") if (figures := notebook.read(job.name(one)))}
    return f"{table(columns)}\n\nPredicted by --dry-run:\n{_beside(job.out(kind), 'dry-run').read_text()}"


def _beside(out: Path, what: str) -> Path:
    return out.with_name(f"{out.name}.{what}.txt")


def _measure(job: Job, kind: str, kill_after: float | None, notebook: Notebook) -> Figures:
    job.prepare()
    out = job.out(kind)
    prediction, receipt, command = _beside(out, "dry-run"), _beside(out, "kill"), job.command(out, "--gvcf")
    if notebook.again and out.exists():
        shutil.rmtree(out)
    notebook.forget(f"check-{job.name(kind)}-*")
    out.parent.mkdir(exist_ok=True)
    is_resumed = (out / "checkpoint.jsonl").exists()
    if not is_resumed:
        receipt.unlink(missing_ok=True)
    with pinned(job.ranks):
        if not is_resumed or not prediction.exists():
            with prediction.open("wb") as file:
                if subprocess.run([*command, "--dry-run"], stdout=file, stderr=file).returncode:
                    print(f"warning: --dry-run failed; see {prediction}", file=sys.stderr)
        killer = None if kill_after is None else _Killer(job.ranks - 1, kill_after, receipt)
        figures = watch(command, out, killer)
    if killer and not receipt.exists():
        raise ToolError("the job ended before a rank was killed; use --again with a lower --kill-after")

    # After a kill, these describe the last launch.
    report = read_run(out)
    calls = report["stages"].get("call", {}).get("task_seconds") or {}
    return {
        "pairs": job.reads.pairs_made(),
        "resumed,_so_only_a_part_was_timed": is_resumed,
        **figures,
        "rank_killed_at_seconds": float(receipt.read_text()) if killer else None,
        "first_chunk_aligned_seconds": report.get("first_aligned_seconds"),
        "median_call_task_seconds": calls.get("median"),
        "longest_call_task_seconds": calls.get("longest"),
        "longest_to_median": calls["longest"] / calls["median"] if calls.get("median") else None,
        **{f"{name}_stage_seconds": stage["seconds"] for name, stage in report["stages"].items()},
    }
