"""How large the header of a BAM, CRAM or VCF file may be."""

import gzip
import os
from pathlib import Path
from typing import BinaryIO

from mpiseq.errors import InputError
from mpiseq.formats import cram
from mpiseq.formats.text import READ_ERRORS

_BYTES_BESIDES_CONTIGS = 32 << 20
_BYTES_PER_CONTIG = 512
_BYTES_TO_HOLD_A_CONTIG = 64
_CONTIGS_IF_UNKNOWN = 1_000_000


def most_header_bytes(contigs: int) -> int:
    """For a reference with so many contigs, or 0 if it has not been read."""
    return _BYTES_BESIDES_CONTIGS + _BYTES_PER_CONTIG * (contigs or _CONTIGS_IF_UNKNOWN)


def header_too_large(path: Path, contigs: int) -> InputError:
    return InputError(
        f"the header of {path} is larger than {most_header_bytes(contigs) >> 20} MiB. "
        "Shorten it, and check that the file was made for this reference."
    )


def has_huge_header(file: BinaryIO, is_cram: bool, contigs: int) -> bool:
    """By the sizes that a BAM or CRAM file states. Damage is left for its reader to explain."""
    most = most_header_bytes(contigs)
    try:
        return cram.header_size(file) > most if is_cram else _bam_header_exceeds(file, most)
    except (ValueError, *READ_ERRORS):
        return False


def _bam_header_exceeds(file: BinaryIO, most: int) -> bool:
    file.seek(0)
    with gzip.GzipFile(fileobj=file) as bam:

        def number() -> int:
            return int.from_bytes(bam.read(4), "little")

        if bam.read(4) != b"BAM\1":
            return False
        if (size := number()) > most:
            return True
        bam.seek(size, os.SEEK_CUR)
        for _ in range(number()):
            name_size = number()
            size += name_size + _BYTES_TO_HOLD_A_CONTIG
            if size > most or not name_size:
                break
            bam.read(name_size + 4)
        return size > most
