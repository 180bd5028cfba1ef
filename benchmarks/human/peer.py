"""The job against a pipeline of minibwa, samtools and bcftools."""

import json
import shutil
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks import hand
from benchmarks.human import rival
from benchmarks.human.figures import Figures, Notebook, table
from benchmarks.human.indexing import build_rival_index, rival_prefix
from benchmarks.human.job import Job
from benchmarks.human.layout import plan
from benchmarks.measuring import check_reads, cpu_seconds_of_children, pinned
from benchmarks.trial import BAM, Trial
from benchmarks.workload import Sample, Workload
from mpiseq.formats.contigs import Contig
from mpiseq.system.children import run_tool


def peer(job: Job, notebook: Notebook) -> str:
    """Ours recalibrates too, which the pipeline does not. Neither builds its index in that time."""
    rival.require()
    job.prepare()
    if not rival_prefix(job.reads.genome).parent.exists():
        build_rival_index(job.reads.genome, job.ranks)
    columns = {
        name: notebook.kept_or_measured(job.name(f"peer-{name}"), partial(_timed, job, name, contender))
        for name, contender in {"minibwa": _pipeline, "mpiseq": _ours}.items()
    }
    for figures in columns.values():
        figures["speed"] = columns["minibwa"]["wall_seconds"] / figures["wall_seconds"]
    return table(columns)


def _timed(job: Job, name: str, contender: Callable[[Job, Path], Figures]) -> Figures:
    out = job.out(f"peer-{name}")
    if out.exists():
        shutil.rmtree(out)
    out.mkdir(parents=True)
    with pinned(job.ranks):
        start, cpu = time.perf_counter(), cpu_seconds_of_children()
        details = contender(job, out)
        wall, cpu = time.perf_counter() - start, cpu_seconds_of_children() - cpu
    pairs = job.reads.pairs_made()
    share = check_reads(out / BAM, pairs)
    return {"pairs": pairs, "wall_seconds": wall, "CPU_seconds": cpu, **details, "duplicate_share": share}


def _ours(job: Job, out: Path) -> Figures:
    run_tool(job.command(out))
    return {}


def _pipeline(job: Job, out: Path) -> Figures:
    genome, times = job.reads.genome, out / "minibwa.json"
    contigs = [Contig(contig.name, contig.length) for contig in plan(genome.bases)]
    workload = Workload(
        "synthetic", Sample(genome.reference, *job.reads.files, None, None, None), contigs, []
    )
    aligner = rival.map_command(rival_prefix(genome), job.reads.files, job.ranks, times)
    hand.samtools_and_bcftools(Trial(workload, job.ranks, out), aligner)
    return json.loads(times.read_bytes()) if times.exists() else {}
