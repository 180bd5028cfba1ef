"""Read pairs from all over the genome, in blocks that are made and compressed apart."""

from functools import cache, partial
from pathlib import Path
from typing import Final, NamedTuple

import numpy as np
from isal import igzip
from numpy.random import Generator
from numpy.typing import NDArray

from benchmarks.human.columns import lines, matrix_column, short_numbers
from benchmarks.human.genome import Genome
from benchmarks.human.making import drafted, in_order, seeded
from benchmarks.human.person import READ_LENGTH, Person
from mpiseq.arrays import I64, U8
from mpiseq.errors import UsageError
from mpiseq.simulation.genome import substituted
from mpiseq.simulation.reads import Library, simulate_pairs

_LIBRARY: Final = Library(read_length=READ_LENGTH)
_BLOCK_PAIRS: Final = 8192
_SHORT_SHARE: Final = 0.02
_SHORTEST_INSERT: Final = 40
_CHIMERIC_SHARE: Final = 0.01
_QUALITY_ROWS: Final = 1 << 15
_CYCLES: Final = np.arange(READ_LENGTH)
# TruSeq's, after which a two-colour instrument sees no signal and calls G.
_ADAPTERS: Final = [
    np.frombuffer(adapter.ljust(READ_LENGTH, b"G"), np.uint8)
    for adapter in (
        b"AGATCGGAAGAGCACACGTCTGAACTCCAGTCACATCACGATCTCGTATGCCGTCTTCTGCTTG",
        b"AGATCGGAAGAGCGTCGTGTAGGGAAAGAGTGTAGATCTCGGTGGTCGCCGTATCATT",
    )
]

# Clusters sit on a grid, so that names are unique. A step that shares no factor with its size scatters them.
_TILES: Final = np.array(
    [b"%d%d%02d" % (side, swath, tile) for side in (1, 2) for swath in (1, 2, 3, 4) for tile in range(1, 79)]
)
_GRID: Final = len(_TILES), 1100, 1100
_GRID_CELLS: Final = int(np.prod(_GRID))
_GRID_STEP: Final = 466_640_929
_GRID_ORIGIN: Final = 10_000
_GRID_PITCH: Final = 20


class ReadSet(NamedTuple):
    genome: Genome
    depth: float
    deep_depth: float
    pairs: int | None
    """If given, every depth is scaled to make this many."""

    @property
    def folder(self) -> Path:
        count = f"-{self.pairs}-pairs" if self.pairs else ""
        return self.genome.work / f"reads-{self.depth:g}x-{self.deep_depth:g}x{count}"

    @property
    def files(self) -> tuple[Path, Path]:
        return self.folder / "reads_1.fq.gz", self.folder / "reads_2.fq.gz"

    def pairs_made(self) -> int:
        return int((self.folder / "pairs.txt").read_text())


def write_reads(reads: ReadSet, na12878: Path, workers: int) -> None:
    pairs = reads.pairs or _person(reads, na12878, workers).pairs
    if not 0 < pairs <= _GRID_CELLS:
        raise UsageError(f"cannot make {pairs:,} pairs: a flow cell holds from 1 to {_GRID_CELLS:,}")
    _person(reads, na12878, workers)
    _sequencers()
    blocks = range(-(-pairs // _BLOCK_PAIRS))
    with (
        drafted(reads.files[0]) as first_draft,
        drafted(reads.files[1]) as second_draft,
        first_draft.open("wb") as first_file,
        second_draft.open("wb") as second_file,
    ):
        for first, second in in_order(partial(_block, reads, na12878, workers, pairs), blocks, workers):
            first_file.write(first)
            second_file.write(second)
        (reads.folder / "pairs.txt").write_text(f"{pairs}\n")
    _person.cache_clear()


@cache
def _person(reads: ReadSet, na12878: Path, workers: int) -> Person:
    return Person(reads.genome, na12878, reads.depth, reads.deep_depth, workers)


class _Sequencer:
    """Draws whole rows of qualities from a stock, which is far faster than drawing each. Errors are fresh."""

    def __init__(self, fastq: bytes) -> None:
        self._rows = np.array(fastq.splitlines()[3::4])
        qualities = self._rows.view(np.uint8) - 33
        self._hazard_before = np.concatenate([[0], np.cumsum(10 ** (qualities / -10))])
        self._hazard_before_row = self._hazard_before[::READ_LENGTH].copy()

    def read(self, rng: Generator, bases: U8) -> list[NDArray[np.bytes_]]:
        """Puts errors into `bases`, and returns them with their qualities."""
        chosen = rng.integers(len(self._rows), size=len(bases))
        before, after = self._hazard_before_row[chosen], self._hazard_before_row[chosen + 1]
        reads = np.repeat(np.arange(len(bases)), rng.poisson(after - before))
        places = np.searchsorted(self._hazard_before, rng.uniform(before[reads], after[reads]), "right") - 1
        wrong = reads, places % READ_LENGTH
        bases[wrong] = substituted(rng, bases[wrong])
        return [matrix_column(bases), self._rows[chosen]]


@cache
def _sequencers() -> list[_Sequencer]:
    """One for each mate, with the qualities of the standard workload."""
    blank = b"A" * (2 * READ_LENGTH * _QUALITY_ROWS // round(_LIBRARY.depth))
    batches = simulate_pairs(seeded("qualities"), [blank, blank], _LIBRARY)
    return [_Sequencer(b"".join(mate)) for mate in zip(*batches, strict=True)]


def _originals(pairs: int, block: int) -> tuple[int, int]:
    """A block's pairs, and how many of them are no duplicates."""
    count = min(_BLOCK_PAIRS, pairs - block * _BLOCK_PAIRS)
    return count, count - round(count * _LIBRARY.duplicate_share)


def _fragments(rng: Generator, person: Person, count: int, short_share: float) -> I64:
    """Rows of start, size, and whether the first read is on the reverse strand."""
    sources = np.searchsorted(person.cumulative_shares, rng.random(count))
    sizes = np.maximum(rng.normal(_LIBRARY.insert_mean, _LIBRARY.insert_deviation, count), READ_LENGTH)
    is_short = rng.random(count) < short_share
    sizes[is_short] = rng.integers(_SHORTEST_INSERT, READ_LENGTH, is_short.sum())
    sizes = np.minimum(sizes.astype(np.int64), person.lengths[sources])
    starts = person.starts[sources] + rng.integers(person.lengths[sources] - sizes + 1)
    return np.column_stack([starts, sizes, rng.integers(2, size=count)])


def _molecules(person: Person, pairs: int, block: int) -> I64:
    """Rows of a fragment, then for a chimera its junction and a second fragment."""
    rng, (_, count) = seeded("molecules", block), _originals(pairs, block)
    molecules = np.zeros((count, 7), np.int64)
    molecules[:, :3] = _fragments(rng, person, count, _SHORT_SHARE)
    chimeras = np.flatnonzero((rng.random(count) < _CHIMERIC_SHARE) & (molecules[:, 1] >= READ_LENGTH))
    # Half the junctions lie within the first read, and half between the mates.
    molecules[chimeras, 3] = rng.integers(30, 2 * READ_LENGTH - 30, len(chimeras))
    molecules[chimeras, 4:] = _fragments(rng, person, len(chimeras), 0)
    return molecules


def _mates(person: Person, fragments: I64) -> list[U8]:
    starts, sizes, is_reversed = fragments.T
    mates = [person.forward_reads(starts), person.reverse_reads(starts + sizes)]
    swapped = np.flatnonzero(is_reversed)
    mates[0][swapped], mates[1][swapped] = mates[1][swapped], mates[0][swapped]
    short = np.flatnonzero(sizes < READ_LENGTH)
    past_insert = _CYCLES - sizes[short, None]
    for bases, adapter in zip(mates, _ADAPTERS, strict=True):
        bases[short] = np.where(past_insert >= 0, adapter[past_insert], bases[short])
    return mates


def _block(reads: ReadSet, na12878: Path, workers: int, pairs: int, block: int) -> list[bytes]:
    """A gzip member for each mate."""
    person, rng = _person(reads, na12878, workers), seeded("reads", block)
    count, originals = _originals(pairs, block)
    optical = rng.choice(originals, round((count - originals) * _LIBRARY.optical_share), replace=False)
    own = _molecules(person, pairs, block)
    # Copies made by PCR land anywhere on the flow cell, so they repeat the molecules of any whole block.
    elsewhere = _molecules(person, pairs, int(rng.integers(max(1, pairs // _BLOCK_PAIRS))))
    amplified = rng.choice(elsewhere, count - originals - len(optical))
    order = rng.permutation(count)
    molecules = np.concatenate([own, amplified, own[optical]])[order]

    numbers = block * _BLOCK_PAIRS + np.concatenate([np.arange(count - len(optical)), optical])
    tiles, *cells = np.unravel_index(numbers * _GRID_STEP % _GRID_CELLS, _GRID)
    places = _GRID_ORIGIN + _GRID_PITCH * np.array(cells)
    places[:, count - len(optical) :] += rng.integers(1, _GRID_PITCH, (2, len(optical)))
    x, y = short_numbers(places[:, order])
    name = [b"@SIM1:1:HSIMULATE:1:", _TILES[tiles[order]], b":", x, b":", y]

    first, second = _mates(person, molecules[:, :3])
    chimeras = np.flatnonzero(molecules[:, 3])
    foreign, second[chimeras] = _mates(person, molecules[chimeras, 4:])
    first[chimeras] = np.where(molecules[chimeras, 3:4] <= _CYCLES, foreign, first[chimeras])

    members = []
    for mate, (sequencer, bases) in enumerate(zip(_sequencers(), (first, second), strict=True), 1):
        called, qualities = sequencer.read(rng, bases)
        text = lines(count, [*name, b" %d:N:0:1\n" % mate, called, b"\n+\n", qualities, b"\n"])
        members.append(igzip.compress(text, 1, mtime=0))
    return members
