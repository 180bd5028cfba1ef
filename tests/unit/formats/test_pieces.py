import gzip
import io
import random
import subprocess
from itertools import pairwise

import numpy as np
import pysam
import pytest

from mpiseq.errors import DamageError
from mpiseq.formats import bgzf
from mpiseq.formats.bam.records import UNMAPPED, Spans
from mpiseq.formats.bgzf.pieces import PieceIndex, PieceWriter, Scheme, bam_index, vcf_index
from mpiseq.formats.contigs import Contig
from tests.helpers.support import pack, require

SHORT = [Contig("one", 900_000), Contig("bare", 5000), Contig("HLA-A*01:01", 3000), Contig("full", 2**29)]
LONG = [*SHORT, Contig("wheat", 2**31 - 2), Contig("last", 70_000)]
GENOMES = pytest.mark.parametrize("contigs", [SHORT, LONG], ids=["short", "long"])


def output(program, *arguments):
    return subprocess.run([require(program), *arguments], check=True, capture_output=True, text=True).stdout


def random_spans(rng, contigs, count):
    """Sorted (contig, start, end), crowded at the edges of bins of every size, and some very long."""
    spans = []
    for number, contig in enumerate(contigs):
        if contig.name == "bare":
            continue
        edges = [rng.randrange(contig.length) >> bits << bits for bits in (14, 14, 17, 20, 23, 26, 29)]
        for _ in range(count):
            start = rng.choice([*edges, contig.length]) + rng.randint(-1, 0) * rng.randrange(
                rng.choice([3, 50_000])
            )
            start = min(max(start, 0), contig.length - 2)
            length = rng.choices([2, 100, 20_000, 400_000], [20, 200, 2, 1])[0]
            spans.append((number, start, min(start + length, contig.length)))
    return sorted(spans, key=lambda span: span[:2])


def random_reads(rng, contigs, count=1500, unplaced=700):
    header = pysam.AlignmentHeader.from_dict(
        {
            "HD": {"VN": "1.6", "SO": "coordinate"},
            "SQ": [{"SN": contig.name, "LN": contig.length} for contig in contigs],
            "RG": [{"ID": "g", "SM": "s", "PL": "ILLUMINA"}],
        }
    )
    reads = []

    def add(name, flag, place, cigar, mate="*\t0"):
        bases = "".join(rng.choices("ACGT", k=60))
        line = f"{name}\t{flag}\t{place}\t0\t{cigar}\t{mate}\t0\t{bases}\t{'I' * 60}\tRG:Z:g"
        reads.append(pysam.AlignedSegment.fromstring(line, header))

    for serial, (number, start, end) in enumerate(random_spans(rng, contigs, count)):
        place = f"{contigs[number].name}\t{start + 1}"
        cigar = f"1M{end - start - 2}D1M58S" if end - start > 2 else "2M58S"
        if rng.random() < 0.1:
            add(f"r{serial}", 0x49, place, cigar, f"=\t{start + 1}")
            add(f"r{serial}", 0x85, place, "*", f"=\t{start + 1}")
        else:
            add(f"r{serial}", 0, place, cigar)
    for serial in range(unplaced):
        add(f"u{serial}", UNMAPPED, "*\t0", "*")
    return header, reads


def random_cuts(rng, start, stop, count):
    return list(pairwise([start, *sorted(rng.randint(start, stop) for _ in range(count)), stop]))


def write_piece(scheme, items, batches):
    data, offsets, spans, mapped = items
    sink = io.BytesIO()
    writer = PieceWriter(sink.write, scheme)
    for start, stop in batches:
        batch = Spans(*(column[start:stop] for column in spans))
        writer.add(data, offsets[start : stop + 1], batch, None if mapped is None else mapped[start:stop])
    index = writer.finish()
    return sink.getvalue(), index.to_bytes()


def write_file(path, rng, contigs, header, items, cuts):
    scheme = Scheme.for_contigs(contigs)
    content, indexes = [bgzf.compress(header)], []
    for start, stop in [(0, 0), *random_cuts(rng, 0, len(items[1]) - 1, cuts)]:
        piece, packed = write_piece(scheme, items, random_cuts(rng, start, stop, 3))
        indexes.append(PieceIndex.from_bytes(packed))
        content.append(piece)
        assert (indexes[-1].size, indexes[-1].count) == (len(piece), stop - start)
    path.write_bytes(b"".join([*content, bgzf.EOF]))
    index, suffix = (
        (bam_index, scheme.bam_suffix) if path.suffix == ".bam" else (vcf_index, scheme.vcf_suffix)
    )
    path.with_name(path.name + suffix).write_bytes(index(scheme, contigs, len(content[0]), iter(indexes)))
    return path


def bam_items(header, reads):
    records = pack(header, reads)
    return records.data, records.offsets, records.spans(), records.flags() & UNMAPPED == 0


def write_bam(folder, rng, header, reads, cuts=30):
    path = folder / "joined.bam"
    pysam.AlignmentFile(path, "wb", header=header).close()
    contigs = list(map(Contig, header.references, header.lengths))
    return write_file(path, rng, contigs, gzip.decompress(path.read_bytes()), bam_items(header, reads), cuts)


def line_items(lines, spans):
    offsets = np.cumsum([0, *map(len, lines)])
    return b"".join(lines), offsets, Spans(*np.array(spans, np.int64).reshape(-1, 3).T), None


def write_vcf(folder, rng, contigs, spans):
    header = [
        "##fileformat=VCFv4.2",
        '##INFO=<ID=END,Number=1,Type=Integer,Description="End">',
        *(f"##contig=<ID={contig.name},length={contig.length}>" for contig in contigs),
        "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\n",
    ]
    lines = [
        f"{contigs[number].name}\t{start + 1}\t{serial}\tA\t<*>\t.\t.\tEND={end}\n".encode()
        for serial, (number, start, end) in enumerate(spans)
    ]
    items = line_items(lines, spans)
    return write_file(folder / "joined.vcf.gz", rng, contigs, "\n".join(header).encode(), items, 30)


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


@GENOMES
@pytest.mark.parametrize(("count", "unplaced"), [(300, 40), (300, 0), (0, 40), (0, 0)])
def test_idxstats_agrees_with_samtools_own_index(tmp_path, contigs, count, unplaced):
    rng = random.Random(1)
    path = write_bam(tmp_path, rng, *random_reads(rng, contigs, count, unplaced))
    assert pysam.AlignmentFile(path).nocoordinate == unplaced
    output("samtools", "view", "--write-index", "-o", tmp_path / "copy.bam", path)
    assert output("samtools", "idxstats", path) == output("samtools", "idxstats", tmp_path / "copy.bam")


def test_picard_accepts_every_entry_of_the_index(tmp_path):
    rng = random.Random(2)
    path = write_bam(tmp_path, rng, *random_reads(rng, [*SHORT[:3], Contig("long", 3_000_000)]))
    options = f"I={path}", "INDEX_VALIDATION_STRINGENCY=EXHAUSTIVE", "IGNORE=MISSING_TAG_NM"
    assert "No errors found" in output("PicardCommandLine", "ValidateSamFile", *options)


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


@GENOMES
@pytest.mark.parametrize("count", [0, 400])
def test_bcftools_and_tabix_read_the_vcf_index(tmp_path, contigs, count):
    rng = random.Random(5)
    spans = random_spans(rng, contigs, count)
    path = write_vcf(tmp_path, rng, contigs, spans)
    filled = [contig for contig in contigs if count and contig.name != "bare"]
    counts = [f"{contig.name}\t{contig.length}\t{count}" for contig in filled]
    assert output("bcftools", "index", "-s", path).splitlines() == counts
    assert output("tabix", "-l", path).split() == [contig.name for contig in filled]
    found = [int(line.split()[2]) for line in output("tabix", path, "full:536860001").splitlines()]
    assert found == [
        serial for serial, (number, _, end) in enumerate(spans) if number == 3 and end > 536860000
    ]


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
