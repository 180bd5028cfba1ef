"""Which samples go through the stages together. It changes no result, only the time and the disk that a job takes."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mpiseq.formats.fastq.files import file_sizes
from mpiseq.formats.fastq.shared import suits_sharing
from mpiseq.formats.sheet.samples import Lane

# Cores idle at the end of every stage, so the more there are, the more input makes a window worth its while.
_BYTES_FOR_ONE_CORE = 8 << 20
_BYTES_PER_FURTHER_CORE = 32 << 20
# The model gives 250 on a human genome, and fewer on a smaller one.
_CORES_FED_BY_ONE_LANE = 180
_LANES_IN_A_SHARED_ONE = 7


class SampleSize(NamedTuple):
    input_bytes: float
    """Infinite if it is unknown."""
    lanes: int
    """One that many ranks read counts as several."""


def windows(samples: Sequence[SampleSize], cores: int) -> Iterator[slice]:
    """One large sample, or as many as have the bytes and the lanes to keep the cores busy."""
    wanted_bytes = _BYTES_FOR_ONE_CORE + (cores - 1) * _BYTES_PER_FURTHER_CORE
    start, held, lanes = 0, 0.0, 0
    for stop, sample in enumerate(samples, 1):
        held, lanes = held + sample.input_bytes, lanes + sample.lanes
        if stop == len(samples) or (held >= wanted_bytes and lanes * _CORES_FED_BY_ONE_LANE >= cores):
            yield slice(start, stop)
            start, held, lanes = stop, 0, 0


def largest_share(samples: Sequence[SampleSize], cores: int) -> float:
    """Of the input, in any one window. Intermediate files are those of one window at a time."""
    sizes = [sum(sample.input_bytes for sample in samples[window]) for window in windows(samples, cores)]
    return max(sizes) / sum(sizes) if 0 < sum(sizes) < math.inf else 1


def size_of(lanes: Sequence[Lane]) -> SampleSize:
    """Of FASTQ files."""
    sizes = [size for lane in lanes for size in file_sizes(lane)]
    readers = sum(_LANES_IN_A_SHARED_ONE if suits_sharing(lane) else 1 for lane in lanes)
    return SampleSize(sum(math.inf if size is None else size for size in sizes), readers)
