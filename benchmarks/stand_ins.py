"""mpiseq with an aligner and a caller that sleep, and the reads for them. Start it under a launcher.

Both are named `sleep`. The one argument of each is its seconds for a base: of the reads, or of the reference.
"""

import time
from collections.abc import Iterable
from pathlib import Path
from typing import Final

import numpy as np
from isal import igzip
from numpy.lib.stride_tricks import sliding_window_view

from mpiseq import cli
from mpiseq.arrays import U32
from mpiseq.formats import vcf
from mpiseq.formats.bam.records import Records
from mpiseq.formats.bam.sam import parse_sam
from mpiseq.formats.fasta.reference import Reference
from mpiseq.formats.fastq.reads import Reads
from mpiseq.reference import Progress
from mpiseq.simulation.genome import reverse_complement
from mpiseq.tools.aligners import ALIGNERS
from mpiseq.tools.aligners.base import Aligner
from mpiseq.tools.callers import CALLERS, CallerOptions
from mpiseq.tools.callers.base import Caller, CallRegion, Calls, collect_calls, padding

READ_LENGTH: Final = 150
_FRAGMENT: Final = 400
_DUPLICATE_SHARE: Final = 0.07
_QUALITIES: Final = np.frombuffer(b"JJJJJFFA<7-", np.uint8)
_FIRST_FLAGS: Final = 99
_SECOND_FLAGS: Final = 147


def write_placed_reads(rng: np.random.Generator, genome: bytes, pairs: int, paths: Iterable[Path]) -> None:
    """A pair's name ends in the position of its first mate."""
    starts = rng.integers(len(genome) - _FRAGMENT, size=pairs)
    is_duplicate = rng.random(pairs) < _DUPLICATE_SHARE
    starts[is_duplicate] = rng.choice(starts, int(is_duplicate.sum()))
    strands = (genome, starts), (reverse_complement(genome), len(genome) - _FRAGMENT - starts)
    for path, (strand, firsts) in zip(paths, strands, strict=True):
        bases = sliding_window_view(np.frombuffer(strand, np.uint8), READ_LENGTH)[firsts]
        qualities = _QUALITIES[rng.integers(len(_QUALITIES), size=bases.shape, dtype=np.uint8)]
        text = b"".join(
            b"@SIM:1:F:1:1:%d:%d\n%b\n+\n%b\n"
            % (number, start + 1, bases[number].data, qualities[number].data)
            for number, start in enumerate(starts.tolist())
        )
        path.write_bytes(igzip.compress(text, 1, mtime=0))


class SleepingAligner(Aligner):
    name = "sleep"

    def _check_options(self) -> None:
        (self._seconds_per_base,) = map(float, self._arguments)

    @property
    def version(self) -> str:
        return "1"

    def ensure_index(self, threads: int, progress: Progress, memory: int | None = None) -> None:
        return None

    @classmethod
    def index_memory(cls, bases: int) -> int:
        return 0

    def load(self, index_prefix: Path) -> None:
        pass

    def _align(self, reads: Reads) -> tuple[Records, U32]:
        time.sleep(reads.bases * self._seconds_per_base)
        ((contig, length),) = self._contigs
        line = f"%b\t%d\t{contig}\t%d\t60\t{READ_LENGTH}M\t=\t%d\t%d\t%b\t%b\n".encode()
        sam = [f"@SQ\tSN:{contig}\tLN:{length}\n".encode()]
        lines = reads.text.tobytes().split(b"\n")
        for at in range(0, 4 * len(reads), 8):
            title, forward, _, forward_qualities, _, reverse, _, reverse_qualities = lines[at : at + 8]
            name, left = title[1:], int(title.rpartition(b":")[2])
            right = left + _FRAGMENT - READ_LENGTH
            flipped = reverse_complement(reverse), reverse_qualities[::-1]
            sam.append(line % (name, _FIRST_FLAGS, left, right, _FRAGMENT, forward, forward_qualities))
            sam.append(line % (name, _SECOND_FLAGS, right, left, -_FRAGMENT, *flipped))
        return self._match(parse_sam(b"".join(sam))[1], reads)


class SleepingCaller(Caller):
    """It asks for a caller's padding and reads all its records, but finds nothing."""

    def __init__(self, options: CallerOptions, reference: Reference, scratch: Path) -> None:
        (self._seconds_per_base,) = map(float, options.arguments)
        self._reference = reference

    @property
    def version(self) -> str:
        return "1"

    def padding(self, longest_span: int) -> int:
        return padding(longest_span)

    def header(self, sample: str, declarations: Iterable[str] = ()) -> bytes:
        return vcf.header("sleep", self._reference.contigs, [], sample, [])

    def call(self, region: CallRegion) -> Calls:
        for _ in region.batches():
            pass
        time.sleep(sum(part.end - part.start for part in region.core) * self._seconds_per_base)
        return collect_calls([], region, self._reference, 0)


if __name__ == "__main__":
    ALIGNERS["sleep"] = "__main__:SleepingAligner"
    CALLERS["sleep"] = "__main__:SleepingCaller"
    cli.main()
