"""Finding the whole records in a file's text."""

import codecs
from typing import Final, NamedTuple

import numpy as np

from mpiseq.arrays import I64
from mpiseq.errors import InputError
from mpiseq.formats.fastq import _fastq
from mpiseq.storage.urls import Location

BOM: Final = codecs.BOM_UTF8
BLOCK_BYTES = 1 << 20
"""Text is scanned in such blocks, which start after the room for a BOM. A record that a block's end cuts loses the
blank lines before it, so the checksums in checkpoints depend on this."""

NO_BGZF_END: Final = "the end-of-file block of BGZF is missing"

_LONGEST_RECORD_BYTES = 16 << 20
# A record with more bytes than 4 for each base and these would swell its chunk, and so loses its comments early.
_SPARE_BYTES = 1024
# More than any name that is allowed.
_KEPT_OF_A_TITLE = 300


class Records(NamedTuple):
    text: memoryview
    ends: I64
    lengths: I64

    def part(self, first: int, stop: int) -> memoryview:
        """The text of some of them."""
        return self.text[self.ends[first - 1] if first else 0 : self.ends[stop - 1]]

    def copied(self) -> "Records":
        """Lets go of the buffer, which may be mostly blank lines and comments."""
        return self._replace(text=memoryview(self.part(0, len(self.ends)).tobytes()))


def scan_block(text: memoryview) -> tuple[Records, bytes]:
    """Its whole records, and what the next block goes on from. Raises Malformed."""
    records, rest = _scan(text)
    rest = rest.lstrip()
    if len(rest) > _LONGEST_RECORD_BYTES:
        cause = f"it is longer than {_LONGEST_RECORD_BYTES >> 20} MiB"
        raise _fastq.Malformed(0, len(records.ends), cause)
    return records, rest


def scan_last(rest: bytes) -> Records:
    """At the file's end, where a newline may be missing. Raises Malformed."""
    records, rest = scan_block(memoryview(rest.lstrip() + b"\n"))
    if rest:
        raise _fastq.Malformed(0, len(records.ends), "the file ends in the middle of this record")
    return records


def scan_stretch(text: memoryview, offset: int) -> tuple[list[Records], bytes]:
    """Like `scan_block`, for text that starts with a record, `offset` bytes into the file's."""
    found: list[Records] = []
    start = 0
    first_end = len(BOM) + max(1, (offset - len(BOM)) // BLOCK_BYTES + 1) * BLOCK_BYTES - offset
    try:
        for end in range(first_end, len(text) + 1, BLOCK_BYTES):
            records, rest = scan_block(text[start:end])
            found.append(records)
            start = end - len(rest)
        records, rest = _scan(text[start:])
    except _fastq.Malformed as fault:
        _, record, cause = fault.args
        raise _fastq.Malformed(0, sum(len(some.ends) for some in found) + record, cause) from None
    return [some for some in (*found, records) if len(some.ends)], rest


def damaged(file: Location, records: int, cause: object) -> InputError:
    return InputError(
        f"{file} is truncated or damaged after record {records} ({cause}). Copy it again from its source."
    )


def _scan(text: memoryview) -> tuple[Records, bytes]:
    ends, lengths = _fastq.scan(text)
    return Records(*_slimmed(text, ends, lengths), lengths), text[ends[-1] if len(ends) else 0 :].tobytes()


def _slimmed(text: memoryview, ends: I64, lengths: I64) -> tuple[memoryview, I64]:
    """The same reads, and their ends, without most of the text around those that have far too much."""
    sizes = np.diff(ends, prepend=0)
    swollen = np.flatnonzero(sizes > 4 * lengths + _SPARE_BYTES)
    if not len(swollen):
        return text, ends
    slim, done = bytearray(), 0
    for record in swollen.tolist():
        start = ends[record] - sizes[record]
        title, bases, separator, qualities = text[start : ends[record]].tobytes().lstrip().split(b"\n", 3)
        kept = b"\n".join([title[:_KEPT_OF_A_TITLE], bases, separator[:_KEPT_OF_A_TITLE], qualities])
        slim += text[done:start].tobytes() + kept
        sizes[record], done = len(kept), ends[record]
    return memoryview(slim + text[done : ends[-1]]), np.cumsum(sizes)
