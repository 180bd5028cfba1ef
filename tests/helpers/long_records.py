"""A BAM file with a few records that cover much of the reference."""

import random

import pysam
import pytest

from tests.helpers.calling import header_of, other, random_bases, write_reference

LENGTH = 60_000


@pytest.fixture(scope="module")
def spliced(tmp_path_factory):
    """Deep enough for the depth cap, whose verdict on a spliced read rests on the depth under its gap."""
    folder, rng, bases = tmp_path_factory.mktemp("spliced"), random.Random(1), random_bases(1, LENGTH)
    header = pysam.AlignmentHeader.from_text(
        f"{header_of(write_reference(folder, {'c': bases}))}@RG\tID:g\tSM:S\n"
    )
    own = "".join(other(base) if at % 50 == 25 else base for at, base in enumerate(bases))
    reads = [(at, "100M", own[at : at + 100]) for at in rng.choices(range(LENGTH - 100), k=4000)]
    for start, gap in ((5000, 8000), (12_000, 6000), (40_000, 3000)):
        end = start + 50 + gap
        reads += [(start, f"50M{gap}N50M", bases[start : start + 50] + bases[end : end + 50])] * 8
        reads += [(at, "100M", own[at : at + 100]) for at in (start + gap // 4, start + 3 * gap // 4)] * 30
    with pysam.AlignmentFile(folder / "in.bam", "wb", header=header) as bam:
        for number, (at, cigar, read) in enumerate(reads):
            line = f"r{number} {number % 2 * 16} c {at + 1} 60 {cigar} * 0 0 {read} {'I' * 100} RG:Z:g"
            bam.write(pysam.AlignedSegment.fromstring(line.replace(" ", "\t"), header))
    return folder
