"""A record opened for editing. Only reads across an indel and their mates take this form."""

from __future__ import annotations

import struct

import numpy as np

from mpiseq.arrays import U8
from mpiseq.formats.bam.records import READ1, REVERSE, UNMAPPED, position_key
from mpiseq.tools.realignment import _survey
from mpiseq.tools.realignment.consensus import Placement

_FIXED = struct.Struct("<iiiBBHHHiiii")
_OPERATIONS = "MIDNSHP=X"
_MAPQ_BONUS = 10
_UNKNOWN_MAPQ = 255

Cigar = list[tuple[int, str]]


class Alignment:
    def __init__(self, record: U8, realigned: bool = False) -> None:
        fields: tuple[int, ...] = _FIXED.unpack_from(record.data)
        _, self.contig, self.position, name_size, self.mapq, _, operations, self.flag = fields[:8]
        self._length, self.mate_contig, self.mate_position, self.template_length = fields[8:]
        cigar_at = _FIXED.size + name_size
        bases_at = cigar_at + 4 * operations
        self.name = record[_FIXED.size : cigar_at].tobytes()
        elements = struct.unpack_from(f"<{operations}I", record.data, cigar_at)
        self.cigar: Cigar = [(element >> 4, _OPERATIONS[element & 0xF]) for element in elements]
        self._bases_and_qualities = record[bases_at:][: (self._length + 1) // 2 + self._length].tobytes()
        self.tags = _survey.split_tags(record)
        self.realigned = realigned

    def __bytes__(self) -> bytes:
        cigar = [size << 4 | _OPERATIONS.index(operation) for size, operation in self.cigar]
        tags = (name + value for name, value in self.tags.items())
        rest = b"".join([self.name, struct.pack(f"<{len(cigar)}I", *cigar), self._bases_and_qualities, *tags])
        fixed = _FIXED.pack(
            *(_FIXED.size - 4 + len(rest), self.contig, self.position, len(self.name), self.mapq),
            *(_survey.bin_of(self.position, self.end), len(cigar), self.flag, self._length),
            *(self.mate_contig, self.mate_position, self.template_length),
        )
        return fixed + rest

    @property
    def end(self) -> int:
        return self.position + (1 if self.flag & UNMAPPED else max(span(self.cigar), 1))

    @property
    def locus(self) -> int:
        return self.contig << 32 | self.position

    @property
    def sort_key(self) -> int:
        return position_key(self.contig, self.position) | bool(self.flag & REVERSE)

    def cigar_for(self, placement: Placement, length: int) -> Cigar:
        """The CIGAR of `length` unclipped bases in their new place. Clips stay as they are."""
        _, before, inserted, deleted = placement
        middle = [(before, "M"), (inserted, "I"), (deleted, "D"), (length - before - inserted, "M")]
        aligned = [index for index, (_, operation) in enumerate(self.cigar) if operation not in "SH"]
        return [
            *self.cigar[: aligned[0]],
            *(part for part in middle if part[0]),
            *self.cigar[aligned[-1] + 1 :],
        ]

    def move(self, position: int, cigar: Cigar, bases: bytes, qualities: bytes, reference: bytes) -> None:
        """Take a new alignment. The bases are the unclipped ones, and `reference` begins at `position`."""
        self.tags[b"OC"] = _text(_cigar_text(self.cigar))
        if position != self.position:
            self.tags[b"OP"] = _integer(self.position + 1)
        if self.mapq != _UNKNOWN_MAPQ:
            self.mapq = min(self.mapq + _MAPQ_BONUS, _UNKNOWN_MAPQ - 1)
        self.position, self.cigar, self.realigned = position, cigar, True
        distance, description, mismatch_quality = _differences(cigar, bases, qualities, reference)
        self._update(b"NM", _integer(distance))
        self._update(b"MD", _text(description))
        self._update(b"UQ", _integer(mismatch_quality))

    def inform(self, mate: Alignment) -> None:
        """Bring the pair's fields in line with this read's new alignment."""
        mate.mate_position = self.position
        mate._update(b"MC", _text(_cigar_text(self.cigar)))
        mate._update(b"MQ", _integer(self.mapq))
        if mate.flag & UNMAPPED:
            mate.position = self.position
        else:
            # As htsjdk has it: from one 5' end to the other, both included.
            first, second = (self, mate) if self.flag & READ1 else (mate, self)
            distance = second._five_prime_end() - first._five_prime_end()
            first.template_length = distance + (1 if distance >= 0 else -1)
            second.template_length = -first.template_length
        self.mate_position = mate.position

    def _five_prime_end(self) -> int:
        return self.end - 1 if self.flag & REVERSE else self.position

    def _update(self, name: bytes, value: bytes) -> None:
        if name in self.tags:
            self.tags[name] = value


def span(cigar: Cigar) -> int:
    return sum(size for size, operation in cigar if operation in "MDN=X")


def _differences(cigar: Cigar, bases: bytes, qualities: bytes, reference: bytes) -> tuple[int, str, int]:
    """The values of NM, MD and UQ."""
    read, expected = np.frombuffer(bases, np.uint8), np.frombuffer(reference, np.uint8)
    distance = mismatch_quality = at = column = described = 0
    description = ""
    for size, operation in cigar:
        if operation == "M":
            for offset in np.flatnonzero(read[at : at + size] != expected[column : column + size]).tolist():
                description += f"{column + offset - described}{reference[column + offset]:c}"
                described = column + offset + 1
                distance += 1
                mismatch_quality += qualities[at + offset]
        elif operation == "D":
            description += f"{column - described}^{reference[column : column + size].decode()}"
            described = column + size
        distance += size * (operation in "ID")
        at += size * (operation in "MI")
        column += size * (operation in "MD")
    return distance, f"{description}{column - described}", mismatch_quality


def _cigar_text(cigar: Cigar) -> str:
    return "".join(f"{size}{operation}" for size, operation in cigar)


def _text(value: str) -> bytes:
    return b"Z" + value.encode() + b"\0"


def _integer(value: int) -> bytes:
    return b"i" + struct.pack("<i", value)
