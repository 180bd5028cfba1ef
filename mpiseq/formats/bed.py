"""BED files, checked against the reference."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from mpiseq.errors import InputError
from mpiseq.formats.contigs import Contig, Interval, unknown_contig
from mpiseq.formats.intervals import Intervals
from mpiseq.formats.text import stream_lines

# Two tabs enclose an empty cell, which must not shift the later ones.
_SEPARATOR = re.compile(r"[^\S\t]*\t[^\S\t]*|[^\S\t]+")
_POSITION = re.compile(r"[0-9]{1,18}")


class BedRow(NamedTuple):
    line: int
    interval: Interval
    name: str
    """The fourth column, or nothing."""


def read_bed(path: Path, contigs: Sequence[Contig]) -> Intervals:
    return Intervals(row.interval for row in bed_rows(path, contigs))


def bed_rows(path: Path, contigs: Sequence[Contig]) -> Iterator[BedRow]:
    numbers = {contig.name: number for number, contig in enumerate(contigs)}
    has_rows = False
    for line, text in enumerate(stream_lines(path, most_lines=20_000_000, most_characters=2 << 30), 1):
        cells = [cell.strip('"') for cell in _SEPARATOR.split(text.strip())]
        if cells[0] not in numbers and (_is_remark(cells) or (not has_rows and _is_header(cells))):
            continue
        where = f"{path}, line {line}"
        start, end = _positions(cells, where)
        if cells[0] not in numbers:
            raise unknown_contig(cells[0], where, contigs)
        contig = contigs[numbers[cells[0]]]
        if end > contig.length:
            raise InputError(
                f"{where}: the row ends at {end}, but {contig.name} has only {contig.length} bases. "
                "Use a file made for this reference."
            )
        has_rows = True
        yield BedRow(line, Interval(numbers[contig.name], start, end), "".join(cells[3:4]))
    if not has_rows:
        raise InputError(f"{path} holds no intervals. Give it rows of contig, start and end.")


def _is_remark(cells: list[str]) -> bool:
    return not any(cells) or cells[0].startswith("#") or cells[0] in ("track", "browser")


def _is_header(cells: list[str]) -> bool:
    return len(cells) >= 3 and "start" in cells[1].casefold()


def _positions(cells: list[str], where: str) -> tuple[int, int]:
    if cells[0] in ("@HD", "@SQ"):
        raise InputError(f"{where}: this is an interval list, not BED. Convert it with IntervalListToBed.")
    if len(cells) < 3:
        raise InputError(
            f"{where}: {' '.join(cells)[:60]!r} is not a contig, a start and an end. "
            "Separate them with tabs or spaces, and start a title or note with #."
        )
    for column, cell in (("start", cells[1]), ("end", cells[2])):
        if not _POSITION.fullmatch(cell):
            raise InputError(
                f"{where}: the {column} is {cell!r}. Write positions in digits alone, "
                "and start a title or note with #."
            )
    start, end = int(cells[1]), int(cells[2])
    if start >= end:
        raise InputError(
            f"{where}: {start} to {end} holds no base. BED counts from 0 and leaves out the end, "
            "so the 100th base is 99 to 100."
        )
    return start, end
