"""Counting the statistics of reads."""

import random

import numpy as np
import pysam
import pytest
import zstandard

from mpiseq.formats.contigs import Contig, Interval
from mpiseq.formats.intervals import Intervals
from mpiseq.formats.sheet.samples import ReadGroup
from mpiseq.simulation.genome import reverse_complement
from mpiseq.tools.qc import digest, layouts
from mpiseq.tools.qc.lanes import LaneNumbers
from mpiseq.tools.qc.reads import LANES, Axis, count_reads
from mpiseq.tools.qc.statistics import Statistics
from tests.helpers.statistics import assert_as_samtools
from tests.helpers.support import pack

CONTIGS = [Contig("a", 20_011), Contig("b", 700)]
HEADER = pysam.AlignmentHeader.from_references(["a", "b"], [20_011, 700])
FLAG_CHANCES = {1: 0.8, 2: 0.5, 4: 0.1, 8: 0.1, 16: 0.5, 32: 0.5, 256: 0.1, 512: 0.1, 1024: 0.2, 2048: 0.1}


def random_records(seed):
    rng = random.Random(seed)
    for number in range(1500):
        record = pysam.AlignedSegment(HEADER)
        record.query_name = f"r{number}"
        record.flag = sum(flag for flag, chance in FLAG_CHANCES.items() if rng.random() < chance)
        record.flag |= rng.choice([0x40, 0x80])
        record.reference_id, record.next_reference_id = rng.choices([0, 1], [9, 1], k=2)
        record.reference_start = rng.randrange(CONTIGS[record.reference_id].length - 200)
        record.next_reference_start = max(0, record.reference_start + rng.choice([-50, 0, 50]))
        record.template_length = rng.choice([-1, 1]) * rng.choice([0, 90, 91, 300, 8000, 9000])
        record.cigarstring = f"2H{rng.randint(1, 9)}S{rng.randint(1, 70)}M2I3=1X{rng.randint(1, 60)}D4M"
        if rng.random() < 0.95:
            record.query_sequence = "A" * record.infer_query_length()
            record.query_qualities = bytes(rng.choices(range(94), k=record.query_length))
        record.set_tags(
            [("XA", "text"), *([("NM", rng.randrange(100), rng.choice("cCsSiI"))] * (number % 9 > 0))]
        )
        yield record


@pytest.mark.parametrize("seed", range(3))
def test_any_records_count_as_in_samtools(seed, tmp_path):
    records = list(random_records(seed))
    with pysam.AlignmentFile(tmp_path / "r.bam", "wb", header=HEADER) as bam:
        for record in sorted(records, key=lambda record: (record.reference_id, record.reference_start)):
            bam.write(record)
    packed, parts = pack(HEADER, records), []
    for start, stop in [(0, 0), (0, 7), (7, len(records))]:
        part, batch = Statistics(), packed.slice(start, stop)
        count_reads(part, Axis(CONTIGS), LaneNumbers([]), batch, batch)
        parts.append(part.to_bytes())
    assert_as_samtools(layouts.samtools_stats(Statistics.sum(parts)), pysam.stats(str(tmp_path / "r.bam")))


@pytest.mark.parametrize(
    "targets", [None, [Interval(0, 100, 1500), Interval(0, 9000, 9003), Interval(1, 0, 300)]]
)
def test_depth_is_the_mean_of_each_window(targets):
    records, depths = list(random_records(0)), [np.zeros(contig.length) for contig in CONTIGS]
    for record in records:
        if not record.flag & 0xD04:
            depths[record.reference_id][record.reference_start : record.reference_end] += 1
    along = np.concatenate([depths[c][start:end] for c, start, end in targets] if targets else depths)
    statistics, axis, packed = (
        Statistics(),
        Axis(CONTIGS, targets and Intervals(targets)),
        pack(HEADER, records),
    )
    count_reads(statistics, axis, LaneNumbers([]), packed, packed)
    expected = [along[start : start + axis.width].mean() for start in range(0, len(along), axis.width)]
    assert axis.mean_depths(statistics.depth) == pytest.approx(expected)
    edge = 1403 if targets else 20_011
    assert digest.plots(statistics, axis)["depth"]["contigs"] == [["a", 0, edge], ["b", edge, len(along)]]


def test_each_lane_has_its_own_figures():
    records, names = list(random_records(1)), ["b", "a10", "a", "empty"]
    for number, record in enumerate(records):
        record.set_tag("RG", [*names[:3], "undeclared"][number % 4])
    lanes, statistics, packed = (
        LaneNumbers([ReadGroup.of(ID=n) for n in names]),
        Statistics(),
        pack(HEADER, records),
    )
    count_reads(statistics, Axis(CONTIGS), lanes, packed, packed)
    found = lanes.figures(statistics.tally(LANES), statistics.reads["sequences"])["lanes"]
    assert list(found) == sorted(names) and (found["empty"]["reads"], found["empty"]["mapped"]) == (0, None)
    for name in names[:3]:
        own = [r for r in records if r.get_tag("RG") == name and not r.flag & 0x900 and r.query_length]
        mapped, qualities = [r for r in own if r.is_mapped], np.concatenate([r.query_qualities for r in own])
        edits = sum(r.get_tag("NM") for r in mapped if r.has_tag("NM"))
        assert found[name] == pytest.approx(
            {
                "reads": len(own),
                "bases": len(qualities),
                "q30": (qualities >= 30).mean(),
                "mapped": len(mapped) / len(own),
                "error_rate": edits / sum(r.query_alignment_length for r in mapped if r.has_tag("NM")),
                "duplicates": sum(r.is_duplicate for r in mapped) / len(mapped),
                "adapters": 0,
            }
        )


@pytest.mark.parametrize("adapter", [b"AGATCGGAAGAGC", b"CTGTCTCTTATAC", b"TGGAATTCTCGGG"])
@pytest.mark.parametrize("flag", [0, 4, 16])
def test_twelve_bases_of_an_adapter_are_found_on_either_strand(adapter, flag):
    lanes = LaneNumbers([ReadGroup.of(ID="a")])
    for insert, length in [(30, 12), (31, 12), (0, 13), (30, 11), (31, 11)]:
        bases, record = b"C" * insert + adapter[:length], pysam.AlignedSegment(HEADER)
        record.query_name, record.flag, record.reference_id, record.reference_start = "r", flag, 0, 9
        record.query_sequence = (reverse_complement(bases) if flag == 16 else bases).decode()
        record.cigarstring = f"1M{len(bases) - 1}S"
        assert lanes.figures(lanes.count(pack(HEADER, [record])), 1)["adapters"] == (length >= 12)


def test_statistics_of_the_first_release_add_up_but_give_no_lanes():
    lanes, new, packed = LaneNumbers([ReadGroup.of(ID="a")]), Statistics(), pack(HEADER, random_records(0))
    count_reads(new, Axis(CONTIGS), lanes, packed, packed)
    total = Statistics.sum([b"statistics 1\n" + zstandard.compress(new._values.tobytes()), new.to_bytes()])
    assert total.reads == {name: 2 * count for name, count in new.reads.items()}
    assert lanes.figures(total.tally(LANES), total.reads["sequences"]) == {}
