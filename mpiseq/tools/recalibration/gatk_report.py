"""GATK's report format, version 1.1: named tables in columns of fixed width."""

import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice, pairwise
from pathlib import Path
from typing import NamedTuple

from mpiseq.formats.text import stream_lines

_REPORT = "#:GATKReport.v1.1:"
_TABLE = "#:GATKTable:"
# There are thousands of rows for each read group, too many to hold as objects.
_ROWS_AT_ONCE = 4096


class Section(NamedTuple):
    name: str
    description: str
    formats: Mapping[str, str]
    """Each column's name and % format."""
    rows: Iterable[Sequence[object]]


def format_report(sections: Sequence[Section]) -> Iterator[str]:
    """The text, in parts."""
    yield f"{_REPORT}{len(sections)}\n"
    for section in sections:
        yield from _format_table(section)


def read_report(path: Path) -> dict[str, dict[str, list[str]]]:
    """The columns of each table. Raises ValueError, saying why, if the text is not a whole report."""
    lines = stream_lines(path)
    first = next(lines, "")
    if not first.startswith(_REPORT):
        raise ValueError(f"it does not start with {_REPORT}")
    tables = dict(_read_table(line, lines) for line in lines if line.strip())
    if len(tables) < int(first.removeprefix(_REPORT)):
        raise ValueError("it is cut short")
    return tables


def _format_table(section: Section) -> Iterator[str]:
    titles, forms, rows = list(section.formats), section.formats.values(), iter(section.rows)
    widths, count, batches = list(map(len, titles)), 0, []
    while batch := list(islice(rows, _ROWS_AT_ONCE)):
        columns = [[form % row[index] for row in batch] for index, form in enumerate(forms)]
        widths = [max(width, *map(len, texts)) for width, texts in zip(widths, columns, strict=True)]
        batches.append(["\n".join(texts) for texts in columns])
        count += len(batch)
    yield f"{_TABLE}{len(titles)}:{count}:{':'.join(forms)}:;\n{_TABLE}{section.name}:{section.description}\n"
    yield "  ".join(map(str.ljust, titles, widths)) + "\n"
    layout = (
        "  ".join(f"%{'-' * (form == '%s')}{width}s" for form, width in zip(forms, widths, strict=True))
        + "\n"
    )
    while batches:
        yield "".join(
            layout % row for row in zip(*(texts.split("\n") for texts in batches.pop(0)), strict=True)
        )
    yield "\n"


def _read_table(definition: str, lines: Iterator[str]) -> tuple[str, dict[str, list[str]]]:
    shape = re.match(rf"{_TABLE}\d+:(\d{{1,9}}):", definition)
    if not shape:
        raise ValueError(f"{definition.strip()[:40]!r} stands where a table should start")
    title, header = next(lines, ""), next(lines, "")
    # Values may hold spaces, so the header's words tell where the columns start.
    edges = list(pairwise([*(word.start() for word in re.finditer(r"\S+", header)), None]))
    columns: list[list[str]] = [[] for _ in edges]
    row = header
    for row in islice(lines, int(shape[1])):
        for column, (start, stop) in zip(columns, edges, strict=True):
            column.append(sys.intern(row[start:stop].strip()))
    if not columns or len(columns[0]) < int(shape[1]) or len(row.rstrip("\n")) < len(header.rstrip()):
        raise ValueError("it is cut short")
    return title.removeprefix(_TABLE).partition(":")[0], dict(zip(header.split(), columns, strict=True))
