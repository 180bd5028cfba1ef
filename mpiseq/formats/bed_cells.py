"""The cells of a BED row, and the positions in them, as spreadsheets and R write them."""

import csv
import re
from collections.abc import Container
from decimal import Decimal

_NARROW_SPACES = "\u00a0\u2009\u202f"
_MARKS = f",.'\u2019_ {_NARROW_SPACES}"
_GROUPED = re.compile(rf"[1-9][0-9]{{0,2}}([{_MARKS}])[0-9]{{3}}(\1[0-9]{{3}}){{0,4}}")
_WITH_DECIMALS = re.compile(r"([0-9]{1,18})[.,]0+")
_SCIENTIFIC = re.compile(r"[0-9]{1,18}(\.[0-9]{1,30})?[eE]\+?[0-9]{1,2}")
# Small positions, a name and a score look like this too.
_TWO_GROUPED = re.compile(r"\d{1,3}((\t\d{3})+\t[1-9]\d{0,2}|\t[1-9]\d{0,2}\t\d{3})(\t\d{3})+(\t|$)")

_COMMA_OR_SEMICOLON = re.compile(r"[^\s,;]* *([,;])")
_TABBED = re.compile(r"\S+ *\t[^\t]*\t")
# Two tabs enclose an empty cell, which must not shift the later ones.
_BLANKS = re.compile(r"[^\S\t]*\t[^\S\t]*|[^\S\t]+")
_SPACES_IN_A_NUMBER = re.compile(
    rf"(?<![^\s\"])[1-9][0-9]{{0,2}}(?:[ {_NARROW_SPACES}][0-9]{{3}})+(?![^\s\"])"
)
_NARROW_SPACE_IN_A_NUMBER = re.compile(rf"(?<=[0-9])[{_NARROW_SPACES}](?=[0-9]{{3}}\b)")


def split_cells(line: str, contigs: Container[str]) -> list[str]:
    """From the first cell that holds anything. Raises ValueError if they can be told apart in two ways."""
    line = line.strip()
    if _TABBED.match(line):
        if line.isascii() and " " not in line and '"' not in line:
            return line.split("\t")
        line = _SPACES_IN_A_NUMBER.sub(lambda number: "".join(number[0].split()), line)
        return _unquoted(_BLANKS.split(line))
    found = _COMMA_OR_SEMICOLON.match(line)
    # A contig's name may hold a semicolon.
    delimiter = found[1] if found and line.partition(" ")[0] not in contigs else " "
    if delimiter == " ":
        cells = _unquoted(_BLANKS.split(_NARROW_SPACE_IN_A_NUMBER.sub("", line)))
    else:
        cells = _unquoted(next(csv.reader([line[: csv.field_size_limit()]], delimiter=delimiter)))
    if delimiter != ";" and not line.startswith("#") and _TWO_GROUPED.match("\t".join(cells[1:9])):
        raise ValueError(
            f"in {line[:60]!r}, {delimiter!r} may part columns or thousands. Separate the columns with tabs."
        )
    return cells


def _unquoted(cells: list[str]) -> list[str]:
    cells = [cell.strip(' "') for cell in cells]
    return cells[next((number for number, cell in enumerate(cells) if cell), 0) :]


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
