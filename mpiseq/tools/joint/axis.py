"""The contigs end to end, cut into regions of one length."""

from collections.abc import Iterator, Sequence
from typing import Final

import numpy as np

from mpiseq.formats.contigs import Contig, Interval

# A region holds every sample's slice at once, and a block for each site and sample. These keep that under 100 MB.
_MOST_BASES_OF_ALL_SAMPLES: Final = 64_000_000
_MOST_INPUT_BYTES: Final = 64 << 20
_SHORTEST, _LONGEST = 1000, 1_000_000


class Axis:
    def __init__(self, contigs: Sequence[Contig], region_length: int) -> None:
        self.contigs, self.region_length = contigs, region_length
        self.numbers = {contig.name.encode(): number for number, contig in enumerate(contigs)}
        self.origins = np.cumsum([0, *(contig.length for contig in contigs)])
        self.length = int(self.origins[-1])
        self.region_count = -(-self.length // region_length)

    def region(self, number: int) -> tuple[int, int]:
        return number * self.region_length, min((number + 1) * self.region_length, self.length)

    def intervals(self, start: int, end: int) -> Iterator[Interval]:
        first, stop = np.searchsorted(self.origins, start, "right") - 1, np.searchsorted(self.origins, end)
        for contig in range(max(0, int(first)), min(int(stop), len(self.contigs))):
            origin = int(self.origins[contig])
            yield Interval(contig, max(0, start - origin), min(end - origin, self.contigs[contig].length))


def region_length(contigs: Sequence[Contig], file_sizes: Sequence[int]) -> int:
    by_bytes = sum(contig.length for contig in contigs) * _MOST_INPUT_BYTES // max(1, sum(file_sizes))
    return max(_SHORTEST, min(_LONGEST, _MOST_BASES_OF_ALL_SAMPLES // len(file_sizes), by_bytes))
