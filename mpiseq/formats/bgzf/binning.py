"""The binning index behind BAI, TBI and CSI files, as tables that can be joined end to end.

The layouts are those of the SAM, tabix and CSI specifications at samtools.github.io/hts-specs.
An offset is virtual: the place of a BGZF block, shifted left by 16 bits, plus a place inside the block.
"""

from __future__ import annotations

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Final, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mpiseq.arrays import I64, Bool
from mpiseq.formats import bgzf
from mpiseq.formats.bam.records import Spans
from mpiseq.formats.contigs import Contig

_WINDOW_BITS: Final = 14
_BAI_DEPTH: Final = 5
_LOW_HALF: Final = 0xFFFFFFFF


@dataclass(frozen=True)
class Scheme:
    """A tree of bins. Each has eight children, down to windows of 16 kb at level `depth`."""

    depth: int = _BAI_DEPTH

    @classmethod
    def for_contigs(cls, contigs: Sequence[Contig]) -> Scheme:
        """The scheme of BAI and TBI if every contig fits it, or else one deep enough, for CSI."""
        longest = max((contig.length for contig in contigs), default=0)
        scheme = cls()
        while scheme.limit < longest:
            scheme = cls(scheme.depth + 1)
        return scheme

    @property
    def limit(self) -> int:
        """The length of the longest contig that fits."""
        return 1 << _WINDOW_BITS + 3 * self.depth

    @property
    def is_csi(self) -> bool:
        return self.depth != _BAI_DEPTH

    @property
    def bam_suffix(self) -> str:
        return ".csi" if self.is_csi else ".bai"

    @property
    def vcf_suffix(self) -> str:
        return ".csi" if self.is_csi else ".tbi"

    @property
    def pseudo_bin(self) -> int:
        """The number under which a contig's extent in the file and its counts are stored."""
        return _first_bin(self.depth + 1) + 1

    def bins(self, first_windows: I64, last_windows: I64) -> I64:
        """The smallest bin that holds each range of windows."""
        differing_bits = np.frexp(first_windows ^ last_windows)[1].astype(np.int64)
        heights = (differing_bits + 2) // 3
        bins: I64 = self._first_bins()[self.depth - heights] + (first_windows >> 3 * heights)
        return bins

    def first_windows(self, bins: I64) -> I64:
        first_bins = self._first_bins()
        levels = np.searchsorted(first_bins, bins, side="right") - 1
        windows: I64 = bins - first_bins[levels] << 3 * (self.depth - levels)
        return windows

    def _first_bins(self) -> I64:
        return np.array([_first_bin(level) for level in range(self.depth + 1)], np.int64)


def _first_bin(level: int) -> int:
    return ((1 << 3 * level) - 1) // 7


CHUNK: Final = np.dtype([("key", "<i8"), ("start", "<i8"), ("end", "<i8")])
REACH: Final = np.dtype([("key", "<i8"), ("start", "<i8")])
TOTAL: Final = np.dtype([(name, "<i8") for name in ("contig", "start", "end", "mapped", "unmapped")])


class Tables(NamedTuple):
    """What an index says of a stretch of a file. Every `start` and `end` is a virtual offset."""

    chunks: NDArray[np.void]
    """Stretches that hold a bin's items, in order of the key `contig << 32 | bin`."""
    reaches: NDArray[np.void]
    """The items that end in a later window than any before them, by `contig << 32 | window`."""
    totals: NDArray[np.void]
    """A row for each contig that has items."""

    @classmethod
    def of_items(cls, scheme: Scheme, spans: Spans, offsets: I64, mapped: Bool) -> Tables:
        """The tables of sorted, placed items. Item `i` lies from `offsets[i]` to `offsets[i + 1]`."""
        if (spans.starts >= scheme.limit).any():
            raise ValueError(f"an item starts beyond the {scheme.limit} bases that the index covers")
        # As in htslib, an item with no length, or before the first base, counts as covering one base.
        first_bases = np.maximum(spans.starts, 0)
        last_windows = np.clip(spans.ends - 1, first_bases, scheme.limit - 1) >> _WINDOW_BITS
        bins = scheme.bins(first_bases >> _WINDOW_BITS, last_windows)
        starts, ends = offsets[:-1], offsets[1:]
        return cls(
            _table(CHUNK, spans.contigs << 32 | bins, starts, ends),
            _table(REACH, spans.contigs << 32 | last_windows, starts),
            _table(TOTAL, spans.contigs, starts, ends, mapped, ~mapped),
        ).condensed()

    @classmethod
    def concatenate(cls, parts: Sequence[Tables]) -> Tables:
        """The rows of all parts, which are in file order, as a writable copy that is yet to be condensed."""
        return cls(
            *(
                np.frombuffer(bytearray().join(part[number].data for part in parts), row_type)
                for number, row_type in enumerate(ROW_TYPES)
            )
        )

    def offset_columns(self) -> list[tuple[int, I64]]:
        """A writable view of each column of offsets, with the number of its table."""
        return [
            (number, table[name])
            for number, table in enumerate(self)
            for name in ("start", "end")
            if name in (table.dtype.names or ())
        ]

    def condensed(self) -> Tables:
        """The same in the fewest rows. Condensing parts first makes no difference to the result."""
        chunks = self.chunks[np.argsort(self.chunks["key"], kind="stable")]
        # A reader inflates whole blocks, so a gap inside one is not worth a second chunk.
        opens = _changes(chunks["key"])
        opens[1:] |= chunks["start"][1:] >> 16 != chunks["end"][:-1] >> 16

        new_contig = _changes(self.totals["contig"])
        totals = _join_runs(self.totals, new_contig)
        for count in ("mapped", "unmapped"):
            totals[count] = np.add.reduceat(self.totals[count], np.flatnonzero(new_contig))

        reaches = self.reaches[_changes(np.maximum.accumulate(self.reaches["key"]))]
        return Tables(_join_runs(chunks, opens), reaches, totals)


ROW_TYPES: Final = (CHUNK, REACH, TOTAL)


def bam_index_file(scheme: Scheme, tables: Tables, contig_count: int, unplaced: int) -> bytes:
    """The content of a .bai or .csi file."""
    count = struct.pack("<i", contig_count)
    body = _contig_sections(scheme, tables, np.arange(contig_count)) + struct.pack("<Q", unplaced)
    return _csi_file(scheme, b"", count + body) if scheme.is_csi else b"BAI\1" + count + body


def vcf_index_file(scheme: Scheme, tables: Tables, contigs: Sequence[Contig]) -> bytes:
    """The content of a .tbi or .csi file. Like tabix, it lists only the contigs that have variants."""
    listed = tables.totals["contig"]
    names = b"".join(contigs[number].name.encode() + b"\0" for number in listed.tolist())
    # The format (VCF), the columns of contig, start and end, the comment mark, and lines to skip.
    preset = struct.pack("<7i", 2, 1, 2, 0, ord("#"), 0, len(names)) + names
    count = struct.pack("<i", len(listed))
    body = _contig_sections(scheme, tables, listed) + struct.pack("<Q", 0)
    if scheme.is_csi:
        return _csi_file(scheme, preset, count + body)
    return bgzf.compress(b"TBI\1" + count + preset + body) + bgzf.EOF


def _csi_file(scheme: Scheme, auxiliary: bytes, body: bytes) -> bytes:
    header = struct.pack("<4s3i", b"CSI\1", _WINDOW_BITS, scheme.depth, len(auxiliary))
    return bgzf.compress(header + auxiliary + body) + bgzf.EOF


def _contig_sections(scheme: Scheme, tables: Tables, listed: I64) -> bytes:
    """For each listed contig its bins, each followed by its chunks, and then its linear index."""
    totals = tables.totals
    pseudo_keys = totals["contig"] << 32 | scheme.pseudo_bin
    extents = _table(CHUNK, pseudo_keys, totals["start"], totals["end"])
    counts = _table(CHUNK, pseudo_keys, totals["mapped"], totals["unmapped"])
    chunks = np.concatenate([tables.chunks, extents, counts])
    keys, chunk_counts = np.unique(chunks["key"], return_counts=True)
    bins = keys & _LOW_HALF

    if scheme.is_csi:
        real = bins != scheme.pseudo_bin
        first_offsets = np.zeros_like(keys)
        first_offsets[real] = _first_offsets(tables, (keys - bins)[real] | scheme.first_windows(bins[real]))
        bin_headers, linear_index = _words("u4,u8,u4", bins, first_offsets, chunk_counts), []
    else:
        bin_headers, linear_index = _words("u4,u4", bins, chunk_counts), _linear_index(tables, listed)

    bin_counts = np.searchsorted(keys, listed + 1 << 32) - np.searchsorted(keys, listed << 32)
    return _interleave(
        (listed << 32, _words("u4", bin_counts)),
        (keys, bin_headers),
        (chunks["key"], _words("u8,u8", chunks["start"], chunks["end"])),
        *linear_index,
    )


def _linear_index(tables: Tables, listed: I64) -> list[tuple[I64, NDArray[np.uint32]]]:
    """Rows for each contig's number of windows and for their offsets, keyed to follow its bins."""
    keys = tables.reaches["key"]
    counts = np.zeros_like(listed)
    np.maximum.at(counts, np.searchsorted(listed, keys >> 32), (keys & _LOW_HALF) + 1)
    contig_keys = np.repeat(listed << 32, counts)
    windows = np.arange(len(contig_keys)) - np.repeat(np.cumsum(counts) - counts, counts)
    return [
        (listed << 32 | _LOW_HALF, _words("u4", counts)),
        (contig_keys | _LOW_HALF, _words("u8", _first_offsets(tables, contig_keys | windows))),
    ]


def _first_offsets(tables: Tables, window_keys: I64) -> I64:
    """Where a search for each window can begin: at the first item that ends in or after it."""
    offsets: I64 = tables.reaches["start"][np.searchsorted(tables.reaches["key"], window_keys)]
    return offsets


def _interleave(*sections: tuple[I64, NDArray[np.uint32]]) -> bytes:
    """The rows of all sections in order of their keys. Rows with equal keys stay in the order given."""
    order = np.argsort(np.concatenate([keys for keys, _ in sections]), kind="stable")
    widths = np.concatenate([np.full(len(rows), rows.shape[1]) for _, rows in sections])
    places = np.empty_like(widths)
    places[order] = np.cumsum(widths[order]) - widths[order]
    words = np.empty(widths.sum(), "<u4")
    for _, rows in sections:
        words[places[: len(rows), None] + np.arange(rows.shape[1])] = rows
        places = places[len(rows) :]
    return words.tobytes()


def _words(field_types: str, *columns: I64) -> NDArray[np.uint32]:
    """Packed little-endian rows, as 32-bit words."""
    row_type = np.dtype([("", "<" + field) for field in field_types.split(",")])
    return _table(row_type, *columns).view("<u4").reshape(-1, row_type.itemsize // 4)


def _table(row_type: np.dtype[np.void], *columns: NDArray[Any]) -> NDArray[np.void]:
    table = np.empty(len(columns[0]), row_type)
    for name, column in zip(row_type.names or (), columns, strict=True):
        table[name] = column
    return table


def _changes(values: I64) -> Bool:
    """True for the first of each run of equal values."""
    changes = np.ones(len(values), np.bool_)
    changes[1:] = values[1:] != values[:-1]
    return changes


def _join_runs(table: NDArray[np.void], opens: Bool) -> NDArray[np.void]:
    """The first row of each run, with the `end` of its last."""
    joined = table[opens]
    joined["end"] = table["end"][np.roll(opens, -1)]
    return joined
