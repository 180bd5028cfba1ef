import numpy as np
import pysam
import pytest

from mpiseq.formats.bam.blocks import Labelled, key_range, unpack
from mpiseq.formats.bam.records import position_key
from mpiseq.formats.contigs import Contig
from mpiseq.system.shelf import Shelf
from mpiseq.tools import holdings
from mpiseq.tools.holdings import Holdings
from mpiseq.tools.regions import GenomeBins
from mpiseq.tools.stripes import Stripes
from tests.helpers.support import sam

GENOME = GenomeBins([Contig("c", 100_000_000)])
RANKS = 16


def starts_of(library, rng):
    if library == "genome":
        return rng.integers(100_000_000, size=13_000)
    if library == "sorted reads":
        return rng.integers(99_000_000) + rng.integers(30_000, size=13_000)
    count = {"exome": 6000, "amplicons": 40, "one gene": 20, "one position": 1}[library]
    reach = 50_000 if library == "one gene" else 100_000_000
    return rng.choice(np.random.default_rng(0).integers(reach, size=count), 13_000)


@pytest.mark.parametrize(
    "library", ["genome", "exome", "amplicons", "one gene", "one position", "sorted reads"]
)
def test_all_ranks_hold_about_as_much_of_any_library(library):
    rng, stripes, held = np.random.default_rng(1), Stripes(GENOME, 8 * RANKS, RANKS), np.zeros(RANKS)
    for chunk in range(400):
        keys = np.sort(starts_of(library, rng) + 1).astype(np.uint64) << np.uint64(1)
        owners = stripes.owners(keys, chunk)
        held += np.bincount(owners, minlength=RANKS)
        assert (owners[1:] == owners[:-1])[keys[1:] == keys[:-1]].all()
        assert library != "genome" or (owners == stripes.of(keys) % RANKS).all()
    assert held.max() < 1.5 * held.mean()


@pytest.mark.parametrize("seed", range(12))
def test_holdings_give_every_range_in_order_until_it_is_freed(seed, tmp_path, monkeypatch):
    monkeypatch.setattr(holdings, "BLOCK_BYTES", 400)
    rng, lengths = np.random.default_rng(seed), [5000, 1, 3000]
    header = pysam.AlignmentHeader.from_references(["a", "b", "c"], lengths)
    bins = GenomeBins([Contig(name, length) for name, length in zip("abc", lengths, strict=True)])
    contigs = rng.integers(3, size=900)
    lines = [
        f"r{n} 0 {'abc'[c]} {1 + rng.integers(lengths[c]) // 50 * 50} 60 1M * 0 0 A I"
        for n, c in enumerate(contigs)
    ]
    everything = Labelled(sam(header, *lines), rng.integers(3, size=900).astype(np.uint64))
    held = Holdings(Stripes(bins, 1 + seed, 2), Shelf([0, 5000, 10**9][seed % 3], None, tmp_path))
    for start in range(0, 900, 100):
        held.add_run(map(held.keep, held.cut_into_blocks(everything.slice(start, start + 100))))
    held.close()
    if seed % 2:
        held.merge_runs(3000, tmp_path, map)

    def ordered(batch):
        return batch.take(np.lexsort((batch.labels, batch.records.sort_keys())))

    whole = ordered(everything)
    for low, high in [
        (0, position_key(0, 700)),
        (position_key(0, 600), position_key(2, 10)),
        (2 << 32, 3 << 32),
    ]:
        held.free_below(low)
        frames, has_more = [], True
        while has_more:
            some, has_more = held.frames(low, high, len(frames), 500)
            frames += some
        assert held.bytes_between(*np.array([[low], [high]], np.uint64)) == [sum(map(len, frames))]
        blocks = [
            block.slice(*key_range(block.records.sort_keys(), low, high)) for block in map(unpack, frames)
        ]
        wanted = whole.slice(*key_range(whole.records.sort_keys(), low, high))
        assert ordered(Labelled.concatenate(blocks)).records.data.tobytes() == wanted.records.data.tobytes()
    with pytest.raises(ValueError, match="freed"):
        held.frames(0, 1 << 32, 0, 500)
