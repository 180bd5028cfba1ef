"""The pipelines that a user would write by hand for one machine."""

import shutil
from collections.abc import Callable
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Final

from benchmarks.pipes import Command, run_pipelines
from benchmarks.trial import BAM, READ_GROUP, VCF, Trial
from benchmarks.workload import Workload
from mpiseq.system.children import run_tool

PICARD: Final = "PicardCommandLine" if shutil.which("PicardCommandLine") else "picard"
"""Debian's name for it, or Bioconda's."""


def bwa_index(reference: Path) -> None:
    if not Path(f"{reference}.sa").exists():  # bwa writes this file last.
        run_tool(["bwa", "index", reference])


def bwa_alone(trial: Trial) -> None:
    run_pipelines([_bwa_mem(trial), ["samtools", "view", "-b", "-o", trial.out / BAM]])


def samtools_and_bcftools(trial: Trial, aligner: Command | None = None) -> None:
    run_pipelines(
        [
            aligner or _bwa_mem(trial),
            ["samtools", "fixmate", "-mu", "-", "-"],
            ["samtools", "sort", "-u", "-T", trial.out / "sort", "-"],
            ["samtools", "markdup", "--write-index", "-", trial.out / BAM],
        ]
    )
    call_with_bcftools(trial)


def call_with_bcftools(trial: Trial) -> None:
    reference, bam = trial.workload.sample.reference, trial.out / BAM
    _call_in_parts(
        trial,
        lambda bed, vcf: [
            ["bcftools", "mpileup", "-Ou", "-f", reference, "-R", bed, bam],
            ["bcftools", "call", "-mv", "-Oz", "-o", vcf],
        ],
    )


def picard_and_freebayes(trial: Trial) -> None:
    reference, out = trial.workload.sample.reference, trial.out
    run_pipelines([_bwa_mem(trial), ["samtools", "sort", "-u", "-o", out / "sorted.bam", "-"]])
    # Debian's wrapper splits paths at spaces, so these are relative.
    files = "-I", "sorted.bam", "-O", BAM, "-M", "markdup.txt", "--TMP_DIR", "."
    run_tool([PICARD, "MarkDuplicates", *files, "--CREATE_INDEX", "true"], cwd=out)
    _call_in_parts(
        trial,
        lambda bed, vcf: [
            ["freebayes", "-f", reference, "-t", bed, out / BAM],
            ["bcftools", "view", "-Oz", "-o", vcf],
        ],
    )


def part_starts(workload: Workload, count: int) -> list[int]:
    """On the contigs laid end to end. Each part has an equal share of the simulated bases, or of the genome."""
    starts = _contig_starts(workload)
    spans = [range(starts[contig] + start, starts[contig] + end) for contig, start, end in workload.spans]
    spans = spans or [range(starts[-1])]

    def place(bases_before: int) -> int:
        for span in spans[:-1]:
            if bases_before < len(span):
                return span[bases_before]
            bases_before -= len(span)
        return spans[-1][bases_before]

    return [0, *(place(sum(map(len, spans)) * part // count) for part in range(1, count))]


def genome_parts(workload: Workload, count: int) -> list[str]:
    """The whole genome as `count` BED texts."""
    starts = _contig_starts(workload)
    return [
        "".join(
            f"{contig.name}\t{max(left, start) - start}\t{min(right, end) - start}\n"
            for contig, (start, end) in zip(workload.contigs, pairwise(starts), strict=True)
            if max(left, start) < min(right, end)
        )
        for left, right in pairwise([*part_starts(workload, count), starts[-1]])
    ]


def write_parts(trial: Trial) -> list[Path]:
    """A BED file for each core. A part's results take its name, with another suffix."""
    beds = [trial.out / f"part{number}.bed" for number in range(trial.cores)]
    for bed, regions in zip(beds, genome_parts(trial.workload, trial.cores), strict=True):
        bed.write_text(regions)
    return beds


def join_calls(beds: list[Path], out: Path) -> None:
    run_tool(["bcftools", "concat", "-Oz", "-o", out / VCF, *(bed.with_suffix(".vcf.gz") for bed in beds)])
    run_tool(["bcftools", "index", out / VCF])


def _bwa_mem(trial: Trial) -> Command:
    sample = trial.workload.sample
    return ["bwa", "mem", f"-t{trial.cores}", "-R", READ_GROUP, sample.reference, *sample.reads]


def _call_in_parts(trial: Trial, caller: Callable[[Path, Path], list[Command]]) -> None:
    beds = write_parts(trial)
    run_pipelines(*(caller(bed, bed.with_suffix(".vcf.gz")) for bed in beds))
    join_calls(beds, trial.out)


def _contig_starts(workload: Workload) -> list[int]:
    return [0, *accumulate(contig.length for contig in workload.contigs)]
