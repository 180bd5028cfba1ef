"""A region's padding follows from the records near its edges, and its sampled places from the whole genome's."""

import numpy as np
import pytest

from mpiseq.formats.bam.records import Spans, position_key
from mpiseq.formats.contigs import Contig
from mpiseq.formats.intervals import Intervals
from mpiseq.tools.regions import GenomeBins, Padding, plan_regions

LENGTH, LINKS, ORDINARY = 3_000_000, 4, 150
BINS = GenomeBins([Contig("c", LENGTH)])
EVEN = np.full(BINS.count, 40_000)


def padding_with(starts, ends):
    long_ends = np.zeros(BINS.count, np.int64)
    np.put(long_ends, *BINS.long_reads(Spans(np.zeros_like(starts), starts, ends)))
    return Padding.of(lambda span: LINKS * span + 500, ORDINARY, long_ends)


@pytest.mark.parametrize("seed", range(20))
def test_every_chain_of_overlapping_records_lies_within_the_padding(seed):
    rng = np.random.default_rng(seed)
    starts = np.sort(rng.integers(LENGTH - 2000, size=30))
    ends = np.minimum(starts + rng.choice([1200, 20_000, 150_000], 30), LENGTH)
    for region in plan_regions(BINS, EVEN, padding_with(starts, ends), [None, 70_000][seed % 2]):
        ((_, low, high),) = region.core
        low, high = low - 500, high + 500
        for _ in range(LINKS):
            over = (ends > low) & (starts < high)
            low, high = starts[over].min(initial=low - ORDINARY), ends[over].max(initial=high + ORDINARY)
        assert region.padded_keys[0] <= position_key(0, max(0, low))
        assert region.padded_keys[1] >= position_key(0, min(LENGTH, high))


def test_one_long_record_changes_only_the_regions_under_it():
    plain = plan_regions(BINS, EVEN, Padding(LINKS * ORDINARY + 500), None)
    regions = plan_regions(BINS, EVEN, padding_with(np.array([1_000_000]), np.array([1_500_000])), None)
    afar = [region for region in plain if not 750_000 < region.core[0].start < 1_650_000]
    assert len(afar) > 15 and set(afar) <= set(regions)
    assert sum(region.size for region in regions) < 1.4 * sum(region.size for region in plain)


def test_the_sampled_places_are_deep_ones_and_the_same_at_any_region_size():
    targeted = np.where(np.arange(BINS.count) // 64 % 3 == 1, EVEN, 100)
    padding = Padding.of(lambda span: 1000, ORDINARY, None)
    first, *others = (
        Intervals(place for region in plan_regions(BINS, sizes, padding, size) for place in region.sampled)
        for sizes, size in [(targeted, None), (targeted, 7000), (targeted * 11 // 10, None)]
    )
    assert others == [first, first]
    assert len(first) == 16
    assert {targeted[start // BINS.width] for _, start, _ in first} == {40_000}
