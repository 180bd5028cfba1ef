"""Telling from a few parts of a VCF of known sites that it is of another genome."""

import re
from collections.abc import Sequence
from contextlib import closing
from itertools import islice, pairwise
from pathlib import Path

from mpiseq.formats.bgzf.line_pieces import byte_ranges, stream_pieces
from mpiseq.formats.contigs import Contig, unknown_contig
from mpiseq.formats.vcf.accessions import contig_of_accession, is_human
from mpiseq.formats.vcf.known_vcf import RowReader, check_header

_PART_BYTES = 1 << 18
_FEWEST_PARTS = 64
_MOST_PARTS = 2048
_CONTIG_AND_POSITION = re.compile(rb"^([^#\s]+)\t([0-9]{1,18})", re.MULTILINE)


def check_known_sites(path: Path, contigs: Sequence[Contig]) -> None:
    """Refuses a file that is no VCF, or plainly has no row on the reference. It is quick on a file of any size.

    A reference may be one chromosome of the file's genome, so first rows that do not fit prove nothing.
    In doubt the file passes, and the job refuses it once it has read every row.
    """
    declared, reader = check_header(path, contigs), RowReader(contigs)
    if not contigs:
        return
    own = {contig.name for contig in contigs}
    declares_own = [
        name for name in sorted(declared) if name in own or contig_of_accession(name, path, contigs)
    ]
    foreign: set[str] = set()
    with closing(stream_pieces(path, _PART_BYTES)) as pieces:
        for text, _ in islice(pieces, _FEWEST_PARTS):
            rows, skipped = reader.read(path, [text])
            if len(rows.starts) or (skipped and declares_own):
                return
            foreign.update(skipped)
        was_read_whole = next(pieces, None) is None
    if foreign and (was_read_whole or _rest_is_foreign(path, reader, foreign, contigs)):
        raise unknown_contig(min(foreign), str(path), contigs)


def _rest_is_foreign(path: Path, reader: RowReader, first: set[str], contigs: Sequence[Contig]) -> bool:
    """Samples the file evenly, and bisects wherever the contig changes. That meets every contig if it is sorted."""
    parts = byte_ranges(path, _PART_BYTES)
    if not parts:  # Only its start can be read quickly.
        return _are_other_accessions(first, contigs)
    first_rows: dict[int, tuple[bytes, int] | None] = {}
    wanted = {(len(parts) - 1) * step // _FEWEST_PARTS for step in range(_FEWEST_PARTS + 1)}
    while wanted:
        for part in wanted:
            batches = list(parts[part].batches())
            if len(first_rows) == _MOST_PARTS or len(reader.read(path, batches)[0].starts):
                return False
            first_rows[part] = _first_row(batches)
        wanted = {
            (left + right) // 2
            for (left, row), (right, next_row) in pairwise(sorted(first_rows.items()))
            if right - left > 1 and not (row and next_row and row[0] == next_row[0])
        }
    return _are_sorted([row for _, row in sorted(first_rows.items()) if row])


def _first_row(batches: list[bytes]) -> tuple[bytes, int] | None:
    found = _CONTIG_AND_POSITION.search(b"\n".join(batches))
    return (found[1], int(found[2])) if found else None


def _are_sorted(rows: list[tuple[bytes, int]]) -> bool:
    order = {contig: number for number, (contig, _) in enumerate(rows)}
    return rows == sorted(rows, key=lambda row: (order[row[0]], row[1]))


def _are_other_accessions(names: set[str], contigs: Sequence[Contig]) -> bool:
    """A file that names one chromosome by its accession names all so."""
    return all(name.startswith("NC_") and not is_human(name) for name in names) and not any(
        contig.name.startswith("NC_") for contig in contigs
    )
