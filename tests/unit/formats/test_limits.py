"""Input past a limit is refused by name, or read, in little memory."""

import gzip
import struct

import pytest

from mpiseq.errors import InputError
from mpiseq.formats import bgzf, cram, fasta, headers
from mpiseq.formats.bam import sam
from mpiseq.formats.bgzf.line_pieces import byte_ranges, stream_pieces
from mpiseq.formats.fasta.reference import Reference
from mpiseq.formats.fastq.stream import stream_chunks
from mpiseq.formats.sheet.samples import Lane, ReadGroup
from mpiseq.formats.vcf.known_vcf import check_header
from mpiseq.reference import prepare_reference
from mpiseq.tools.cram_pieces import write_cram_piece
from mpiseq.tools.ingesting import alignment_ranges
from mpiseq.tools.ingesting.alignments import inspect_alignments
from mpiseq.tools.recalibration import Table
from tests.helpers.bounds import MIB, peak_below, repeated
from tests.helpers.calling import reference_of
from tests.helpers.ingesting import CONTIGS, read_all
from tests.helpers.support import fastq

VCF = b"#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\nchr1\t5\t.\tA\tC\t.\t.\t"
BAM = sam.bam_header(CONTIGS, "")


def huge_bgzf(path, head, unit=b"x"):
    path.write_bytes(bgzf.compress(head) + bgzf.compress(unit * (MIB // len(unit))) * 300 + bgzf.EOF)
    return path


def sized(size):
    return struct.pack("<i", size)


@pytest.mark.parametrize(
    ("head", "unit", "read", "message"),
    [
        (b">c ", b"A", lambda path: list(fasta.read_fasta(path)), "'>' line of contig 1 is longer"),
        (b"", b"A", lambda path: list(fasta.read_fasta(path)), "not a FASTA"),
        (b">" + b"n" * 1001, b"\nA", lambda path: list(fasta.read_fasta(path)), "over 1,000 characters"),
        (VCF, b"x", lambda path: list(stream_pieces(path, MIB)), "a line of over 32 MiB"),
        (VCF, b"x", lambda path: list(byte_ranges(path, 4000)[0].batches()), "a line of over 32 MiB"),
        (b"##", b"x", lambda path: check_header(path, CONTIGS), "a line of over 32 MiB"),
        (b"", b"##" + b"x" * 9999 + b"\n", lambda path: check_header(path, CONTIGS), "larger than 32 MiB"),
        (b"BAM\1" + sized(300 * MIB), b"x", read_all, "larger than 32 MiB"),
        (b"BAM\1" + sized(0) + sized(1) + sized(290 * MIB), b"x", read_all, "larger than 32 MiB"),
        (b"BAM\1" + sized(0) + sized(10**6), sized(1016) + bytes(1020), read_all, "larger than 32 MiB"),
        (BAM + sized(290 * MIB), b"x", read_all, "a record of over 64 MiB"),
        (b"#:GATKReport.v1.1:5\n", b"x", Table.parse, "line 2 is longer"),
    ],
    ids=range(12),
)
def test_huge_part_is_refused(head, unit, read, message, tmp_path):
    path = huge_bgzf(tmp_path / "big", head, unit)
    with peak_below(120 * MIB), pytest.raises(InputError, match=f"big.*{message}"):
        read(path)


def test_chromosome_on_one_line_is_held_once(tmp_path):
    path = repeated(tmp_path / "ref.gz", b">a\n", b"acgt", 16, b"\n>b\nG")
    with peak_below(24 * MIB):
        assert [(name, len(bases)) for name, bases in fasta.read_fasta(path)] == [("a", 16 * MIB), ("b", 1)]


def test_huge_list_of_alt_contigs_is_refused(tmp_path):
    (tmp_path / "ref.fa").write_text(">a\nACGT\n")
    with (tmp_path / "ref.fa.alt").open("wb") as alt:
        alt.truncate(33 * MIB)
    with pytest.raises(InputError, match=r"ref\.fa\.alt is larger than 32 MiB"):
        prepare_reference(tmp_path / "ref.fa", None, lambda *progress: None)


def test_header_of_cram_may_grow_with_the_reference(tmp_path, monkeypatch):
    monkeypatch.setattr(headers, "_BYTES_BESIDES_CONTIGS", 0)
    text = sam.header_text(CONTIGS, ["@CO\t" + "x" * 2000])
    (tmp_path / "a").write_bytes(cram.cram_header(text, Reference(tmp_path, CONTIGS)) + cram.CRAM_EOF)
    with pytest.raises(InputError, match=r"header of .* is larger"):
        inspect_alignments(tmp_path / "a", CONTIGS, None)
    more = [contig._replace(name=f"{contig.name}_alt") for contig in CONTIGS]
    assert inspect_alignments(tmp_path / "a", CONTIGS + more, None).is_cram


@pytest.mark.parametrize(("bases", "tag"), [(9000, 1), (1, 9000)])
def test_huge_cram_container_is_refused(bases, tag, tmp_path, monkeypatch):
    monkeypatch.setattr(alignment_ranges, "_LARGEST_CONTAINER", 5000)
    (tmp_path / "ref.fa").write_text(">a\nACGT\n")
    reference = reference_of(tmp_path / "ref.fa")
    text = sam.header_text(reference.contigs, [])
    line = f"r\t4\t*\t0\t0\t*\t*\t0\t0\t{'A' * bases}\t*\tXX:Z:{'x' * tag}\n"
    content = bytearray(cram.cram_header(text, reference))
    write_cram_piece([sam.parse_sam((text + line).encode())[1]], content.extend, text, reference, tmp_path)
    (tmp_path / "a").write_bytes(content + cram.CRAM_EOF)
    with pytest.raises(InputError, match="a container that unpacks to over"):
        read_all(tmp_path / "a", contigs=reference.contigs, fasta=reference.fasta)


def test_comments_neither_swell_chunks_nor_move_their_borders(tmp_path):
    def chunks(content):
        (tmp_path / "a").write_bytes(content)
        found = [chunk for chunk, _ in stream_chunks(Lane(ReadGroup.of(ID="x"), (tmp_path / "a",)), 5000)]
        return [chunk.parse(None).text.tobytes() for chunk in found], b"".join(c.texts[0] for c in found)

    plain = fastq(1, 300)
    reads, text = chunks(plain)
    assert (len(reads) > 3, text) == (True, plain)
    for swollen in (
        plain.replace(b"0 note", b"0 " + b"x" * 100_000).replace(b"\n", b"\r\n"),
        plain.replace(b"\n+\n", b"\n+ " + b"x" * 9000 + b"\n"),
        plain.replace(b"\n@r", b"\n" * 9000 + b"@r"),
    ):
        same_reads, text = chunks(gzip.compress(swollen, 1))
        assert same_reads == reads
        assert len(text) < 3 * len(plain)
    with pytest.raises(InputError, match="record 2: its name must be"):
        chunks(plain.replace(b"@r1 ", b"@" + b"r" * 9000 + b" "))
