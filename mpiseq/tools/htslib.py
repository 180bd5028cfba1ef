"""What htslib does for us in a child process, such as encoding a piece of a CRAM file."""

import gzip
import os
import tempfile
import threading
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, Final

from mpiseq.arrays import equal_runs
from mpiseq.formats.bam.records import Records
from mpiseq.formats.bam.sam import bam_header
from mpiseq.formats.contigs import Contig
from mpiseq.formats.cram import containers, piece_index
from mpiseq.formats.fasta.reference import Reference
from mpiseq.system.worker_process import WorkerProcess

_COPY_BYTES: Final = 1 << 20


_thread = threading.local()


def write_cram_piece(
    batches: Iterable[Records],
    write: Callable[[bytes], object],
    header_text: str,
    reference: Reference,
    scratch: Path,
    is_sorted: bool = True,
) -> tuple[bytes, int]:
    """Write records as containers. Returns what `cram_index` needs if they are sorted, and their number."""
    with tempfile.TemporaryDirectory(dir=scratch.absolute()) as name:
        folder = Path(name)
        count = 0
        covered: dict[int, tuple[int, int]] = {}
        with (folder / "piece.bam").open("wb") as bam:
            bam.write(bam_header(reference.contigs, header_text))
            for records in batches:
                bam.write(records.data.data)
                count += len(records)
                _cover(covered, records)
        if not count:
            return piece_index(b"", 0, 0), 0
        stretches = [(reference.contigs[contig], *span) for contig, span in covered.items()]
        run_in_child(scratch, _encode, folder, reference.fasta.absolute(), stretches if is_sorted else None)
        with (folder / "piece.cram").open("rb") as cram:
            start, *_, end = (container.start for container in containers(cram))
            cram.seek(start)
            for at in range(start, end, _COPY_BYTES):
                write(cram.read(min(_COPY_BYTES, end - at)))
        rows = gzip.decompress((folder / "piece.cram.crai").read_bytes()) if is_sorted else b""
    return piece_index(rows, start, end), count


def run_in_child(scratch: Path, function: Callable[..., Any], *arguments: object) -> Any:
    """Call a module's function in this thread's own child, because pysam's samtools holds the GIL."""
    worker: WorkerProcess | None = getattr(_thread, "worker", None)
    if worker is None or worker.folder != scratch.absolute():
        if worker:
            worker.close()
        worker = _thread.worker = WorkerProcess(scratch)
    return worker.run(f"{function.__module__}:{function.__name__}", *arguments)


def look_for_references_in(folder: Path) -> None:
    """In a child: enter a folder, and keep htslib from looking for a contig's checksum anywhere else."""
    os.chdir(folder)
    os.environ["REF_PATH"] = "./%s"
    os.environ.pop("REF_CACHE", None)


def _cover(covered: dict[int, tuple[int, int]], records: Records) -> None:
    """Widen each contig's stretch to hold these records."""
    contigs, starts, ends = records.spans()
    for first, stop in equal_runs(contigs):
        if (contig := int(contigs[first])) >= 0:
            start, end = covered.get(contig, (max(0, int(starts[first])), 0))
            covered[contig] = start, max(end, int(ends[first:stop].max()))


def _encode(folder: Path, fasta: Path, stretches: Sequence[tuple[Contig, int, int]] | None) -> None:
    """In a child: turn piece.bam into piece.cram and its index.

    From a FASTA, htslib would load and checksum a whole chromosome for each piece. A file that is named by
    the checksum it only maps, so it gets sparse ones that hold just the bases under the piece. Unsorted
    records, which have no `stretches`, lie all over the genome, so they are stored with all their bases.
    """
    import pysam

    look_for_references_in(folder)
    with pysam.FastaFile(str(fasta)) as bases:
        for contig, start, end in stretches or ():
            # Identical contigs share a file.
            with open(os.open(contig.md5, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as sparse:
                sparse.truncate(contig.length)
                sparse.seek(start)
                for at in range(start, min(end, contig.length), _COPY_BYTES):
                    sparse.write(bases.fetch(contig.name, at, min(end, at + _COPY_BYTES)).upper().encode())
    layout = ["cram,version=3.0,no_ref=1"] if stretches is None else ["cram,version=3.0", "--write-index"]
    output = ["--output-fmt", *layout, "-o", "piece.cram"]
    pysam.samtools.view("--no-PG", *output, "piece.bam", catch_stdout=False)
