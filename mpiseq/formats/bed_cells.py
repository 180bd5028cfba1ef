"""The cells of a BED row, and the positions in them, as spreadsheets and R write them."""

import csv
import re
from collections.abc import Container
from decimal import Decimal
from itertools import combinations

_MARKS = ",.'\u2019_ \u00a0\u2009\u202f"
_GROUPED = re.compile(rf"[1-9][0-9]{{0,2}}([{_MARKS}])[0-9]{{3}}(\1[0-9]{{3}}){{0,4}}")
_WITH_DECIMALS = re.compile(r"([0-9]{1,18})[.,]0+")
_SCIENTIFIC = re.compile(r"[0-9]{1,18}(\.[0-9]{1,30})?[eE]\+?[0-9]{1,2}")
# A title may hold spaces, but a number after one is the next cell.
_COMMA_OR_SEMICOLON = re.compile(r"(?:[^\s,;]| (?![0-9]))*([,;]).*\1")


def delimiter_of(line: str, contigs: Container[str]) -> str:
    """A comma, a semicolon, or a space for any mix of tabs and spaces."""
    found = _COMMA_OR_SEMICOLON.match(line)
    # A contig's name may hold a semicolon.
    return found[1] if found and line.split()[0] not in contigs else " "


def is_tabbed(line: str, delimiter: str) -> bool:
    return delimiter == " " and line.strip().count("\t") > 1


def split_cells(line: str, delimiter: str) -> list[str]:
    if is_tabbed(line, delimiter):
        cells = line.rstrip().split("\t")
    elif delimiter == " ":
        cells = _words(line.strip().replace("\t", " "))
    else:
        cells = next(csv.reader([line[: csv.field_size_limit()]], delimiter=delimiter, skipinitialspace=True))
    return [cell.strip().strip('"') for cell in cells]


def split_row(line: str, delimiter: str, contig_column: int) -> tuple[list[str], bool]:
    """The cells from the contig on, and whether a space or comma among them may part either columns or thousands."""
    cells = split_cells(line, delimiter)
    cells = cells[contig_column or next((column for column, cell in enumerate(cells) if cell), 0) :]
    if not is_tabbed(line, delimiter):
        return cells, delimiter != ";" and _may_be_thousands(cells)
    if "".join(cells[:3]).isalnum():  # The usual row, quickly.
        return cells, False
    # BED allows spaces between some columns and tabs between others.
    words = [word.strip('"') for cell in cells for word in _words(cell) or [""]]
    if words[:3] == cells[:3] or not is_stretch(words[1:3]):
        return cells, False
    is_spaced = [" " in cell and bool(_GROUPED.fullmatch(cell)) for cell in cells[1:3]]
    if words[0] == cells[0] and is_stretch(cells[1:3]):
        return cells, not all(is_spaced)
    return words, any(is_spaced) or _may_be_thousands(words)


def _words(text: str) -> list[str]:
    """A no-break space stays within a number."""
    return [
        word for part in text.split(" ") for word in ([part] if _GROUPED.fullmatch(part) else part.split())
    ]


def _may_be_thousands(cells: list[str]) -> bool:
    """Whether more than two cells make a start and an end, as `0 16 569` do."""
    groups = cells[1:9]
    return (
        len(groups) > 2
        and len(groups[1]) <= 3
        and any(
            is_stretch([" ".join(groups[:middle]), " ".join(groups[middle:stop])])
            for middle, stop in combinations(range(1, len(groups) + 1), 2)
            if stop > 2
        )
    )


def is_stretch(cells: list[str]) -> bool:
    try:
        start, end = map(parse_position, cells)
    except ValueError:
        return False
    return start < end


def parse_position(cell: str) -> int:
    """Raises ValueError with the remedy, unless the cell can only mean one whole number."""
    if cell.isascii() and cell.isdecimal() and len(cell) <= 18:
        return int(cell)
    whole = _WITH_DECIMALS.fullmatch(cell)
    if grouped := _GROUPED.fullmatch(cell):
        if whole and grouped[1] == ".":
            raise ValueError("Its dot may mark thousands or decimals. Write positions in digits alone.")
        return int(cell.replace(grouped[1], ""))
    if whole:
        return int(whole[1])
    if _SCIENTIFIC.fullmatch(cell) and (number := Decimal(cell)) == int(number):
        # R writes 1e+05 only where that is exact and shorter. Excel's 1.23E+08 and awk's 1.23457e+08 are rounded.
        digits = len(str(int(number)))
        if len(number.as_tuple().digits) >= digits or ("e" in cell and len(cell) < digits):
            return int(number)
        raise ValueError("It may have been rounded. Export the positions again, with all their digits.")
    raise ValueError("Write positions in digits alone, and start a title or note with #.")
