"""Whether the jobs' outputs are the same, valid and right."""

import hashlib
import re
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import IO, Final

from xopen import xopen

from benchmarks.hand import PICARD
from benchmarks.human.figures import Figures, Notebook, table
from benchmarks.human.job import Job
from benchmarks.human.reads import ReadSet
from benchmarks.human.workload import require_made
from benchmarks.measuring import check_reads
from benchmarks.scoring import score
from benchmarks.trial import BAM, SAMPLE
from mpiseq.errors import ToolError, UsageError
from mpiseq.system.children import run_tool

_GVCF: Final = f"{SAMPLE}.g.vcf.gz"


def digest_of_records(path: Path) -> str:
    """Of a BAM or compressed VCF. Headers are left out, as they name the command."""
    digest = hashlib.sha256()
    with xopen(path, "rb", threads=0, format="gz") as file:
        if path.suffix == ".bam":
            _skip_bam_header(file)
        else:
            digest.update(next((line for line in file if not line.startswith(b"#")), b""))
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()[:16]


def _skip_bam_header(file: IO[bytes]) -> None:
    def number() -> int:
        return int.from_bytes(file.read(4), "little")

    file.read(4)
    file.read(number())
    for _ in range(number()):
        file.read(number() + 4)


def _digests(reads: ReadSet, out: Path) -> Figures:
    return {name: digest_of_records(out / name) for name in (BAM, _GVCF)}


def _samtools(reads: ReadSet, out: Path) -> Figures:
    run_tool(["samtools", "quickcheck", out / BAM])
    share = check_reads(out / BAM, reads.pairs_made())
    return {"passes_quickcheck,_and_flagstat_counts_every_read": True, "duplicate_share": share}


def _picard(reads: ReadSet, out: Path) -> Figures:
    # Debian's wrapper splits paths at spaces, so these are relative.
    command = [PICARD, "ValidateSamFile", "-I", BAM, "-MODE", "SUMMARY", "--TMP_DIR", "."]
    result = subprocess.run(command, cwd=out, capture_output=True, text=True)
    findings = re.findall(r"^((?:ERROR|WARNING):\S+)\t(\d+)$", result.stdout, re.MULTILINE)
    if not findings and "No errors found" not in result.stdout:
        raise ToolError(f"Picard failed on {out / BAM}: {result.stderr[-2000:]}")
    return {"Picard_accepts": not findings, **{finding: int(count) for finding, count in findings}}


def _accuracy(reads: ReadSet, out: Path) -> Figures:
    genome, figures = reads.genome, {}
    require_made(genome.truth, genome.confident)
    with tempfile.TemporaryDirectory() as folder:
        bed, calls = Path(folder, "stretch.bed"), Path(folder, "calls.vcf")
        for line, stretch in zip(genome.confident.read_text().splitlines(), genome.stretches(), strict=True):
            region = f"{stretch.contig}:{stretch.start + 1}-{stretch.end}"
            bed.write_text(line)
            # The scorer would read the calls of the whole genome.
            run_tool(["bcftools", "view", "-r", region, "-o", calls, out / _GVCF])
            accuracy = score(genome.reference, genome.truth, bed, calls)
            for kind, counts in zip(("SNP", "indel"), accuracy, strict=True):
                figures[f"{region} {kind}"] = (
                    f"F1 {counts.f1:.4f}: {counts.true_positives:,} found, "
                    f"{counts.false_negatives:,} missed, {counts.false_positives:,} false"
                )
    return figures


CHECKS: Final[dict[str, Callable[[ReadSet, Path], Figures]]] = {
    "digest": _digests,
    "samtools": _samtools,
    "picard": _picard,
    "accuracy": _accuracy,
}


def check(job: Job, names: Sequence[str], notebook: Notebook) -> tuple[str, bool]:
    """The table, and whether all is well. Of two runs, the second gets only digests."""
    kinds = [kind for kind in ("run", "killed") if notebook.read(job.name(kind))]
    if not kinds:
        raise UsageError("there is nothing to check. Run the step `run` with the same options first.")
    columns: dict[str, Figures] = {kind: {} for kind in kinds}
    for name in names:
        for kind in kinds if name == "digest" else kinds[:1]:
            measure = partial(CHECKS[name], job.reads, job.out(kind))
            columns[kind] |= notebook.kept_or_measured(f"check-{job.name(kind)}-{name}", measure)
    if "digest" in names and len(kinds) == 2:
        columns["killed"]["same_records"] = columns["killed"].items() <= columns["run"].items()
    is_well = not any(value is False for figures in columns.values() for value in figures.values())
    return table(columns), is_well
