"""Making whatever the work folder lacks."""

import sys
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from benchmarks.human.figures import Figures, Notebook, table
from benchmarks.human.known_sites import write_known_sites
from benchmarks.human.layout import plan
from benchmarks.human.reads import ReadSet, write_reads
from benchmarks.human.reference import write_reference
from benchmarks.human.variants import write_truth
from benchmarks.measuring import cpu_seconds_of_children
from mpiseq.errors import UsageError

PARTS = "reference", "truth", "known-sites", "reads"


def make(reads: ReadSet, data: Path, workers: int, notebook: Notebook, parts: tuple[str, ...] = PARTS) -> str:
    """`data` is the folder of chromosome 20 and its variants. The reference is made if any part lacks it."""
    genome, source, na12878 = reads.genome, data / "ref.fa.gz", data / "na12878.vcf.gz"
    genome.claim_folder()
    steps: dict[str, tuple[tuple[Path, ...], Callable[[], None]]] = {
        "reference": (
            (genome.reference,),
            lambda: write_reference(genome.reference, source, genome.bases, workers),
        ),
        "truth": ((genome.truth, genome.confident), lambda: write_truth(genome, na12878)),
        "known-sites": ((genome.known_sites,), lambda: write_known_sites(genome, na12878, workers)),
        "reads": (reads.files, lambda: write_reads(reads, na12878, workers)),
    }
    columns = {}
    for part, (files, write) in steps.items():
        name = f"make-{reads.folder.name if part == 'reads' else part}"
        is_missing = not all(path.exists() for path in files)
        if (is_missing and part in ("reference", *parts)) or (notebook.again and part in parts):
            print(f"Making {files[0]}", file=sys.stderr)
            notebook.forget(name)
            notebook.kept_or_measured(name, _timed(write, files))
        if figures := notebook.read(name):
            columns[part] = figures

    sizes: Counter[str] = Counter()
    for contig in plan(genome.bases):
        for segment in contig.segments:
            sizes["ALT and HLA copies" if contig.copy_of else segment.kind.value] += segment.size
    composition = table(
        {"bases": dict(sizes), "percent": {kind: 100 * size / sizes.total() for kind, size in sizes.items()}}
    )
    pairs = f"\n\n{reads.pairs_made():,} pairs in {reads.folder}" if reads.files[0].exists() else ""
    return f"{composition}\n\n{table(columns)}{pairs}"


def require_made(*files: Path) -> None:
    for path in files:
        if not path.exists():
            raise UsageError(f"{path} is missing. Run the step `make` with the same options first.")


def _timed(write: Callable[[], None], files: tuple[Path, ...]) -> Callable[[], Figures]:
    def measure() -> Figures:
        start, cpu = time.perf_counter(), time.process_time() + cpu_seconds_of_children()
        write()
        return {
            "wall_seconds": time.perf_counter() - start,
            "CPU_seconds": time.process_time() + cpu_seconds_of_children() - cpu,
            "file_bytes": sum(path.stat().st_size for path in files),
        }

    return measure
