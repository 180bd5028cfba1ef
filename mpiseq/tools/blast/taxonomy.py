"""NCBI's taxonomy dump, as a tree in a few flat arrays."""

import bisect
import hashlib
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from xopen import xopen

from mpiseq.arrays import I64
from mpiseq.errors import InputError
from mpiseq.formats.text import explaining_read_errors

_REMEDY = "Unpack NCBI's taxdump.tar.gz again, and give its folder."
_LONGEST_LINE = 1 << 20
_MOST_TAXID_DIGITS = 18


@dataclass(frozen=True)
class Taxonomy:
    """Takes 22 bytes a taxon, and its name. It pickles, so one rank can read it for all.

    Except for `current`, methods take only the taxids that `current` gives.
    """

    _taxids: "array[int]"
    """Sorted. The other arrays follow its order."""
    _parents: "array[int]"
    """Places in `_taxids`. The root is its own parent."""
    _ranks: "array[int]"
    _rank_names: list[str]
    _name_starts: "array[int]"
    _names: bytes
    """Each ends with a newline."""
    _old_taxids: "array[int]"
    _new_taxids: "array[int]"

    def current(self, taxid: int) -> int | None:
        """The taxid itself, or the one it was merged into. None if the dump does not know it."""
        if _find(self._taxids, taxid) is not None:
            return taxid
        merged = _find(self._old_taxids, taxid)
        return None if merged is None else self._new_taxids[merged]

    def name(self, taxid: int) -> str:
        start = self._name_starts[self._place(taxid)]
        return self._names[start : self._names.index(b"\n", start)].decode(errors="replace")

    def rank(self, taxid: int) -> str:
        return self._rank_names[self._ranks[self._place(taxid)]]

    def lineage(self, taxid: int) -> list[int]:
        """From the root down to the taxon itself."""
        return [self._taxids[place] for place in reversed(self._way_up(taxid))]

    def lowest_common_ancestor(self, taxids: Iterable[int]) -> int:
        """Of at least one taxon. A taxon counts as its own ancestor."""
        first, *others = set(taxids)
        way_up = self._way_up(first)
        heights = {place: height for height, place in enumerate(way_up)}
        highest = 0
        for place in map(self._place, others):
            while place not in heights:
                place = self._parents[place]
            highest = max(highest, heights[place])
        return self._taxids[way_up[highest]]

    def checksum(self) -> str:
        """The same for the same dump, however it is packed."""
        digest = hashlib.sha256(ascii(self._rank_names).encode() + self._names)
        for values in (self._taxids, self._parents, self._ranks, self._old_taxids, self._new_taxids):
            digest.update(values)
        return digest.hexdigest()[:16]

    def _way_up(self, taxid: int) -> list[int]:
        places = [self._place(taxid)]
        while (parent := self._parents[places[-1]]) != places[-1]:
            places.append(parent)
        return places

    def _place(self, taxid: int) -> int:
        if (place := _find(self._taxids, taxid)) is None:
            raise KeyError(taxid)
        return place


def dump_files(folder: Path) -> list[Path]:
    """nodes.dmp, names.dmp and, if it is there, merged.dmp. Each may end in .gz."""
    files = []
    for name in ("nodes.dmp", "names.dmp", "merged.dmp"):
        if found := [path for path in (folder / name, folder / f"{name}.gz") if path.is_file()]:
            files.append(found[0])
        elif name != "merged.dmp":
            raise InputError(f"{folder} is not a folder with {name}. {_REMEDY}")
    return files


def read_taxonomy(folder: Path) -> Taxonomy:
    """Refuses a dump that is not one tree with a scientific name for every taxon."""
    nodes, names, *merged = dump_files(folder)
    taxids, parents, ranks, rank_names = _read_nodes(nodes)
    sorted_taxids = _compact("q", taxids)
    moves = sorted(
        (old, new)
        for path in merged
        for number, old, fields in _rows(path, 2)
        if _find(sorted_taxids, new := _taxid(fields[1], path, number)) is not None
    )
    return Taxonomy(
        sorted_taxids,
        _compact("i", parents),
        _compact("H", ranks),
        rank_names,
        *_read_names(names, taxids),
        array("q", (old for old, _ in moves)),
        array("q", (new for _, new in moves)),
    )


def _read_nodes(path: Path) -> tuple[I64, I64, I64, list[str]]:
    table = array("q")
    rank_numbers: dict[str, int] = {}
    for number, taxid, fields in _rows(path, 3):
        rank = rank_numbers.setdefault(fields[2].strip(), len(rank_numbers))
        table.extend((taxid, _taxid(fields[1], path, number), rank))
    if not table:
        raise InputError(f"{path} is empty. {_REMEDY}")
    rows = np.frombuffer(table, np.int64).reshape(-1, 3)
    taxids, parent_taxids, ranks = rows[np.argsort(rows[:, 0])].T
    _refuse_any(path, taxids[1:][np.diff(taxids) == 0], "is listed twice")
    _refuse_any(path, taxids[~np.isin(parent_taxids, taxids)], "has a parent that is not listed")
    tops = parents = np.searchsorted(taxids, parent_taxids)
    for _ in range(len(taxids).bit_length()):  # Each round doubles the steps taken.
        tops = tops[tops]
    root = np.argmax(taxids == parent_taxids)
    _refuse_any(path, taxids[(tops != root) | (parents[tops] != tops)], "does not descend from the one root")
    return taxids, parents, ranks, list(rank_numbers)


def _read_names(path: Path, taxids: I64) -> tuple["array[int]", bytes]:
    named, starts, names = array("q"), array("q"), bytearray()
    for _, taxid, fields in _rows(path, 4):
        if fields[3].strip() == "scientific name":
            named.append(taxid)
            starts.append(len(names))
            names += fields[1].strip().encode() + b"\n"
    _refuse_any(path, taxids[~np.isin(taxids, named)], "has no scientific name")
    order = np.argsort(named, kind="stable")
    places = order[np.searchsorted(named, taxids, sorter=order)]
    return _compact("q", np.frombuffer(starts, np.int64)[places]), bytes(names)


def _rows(path: Path, columns: int) -> Iterator[tuple[int, int, list[str]]]:
    """Each line's number, taxid and fields."""
    with (
        explaining_read_errors(path),
        xopen(path, "rt", encoding="utf-8-sig", errors="replace", threads=0) as lines,
    ):
        for number, line in enumerate(iter(lambda: lines.readline(_LONGEST_LINE), ""), 1):
            if len(line) == _LONGEST_LINE:
                raise InputError(f"{path}, line {number} has 1 MiB or more. {_REMEDY}")
            fields = line.split("\t|", columns)
            if len(fields) >= columns:
                yield number, _taxid(fields[0], path, number), fields
            elif line.strip():
                raise InputError(f"{path}, line {number}: expected {columns} fields between |. {_REMEDY}")


def _taxid(field: str, path: Path, line_number: int) -> int:
    digits = field.strip()
    if not digits.isdecimal() or len(digits) > _MOST_TAXID_DIGITS or not (taxid := int(digits)):
        raise InputError(f"{path}, line {line_number}: {digits[:40]!r} is not a taxid. {_REMEDY}")
    return taxid


def _refuse_any(path: Path, taxids: I64, fault: str) -> None:
    if len(taxids):
        raise InputError(f"{path}: taxon {taxids[0]} {fault}. {_REMEDY}")


def _compact(kind: str, values: I64) -> "array[int]":
    """Unlike numpy's arrays, these give plain integers, which suits single look-ups."""
    return array(kind, values.astype(kind).tobytes())


def _find(ordered: "array[int]", value: int) -> int | None:
    place = bisect.bisect_left(ordered, value)
    return place if place < len(ordered) and ordered[place] == value else None
