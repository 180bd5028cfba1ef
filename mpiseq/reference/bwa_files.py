"""Stock bwa's `.bwt` and `.sa`."""

from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from mpiseq.arrays import I64, U8
from mpiseq.errors import InputError
from mpiseq.reference import _kernels, layout
from mpiseq.reference.layout import BWA_BLOCK_BASES, BWA_SAMPLE_ROWS
from mpiseq.reference.rows import Rows
from mpiseq.reference.store import Progress
from mpiseq.reference.workers import workers


def read(prefix: Path, threads: int, progress: Progress) -> Rows:
    """Load the whole index, and derive the suffix-array samples that it lacks."""
    sentinel, *totals = np.fromfile(layout.part(prefix, ".bwt"), np.int64, 5).tolist()
    bases_below = np.array([0, *totals], np.int64)
    index = Rows.blank(totals[-1] + 1, sentinel)
    damaged = InputError(f"the bwa index {prefix} is damaged. Delete its files, and it will be built anew.")

    def load(start: int, stop: int) -> None:
        piece = index.part(start, stop)
        piece.set_symbols(symbols(prefix, sentinel, start, stop))
        piece.set_positions(BWA_SAMPLE_ROWS, positions(prefix, start, stop))

    def walk(start: int, stop: int) -> None:
        if not _kernels.fill_samples(index.blocks, bases_below, sentinel, index.high, index.low, start, stop):
            raise damaged

    def in_pieces(step: str, work: Callable[[int, int], None]) -> None:
        starts, stops = zip(*index.spans(), strict=True)
        with workers(threads) as pool:
            for stop, _ in zip(stops, pool.map(work, starts, stops), strict=True):
                progress(step, stop, index.count)

    in_pieces("reading the bwa index", load)
    counts = np.zeros(4, np.uint64)
    _kernels.set_counts(index.blocks, counts)
    if counts.tolist() != np.diff(bases_below).tolist():
        raise damaged
    in_pieces("converting the index", walk)
    return index


def symbols(prefix: Path, sentinel: int, start: int, stop: int) -> U8:
    """Rows [start, stop) of the transform. A `.bwt` leaves out the sentinel's row."""
    first, last = start - (start > sentinel), stop - (stop > sentinel)
    skipped = first - first % BWA_BLOCK_BASES
    found = np.empty(0, np.uint8)
    if first < last:
        offset = layout.BWT_HEADER_BYTES + 4 * layout.bwt_words(skipped)
        count = layout.bwt_words(last - skipped)
        words = np.fromfile(layout.part(prefix, ".bwt"), np.uint32, count, offset=offset)
        found = _kernels.decode_bwt(words, last - skipped)[first - skipped :]
    return np.insert(found, sentinel - start, _kernels.NO_BASE) if start <= sentinel < stop else found


def positions(prefix: Path, start: int, stop: int) -> I64:
    """The suffix array at every 32nd row of [start, stop)."""
    # The header ends with the text's length, which is also the value of row 0.
    offset = layout.SA_HEADER_BYTES + 8 * (start // BWA_SAMPLE_ROWS - 1)
    count = len(range(start, stop, BWA_SAMPLE_ROWS))
    return np.fromfile(layout.part(prefix, ".sa"), np.int64, count, offset=offset)


def write(prefix: Path, bases_below: list[int], runs: Iterable[Rows]) -> None:
    header = np.array([0, *bases_below[1:]], np.int64)
    counts = np.zeros(4, np.uint64)
    waiting = np.empty(0, np.uint8)  # Until they fill a block.
    row = 0
    with layout.part(prefix, ".bwt").open("wb") as bwt, layout.part(prefix, ".sa").open("wb") as sa:
        bwt.write(header.data)
        sa.write(header.tobytes() + BWA_SAMPLE_ROWS.to_bytes(8, "little"))
        for piece in (rows.part(*span) for rows in runs for span in rows.spans()):
            sa.write(piece.positions(BWA_SAMPLE_ROWS).data)
            arrived = piece.symbols()
            if piece.sentinel is not None:
                header[0] = row + piece.sentinel
                arrived = np.delete(arrived, piece.sentinel)
            row += piece.count
            waiting = np.concatenate([waiting, arrived])
            ready = len(waiting) - (len(waiting) % BWA_BLOCK_BASES if row <= bases_below[-1] else 0)
            if ready:
                bwt.write(_kernels.encode_bwt(waiting[:ready], counts).data)
                waiting = waiting[ready:]
        bwt.write(counts.data)
        for file in (bwt, sa):
            file.seek(0)
            file.write(header.data)
