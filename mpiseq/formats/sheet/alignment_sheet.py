"""Sheets of aligned samples: a row for each BAM or CRAM file, in the columns of nf-core/sarek."""

import re
from dataclasses import dataclass
from pathlib import Path

from mpiseq.errors import InputError
from mpiseq.formats.sheet.rows import Columns, Row, find_header, read_rows
from mpiseq.formats.sheet.sample_sheet import ANSWERS, CONTROL, SEXES, STATUSES
from mpiseq.formats.sheet.samples import FileStems
from mpiseq.formats.text import read_lines
from mpiseq.storage.urls import Location, Url

_INDEXES = ("bai", "crai")
# A project's sheet may name its reads too.
_OTHERS = ("patient", "sex", "status", CONTROL, *_INDEXES, "fastq_1", "fastq_2")
_FILE_NAME = re.compile(r".+\.(bam|cram)", re.IGNORECASE)
_KINDS = (
    Columns("sample", "bam", "cram", _OTHERS, _FILE_NAME),
    Columns("sample", "cram", "bam", _OTHERS, _FILE_NAME),
)


@dataclass(frozen=True)
class AlignedSample:
    file: Location
    name: str | None = None
    """By default, the one in the file's header."""
    index: Location | None = None
    """By default, the one beside the file."""
    sex: str | None = None
    is_tumour: bool = False
    patient: str | None = None
    is_control: bool = False


def read_alignment_sheet(path: Path, origin: Url | None = None) -> list[AlignedSample]:
    """If the sheet is a copy of `origin`, relative paths start there."""
    lines = read_lines(path)
    if not (header := find_header(lines, *_KINDS)):
        raise InputError(
            f"{path} has no header with the columns sample and bam, or sample and cram, separated by commas, "
            "semicolons or tabs. Start it with the line sample,sex,bam. A sheet of FASTQ files is for `mpiseq run`."
        )
    rows = [row.without_na(header.columns) for row in read_rows(path, lines, header)]
    if not rows:
        raise InputError(f"{path} lists no samples. Add a row for each below the header.")
    stems, first_lines = FileStems(), dict[str, int]()
    for row in rows:
        name = row.sample_name("sample", stems)
        if (line := first_lines.setdefault(name, row.line)) != row.line:
            raise row.error(
                f"the sample {name!r} is repeated from line {line}. List it once, or give all its files to "
                "`mpiseq run --bam`."
            )
    return [_sample(row, header.columns, origin) for row in rows]


def _sample(row: Row, columns: Columns, origin: Url | None) -> AlignedSample:
    column, other = columns.files
    if other in row.cells:
        raise row.error(
            f"it has both a {column} and a {other}. Keep the {column}, which may be of either format."
        )
    index = next((row.location(name, origin) for name in _INDEXES if name in row.cells), None)
    return AlignedSample(
        row.location(column, origin),
        row.cells["sample"],
        index,
        row.choice("sex", SEXES),
        is_tumour=row.choice("status", STATUSES) == "tumour",
        patient=row.cells.get("patient"),
        is_control=row.choice(CONTROL, ANSWERS) == "yes",
    )
