"""Random BAM and VCF files, written in pieces."""

import gzip
import io
from itertools import pairwise

import numpy as np
import pysam
import pytest

from mpiseq.formats import bgzf
from mpiseq.formats.bam.records import UNMAPPED, Spans
from mpiseq.formats.bgzf.pieces import PieceIndex, PieceWriter, Scheme, bam_index, vcf_index
from mpiseq.formats.contigs import Contig
from tests.helpers.support import pack

SHORT = [Contig("one", 900_000), Contig("bare", 5000), Contig("HLA-A*01:01", 3000), Contig("full", 2**29)]
LONG = [*SHORT, Contig("wheat", 2**31 - 2), Contig("last", 70_000)]
GENOMES = pytest.mark.parametrize("contigs", [SHORT, LONG], ids=["short", "long"])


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
