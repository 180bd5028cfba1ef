"""GATK's report format, version 1.1: named tables in columns of fixed width."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, pairwise
from pathlib import Path
from typing import NamedTuple, TextIO

from xopen import xopen

from mpiseq.formats.text import READ_ERRORS

_REPORT = "#:GATKReport.v1.1:"
_TABLE = "#:GATKTable:"


class Section(NamedTuple):
    name: str
    description: str
    formats: Mapping[str, str]
    """Each column's name and % format."""
    rows: Sequence[Sequence[object]]


def format_report(sections: Sequence[Section]) -> str:
    return "\n".join([f"{_REPORT}{len(sections)}", *(line for s in sections for line in _lines(s)), ""])


def read_report(path: Path) -> dict[str, dict[str, list[str]]]:
    """The columns of each table. Raises ValueError, saying why, if the file is not a whole report."""
    try:
        with xopen(path, "rt", encoding="utf-8-sig", threads=0) as file:
            first = file.readline(100)
            if not first.startswith(_REPORT):
                raise ValueError(f"it does not start with {_REPORT}")
            tables = dict(_read_table(line, file) for line in file if line.strip())
    except UnicodeDecodeError as error:
        raise ValueError("it is not UTF-8 text") from error
    except READ_ERRORS as error:
        raise ValueError(
            getattr(error, "strerror", None) or f"it is cut short or damaged ({error})"
        ) from error
    if len(tables) < int(first.removeprefix(_REPORT)):
        raise ValueError("it is cut short")
    return tables


def _lines(section: Section) -> Iterator[str]:
    yield f"{_TABLE}{len(section.formats)}:{len(section.rows)}:{':'.join(section.formats.values())}:;"
    yield f"{_TABLE}{section.name}:{section.description}"
    columns = []
    for index, (name, form) in enumerate(section.formats.items()):
        texts = [form % row[index] for row in section.rows]
        width = max(map(len, [name, *texts]))
        pad = str.ljust if form == "%s" else str.rjust
        columns.append([name.ljust(width), *(pad(text, width) for text in texts)])
    yield from map("  ".join, zip(*columns, strict=True))
    yield ""


def _read_table(definition: str, file: TextIO) -> tuple[str, dict[str, list[str]]]:
    shape = re.match(rf"{_TABLE}\d+:(\d{{1,9}}):", definition)
    if not shape:
        raise ValueError(f"{definition.strip()[:40]!r} stands where a table should start")
    lines = list(islice(file, int(shape[1]) + 2))
    if len(lines) < int(shape[1]) + 2 or len(lines[-1].rstrip("\n")) < len(lines[1].rstrip()):
        raise ValueError("it is cut short")
    title, header, *rows = lines
    # Values may hold spaces, so the header's words tell where the columns start.
    edges = pairwise([*(word.start() for word in re.finditer(r"\S+", header)), None])
    columns = {header[start:stop].strip(): [row[start:stop].strip() for row in rows] for start, stop in edges}
    return title.removeprefix(_TABLE).partition(":")[0], columns
