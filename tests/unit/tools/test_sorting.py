import random

import numpy as np
import pysam
import pytest

from mpiseq.formats.bam.blocks import Labelled
from mpiseq.formats.bam.records import Records, position_key
from mpiseq.formats.contigs import Contig
from mpiseq.tools import sorting
from mpiseq.tools.regions import GenomeBins, Padding, plan_regions
from mpiseq.tools.sorting import Sorter
from tests.helpers.support import sam

HEADER = pysam.AlignmentHeader.from_references(["a", "b"], [1000, 1000])


@pytest.mark.parametrize("memory", [10**9, 20_000, 500])
@pytest.mark.parametrize(("positions", "labels"), [(1, 1500), (900, 1500), (2, 2)])
def test_sorting_is_by_key_label_and_arrival_in_any_memory(memory, positions, labels, tmp_path, monkeypatch):
    monkeypatch.setattr(sorting, "_SPILL_BLOCK_BYTES", 2000)
    rng = random.Random(memory + positions)
    lines = [
        f"r{i} {rng.choice([0, 16])} {rng.choice('ab')} {rng.randint(1, positions)} 60 2M * 0 0 AC II"
        for i in range(1500)
    ]
    everything = Labelled(
        sam(HEADER, *lines), np.random.default_rng(1).permutation(1500).astype(np.uint64) % labels
    )
    sorter = Sorter(memory, tmp_path)
    for start in range(0, 1500, 10):
        sorter.add(everything.slice(start, start + 10))
    sorter.finish()
    keys = everything.records.sort_keys().tolist()
    for low, high in [(0, 2**63), (position_key(0, 300), position_key(1, 20))]:
        wanted = sorted(
            (key, label, i)
            for i, (key, label) in enumerate(zip(keys, everything.labels, strict=True))
            if low <= key < high
        )
        found = Labelled.concatenate(list(sorter.between(low, high)))
        assert found.records.data.tobytes() == everything.records.take([i for *_, i in wanted]).data.tobytes()


def test_malformed_records_are_refused():
    packed = sam(HEADER, "r 0 a 5 60 1S3M * 0 0 ACGT IIII NM:i:0 RG:Z:x ZB:B:s,1,2").data.tobytes()
    assert len(Records.parse(packed * 2)) == 2
    for size in range(1, len(packed)):
        with pytest.raises(ValueError, match="record 2"):
            Records.parse(packed + packed[:size])
    for length_field in (0, 12, 16, 20, len(packed) - 8):
        spoiled = bytearray(packed)
        spoiled[length_field] += 9
        with pytest.raises(ValueError, match="record 1"):
            Records.parse(spoiled)


@pytest.mark.parametrize("seed", range(20))
def test_regions_cover_the_genome_once(seed):
    rng = np.random.default_rng(seed)
    contigs = [Contig(f"c{i}", int(length)) for i, length in enumerate(rng.choice([1, 512, 700, 30_000], 12))]
    bins = GenomeBins(contigs)
    sizes = rng.choice([0, 0, 0, 10**5, 10**7], bins.count)
    regions = plan_regions(bins, sizes, Padding(900), [None, 300, 2000, 10**9][seed % 4])
    covered = [(c, p) for region in regions for c, start, end in region.core for p in range(start, end)]
    assert covered == [(c, p) for c, contig in enumerate(contigs) for p in range(contig.length)]
    edges = [key for region in regions for key in region.owned_keys]
    assert edges[0] == 0 and edges[1:-1:2] == edges[2::2] and edges[-1] == position_key(len(contigs), -1)
    for region in regions:
        first, last = region.core[0], region.core[-1]
        assert region.padded_keys[0] <= position_key(first.contig, max(0, first.start - 900))
        assert region.padded_keys[1] >= position_key(
            last.contig, min(contigs[last.contig].length, last.end + 900)
        )


def test_regions_are_balanced_by_reads_not_bases():
    bins = GenomeBins([Contig("c", 10_000_000)])
    sizes = np.where(np.arange(bins.count) < bins.count // 2, 10_000, 100_000)
    regions = plan_regions(bins, sizes, Padding(1000), None)
    assert len(regions) > 100
    assert max(region.size for region in regions) < 1.2 * min(region.size for region in regions[:-1])


def test_positions_beyond_32_bits():
    bins = GenomeBins([Contig(f"c{i}", 2_000_000_000) for i in range(3)])
    header = pysam.AlignmentHeader.from_references(["a", "b", "c"], [2_000_000_000] * 3)
    records = sam(header, "r 16 c 1999999990 60 2M * 0 0 AC II")
    sizes = np.zeros(bins.count, np.int64)
    np.put(sizes, *bins.measure(records))
    (region,) = [region for region in plan_regions(bins, sizes, Padding(1000), None) if region.size]
    assert region.owned_keys[0] <= int(records.sort_keys()[0]) < region.owned_keys[1]
