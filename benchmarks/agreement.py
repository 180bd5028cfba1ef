"""Measure how many reads mpiseq places otherwise than one serial run of the aligner, by mapping quality."""

import argparse
import hashlib
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import pysam

from mpiseq.errors import MpiseqError, ToolError
from mpiseq.reference.store import stamp
from mpiseq.system.children import run_tool

SERIAL_TOOLS = {
    "bwa-mem3": "bwa-mem",
    **{name: name for name in ("bwa-mem", "bwa-aln", "bwa-sw", "bowtie2", "minimap2")},
}
_BANDS = {"0": range(1), "1-29": range(1, 30), "30+": range(30, 256), "above 0": range(1, 256)}


def serial_sam(tool: str, fasta: Path, reads: Sequence[Path], work: Path) -> Path:
    """What the tool writes when run by hand on one thread. It is kept in `work` for the next call."""
    key = hashlib.sha256(repr(stamp([fasta, *reads])).encode()).hexdigest()[:12]
    sam = work / f"{tool}-{key}.sam"
    if not sam.exists():
        work.mkdir(parents=True, exist_ok=True)
        with sam.with_suffix(".partial").open("wb") as draft:
            run_tool(_serial_command(tool, fasta, reads, work), stdout=draft)
        sam.with_suffix(".partial").replace(sam)
    return sam


def _serial_command(tool: str, fasta: Path, reads: Sequence[Path], work: Path) -> list[str | Path]:
    """Runs what must come before it too. Indexes go beside the FASTA."""
    paired = len(reads) == 2
    if tool == "minimap2":
        return ["minimap2", "-ax", "sr", "-t", "1", fasta, *reads]
    if tool == "bowtie2":
        if not Path(f"{fasta}.rev.2.bt2").exists():
            run_tool(["bowtie2-build", fasta, fasta])
        mates = ["-1", str(reads[0]), "-2", str(reads[1])] if paired else ["-U", str(reads[0])]
        return ["bowtie2", "-x", fasta, *mates]
    if not Path(f"{fasta}.sa").exists():
        run_tool(["bwa", "index", fasta])
    if tool == "bwa-mem":
        return ["bwa", "mem", fasta, *reads]
    if tool == "bwa-sw":
        return ["bwa", "bwasw", "-M", fasta, *reads]
    hits = [work / f"{mate}.sai" for mate in range(len(reads))]
    for file, sai in zip(reads, hits, strict=True):
        run_tool(["bwa", "aln", "-f", sai, fasta, file])
    return ["bwa", "sampe" if paired else "samse", fasta, *hits, *reads]


def primaries(path: Path, paired: bool) -> Iterator[pysam.AlignedSegment]:
    """One record for each read of a file in input order, first mates first."""
    with pysam.AlignmentFile(str(path)) as file:
        records = (record for record in file if not (record.is_secondary or record.is_supplementary))
        for record in records:
            if not paired:
                yield record
            else:
                yield from (next(records), record) if record.is_read2 else (record, next(records))


def compare(serial: Path, ours: Path, paired: bool) -> tuple[Counter[int], Counter[int]]:
    """By the serial run's mapping quality: all reads, and those with another contig, position or strand."""

    def place(record: pysam.AlignedSegment) -> tuple[str | None, int, bool] | None:
        return (
            None if record.is_unmapped else (record.reference_name, record.reference_start, record.is_reverse)
        )

    reads: Counter[int] = Counter()
    moved: Counter[int] = Counter()
    for theirs, own in zip(primaries(serial, paired), primaries(ours, paired), strict=True):
        if not str(theirs.query_name).startswith(str(own.query_name)):  # Some tools keep a /1.
            raise ToolError(f"{serial} and {ours} differ in their reads at {own.query_name}.")
        reads[theirs.mapping_quality] += 1
        moved[theirs.mapping_quality] += place(theirs) != place(own)
    return reads, moved


def _cell(reads: Counter[int], moved: Counter[int], band: range) -> str:
    count, total = sum(moved[quality] for quality in band), sum(reads[quality] for quality in band)
    return f"{count:,} of {total:,} ({count / total:.4%})" if total else "none"


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.agreement", description=__doc__)
    parser.add_argument("reference", type=Path, help="FASTA in a folder where indexes may be written")
    parser.add_argument("reads", type=Path, nargs="+", help="one FASTQ file, or two of mates")
    parser.add_argument("--work", type=Path, required=True, help="keeps the serial runs for next time")
    parser.add_argument("--aligners", nargs="+", choices=SERIAL_TOOLS, default=list(SERIAL_TOOLS))
    parser.add_argument("--chunk-bases", help="(default: each aligner's own)")
    options = parser.parse_args(arguments)
    if len(options.reads) > 2:
        parser.error("give one FASTQ file, or two")
    job = [sys.executable, "-m", "mpiseq", "align", "--unsorted", "--restart", "--sample", "S"]
    job += ["-r", options.reference, *(f"-{mate}={file}" for mate, file in enumerate(options.reads, 1))]
    job += ["--chunk-bases", options.chunk_bases] if options.chunk_bases else []
    print("| aligner |", " | ".join(f"MAPQ {band}" for band in _BANDS), "|")
    print("| --- " * (1 + len(_BANDS)) + "|")
    try:
        for aligner in options.aligners:
            out = options.work / aligner
            run_tool([*job, "--aligner", aligner, "-o", out])
            serial = serial_sam(SERIAL_TOOLS[aligner], options.reference, options.reads, options.work)
            counts = compare(serial, out / "S.bam", len(options.reads) == 2)
            cells = " | ".join(_cell(*counts, band) for band in _BANDS.values())
            print(f"| `{aligner}` | {cells} |", flush=True)
    except (MpiseqError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
