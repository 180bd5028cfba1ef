"""The records that realignment holds at one time, and the edits to them."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mpiseq.arrays import I64
from mpiseq.formats.bam.records import PAIRED, READ1, READ2, SECONDARY, SUPPLEMENTARY, Records
from mpiseq.tools.realignment import _survey
from mpiseq.tools.realignment.alignment import Alignment
from mpiseq.tools.realignment.limits import MAX_INSERT, MAX_SPAN


class Surveyed(NamedTuple):
    records: Records
    rows: I64
    """As `_survey.survey` gives them."""

    @classmethod
    def of(cls, records: Records) -> Surveyed:
        return cls(records, _survey.survey(records.data, records.offsets, MAX_SPAN, MAX_INSERT))

    def slice(self, start: int, stop: int) -> Surveyed:
        return Surveyed(self.records.slice(start, stop), self.rows[:, start:stop])


class _Edit(NamedTuple):
    locus: int
    sort_key: int
    realigned: bool
    record: bytes


class Window:
    """Sorted records, addressed by their index among those held. Edits are kept beside the originals."""

    def __init__(self) -> None:
        self.starts, self.ends, self._hashes = np.empty((3, 0), np.int64)
        self.indel_loci = np.empty((0, 2), np.int64)
        self._batches: list[Records] = []
        self._released = 0
        # An edit leaves by its new position, which may be before or after its original does.
        self._edits: dict[int, _Edit] = {}
        self._replaced = np.empty(0, np.bool_)

    def extend(self, pieces: list[Surveyed]) -> None:
        self._batches += [piece.records for piece in pieces]
        held = np.stack([self.starts, self.ends, self._hashes])
        self.starts, self.ends, self._hashes = np.hstack([held, *(piece.rows for piece in pieces)])
        self._replaced = np.append(self._replaced, np.zeros(len(self.starts) - held.shape[1], np.bool_))
        found = (_survey.indel_loci(records.data, records.offsets, rows[1]) for records, rows in pieces)
        self.indel_loci = np.concatenate([self.indel_loci, *found])

    def take(self, indices: I64) -> Records:
        """A copy of the records with these ascending indices."""
        first = int(indices[0])
        pieces = list(self._slices(first, int(indices[-1]) + 1))
        return (pieces[0] if len(pieces) == 1 else Records.concatenate(pieces)).take(indices - first)

    def original(self, index: int) -> Alignment:
        return Alignment(next(self._slices(index, index + 1)).data)

    def latest(self, index: int, original: Alignment) -> Alignment:
        """The record with the edits made so far."""
        edit = self._edits.get(self._released + index)
        return Alignment(np.frombuffer(edit.record, np.uint8), edit.realigned) if edit else original

    def replace(self, index: int, read: Alignment) -> None:
        self._replaced[index] = True
        self._edits[self._released + index] = _Edit(read.locus, read.sort_key, read.realigned, bytes(read))

    def find_mate(self, index: int, read: Alignment) -> tuple[int, Alignment] | None:
        """The primary record of the read's other end, if it starts within MAX_INSERT."""
        low, high = self.starts.searchsorted([read.locus - MAX_INSERT, read.locus + MAX_INSERT + 1])
        namesakes = (low + np.flatnonzero(self._hashes[low:high] == self._hashes[index])).tolist()
        wanted = PAIRED | (READ2 if read.flag & READ1 else READ1)
        mates = [
            (other, mate)
            for other, mate in ((other, self.original(other)) for other in namesakes if other != index)
            if mate.flag & (PAIRED | READ1 | READ2 | SECONDARY | SUPPLEMENTARY) == wanted
            and (mate.name, mate.tags.get(b"RG")) == (read.name, read.tags.get(b"RG"))
        ]
        return min(mates, key=lambda found: found[1].position != read.mate_position, default=None)

    def release(self, locus: int) -> tuple[list[Records], list[int]]:
        """Give up, in order, the records that now start before a locus, and the sort keys of the realigned."""
        count = int(self.starts.searchsorted(locus))
        leaving = {serial: edit for serial, edit in self._edits.items() if edit.locus < locus}
        batches = list(self._merged(count, leaving))
        for serial in leaving:
            del self._edits[serial]
        self._batches = list(self._slices(count, len(self.starts)))
        self.starts, self.ends, self._hashes = self.starts[count:], self.ends[count:], self._hashes[count:]
        self._replaced = self._replaced[count:]
        self.indel_loci = self.indel_loci[self.indel_loci[:, 0] >= locus]
        self._released += count
        return list(filter(len, batches)), sorted(
            edit.sort_key for edit in leaving.values() if edit.realigned
        )

    def _merged(self, count: int, edits: dict[int, _Edit]) -> Iterator[Records]:
        """The first records, batch by batch, less those replaced and with the edits where they belong."""
        order = sorted((edit.sort_key, serial) for serial, edit in edits.items())
        serials = np.array([serial for _, serial in order], np.int64)
        edited = Records.parse(b"".join(edits[serial].record for _, serial in order))
        first = placed = 0
        for batch in self._slices(0, count):
            indices = np.arange(first, first + len(batch))
            first += len(batch)
            last_key = int(batch.slice(len(batch) - 1, len(batch)).sort_keys()[0])
            due = bisect_left(order, (last_key, self._released + first))
            if due > placed or self._replaced[indices].any():
                batch = Records.concatenate([batch, edited.slice(placed, due)])
                rank = np.lexsort(
                    (np.append(self._released + indices, serials[placed:due]), batch.sort_keys())
                )
                kept = np.append(~self._replaced[indices], np.ones(due - placed, np.bool_))
                batch, placed = batch.take(rank[kept[rank]]), due
            yield batch
        yield edited.slice(placed, len(edited))

    def _slices(self, start: int, stop: int) -> Iterator[Records]:
        for batch in self._batches:
            size = len(batch)
            if max(start, 0) < min(stop, size):
                yield batch.slice(max(start, 0), min(stop, size))
            start, stop = start - size, stop - size
