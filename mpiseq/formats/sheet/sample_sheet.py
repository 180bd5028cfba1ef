"""Sample sheets: a row for each lane, in the columns of nf-core/sarek or as read group fields."""

import contextlib
import csv
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypeVar

from mpiseq.errors import InputError, UsageError
from mpiseq.formats.sheet.samples import Lane, ReadGroup, Sample
from mpiseq.formats.text import read_lines
from mpiseq.storage.urls import Location, Url, parse_location, redact

T = TypeVar("T")

_REQUIRED = ("sample", "fastq_1")
_OPTIONAL = ("fastq_2", "patient", "lane", "sex", "status", "library", "id", "platform_unit")
_COLUMNS = {name.replace("_", ""): name for name in _REQUIRED + _OPTIONAL}
_SEXES = {"XX": "XX", "XY": "XY", "female": "XX", "male": "XY", "F": "XX", "M": "XY", "NA": None}
_STATUSES = {"0": "normal", "1": "tumour", "normal": "normal", "tumour": "tumour", "tumor": "tumour"}
_FASTQ_NAME = re.compile(r".+\.f(ast)?q(\.\w+)?", re.IGNORECASE)


class _Row(NamedTuple):
    sheet: Path
    line: int
    cells: dict[str, str]
    """Without the empty ones."""

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.sheet}, line {self.line}: {redact(problem)}")

    def without_na(self) -> "_Row":
        kept = {column: cell for column, cell in self.cells.items() if cell != "NA" or column in _REQUIRED}
        return self._replace(cells=kept)

    def choice(self, column: str, meanings: Mapping[str, T]) -> T | None:
        if column not in self.cells:
            return None
        for spelling, meaning in meanings.items():
            if spelling.casefold() == self.cells[column].casefold():
                return meaning
        raise self.error(f"the {column} is {self.cells[column]!r}. Write one of: {', '.join(meanings)}.")


@dataclass
class _Draft:
    """A sample, as far as its rows have been read."""

    name: str
    lanes: list[Lane] = field(default_factory=list)
    traits: dict[str, str] = field(default_factory=dict)
    lines: dict[tuple[str, str], int] = field(default_factory=dict)
    """Where each value of a column was first seen."""

    def add(self, row: _Row, files: tuple[Location, ...]) -> None:
        self._agree(row, "patient", row.cells.get("patient"))
        self._agree(row, "sex", row.choice("sex", _SEXES))
        self._agree(row, "status", row.choice("status", _STATUSES))
        lane = row.cells.get("lane", str(len(self.lanes) + 1))
        if "id" not in row.cells:
            self._claim(row, "lane", lane)
        identifier = self._claim(row, "id", row.cells.get("id", f"{self.name}.{lane}"))
        unit = self._claim(row, "platform_unit", row.cells.get("platform_unit", identifier))
        # Merged cells leave such gaps, and a library of their own would hide duplicates.
        self._agree(row, "library", "named" if "library" in row.cells else "empty")
        library = row.cells.get("library", self.name)
        self.lanes.append(Lane(ReadGroup.for_sample(self.name, ID=identifier, LB=library, PU=unit), files))

    def finish(self) -> Sample:
        is_tumour = self.traits.get("status") == "tumour"
        return Sample(self.name, tuple(self.lanes), self.traits.get("sex"), is_tumour)

    def _agree(self, row: _Row, column: str, value: str | None) -> None:
        if value is None:
            return
        self.lines.setdefault((column, value), row.line)
        if (first := self.traits.setdefault(column, value)) != value:
            raise row.error(
                f"the {column} of sample {self.name!r} is {value!r} here, but {first!r} on line "
                f"{self.lines[column, first]}. Make them agree, or give two samples two names."
            )

    def _claim(self, row: _Row, column: str, value: str) -> str:
        if (line := self.lines.setdefault((column, value), row.line)) != row.line:
            raise row.error(
                f"sample {self.name!r} already has the {column} {value!r}, on line {line}. "
                f"Remove the row, or give it its own {column}."
            )
        return value


def read_sample_sheet(path: Path, origin: Url | None = None) -> list[Sample]:
    """The samples in the order of their first rows. Their FASTQ files need not exist.

    If the sheet is a copy of `origin`, relative paths start there.
    """
    rows = list(_rows(path))
    if not rows:
        raise InputError(f"{path} lists no samples. Add a row for each lane below the header.")
    # R writes NA for an empty cell. Where it also works as a label, saved work has it in its read groups.
    if all(row.cells.get("fastq_2") != "NA" for row in rows):
        with contextlib.suppress(InputError):
            return _samples(rows, origin)
    return _samples((row.without_na() for row in rows), origin)


def _samples(rows: Iterable[_Row], origin: Url | None) -> list[Sample]:
    drafts: dict[str, _Draft] = {}
    claimed_names: dict[str, _Row] = {}
    claimed_files: dict[str | Url, str] = {}
    for row in rows:
        name = row.cells["sample"]
        if name not in drafts:
            _claim_name(row, claimed_names)
            drafts[name] = _Draft(name)
        drafts[name].add(row, _claim_files(row, origin, claimed_files))
    return [draft.finish() for draft in drafts.values()]


def _claim_name(row: _Row, claimed: dict[str, _Row]) -> None:
    name = row.cells["sample"]
    try:
        Sample(name, ())
    except UsageError as error:
        raise row.error(str(error)) from None
    # Some file systems ignore case, and the gVCF of "a" is the VCF of "a.g".
    stem = name.casefold()
    for file_stem in (stem, f"{stem}.g"):
        if (other := claimed.setdefault(file_stem, row)) is not row:
            raise row.error(
                f"the files of sample {name!r} would clash with those of {other.cells['sample']!r} on line "
                f"{other.line}. Spell them alike if they are one sample, or else rename one."
            )


def _locate(row: _Row, column: str, origin: Url | None) -> Location:
    try:
        location = parse_location(row.cells[column])
    except UsageError as error:
        raise row.error(f"in the {column}, {error}.") from None
    if isinstance(location, Url) or location.is_absolute():
        return location
    if origin:
        return origin.beside(row.cells[column])
    is_piped = row.sheet.is_relative_to("/proc")
    return location.absolute() if is_piped else row.sheet.absolute().parent / location


def _claim_files(row: _Row, origin: Url | None, claimed: dict[str | Url, str]) -> tuple[Location, ...]:
    files = []
    for column in ("fastq_1", "fastq_2"):
        if column in row.cells:
            files.append(file := _locate(row, column, origin))
            identity = file if isinstance(file, Url) else os.path.realpath(file)
            place = f"{column} on line {row.line}"
            if (first := claimed.setdefault(identity, place)) != place:
                raise row.error(f"{row.cells[column]} is already the {first}. List each file once.")
    return tuple(files)


def _rows(path: Path) -> Iterator[_Row]:
    lines = read_lines(path)
    start, delimiter = _find_header(path, lines)
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        titles = [title.strip() for title in next(reader)]
        while not titles[-1]:
            titles.pop()
        columns = [_column(title) for title in titles]
        for column in filter(None, columns):
            if columns.count(column) > 1:
                raise InputError(f"{path}, line {start + 1}: two columns are called {column}. Remove one.")
        for raw_cells in reader:
            cells = [cell.strip() for cell in raw_cells]
            if any(cells) and not _is_note(cells) and cells[: len(titles)] != titles:
                named = {
                    column: _normal(column, cell)
                    for column, cell in zip(columns, cells, strict=False)
                    if column and cell
                }
                row = _Row(path, start + reader.line_num, named)
                _check_row(row, titles, cells)
                yield row
    except csv.Error as error:
        raise InputError(f"{path}, line {start + reader.line_num}: {error}. Check its quotes.") from None


def _normal(column: str, cell: str) -> str:
    """Names that look alike are alike, however their accents are encoded. Paths must stay as they are."""
    if column == "status":
        return cell.removesuffix(".0")  # As pandas writes a column that has gaps.
    return cell if column.startswith("fastq") else unicodedata.normalize("NFC", cell)


def _is_note(cells: list[str]) -> bool:
    return cells[0].startswith("#") and not any(_FASTQ_NAME.fullmatch(redact(cell)) for cell in cells[1:])


def _column(title: str) -> str | None:
    return _COLUMNS.get(re.sub(r"[\W_]", "", title.casefold()))


def _find_header(path: Path, lines: list[str]) -> tuple[int, str]:
    """The header's place among the lines, and the delimiter that makes it one."""
    for number, line in enumerate(lines):
        for delimiter in ",\t;":
            if set(_REQUIRED) <= set(map(_column, line.split(delimiter))):
                return number, delimiter
    raise InputError(
        f"{path} has no header with the columns sample and fastq_1, separated by commas, semicolons or tabs. "
        "Start it with the line patient,sample,lane,fastq_1,fastq_2. In R, save it with write.csv."
    )


def _check_row(row: _Row, titles: list[str], cells: list[str]) -> None:
    if len(cells) == len(titles) + 1 and cells[-1] and cells[0].isdecimal():
        raise row.error(
            f"the row has one cell more than the header. If {cells[0]!r} is a row name from R, save the sheet with "
            "row.names = FALSE. Or else quote the cell that holds a delimiter."
        )
    if len(cells) < len(titles) or any(cells[len(titles) :]):
        raise row.error(
            f"the header has {len(titles)} cells, but this row has {len(cells)}. Keep the delimiters of empty "
            "cells, quote a cell that holds one, and start a note with #."
        )
    if cells[0].startswith("#"):
        raise row.error(
            f"{cells[0]!r} may be a name or mark a note. Remove the # to use the row, or delete it."
        )
    for column in _REQUIRED:
        if column not in row.cells:
            raise row.error(f"the {column} is empty. Fill it in, or start a note with #.")
    for column, cell in row.cells.items():
        if not cell.isprintable():
            raise row.error(f"the {column} {cell!r} holds a line break or an invisible character. Retype it.")
    # A misspelt title must not turn pairs into single reads.
    if "fastq_2" not in map(_column, titles):
        for title, cell in zip(titles, cells, strict=False):
            if not _column(title) and _FASTQ_NAME.fullmatch(redact(cell)):
                raise row.error(
                    f"{cell} is in the unknown column {title!r}. Call it fastq_2 if it holds second mates."
                )
