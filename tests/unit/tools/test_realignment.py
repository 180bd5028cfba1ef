"""Realignment on made-up reads: known indels, mates, limits, seams and deep piles."""

import random
import tracemalloc
import zlib
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np
import pysam
import pytest

from mpiseq.formats.bam.records import Records, position_key
from mpiseq.tools.realignment import RealignmentStats, longest_span_after, padding, realign, stream
from tests.helpers.calling import write_reference
from tests.helpers.support import sam, unpack

GENOME = "".join(random.Random(1).choices("ACGT", k=60_000))
HEADER = pysam.AlignmentHeader.from_references(["one", "two"], [len(GENOME)] * 2)
SITE = 10_003


class Allele(NamedTuple):
    start: int
    ref: bytes
    alt: bytes


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    return write_reference(tmp_path_factory.mktemp("reference"), {"one": GENOME, "two": GENOME})


def read(name, start, cigar, bases, flag=0, mate="* 0 0", tags="", mapq=60, contig="one", quality="I"):
    return f"{name} {flag} {contig} {start + 1} {mapq} {cigar} {mate} {bases} {quality * len(bases)} {tags}"


def across(before, site=SITE):
    """100 bases that lack the 5 at `site`."""
    return GENOME[site - before : site] + GENOME[site + 5 : site + 105 - before]


def witness(site=SITE, **fields):
    return read("witness", site - 50, "50M5D50M", across(50, site), **fields)


def stray(site=SITE, **fields):
    """A read whose first 8 bases belong before the deletion."""
    return read("stray", site - 3, "100M", across(8, site), **fields)


def pair(distance, site=SITE, tags="", mate_tags=""):
    """The stray read, and a mate that starts this far after it."""
    start = site - 3 + distance
    size = distance + 100
    return [
        stray(site, flag=99, mate=f"= {start + 1} {size}", tags=tags),
        read("stray", start, "100M", GENOME[start : start + 100], 147, f"= {site - 2} {-size}", mate_tags),
    ]


def in_order(lines):
    records = sam(HEADER, *lines)
    records = records.take(np.argsort(records.sort_keys(), kind="stable"))
    records.data.flags.writeable = False
    return records


def run(reference, records, known=(), batch=1000, stats=None):
    def lookup(interval):
        return [a for a in known if interval.contig == 0 and interval.start <= a.start < interval.end]

    batches = (records.slice(i, i + batch) for i in range(0, len(records), batch))
    return Records.concatenate(list(realign(batches, reference, lookup, stats or RealignmentStats())))


def strays(reference, lines, known=()):
    reads = unpack(HEADER, run(reference, in_order(lines), known))
    return [read for read in reads if read.query_name == "stray"]


def is_untouched(reference, lines, known=()):
    records = in_order(lines)
    return run(reference, records, known).data.tobytes() == records.data.tobytes()


def test_read_and_mate_are_rewritten(reference):
    lines = pair(300, tags="NM:i:6 MD:Z:100 UQ:i:240 AS:i:92", mate_tags="MC:Z:100M MQ:i:60")
    first, second = strays(reference, [witness(), *lines])
    assert (first.reference_start, first.cigarstring, first.mapping_quality) == (SITE - 8, "8M5D92M", 70)
    deleted = GENOME[SITE : SITE + 5]
    assert dict(first.tags) == {
        "NM": 5,
        "MD": f"8^{deleted}92",
        "UQ": 0,
        "AS": 92,
        "OC": "100M",
        "OP": SITE - 2,
    }
    assert (second.next_reference_start, dict(second.tags)) == (SITE - 8, {"MC": "8M5D92M", "MQ": 70})
    assert (first.template_length, second.template_length) == (405, -405)


def test_unmapped_mate_moves_too(reference):
    mate = f"= {SITE - 2} 0"
    lines = [witness(), stray(flag=73, mate=mate), read("stray", SITE - 3, "*", "ACGT", 133, mate, mapq=0)]
    reads = strays(reference, lines)
    assert [(r.reference_start, r.next_reference_start) for r in reads] == [(SITE - 8, SITE - 8)] * 2


def test_clips_are_kept(reference):
    clipped = read("stray", SITE - 3, "2H3S100M1S", "TTT" + across(8) + "T")
    assert strays(reference, [witness(), clipped])[0].cigarstring == "2H3S8M5D92M1S"


@pytest.mark.parametrize(
    "lines",
    [
        pair(2901),
        pair(300)[:1],
        pair(300, tags="SA:Z:two,5,+,50S50M,60,0;"),
        pair(300, mate_tags="SA:Z:two,5,+,50S50M,60,0;"),
        [
            stray(flag=65, mate="two 1 0"),
            read("stray", 0, "4M", "ACGT", 129, f"one {SITE - 2} 0", contig="two"),
        ],
        *([stray(flag=flag)] for flag in (0x100, 0x200, 0x800)),
        [stray(mapq=0)],
        [f"stray 0 one {SITE - 2} 60 100M * 0 0 {across(8)} *"],
        [f"stray 0 one {SITE - 2} 60 100M * 0 0 * *"],
        [read("stray", SITE - 3, "90M5N10M", across(8))],
    ],
)
def test_left_alone(reference, lines):
    assert is_untouched(reference, [witness(), *lines])


def test_longest_insert_that_is_realigned(reference):
    assert strays(reference, [witness(), *pair(2900)])[1].template_length == -3005


def test_duplicates_follow_but_do_not_lead(reference):
    assert strays(reference, [witness(), stray(flag=0x400)])[0].cigarstring == "8M5D92M"
    assert is_untouched(reference, [witness(flag=0x400), stray()])


@pytest.mark.parametrize("suffix", [0, 3])
def test_known_deletion_needs_no_witness(reference, suffix):
    ref = GENOME[SITE - 1 : SITE + 5 + suffix].encode()
    known = [Allele(SITE - 1, ref, ref[:1] + ref[6:])]
    assert is_untouched(reference, [stray()])
    assert strays(reference, [stray()], known)[0].cigarstring == "8M5D92M"
    assert is_untouched(reference, [stray(quality='"')], known), "the log odds are below 5"


def test_known_insertion_is_left_aligned(reference):
    site = GENOME.index("CAAAAG", 5000) + 1
    line = read("stray", site - 85, "100M", GENOME[site - 85 : site] + "AA" + GENOME[site : site + 13])
    assert strays(reference, [line], [Allele(site + 3, b"A", b"AAA")])[0].cigarstring == "85M2I13M"


@pytest.mark.parametrize("alt", [b"<DEL>", b"*", b"", b"NN", b"ACGTAC", b"A" * 300])
def test_other_known_alleles_are_ignored(reference, alt):
    assert is_untouched(reference, [stray()], [Allele(SITE - 9, GENOME[SITE - 9 : SITE - 3].encode(), alt)])


def test_contig_ends_and_unplaced_reads(reference):
    end = len(GENOME)
    lines = [witness(51), stray(51), read("over", end - 20, "30M2D30M", "A" * 60), witness(contig="two")]
    lines += [read("beyond", end + 500, "30M2I30M", "A" * 62), "unplaced 4 * 0 0 * * 0 0 ACGT IIII"]
    reads = unpack(HEADER, run(reference, in_order(lines)))
    assert [r.query_name for r in reads] == ["witness", "stray", "over", "beyond", "witness", "unplaced"]
    assert [r.query_name for r in reads if r.has_tag("OC")] == ["stray"]


def noisy_sample(seed):
    """Pairs with inserts around the limit, over lone and chained deletions that half of the reads miss."""
    rng = random.Random(seed)
    sites = [100]
    while sites[-1] < 29_000:
        sites.append(sites[-1] + rng.choice([60, 90, 90, 90, 120, 400]))
    sample = np.setdiff1d(np.arange(30_000), np.add.outer(sites, np.arange(5)))

    def end(at):
        places = sample[at : at + 100]
        bases = "".join(GENOME[place] for place in places)
        if rng.random() < 0.5:
            return int(rng.choice([places[0], places[-1] - 99])), "100M", bases
        blocks = np.split(places, np.flatnonzero(np.diff(places) > 1) + 1)
        return int(places[0]), "5D".join(f"{len(block)}M" for block in blocks), bases

    lines = []
    for number in range(1500):
        at = rng.choice([rng.randrange(25_000)] * 9 + [rng.randrange(20_000, 20_300)])
        first, second = end(at), end(at + rng.choice([rng.randrange(300), rng.randrange(2600, 2800)]))
        size = second[0] + 100 - first[0]
        lines.append(read(number, *first, 99, f"= {second[0] + 1} {size}", f"MC:Z:{second[1]}"))
        lines.append(read(number, *second, 147, f"= {first[0] + 1} {-size}", f"MC:Z:{first[1]}"))
    known = [Allele(s - 1, GENOME[s - 1 : s + 5].encode(), GENOME[s - 1].encode()) for s in sites[::3]]
    return in_order(lines), known


def starting_in(records, start, end):
    starts = records.spans().starts
    return records.take(np.flatnonzero((start <= starts) & (starts < end)))


@pytest.mark.parametrize("tile_bytes", [stream.MAX_TILE_BYTES, 40_000])
def test_no_seams(reference, monkeypatch, tile_bytes):
    monkeypatch.setattr(stream, "MAX_TILE_BYTES", tile_bytes)
    records, known = noisy_sample(tile_bytes)
    uncut_stats = RealignmentStats()
    uncut = run(reference, records, known, len(records), uncut_stats)
    reads = unpack(HEADER, uncut)
    assert uncut_stats.count() == sum(read.has_tag("OC") for read in reads) > 200
    assert len(uncut) == len(records) and np.all(np.diff(uncut.sort_keys().astype(np.int64)) >= 0)
    ends = {(read.query_name, read.is_read1): read for read in reads}
    for (name, is_first), read in ends.items():
        mate = ends[name, not is_first]
        assert (read.next_reference_start, read.get_tag("MC")) == (mate.reference_start, mate.cigarstring)
    spans = records.spans()
    longest = int((spans.ends - spans.starts).max())
    assert max(read.reference_length for read in reads) <= longest_span_after(longest)
    assert run(reference, records, known, 3).data.tobytes() == uncut.data.tobytes()

    # Cut between where a read was and where it went, and at even steps.
    moved = [read for read in reads if read.has_tag("OP")]
    edges = [max(read.reference_start, read.get_tag("OP") - 1) for read in moved[:: len(moved) // 10]]
    edges = sorted({*edges, *range(0, 31_000, 2999)})
    for start, end in pairwise(edges):
        stats = RealignmentStats()
        padded = starting_in(records, start - padding(longest), end + padding(longest))
        cut = run(reference, padded, known, 50 + start % 300, stats)
        assert starting_in(cut, start, end).data.tobytes() == starting_in(uncut, start, end).data.tobytes()
        keys = position_key(0, start), position_key(0, end)
        assert stats.count(*keys) == uncut_stats.count(*keys)


def test_untouched_batches_are_not_copied(reference):
    records = in_order([read(at, at, "100M", GENOME[at : at + 100]) for at in range(0, 30_000, 100)])
    batches = list(
        realign([records.slice(0, 200), records.slice(200, 300)], reference, lambda _: [], RealignmentStats())
    )
    assert sum(map(len, batches)) == 300
    assert all(np.shares_memory(batch.data, records.data) for batch in batches)


def test_two_million_reads_at_one_position_pass_in_bounded_memory(reference):
    pile = sam(HEADER, witness(), read("deep", SITE - 50, "100M", across(50))).take(np.tile([0, 1], 2500))
    near, far = SITE - 1500, SITE + 1500
    before = in_order([witness(near), stray(near), pair(2500, near)[0].replace("stray", "spanning")])
    after = in_order([pair(2500, near)[1].replace("stray", "spanning"), witness(far), stray(far)])
    stats = RealignmentStats()
    batches = chain([before], (Records(pile.data.copy(), pile.offsets) for _ in range(400)), [after])
    rest, deep, checksum = [], 0, 0
    tracemalloc.start()
    try:
        for batch in realign(batches, reference, lambda _: [], stats):
            if len(batch) > 3:
                deep, checksum = deep + len(batch), zlib.crc32(batch.data, checksum)
            else:
                rest.append(batch)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    print(f"peak {peak / 1e6:.1f} MB")
    assert peak < 20e6
    expected = 0
    for _ in range(400):
        expected = zlib.crc32(pile.data, expected)
    assert (deep, checksum) == (2_000_000, expected)
    reads = unpack(HEADER, Records.concatenate(rest))
    assert len(reads) == 6 and [r.query_name for r in reads if r.has_tag("OC")] == ["stray", "stray"]
