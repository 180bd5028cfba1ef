"""Helpers for tests: outside programs, and records written as SAM text."""

import gzip
import random
import shutil
import struct
import tempfile
from pathlib import Path

import pysam
import pytest

from mpiseq.formats.bam.records import Records


def require(program):
    """The path of an outside program. Skips the test where it is absent."""
    return shutil.which(program) or pytest.skip(f"{program} is not installed")


def pack(header, segments):
    """pysam records as a writable Records batch."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "records.bam")
        with pysam.AlignmentFile(path, "wb0", header=header) as bam:
            for segment in segments:
                bam.write(segment)
        with gzip.open(path) as bam:
            content = bam.read()
    at = 12 + struct.unpack_from("<i", content, 4)[0]
    for _ in range(header.nreferences):
        at += 8 + struct.unpack_from("<i", content, at)[0]
    return Records.parse(bytearray(content[at:]))


def unpack(header, records):
    """A Records batch as a list of pysam records."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "records.bam")
        pysam.AlignmentFile(path, "wb0", header=header).close()
        path.write_bytes(gzip.decompress(path.read_bytes()) + records.data.tobytes())
        with pysam.AlignmentFile(path, check_sq=False) as bam:
            return list(bam)


def sam(header, *lines):
    """Records from SAM lines whose fields are separated by spaces."""
    return pack(header, [pysam.AlignedSegment.fromstring("\t".join(line.split()), header) for line in lines])


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def fastq(seed, count, name="r{}", qualities="5?FI"):
    rng = random.Random(seed)
    lengths = [rng.randrange(150) for _ in range(count)]
    return "".join(
        f"@{name.format(number)} note\n{''.join(rng.choices('ACGTn', k=length))}\n+\n"
        f"{''.join(rng.choices(qualities, k=length))}\n"
        for number, length in enumerate(lengths)
    ).encode()
