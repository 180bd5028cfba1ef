"""The CPU time of the statistics, checks and report, as a share of a finished run's. Its BAMs must fit in memory."""

import argparse
import contextlib
import gzip
import importlib
import json
import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import pysam

from benchmarks.tables import markdown_table
from mpiseq.arrays import cut_by_size
from mpiseq.engine.checkpoint import FILE_NAME, Ledger
from mpiseq.engine.monitoring.history import History
from mpiseq.engine.monitoring.status import read_status
from mpiseq.formats.bam.records import Records
from mpiseq.formats.bam.sam import bam_header_size
from mpiseq.formats.contigs import Contig
from mpiseq.formats.fasta.reference import Reference
from mpiseq.formats.intervals import Intervals
from mpiseq.formats.sheet.samples import ReadGroup
from mpiseq.tools.qc import digest, layouts
from mpiseq.tools.qc.inspection import Inspector
from mpiseq.tools.qc.lanes import LaneNumbers
from mpiseq.tools.qc.reads import Axis, count_reads
from mpiseq.tools.qc.statistics import Statistics
from mpiseq.tools.qc.variants import count_variants

_BATCH_BYTES = 1 << 20

_seconds: defaultdict[str, float] = defaultdict(float)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.report_cost", description=__doc__)
    parser.add_argument("out", type=Path, metavar="OUT", help="of a run that wrote BAM and VCF in one launch")
    parser.add_argument("reference", type=Path, metavar="REF", help="its plain FASTA, with a .fai")
    options = parser.parse_args(arguments)
    out = options.out
    run, ledger, status = (
        json.loads((out / "run.json").read_bytes()),
        Ledger(out / FILE_NAME),
        read_status(out),
    )
    outcomes = {name: result for name in run["samples"] if (result := ledger.finished(name))}
    for name, result in outcomes.items():
        _count_again(out, name, result["summary"]["regions"], options.reference)
    launches = History(out, status, None).launches if status else []
    with _timed("importing and rendering"):
        page = importlib.import_module("mpiseq.report.page")
        page.render(page.Report(outcomes, run["command"], run["versions"], launches))
    job = sum(rank["cpu_seconds"] for stage in run["stages"].values() for rank in stage["ranks"])
    steps = [*_seconds.items(), ("all", sum(_seconds.values()))]
    rows = [[step, f"{seconds:.3f}", f"{seconds / job:.2%}"] for step, seconds in steps]
    print(markdown_table([["step", "CPU s", f"of the stages' {job:.1f} s"], *rows]))
    return 0


def _count_again(out: Path, sample: str, regions: int, reference: Path) -> None:
    with pysam.AlignmentFile(str(out / f"{sample}.bam")) as bam:
        contigs = list(map(Contig, bam.references, bam.lengths))
        lanes = LaneNumbers([ReadGroup.of(**group) for group in bam.header.to_dict()["RG"]])
    axis, whole = Axis(contigs), Intervals.whole(contigs)
    inspector = Inspector(Reference(reference, contigs), axis, None, None, 2, None)
    with gzip.open(out / f"{sample}.bam") as file:
        content = file.read()
    records, packed = Records.parse(memoryview(content)[bam_header_size(content) :]), []
    sizes = np.diff(records.offsets)
    for first, last in cut_by_size(sizes, 1 + len(records.data) // regions):
        statistics, batches = Statistics(), []
        for start, stop in cut_by_size(sizes[first:last], _BATCH_BYTES):
            # Copies are in the cache, as batches that were just decompressed and recalibrated are.
            original, written = (records.take(first + np.arange(start, stop)) for _ in range(2))
            with _timed("counting reads and lanes, as if recalibrated"):
                count_reads(statistics, axis, lanes, original, written)
            batches.append(written)
        with _timed("depth and SNPs"):
            inspector.inspect(statistics, whole, partial(iter, batches), lanes, whole)
        with _timed("packing, adding and formatting"):
            packed.append(statistics.to_bytes())
    with gzip.open(out / f"{sample}.vcf.gz") as vcf:
        lines = b"".join(line for line in vcf if not line.startswith(b"#"))
    with _timed("counting variants"):
        count_variants(Statistics(), lines)
    with _timed("packing, adding and formatting"):
        total = Statistics.sum([Statistics.sum(packed).to_bytes()])
        layouts.samtools_stats(total)
        layouts.bcftools_stats(total, sample)
        digest.figures(total)
        digest.plots(total, axis)
    with _timed("contamination and the other figures"):
        inspector.figures(total, lanes)
        total.fingerprint.to_text()


@contextlib.contextmanager
def _timed(step: str) -> Iterator[None]:
    start = time.thread_time()
    yield
    _seconds[step] += time.thread_time() - start


if __name__ == "__main__":
    sys.exit(main())
