"""Running contenders: timing them, and checking what they wrote."""

import contextlib
import json
import os
import resource
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import pysam
from pysam.utils import SamtoolsError

from benchmarks.contenders import CONTENDERS
from benchmarks.history import Run
from benchmarks.scoring import score
from benchmarks.trial import BAM, VCF, Trial
from benchmarks.workload import Sample
from mpiseq.errors import ResourceError, ToolError, UsageError


def prepare(names: Sequence[str], sample: Sample) -> None:
    """Refuse what cannot run before anything is timed, and build the indexes."""
    for name in names:
        if missing := [program for program in CONTENDERS[name].programs if not shutil.which(program)]:
            raise ResourceError(f"{name} needs {', '.join(missing)} on the PATH; or leave it out of --only")
        if CONTENDERS[name].recalibrates and not sample.known_sites:
            raise UsageError(f"{name} recalibrates; give --known-sites, or leave it out of --only")
    for name in names:
        print(f"Preparing {name}", file=sys.stderr)
        CONTENDERS[name].prepare(sample.reference)


def measure(name: str, trial: Trial) -> Run:
    contender, sample, out = CONTENDERS[name], trial.workload.sample, trial.out
    if out.exists():
        shutil.rmtree(out)
    out.mkdir(parents=True)
    split_seconds = split_cpu = 0.0
    with pinned(trial.cores) if trial.is_local else contextlib.nullcontext():
        start, cpu, own_cpu = time.perf_counter(), cpu_seconds_of_children(), time.process_time()
        if contender.split:
            contender.split(trial)
            split_seconds, split_cpu = time.perf_counter() - start, time.process_time() - own_cpu
        contender.run(trial)
        wall, cpu = time.perf_counter() - start, cpu_seconds_of_children() - cpu + split_cpu
    print(f"{name}, {trial.workload.description}, {trial.cores} cores: {wall:.1f} s", file=sys.stderr)

    stages = json.loads((out / "run.json").read_bytes())["stages"] if contender.is_mpiseq else {}
    run = Run(
        contender=name,
        workload=trial.workload.description,
        cores=trial.cores,
        wall_seconds=wall,
        split_seconds=split_seconds,
        cpu_seconds=cpu if trial.is_local else None,
        duplicate_share=check_reads(out / BAM, sample.pairs),
        stages=stages,
    )
    if contender.only_aligns:
        return run
    check_indexes(out)
    if not sample.truth or not sample.confident:
        return run
    snps, indels = score(sample.reference, sample.truth, sample.confident, out / VCF)
    return run._replace(snp_f1=snps.f1, indel_f1=indels.f1)


def check_reads(bam: Path, pairs: int) -> float:
    """The BAM must have as many primary records as there are reads. Returns their share of duplicates."""
    counts = json.loads(_samtools("flagstat", "-O", "json", bam))["QC-passed reads"]
    if (counts["primary"], counts["read1"], counts["read2"]) != (2 * pairs, pairs, pairs):
        raise ToolError(
            f"{bam} holds {counts['read1']:,} first and {counts['read2']:,} second mates "
            f"in {counts['primary']:,} primary records, but the input has {pairs:,} pairs"
        )
    return float(counts["primary duplicates"] / counts["primary"])


def check_indexes(out: Path) -> None:
    with pysam.AlignmentFile(str(out / BAM)) as bam, pysam.VariantFile(str(out / VCF)) as vcf:
        if not bam.has_index() or vcf.index is None:
            raise ToolError(f"the BAM or VCF in {out} has no index; a contender must write both")
    with tempfile.TemporaryDirectory() as folder:
        _samtools("index", "-c", out / BAM, Path(folder, "index"))  # It refuses a BAM that is not sorted.


def _samtools(command: str, *arguments: str | Path) -> str:
    try:
        return str(getattr(pysam, command)(f"-@{len(os.sched_getaffinity(0))}", *map(str, arguments)))
    except SamtoolsError as error:
        raise ToolError(f"a contender's BAM is damaged or not sorted: {error}") from None


@contextlib.contextmanager
def pinned(cores: int) -> Iterator[None]:
    """Every thread and process that is started meanwhile inherits this."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(allowed)[:cores])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def cpu_seconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
