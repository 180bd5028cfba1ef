"""The fastq_list.csv of BCL Convert and DRAGEN."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path, PureWindowsPath

from mpiseq.formats.sheet.flow_cells import Delivery, samples_of
from mpiseq.formats.sheet.illumina import FileName
from mpiseq.formats.sheet.rows import Columns, Row
from mpiseq.formats.sheet.samples import FileStems, Listener, Sample
from mpiseq.formats.text import folder_of
from mpiseq.storage import remote
from mpiseq.storage.urls import Location, Url
from mpiseq.system.checks import counted

COLUMNS = Columns("RGSM", "Read1File", "Read2File", ("RGID", "RGLB", "Lane"))
_NO_LIBRARY = "unknownlibrary"


def samples_in(rows: Sequence[Row], origin: Url | None, listener: Listener) -> list[Sample]:
    """Their files must exist, since only the reads name the flow cell."""
    stems = FileStems()
    deliveries: dict[object, tuple[Row, Delivery]] = {}
    moved = []
    for row in (row.without_na(COLUMNS) for row in rows):
        files = {column: _find(row, column, origin) for column in COLUMNS.files if column in row.cells}
        moved += [file for column, file in files.items() if file != row.location(column, origin)]
        delivery = _delivery(row, row.sample_name(COLUMNS.sample, stems), tuple(files.values()))
        first = delivery.files[0]
        identity = os.path.realpath(first) if isinstance(first, Path) else first
        earlier_row, earlier = deliveries.setdefault(identity, (row, delivery))
        # A file may have a row for each of its barcodes.
        is_listed_alike = earlier_row.cells[COLUMNS.first_mates] == row.cells[COLUMNS.first_mates]
        if not is_listed_alike or earlier._replace(entry=delivery.entry) != delivery:
            raise row.error(
                f"this row and line {earlier_row.line} both lead to {first}. Correct or delete one."
            )
    if moved:
        listener.say(
            f"Found {counted(len(moved), 'file')} near the list, not at the listed path, such as {moved[0]}."
        )
    return samples_of((delivery for _, delivery in deliveries.values()), listener)


def _delivery(row: Row, sample: str, files: tuple[Location, ...]) -> Delivery:
    library = row.cells.get("RGLB", _NO_LIBRARY)
    library = sample if library.casefold() == _NO_LIBRARY else library
    if name := FileName.parse(files[0].name):
        return Delivery(sample, library, name.entry, name.lane, name.part, files)
    if not (lane := re.fullmatch(r"L?([0-9]{1,3})(?:\.0+)?", row.cells.get("Lane", "0"))):
        raise row.error(f"the Lane is {row.cells['Lane']!r}. Write its number.")
    return Delivery(sample, library, row.cells.get("RGID", files[0].name), int(lane[1]), 1, files)


def _find(row: Row, column: str, origin: Url | None) -> Location:
    listed = row.location(column, origin)
    if isinstance(listed, Url) and "://" in row.cells[column]:
        return listed
    for place in (listed, *_places_after_a_move(row, column, origin)):
        if remote.stat_if_readable(place):
            return place
    raise row.error(
        f"cannot find {row.cells[column]}, there or near the list. Keep the list in the Reports folder that is "
        "beside the FASTQ files, or correct the path."
    )


def _places_after_a_move(row: Row, column: str, origin: Url | None) -> Iterator[Location]:
    """The list has the paths of the machine that wrote it. Their ends still lead from its folder, or the one above."""
    path = PureWindowsPath(row.cells[column])  # It takes either slash.
    steps = path.parts[bool(path.anchor) :]
    for start in range(len(steps)):
        end = "/".join(steps[start:])
        if origin:
            yield from (origin.beside(end), origin.beside(f"../{end}"))
        else:
            folder = folder_of(row.sheet).resolve()
            yield from (folder / end, folder.parent / end)
