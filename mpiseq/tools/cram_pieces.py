"""Encoding a piece of a CRAM file, without parsing the whole header each time."""

import os
import struct
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Final

import numpy as np

from mpiseq.arrays import equal_runs
from mpiseq.errors import ToolError
from mpiseq.formats.bam.records import Records, Spans
from mpiseq.formats.contigs import Contig
from mpiseq.formats.cram import containers, index_rows, piece_index
from mpiseq.formats.fasta.reference import Reference
from mpiseq.tools.htslib import look_for_references_in, run_in_child

_COPY_BYTES: Final = 1 << 20
_NAMELESS_CONTIG: Final = struct.pack("<ibi", 1, 0, 1)

_Stretch = tuple[Contig, int, int]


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
        folder, contigs = Path(name), reference.contigs
        parts = [np.empty((3, 0), np.int64)]
        with (folder / "piece.bam").open("wb") as bam:
            bam.write(b"BAM\1" + struct.pack("<ii", 0, len(contigs)) + _NAMELESS_CONTIG * len(contigs))
            for records in batches:
                bam.write(records.data.data)
                parts.append(np.array(records.spans()))
        spans = Spans(*np.concatenate(parts, axis=1))
        if not (count := len(spans.contigs)):
            return piece_index(b"", 0), 0
        stretches = list(_covered(spans, contigs)) if is_sorted else []
        settings = header_text, reference.fasta.absolute(), is_sorted
        # The header may take megabytes, so it is sent only if the child lacks it.
        if not run_in_child(scratch, _encode, folder, stretches, hash(settings)):
            run_in_child(scratch, _encode, folder, stretches, hash(settings), settings)
        with (folder / "piece.cram").open("rb") as cram:
            while block := cram.read(_COPY_BYTES):
                write(block)
            found = list(containers(cram, start=0))
    if sum(container.records for container in found) != count:
        raise ToolError("htslib lost records while it wrote CRAM.")
    return piece_index(index_rows(found, spans) if is_sorted else b"", found[-1].end), count


def _covered(spans: Spans, contigs: Sequence[Contig]) -> Iterator[_Stretch]:
    for first, stop in equal_runs(spans.contigs):
        if (number := spans.contigs[first]) >= 0:
            yield contigs[number], max(0, int(spans.starts[first])), int(spans.ends[first:stop].max())


class _Encoder:
    """In a child: a CRAM file that has got as far as its header.

    Each piece is written by a fork, so that what htslib learns from one piece cannot change the next one's bytes.
    """

    def __init__(self, header_text: str, fasta: Path, is_sorted: bool) -> None:
        import pysam

        self._bases = pysam.FastaFile(str(fasta))
        self._descriptor = os.memfd_create("header")
        self._cram = pysam.AlignmentFile(
            self._descriptor,
            "wc",
            text=header_text,
            duplicate_filehandle=False,
            # Without a buffer, flushing is enough. Closing would free the header, contig by contig.
            # Unsorted records lie all over the genome, so they are stored with all their bases.
            format_options=["version=3.0", "block_size=1", f"no_ref={not is_sorted:d}"],
        )

    def encode(self, stretches: Sequence[_Stretch]) -> None:
        """Turn piece.bam into piece.cram, in the current folder."""
        self._lay_out_reference(stretches)
        if not (fork := os.fork()):
            try:
                self._write_containers()
                os._exit(0)
            except Exception as error:
                print(error, file=sys.stderr, flush=True)
            finally:
                os._exit(1)
        if status := os.waitstatus_to_exitcode(os.waitpid(fork, 0)[1]):
            raise ChildProcessError(f"the encoder ended with status {status}")

    def _lay_out_reference(self, stretches: Sequence[_Stretch]) -> None:
        """From a FASTA, htslib would load and checksum a whole chromosome for each piece.

        A file that is named by the checksum it only maps, so it gets sparse ones with just the bases needed.
        """
        for contig, start, end in stretches:
            # Identical contigs share a file.
            with open(os.open(contig.md5, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as sparse:
                sparse.truncate(contig.length)
                sparse.seek(start)
                for at in range(start, min(end, contig.length), _COPY_BYTES):
                    bases = self._bases.fetch(contig.name, at, min(end, at + _COPY_BYTES))
                    sparse.write(bases.upper().encode())

    def _write_containers(self) -> None:
        import pysam

        os.dup2(os.open("piece.cram", os.O_WRONLY | os.O_CREAT, 0o600), self._descriptor)
        for record in pysam.AlignmentFile("piece.bam").fetch(until_eof=True):
            self._cram.write(record)
        self._cram.flush()


_encoders: dict[int, _Encoder] = {}


def _encode(
    folder: Path, stretches: Sequence[_Stretch], key: int, settings: tuple[str, Path, bool] | None = None
) -> bool:
    """In a child. False if it needs the settings that `key` stands for."""
    look_for_references_in(folder)
    if settings:
        _encoders.clear()
        _encoders[key] = _Encoder(*settings)
    if key in _encoders:
        _encoders[key].encode(stretches)
    return key in _encoders
