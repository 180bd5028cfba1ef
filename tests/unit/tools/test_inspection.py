"""What is measured of a region for the checks."""

import gzip
import random
from collections import Counter, defaultdict
from itertools import pairwise

import numpy as np
import pysam
import pytest

from mpiseq.errors import InputError
from mpiseq.formats import bgzf
from mpiseq.formats.bed import BedRow
from mpiseq.formats.contigs import Contig, Interval
from mpiseq.formats.fasta.reference import Reference
from mpiseq.formats.intervals import CONTIG_STRIDE, Intervals
from mpiseq.formats.sheet.samples import ReadGroup
from mpiseq.simulation.genome import random_genome, write_fasta
from mpiseq.tools.qc import callable_bed, coverage, frequencies, snps
from mpiseq.tools.qc.depth import Depth, DepthCounter, changes
from mpiseq.tools.qc.inspection import Inspector
from mpiseq.tools.qc.lanes import LaneNumbers
from mpiseq.tools.qc.reads import Axis
from mpiseq.tools.qc.statistics import Statistics
from tests.helpers.support import pack

CONTIGS = [Contig("1", 6000), Contig("X", 1500)]
HEADER = pysam.AlignmentHeader.from_references(["1", "X"], [6000, 1500])
WHOLE = Intervals.whole(CONTIGS)
LANES = LaneNumbers([ReadGroup.of(ID=name) for name in "ab"])
CIGARS = ["60M", "60M", "60M", "45M", "5S50M", "20M3D30M", "25M2I25M", "20M90N25M4S", "10=1X40="]
LONGEST_SPAN = 135


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    path = tmp_path_factory.mktemp("inspection") / "ref.fa"
    write_fasta(
        path, random_genome(np.random.default_rng(0), {contig.name: contig.length for contig in CONTIGS})
    )
    pysam.faidx(str(path))
    return Reference(path, CONTIGS)


def read_of(reference, contig, start, cigar="60M", changed=(), **fields):
    """It has the reference's bases, but the next in the alphabet at the `changed` positions."""
    record, text = (
        pysam.AlignedSegment(HEADER),
        reference.fetch(Interval(contig, 0, CONTIGS[contig].length)).decode(),
    )
    record.query_name, record.reference_id, record.reference_start = "r", contig, start
    record.cigarstring, record.mapping_quality = cigar, 60
    bases = ["A"] * record.infer_query_length()
    for index, position in record.get_aligned_pairs(matches_only=True):
        base = text[min(position, len(text) - 1)]
        bases[index] = "CGTA"["ACGT".index(base)] if position in changed else base
    record.query_sequence, record.query_qualities = "".join(bases), bytes([30] * len(bases))
    for name, value in fields.items():
        setattr(record, name, value)
    return record


def random_pairs(reference, seed):
    rng, records = random.Random(seed), []
    for number in range(1500):
        contig, flag = rng.choices([0, 1], [4, 1])[0], rng.choices([3, 1, 0x403, 0x103], [12, 1, 1, 1])[0]
        first = rng.randrange(CONTIGS[contig].length - 130)  # Some hang over the end.
        starts, changed = (first, first + rng.randrange(125)), range(0, 6000, rng.choice([70, 140]))
        for own, other, strand in (*starts, 0x60), (*starts[::-1], 0x90):
            record = read_of(reference, contig, own, rng.choice(CIGARS), changed, query_name=f"r{number}")
            record.flag, record.mapping_quality = flag | strand, rng.choice([60] * 7 + [5])
            record.next_reference_id, record.next_reference_start = contig, other
            record.set_tag("RG", "ab"[number % 2])
            records.append(record)
    return sorted(
        records, key=lambda record: (record.reference_id, record.reference_start, record.is_reverse)
    )


def in_batches(records, size):
    packed = pack(HEADER, records)
    return [packed.slice(start, min(start + size, len(packed))) for start in range(0, len(packed), size)]


def depth_of(records, least_mapq):
    fragments, depth = defaultdict(list), Counter()
    for number, record in enumerate(records):
        if not record.flag & 0x704 and record.mapping_quality >= least_mapq:
            fragments[record.query_name if record.is_proper_pair else number].append(record)
    for reads in fragments.values():
        positions = {position for read in reads for position in read.get_reference_positions()}
        if (
            all(len(read.cigartuples) == 1 for read in reads)
            and reads[-1].reference_end < reads[0].reference_end
        ):
            positions = range(reads[0].reference_start, reads[-1].reference_end)
        depth.update(reads[0].reference_id * CONTIG_STRIDE + position for position in positions)
    return depth


@pytest.mark.parametrize("batch", [7, 5000])
def test_a_fragment_counts_once_at_each_base(reference, batch):
    records, counter = random_pairs(reference, batch), DepthCounter()
    for some in in_batches(records, batch):
        counter.add(some)
    places = np.concatenate(
        [number * CONTIG_STRIDE + np.arange(c.length) for number, c in enumerate(CONTIGS)]
    )
    for depth, least_mapq in zip(counter.finish(), (0, 20), strict=True):
        expected = np.array(list(map(depth_of(records, least_mapq).__getitem__, places.tolist())))
        assert depth.at(places).tolist() == expected.tolist()
        assert dict(zip(*depth.histogram(WHOLE), strict=True)) == Counter(expected)
        assert depth.at_least(15).holds(places).tolist() == (expected >= 15).tolist()


def inspected(reference, records, cuts, targets):
    rows = [BedRow(1, interval, "name") for interval in targets]
    called = Intervals(targets) if targets else None
    inspector = Inspector(
        reference, Axis(CONTIGS, called), coverage.Targets(rows, CONTIGS) if rows else None, called, 2, None
    )
    parts, pieces, padding = [], [], Inspector.padding(LONGEST_SPAN)
    for start, end in pairwise([(0, 0), *cuts, (2, 0)]):
        low, high = (start[0], start[1] - padding), (end[0], end[1] + padding)
        batches = in_batches([r for r in records if low <= (r.reference_id, r.reference_start) < high], 99)
        statistics, core = Statistics(), WHOLE.between(start, end)
        depth = inspector.inspect(statistics, core, batches.copy, LANES, WHOLE)
        parts.append(statistics.to_bytes())
        stretches = depth.at_least(12).intersect(called or WHOLE).intersect(core) if depth else Intervals()
        pieces.append(callable_bed.piece_of(stretches, CONTIGS))
    seams = list(callable_bed.seams([ends for ends, _ in pieces], CONTIGS))
    bed = b"".join([seams[0], *(lines + seam for (_, lines), seam in zip(pieces, seams[1:], strict=True))])
    total = Statistics.sum(parts)
    tallies = {name: np.array(total.tally(name)).tolist() for name in total._tallies}
    return (
        tallies,
        total.fingerprint.to_text(),
        inspector.figures(total, LANES),
        gzip.decompress(bed + bgzf.EOF),
    )


@pytest.mark.parametrize(
    "targets", [[], [Interval(0, 900, 2500), Interval(0, 2000, 4100), Interval(1, 5, 700)]]
)
def test_cuts_change_nothing(reference, targets):
    records, rng = random_pairs(reference, 1), random.Random(2)
    cuts = sorted({(0, rng.randrange(1, 6000)) for _ in range(25)} | {(0, 1400), (0, 1401), (1, 300)})
    whole = inspected(reference, records, [], targets)
    assert inspected(reference, records, cuts, targets) == whole
    assert whole[2]["contamination"] and whole[2]["lane_lods"]["a"] < 0 and whole[3].count(b"\n") > 5


def alleles_at(reference, records):
    finder, batches = (
        snps.SiteFinder(reference),
        in_batches(sorted(records, key=lambda r: r.reference_start), 3),
    )
    for batch in batches:
        finder.add(batch)
    survey = finder.finish()
    sites = survey.sites.take(~survey.doubtful.holds(survey.sites.places))
    alleles, _ = snps.count_alleles(reference, batches, sites, LaneNumbers([]))
    return dict(zip(sites.places.tolist(), zip(*alleles, strict=True), strict=True))


@pytest.mark.parametrize(
    ("odd", "expected"),
    [
        ({}, (3, 4, 0)),
        ({"mapping_quality": 29}, (3, 2, 0)),
        ({"flag": 0x400}, (3, 2, 0)),
        ({"flag": 0x800}, (3, 2, 0)),
        ({"flag": 0x1}, (3, 2, 0)),
        ({"query_qualities": bytes([19] * 60)}, (3, 2, 0)),
        ({"query_qualities": bytes([30] * 30 + [19] + [30] * 29)}, (3, 2, 0)),
        ({"cigar": "34M"}, (3, 2, 0)),
        ({"flag": 0x63, "next_reference_id": 0, "next_reference_start": 120}, (3, 2, 0)),
        ({"flag": 0x93, "next_reference_id": 0, "next_reference_start": 131}, (3, 2, 0)),
        ({"cigar": "35M2D25M"}, None),
        ({"changed": range(110, 150, 5)}, None),
    ],
)
def test_only_clear_bases_count(reference, odd, expected):
    records = [read_of(reference, 0, 100, changed=[130] * (number < 2)) for number in range(5)]
    records += [read_of(reference, 0, 100, **{"changed": [130], **odd}) for _ in range(2)]
    assert alleles_at(reference, records).get(130) == expected


def test_depth_that_falls_with_gc_content_shows_as_dropout(tmp_path):
    (tmp_path / "ref.fa").write_text(f">a\n{'ATATC' * 4000}{'N' * 1000}{'GCGCA' * 4000}\n")
    pysam.faidx(str(tmp_path / "ref.fa"))
    contigs = [Contig("a", 41_000)]
    depth = Depth([changes(np.array([0, 0, 0]), np.array([41_000, 20_000, 20_000]))])
    counted = coverage.count_by_gc(Reference(tmp_path / "ref.fa", contigs), depth, Intervals.whole(contigs))
    found = coverage.gc_figures(counted)
    assert found == {"at_dropout": 0, "gc_dropout": 0.25, "relative_depth": {"20": 1.5, "80": 0.5}}


def test_a_panel_has_the_common_passing_snps(reference, tmp_path):
    bases = reference.fetch(Interval(0, 0, 9)).decode()

    def panel(*lines, contig="1", shift=0):
        rows = (f"{contig}\t{n + 1}\t.\t{bases[n + shift]}\t{line}\n" for n, line in enumerate(lines))
        (tmp_path / "af.vcf").write_text("##fileformat=VCFv4.2\n" + "".join(rows))
        return frequencies.Panel.read(tmp_path / "af.vcf", reference)

    used = "T\t.\t.\tAF=0.5", "g\t9\tPASS\tAC=3;AF=1e-1;AN=9\tGT\t0/1"
    unused = (
        "T\t.\tRF\tAF=0.5",
        "T\t.\t.\tEUR_AF=0.5",
        "T,G\t.\t.\tAF=0.2,0.3",
        "TT\t.\t.\tAF=0.5",
        "T\t.\t.\tAF=0.001",
    )
    found = panel(*used, *unused)
    assert (found.sites.places.tolist(), found.sites.alts.tolist()) == ([0, 1], [3, 2])
    assert frequencies.CLASSES[found.classes] == pytest.approx([0.5, 0.1], rel=0.25)
    with pytest.raises(InputError, match="no passing SNP"):
        panel(*unused)
    with pytest.raises(InputError, match="the reference calls it '1'"):
        panel(*used, contig="chr1")
    with pytest.raises(InputError, match="REF alleles that the reference lacks"):
        panel(*used * 3, shift=2)
