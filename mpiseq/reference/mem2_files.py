"""bwa-mem2's `.bwt.2bit.64`: a header, the blocks, the samples' high bytes, their low words, and the sentinel."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from mpiseq.reference import _kernels, layout
from mpiseq.reference.rows import Rows, array_lengths

_SUFFIX = ".bwt.2bit.64"


def read(prefix: Path) -> Rows:
    """Map the whole index."""
    content = np.memmap(layout.part(prefix, _SUFFIX), np.uint8, "r")
    count = int.from_bytes(content[:8].tobytes(), "little")
    _, blocks, high, low, sentinel = np.split(content, _offsets(count))
    return Rows(
        count,
        int.from_bytes(sentinel.tobytes(), "little"),
        blocks.view(np.uint64).reshape(-1, 8),
        high,
        low.view(np.uint32),
    )


def write(prefix: Path, bases_below: list[int], runs: Iterable[Rows]) -> None:
    """Fills in the counts of the rows' blocks."""
    count = bases_below[-1] + 1
    *offsets, sentinel_offset = _offsets(count)
    counts = np.zeros(4, np.uint64)
    row = 0
    with layout.part(prefix, _SUFFIX).open("wb") as file:
        file.write(np.array([count, *bases_below], np.int64).data)
        for rows in runs:
            _kernels.set_counts(rows.blocks, counts)
            for section, content in enumerate((rows.blocks.data, rows.high.data, rows.low.data)):
                file.seek(offsets[section])
                offsets[section] += file.write(content)
            if rows.sentinel is not None:
                file.seek(sentinel_offset)
                file.write((row + rows.sentinel).to_bytes(8, "little"))
            row += rows.count


def _offsets(rows: int) -> list[int]:
    """Where each section after the header starts."""
    blocks, samples = array_lengths(rows)
    offsets: list[int] = np.cumsum([layout.MEM2_HEADER_BYTES, 64 * blocks, samples, 4 * samples]).tolist()
    return offsets
