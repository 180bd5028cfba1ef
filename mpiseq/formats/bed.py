"""BED files and Picard's interval lists, checked against the reference."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from mpiseq.errors import InputError
from mpiseq.formats.bed_cells import parse_position, split_cells
from mpiseq.formats.contigs import Contig, Interval, unknown_contig
from mpiseq.formats.intervals import Intervals
from mpiseq.formats.text import stream_lines

_MOST_LINES = 20_000_000
_MOST_CHARACTERS = 2 << 30
_SAM_HEADER = ("@HD", "@SQ", "@RG", "@PG", "@CO")
_REMARK = re.compile(r"#.*|track|browser|sep=")
_TITLE_OF_STARTS = re.compile(r".*start.*|begin|from|[VX]2", re.IGNORECASE)

_TITLE_OF_ENDS = re.compile(r"(chrom)?(end|stop)", re.IGNORECASE)


class BedRow(NamedTuple):
    line: int
    interval: Interval
    name: str
    """The fourth column of a BED or the fifth of an interval list, or nothing."""


def read_bed(path: Path, contigs: Sequence[Contig]) -> Intervals:
    return Intervals(row.interval for row in bed_rows(path, contigs))


def bed_rows(path: Path, contigs: Sequence[Contig]) -> Iterator[BedRow]:
    reader = _Reader(path, contigs)
    has_bases = False
    for line, text in enumerate(stream_lines(path, _MOST_LINES, _MOST_CHARACTERS), 1):
        try:
            row = reader.read(line, text)
        except ValueError as error:
            raise InputError(f"{path}, line {line}: {error}") from None
        if row:
            has_bases = True
            yield row
    if not has_bases:
        raise InputError(f"{path} holds no intervals. Give it rows of contig, start and end.")


class _Reader:
    """It learns the file's layout from the lines up to the first row. A ValueError says what is wrong with one."""

    def __init__(self, path: Path, contigs: Sequence[Contig]) -> None:
        self._path, self._contigs = path, contigs
        self._numbers = {contig.name: number for number, contig in enumerate(contigs)}
        self._is_interval_list = False
        self._titles: list[str] = []
        self._contig_column: int | None = None

    def read(self, line: int, text: str) -> BedRow | None:
        cells = split_cells(text, self._numbers)
        if cells[0] not in self._numbers and self._is_no_row(cells):
            return None
        if self._contig_column is None:
            if ".interval_list" in self._path.suffixes and not self._is_interval_list:
                raise ValueError("an interval list starts with @SQ lines. Add them, or name a BED file .bed.")
            self._contig_column = int(self._has_row_names(cells))
        return self._row(line, cells[self._contig_column :])

    def _is_no_row(self, cells: list[str]) -> bool:
        if not any(cells) or _REMARK.fullmatch(cells[0]):
            return True
        if self._contig_column is not None:
            return cells == self._titles
        if cells[0] in _SAM_HEADER:
            self._is_interval_list = True
            self._check_length({cell[:2]: cell[3:] for cell in cells[1:] if cells[0] == "@SQ"})
            return True
        for column, title in enumerate(cells):
            if _TITLE_OF_STARTS.fullmatch(title) and len(cells) >= 3:
                ends = [number for number, other in enumerate(cells) if _TITLE_OF_ENDS.fullmatch(other)]
                if column not in (1, 2) or (ends and column + 1 not in ends):
                    raise ValueError("a header must name the contig, the start and the end, in that order.")
                self._titles = cells
                return True
        return False

    def _check_length(self, fields: dict[str, str]) -> None:
        if fields.get("SN") in self._numbers and fields.get("LN", "").isdecimal():
            name, length, _ = self._contigs[self._numbers[fields["SN"]]]
            if int(fields["LN"]) != length:
                raise ValueError(
                    f"{name} has {fields['LN']} bases here, but {length} in the reference. "
                    "Use a file made for this reference."
                )

    def _has_row_names(self, cells: list[str]) -> bool:
        """R and pandas put them first, and give them no title."""
        if self._titles and not _TITLE_OF_STARTS.fullmatch(self._titles[1]):
            return True
        if not (self._titles or cells[0].isdecimal()) or not _is_stretch(cells[2:4]):
            return False
        if not cells[1][:1].isdecimal():
            return bool(cells[1])
        if cells[1] not in self._numbers:
            return False
        if self._titles:
            return len(self._titles) < len(cells)
        if cells[0] in self._numbers:
            raise ValueError(
                f"{cells[0]!r} may be a contig or a row's number. Leave out row numbers, or add a header row."
            )
        return True

    def _row(self, line: int, cells: list[str]) -> BedRow | None:
        start, end = _positions(cells)
        if cells[0] not in self._numbers:
            raise unknown_contig(cells[0], f"{self._path}, line {line}", self._contigs)
        number = self._numbers[cells[0]]
        if self._is_interval_list:
            if not 1 <= start <= end + 1:
                raise ValueError(f"{start} to {end} holds no base. An interval list counts from 1.")
            start -= 1
        elif start >= end:
            raise ValueError(
                f"{start} to {end} holds no base. BED counts from 0 and leaves out the end, "
                "so the 100th base is 99 to 100."
            )
        if end > self._contigs[number].length:
            raise ValueError(
                f"the row ends at {end}, but {cells[0]} has only {self._contigs[number].length} bases. "
                "Use a file made for this reference."
            )
        name = "".join(cells[4:5] if self._is_interval_list else cells[3:4])
        # Picard allows empty intervals.
        return BedRow(line, Interval(number, start, end), name) if start < end else None


def _positions(cells: list[str]) -> list[int]:
    if len(cells) < 3:
        raise ValueError(
            f"{' '.join(cells)[:60]!r} is not a contig, a start and an end. "
            "Separate them with tabs or spaces, and start a title or note with #."
        )
    positions = []
    for column, cell in (("start", cells[1]), ("end", cells[2])):
        try:
            positions.append(parse_position(cell))
        except ValueError as remedy:
            raise ValueError(f"the {column} is {cell[:60]!r}. {remedy}") from None
    return positions


def _is_stretch(cells: list[str]) -> bool:
    try:
        start, end = map(parse_position, cells)
    except ValueError:
        return False
    return start < end
