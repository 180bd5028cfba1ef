"""The depth cap, and the windows into which its reads are cut."""

import random

import numpy as np
import pysam
import pytest

from mpiseq.formats.bam.records import Records
from mpiseq.formats.contigs import Interval
from mpiseq.tools.callers import windows
from mpiseq.tools.callers.bcftools.caller import usable
from mpiseq.tools.callers.depth_cap import CappedReads
from tests.helpers.calling import region
from tests.helpers.support import sam, unpack

HEADER = pysam.AlignmentHeader.from_references(["a", "b"], [5000, 5000])
EVERYTHING = [Interval(0, 0, 5000), Interval(1, 0, 5000)]


def reads_at(places):
    """A read for each (contig, start, length)."""
    lines = (f"r{i} 0 {c} {s + 1} 60 {n}M * 0 0 {'A' * n} *" for i, (c, s, n) in enumerate(sorted(places)))
    return sam(HEADER, *lines)


def lumpy_reads(seed):
    rng = random.Random(seed)
    centres = [(rng.choice("ab"), rng.randrange(4000), rng.choice([1, 30, 500])) for _ in range(12)]
    picks = rng.choices(centres, k=1500)
    return reads_at((contig, at + rng.randrange(spread), rng.randint(1, 90)) for contig, at, spread in picks)


@pytest.mark.parametrize("seed", range(5))
def test_the_cap_follows_its_definition_at_any_batch_size_and_cut(seed):
    records = lumpy_reads(seed)
    contigs, starts, ends = records.spans()
    depth = np.zeros((2, 5000))
    for contig, start, end in zip(contigs, starts, ends, strict=True):
        depth[contig, start:end] += 1
    quarter = (ends - starts) // 4
    at_read = np.minimum(depth[contigs, starts + quarter], depth[contigs, ends - 1 - quarter])
    stays = records.name_hashes() / 2**64 <= 20 / at_read
    assert 100 < stays.sum() < 1400

    for batch in (7, 5000):
        capped = CappedReads(region(records, EVERYTHING, batch=batch), usable, 20)
        assert (
            Records.concatenate(list(capped)).data.tobytes()
            == records.take(stays.nonzero()[0]).data.tobytes()
        )
    left_out = 0
    for contig in (0, 1):
        for start in range(0, 5000, 250):
            capped = CappedReads(region(records, [Interval(contig, start, start + 250)]), usable, 20)
            list(capped)
            left_out += capped.left_out
    assert left_out == (~stays).sum()


def test_a_shallow_amplicon_beside_a_deep_one_is_spared():
    records = reads_at([("a", 100, 100)] * 5000 + [("a", 160, 100)] * 9)
    kept = Records.concatenate(list(CappedReads(region(records, EVERYTHING), usable, 200)))
    starts = [read.reference_start for read in unpack(HEADER, kept)]
    assert starts.count(160) == 9
    assert 150 < starts.count(100) < 250
    assert sum(map(len, CappedReads(region(records, EVERYTHING), usable, 0))) == 5009


@pytest.mark.parametrize("seed", range(5))
def test_windows_share_out_the_covered_columns_and_hold_their_padding(seed, monkeypatch):
    monkeypatch.setattr(windows, "MAX_BASES", 300)
    monkeypatch.setattr(windows, "MAX_READS", 40)
    records = lumpy_reads(seed)
    contigs, starts, ends = records.spans()
    owners = np.zeros((2, 6000), int)
    for (contig, start, end), reads in windows.windows(region(records, EVERYTHING, batch=33).batches(), 100):
        owners[contig, start:end] += 1
        near = (contigs == contig) & (start - 100 <= starts) & (starts < end + 100)
        assert reads.data.tobytes() == records.take(near.nonzero()[0]).data.tobytes()
    assert owners.max() == 1
    assert all(owners[c, s:e].all() for c, s, e in zip(contigs, starts, ends, strict=True))
