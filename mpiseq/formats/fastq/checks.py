"""What is checked of a sample's lanes together."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

from mpiseq.errors import InputError
from mpiseq.formats.fastq.files import file_sizes
from mpiseq.formats.fastq.stream import NoReads, stream_chunks
from mpiseq.formats.sheet.samples import Lane, Sample


def check_start(sample: Sample, chunk_bases: int, quality_offset: int | None) -> None:
    """Read the first chunk of each lane, except from a pipe, where it would be lost to the job."""
    empty = []
    for lane in sample.lanes:
        if None in file_sizes(lane) and not any(
            isinstance(file, Path) and file.is_dir() for file in lane.files
        ):
            continue
        try:
            with contextlib.closing(stream_chunks(lane, chunk_bases)) as chunks:
                next(chunks)[0].parse(quality_offset)
        except NoReads:
            empty.append(lane)
    warnings_of_empty_lanes(sample, empty)


def warnings_of_empty_lanes(sample: Sample, empty: Sequence[Lane]) -> list[str]:
    """Raises InputError if the sample has no other lane."""
    if len(empty) == len(sample.lanes):
        others = f", and nor does any other lane of {sample.name}" if len(empty) > 1 else ""
        raise InputError(f"{empty[0].files[0]} holds no reads{others}.")
    return [
        f"{lane.files[0]} holds no reads for the lane {lane.read_group.id}; {sample.name} goes on with its other lanes."
        for lane in empty
    ]
