"""The reference's files: FASTA, its index, and the list of ALT contigs."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Final

import numpy as np

from benchmarks.human.layout import plan
from benchmarks.human.making import drafted, in_order, seeded
from benchmarks.human.sequence import painter_of

LINE_WIDTH: Final = 60
_BATCH_BASES: Final = 100_000 * LINE_WIDTH


def write_reference(fasta: Path, source: Path, bases: int, workers: int) -> None:
    """The FASTA comes last, so it stands for all three files."""
    contigs, offsets, index, size = plan(bases), [], [], 0
    for contig in contigs:
        offsets.append(size)
        size += len(contig.name) + 2
        index.append(f"{contig.name}\t{contig.length}\t{size}\t{LINE_WIDTH}\t{LINE_WIDTH + 1}\n")
        size += contig.length + -(-contig.length // LINE_WIDTH)
    painter_of(source)
    with drafted(fasta) as draft:
        draft.write_bytes(b"")
        list(in_order(partial(_write_contig, draft, source, bases), enumerate(offsets), workers))
        Path(f"{fasta}.alt").write_text("".join(_alt_lines(bases)))
        Path(f"{fasta}.fai").write_text("".join(index))


def _write_contig(fasta: Path, source: Path, bases: int, task: tuple[int, int]) -> None:
    number, offset = task
    contig, painter, rng = plan(bases)[number], painter_of(source), seeded("copies", number)
    with fasta.open("r+b") as file:
        file.seek(offset)
        file.write(f">{contig.name}\n".encode())
        pending = bytearray()
        for segment in contig.segments:
            pending += painter.paint(segment, rng)
            while len(pending) >= _BATCH_BASES:
                file.write(_lines(pending[:_BATCH_BASES]))
                del pending[:_BATCH_BASES]
        file.write(_lines(pending))


def _lines(bases: bytearray) -> bytes:
    whole = len(bases) // LINE_WIDTH
    lines = np.full((whole, LINE_WIDTH + 1), ord("\n"), np.uint8)
    lines[:, :LINE_WIDTH] = np.frombuffer(bases, np.uint8)[: whole * LINE_WIDTH].reshape(whole, LINE_WIDTH)
    rest = bases[whole * LINE_WIDTH :]
    return lines.tobytes() + (rest + b"\n" if rest else b"")


def _alt_lines(bases: int) -> Iterator[str]:
    """SAM, as in bwakit: each ALT and HLA contig aligned to its chromosome, and each decoy unmapped."""
    for contig in plan(bases):
        if contig.copy_of:
            chromosome, start = contig.copy_of
            yield f"{contig.name}\t0\t{chromosome}\t{start + 1}\t60\t{contig.length}M\t*\t0\t0\t*\t*\n"
        elif contig.name.endswith("_decoy"):
            yield f"{contig.name}\t4\t*\t0\t0\t*\t*\t0\t0\t*\t*\n"
