"""The header row that spreadsheets and R put above a BED's rows."""

import re

from mpiseq.formats.bed_cells import is_tabbed, split_cells

_CONTIG = re.compile(r"(chr(om(osome)?)?|contig|scaffold|seq)(.*names?|.?id|1)?|[vx]1")
_START = re.compile(r".*start.*|begin|from|[vx]2")
_END = re.compile(r".*(end|stop)([^a-z].*|pos.*)?")
_LENGTHS = ("len", "length", "size", "width")


def header_titles(line: str, delimiter: str) -> list[str]:
    """In lower case. There are none if the line is no header."""
    titles = split_cells(line.casefold(), delimiter)
    if delimiter == " " and not is_tabbed(line, delimiter):
        # "Start position" and "Start (hg38)" are one title each.
        titles = [title for title in titles if title not in ("pos", "position") and title[:1] != "("]
    start = _find(_START, titles, 0)
    # A row's name may be start_codon.
    is_header = len(titles) > 2 and start and not any(title[:1].isdecimal() for title in titles[1:start])
    return titles if is_header else []


def contig_column(titles: list[str]) -> int:
    """Raises ValueError unless the start and the end follow it."""
    start = _find(_START, titles, 0)
    contig = _find(_CONTIG, titles, next(column for column, title in enumerate(titles) if title))
    end = _find(_END, titles, start + 1)
    if (contig, end) != (start - 1, start + 1) or "".join(titles[end : end + 1]) in _LENGTHS:
        raise ValueError("a header must name the contig, the start and the end, side by side in that order.")
    return contig


def _find(pattern: re.Pattern[str], titles: list[str], default: int) -> int:
    return next((column for column, title in enumerate(titles) if pattern.fullmatch(title)), default)
