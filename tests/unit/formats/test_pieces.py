import gzip
import random

import numpy as np
import pysam
import pytest

from mpiseq.errors import DamageError
from mpiseq.formats import bgzf
from mpiseq.formats.bgzf.pieces import PieceIndex, Scheme, bam_index, vcf_index
from mpiseq.formats.contigs import Contig
from tests.helpers.pieces import (
    GENOMES,
    LONG,
    SHORT,
    bam_items,
    line_items,
    random_cuts,
    random_reads,
    random_spans,
    write_bam,
    write_file,
    write_piece,
    write_vcf,
)


def queries(rng, contigs, spans):
    """Regions at and near the ends of items, each with the items that a linear scan finds in it."""
    numbers, starts, ends = np.array(spans).T
    longest = sorted(spans, key=lambda span: span[1] - span[2])[:50]
    for number, *edges in rng.choices(spans, k=150) + longest:
        start = rng.choice(edges) + rng.choice([-1, 0, rng.randint(-40_000, 40_000)])
        start = min(max(start, 0), contigs[number].length - 1)
        end = min(start + rng.choice([1, 1, 300, 20_000, 2**27]), contigs[number].length)
        found = np.flatnonzero((numbers == number) & (starts < end) & (ends > start))
        yield (contigs[number].name, start, end), found.tolist()


@pytest.mark.parametrize("size", [0, 1, bgzf.BLOCK_SIZE, 3 * bgzf.BLOCK_SIZE + 1])
def test_incompressible_bytes_fit_their_blocks(tmp_path, size):
    content = random.Random(size).randbytes(size)
    path = tmp_path / "random.gz"
    path.write_bytes(bgzf.compress(content) + bgzf.EOF)
    assert gzip.decompress(path.read_bytes()) == content
    with pysam.BGZFile(str(path)) as file:
        assert file.read() == content


@pytest.mark.parametrize(("length", "suffixes"), [(2**29, (".bai", ".tbi")), (2**29 + 1, (".csi", ".csi"))])
def test_the_longest_contig_decides_the_kind_of_index(length, suffixes):
    scheme = Scheme.for_contigs([Contig("a", 10), Contig("b", length)])
    assert (scheme.bam_suffix, scheme.vcf_suffix) == suffixes


@GENOMES
@pytest.mark.parametrize("cuts", [0, 30, 300])
def test_bam_queries_find_what_a_scan_finds(tmp_path, contigs, cuts):
    rng = random.Random(cuts)
    header, reads = random_reads(rng, contigs)
    spans = [
        (read.reference_id, read.reference_start, read.reference_end or read.reference_start + 1)
        for read in reads[:-700]
    ]
    with pysam.AlignmentFile(write_bam(tmp_path, rng, header, reads, cuts)) as bam:
        assert [read.to_string() for read in bam] == [read.to_string() for read in reads]
        for region, found in queries(rng, contigs, spans):
            assert [(read.query_name, read.flag) for read in bam.fetch(*region)] == [
                (reads[serial].query_name, reads[serial].flag) for serial in found
            ]
        assert not list(bam.fetch("bare"))
        assert [read.query_name for read in bam.fetch("*")] == [read.query_name for read in reads[-700:]]


def test_real_reads_give_the_counts_of_samtools_index(tmp_path, data):
    with pysam.AlignmentFile(data / "na12878-lanes/steps/markdup.bam") as source:
        path = write_bam(tmp_path, random.Random(3), source.header, list(source))
    pysam.index(str(path), str(tmp_path / "theirs.bai"))
    ours, theirs = (
        pysam.AlignmentFile(path),
        pysam.AlignmentFile(path, index_filename=str(tmp_path / "theirs.bai")),
    )
    assert ours.get_index_statistics() == theirs.get_index_statistics()
    regions = [("chr20_10m", start, start + 700) for start in range(0, 400_000, 4096)]
    assert [ours.count(*region) for region in regions] == [theirs.count(*region) for region in regions]


@GENOMES
def test_vcf_queries_find_what_a_scan_finds(tmp_path, contigs):
    rng = random.Random(4)
    spans = random_spans(rng, contigs, 2000)
    with pysam.VariantFile(write_vcf(tmp_path, rng, contigs, spans)) as vcf:
        for region, found in queries(rng, contigs, spans):
            assert [int(variant.id) for variant in vcf.fetch(*region)] == found


def test_batching_changes_neither_the_piece_nor_its_index():
    rng = random.Random(6)
    header, reads = random_reads(rng, LONG, 500)
    items, scheme = bam_items(header, reads), Scheme.for_contigs(LONG)
    pieces = {write_piece(scheme, items, random_cuts(rng, 0, len(reads), cuts)) for cuts in (0, 1, 9, 2000)}
    assert len(pieces) == 1


def test_items_may_end_with_a_block_or_span_several(tmp_path):
    sizes = [bgzf.BLOCK_SIZE, 100, bgzf.BLOCK_SIZE - 100, 3 * bgzf.BLOCK_SIZE]
    spans = [(0, 100_000 * serial, 100_000 * serial + 1) for serial in range(4)]
    lines = [
        f"one\t{end}\t.\tA\tC\t.\t.\t".encode().ljust(size - 1, b"x") + b"\n"
        for (_, _, end), size in zip(spans, sizes, strict=True)
    ]
    path = write_file(tmp_path / "wide.vcf.gz", random.Random(7), SHORT, b"#\n", line_items(lines, spans), 0)
    with pysam.TabixFile(str(path)) as file:
        for (_, start, end), line in zip(spans, lines, strict=True):
            assert list(file.fetch("one", start, end)) == [line.decode().rstrip()]


def index_of(*spans, batches=None):
    items = line_items([b"item"] * len(spans), spans)
    return PieceIndex.from_bytes(write_piece(Scheme(), items, batches or [(0, len(spans))])[1])


@pytest.mark.parametrize("first", [(0, 9, 10), (1, 0, 1), (-1, -1, 0)])
def test_disorder_is_refused_within_batches_between_them_and_between_pieces(first):
    second = (0, 8, 20)
    for batches in [(0, 2)], [(0, 1), (1, 2)]:
        with pytest.raises(ValueError, match="out of order"):
            index_of(first, second, batches=batches)
    with pytest.raises(ValueError, match="out of order"):
        bam_index(Scheme(), SHORT, 100, [index_of(first), index_of(), index_of(second)])


def test_items_that_the_index_cannot_hold_are_refused():
    with pytest.raises(ValueError, match="starts beyond"):
        index_of((0, 2**29, 2**29 + 1))
    with pytest.raises(ValueError, match="not in the reference"):
        bam_index(Scheme(), SHORT, 100, [index_of((4, 0, 1))])
    with pytest.raises(ValueError, match="another binning scheme"):
        bam_index(Scheme.for_contigs(LONG), LONG, 100, [index_of((0, 0, 1))])
    with pytest.raises(ValueError, match="no contig"):
        vcf_index(Scheme(), SHORT, 100, [index_of((-1, -1, 0))])


def test_a_damaged_piece_index_is_refused():
    packed = index_of((0, 0, 1)).to_bytes()
    for damaged in b"", packed[:-1], packed + b"\0", b"x" + packed[1:]:
        with pytest.raises(DamageError):
            PieceIndex.from_bytes(damaged)
