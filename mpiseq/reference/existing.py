"""Finds an index that the user made, and makes sure that it belongs to the reference."""

import contextlib
import hashlib
import os
from collections.abc import Callable
from pathlib import Path

import numpy as np

from mpiseq.arrays import I64, U8
from mpiseq.errors import ResourceError
from mpiseq.reference import bwa_files, mem2_files, store
from mpiseq.reference.layout import BWA_SAMPLE_ROWS, IndexKind, part
from mpiseq.reference.packed import PackedReference
from mpiseq.reference.prepared import PreparedReference, user_prefixes

_SPOT_CHECKS = 64
_SPOT_ROWS = 4096


def find_user_index(
    reference: PreparedReference, kind: IndexKind, packed: Callable[[], PackedReference]
) -> Path | None:
    """The prefix of an index beside the user's FASTA that is of this very reference."""
    for prefix in user_prefixes(reference.source):
        files = [part(prefix, suffix) for suffix in kind.suffixes]
        if not all(os.access(file, os.R_OK) for file in files):
            continue
        sizes = kind.file_sizes(reference.length)
        if any(part(prefix, suffix).stat().st_size != size for suffix, size in sizes.items()):
            continue
        target = files[0].resolve().with_suffix("")  # Links to it may come and go.
        key = hashlib.sha256(bytes(target) + f"\0{kind.value}\0{reference.digest}".encode()).hexdigest()
        notes = [place / "stamps" / f"{key[:32]}.json" for place in reference.places]
        settled, stamp = store.has_settled(files), store.stamp(files)
        verdicts = [note["belongs"] for note in map(store.read_note, notes) if note.get("stamp") == stamp]
        belongs = verdicts[0] if verdicts else _belongs(prefix, kind, packed())
        if settled and not verdicts:
            with contextlib.suppress(OSError, ResourceError):  # The note only saves time.
                store.write_note(store.first_writable(notes), stamp=stamp, belongs=belongs)
        if belongs:
            return prefix
    return None


def _belongs(prefix: Path, kind: IndexKind, packed: PackedReference) -> bool:
    return (
        _names_and_extents(part(prefix, ".ann").read_bytes()) == _names_and_extents(packed.ann.encode())
        and _is_whole_amb(part(prefix, ".amb").read_bytes(), packed.amb.encode())
        and np.array_equal(np.fromfile(part(prefix, ".pac"), np.uint8), packed.pac)
        and (_bwa_belongs if kind is IndexKind.BWA else _mem2_belongs)(prefix, packed)
    )


def _names_and_extents(ann: bytes) -> list[list[bytes]]:
    """An `.ann` without the descriptions and the counts of holes, which depend on how the FASTA was saved."""
    return [line.split()[:2] for line in ann.split(b"\n")]


def _is_whole_amb(amb: bytes, expected: bytes) -> bool:
    """Soft-masking splits runs of N, so only the header and the number of lines can be compared."""
    return amb.split(maxsplit=3)[:3] == [*expected.split(maxsplit=2)[:2], b"%d" % (amb.count(b"\n") - 1)]


def _bwa_belongs(prefix: Path, packed: PackedReference) -> bool:
    sentinel, *totals = np.fromfile(part(prefix, ".bwt"), np.int64, 5).tolist()
    sa_header = np.fromfile(part(prefix, ".sa"), np.int64, 7).tolist()
    return (
        [0, *totals] == packed.bases_below()
        and sa_header == [sentinel, *totals, BWA_SAMPLE_ROWS, totals[-1]]
        and 0 < sentinel <= totals[-1]
        and all(
            _precede(bwa_files.symbols(prefix, sentinel, *rows), bwa_files.positions(prefix, *rows), packed)
            for rows in _spots(packed)
        )
    )


def _mem2_belongs(prefix: Path, packed: PackedReference) -> bool:
    header = np.fromfile(part(prefix, ".bwt.2bit.64"), np.int64, 6).tolist()
    if header != [2 * packed.length + 1, *packed.bases_below()]:
        return False
    index = mem2_files.read(prefix)
    spots = (index.part(*rows) for rows in _spots(packed))
    return index.sentinel in range(1, index.count) and all(
        _precede(spot.symbols(), spot.positions(BWA_SAMPLE_ROWS), packed) for spot in spots
    )


def _spots(packed: PackedReference) -> list[tuple[int, int]]:
    """Stretches of rows, spread from the first to the last."""
    rows = 2 * packed.length + 1
    starts = {
        (rows - 1) * spot // _SPOT_CHECKS // _SPOT_ROWS * _SPOT_ROWS for spot in range(_SPOT_CHECKS + 1)
    }
    return [(start, min(start + _SPOT_ROWS, rows)) for start in starts]


def _precede(symbols: U8, positions: I64, packed: PackedReference) -> bool:
    """Whether the symbol of each sampled row is the base before its suffix, as the transform demands."""
    if positions.min() < 0 or positions.max() > 2 * packed.length or np.count_nonzero(positions == 0) > 1:
        return False
    has_base = positions > 0
    return np.array_equal(symbols[::BWA_SAMPLE_ROWS][has_base], packed.symbols_at(positions[has_base] - 1))
