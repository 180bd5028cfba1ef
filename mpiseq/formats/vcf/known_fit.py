"""Telling from a few parts of a VCF of known sites that it is of another genome."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from functools import cache
from pathlib import Path

from mpiseq.formats.bgzf.line_pieces import ByteRange, byte_ranges, stream_pieces
from mpiseq.formats.contigs import Contig, unknown_contig
from mpiseq.formats.vcf.accessions import contig_of_accession, is_human
from mpiseq.formats.vcf.known_vcf import RowReader, check_header

_PART_BYTES = 1 << 18
_MOST_PARTS = 2048


class _Fits(Exception):
    """A row lies on the reference."""


def check_known_sites(path: Path, contigs: Sequence[Contig]) -> None:
    """Refuses a file that is no VCF, or plainly has no row on the reference. It is quick on a file of any size.

    A reference may be one chromosome of the file's genome, so first rows that do not fit prove nothing.
    """
    declared, reader = check_header(path, contigs), RowReader(contigs)
    if not contigs:
        return

    def foreign_contigs(batches: Iterable[bytes]) -> set[str]:
        rows, skipped = reader.read(path, batches)
        if len(rows.starts):
            raise _Fits
        return set(skipped)

    own = {contig.name for contig in contigs}
    declares_own = [
        name for name in sorted(declared) if name in own or contig_of_accession(name, path, contigs)
    ]
    try:
        with closing(stream_pieces(path, _PART_BYTES)) as pieces:
            first = next(filter(None, (foreign_contigs([text]) for text, _ in pieces)), None)
        if not first or declares_own:
            return
        if parts := byte_ranges(path, _PART_BYTES):
            is_foreign = _meets_every_contig(parts, foreign_contigs)
        else:  # Only its start can be read quickly.
            is_foreign = first <= declared or _are_other_accessions(first, contigs)
    except _Fits:
        return
    if is_foreign:
        raise unknown_contig(min(first), str(path), contigs)


def _meets_every_contig(
    parts: Sequence[ByteRange], contigs_in: Callable[[Iterable[bytes]], set[str]]
) -> bool:
    """Bisects wherever the contig changes. False if that takes too long, as when the rows are not sorted."""
    contigs_of = cache(lambda part: contigs_in(parts[part].batches()))
    stretches = deque([(0, len(parts) - 1)])
    while stretches and contigs_of.cache_info().currsize < _MOST_PARTS:
        first, last = stretches.popleft()
        ends = contigs_of(first), contigs_of(last)
        if last - first > 1 and not (ends[0] == ends[1] and len(ends[0]) == 1):
            stretches += (first, (first + last) // 2), ((first + last) // 2, last)
    return not stretches


def _are_other_accessions(names: set[str], contigs: Sequence[Contig]) -> bool:
    """A file that names one chromosome by its accession names all so."""
    return all(name.startswith("NC_") and not is_human(name) for name in names) and not any(
        contig.name.startswith("NC_") for contig in contigs
    )
