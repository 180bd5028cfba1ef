"""The files that a program is given for one region."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from mpiseq.formats import bgzf
from mpiseq.formats.bam import sam
from mpiseq.formats.bam.records import Records
from mpiseq.formats.bgzf.pieces import PieceWriter, Scheme, bam_index
from mpiseq.formats.contigs import Contig, Interval
from mpiseq.tools.callers.base import CallRegion, locus


def write_bed(path: Path, intervals: Iterable[Interval], contigs: Sequence[Contig]) -> None:
    path.write_text("".join(f"{contigs[contig].name}\t{start}\t{end}\n" for contig, start, end in intervals))


def write_bam(path: Path, reads: Iterable[Records], region: CallRegion, contigs: Sequence[Contig]) -> int:
    """Write those of the mapped reads that meet the region's core, and their index. Returns their number."""
    scheme = Scheme.for_contigs(contigs)
    header = bgzf.compress(sam.bam_header(contigs, sam.header_text(contigs, region.header_lines)))
    with path.open("wb") as file:
        file.write(header)
        writer = PieceWriter(file.write, scheme)
        for batch in reads:
            numbers, starts, ends = batch.spans()
            wanted = batch.take(region.overlaps(locus(numbers, starts), locus(numbers, ends)).nonzero()[0])
            writer.add(wanted.data, wanted.offsets, wanted.spans())
        piece = writer.finish()
        file.write(bgzf.EOF)
    Path(f"{path}{scheme.bam_suffix}").write_bytes(bam_index(scheme, contigs, len(header), [piece]))
    return piece.count
