"""Matching an aligner's records with the reads that it was given."""

import numpy as np

from mpiseq.arrays import I64, U32
from mpiseq.errors import ToolError
from mpiseq.formats.bam.records import Records
from mpiseq.formats.fastq.reads import Reads
from mpiseq.tools.aligners import _templates

_NAME_SIZE_AT = 12
_NAME_AT = 36


def match_reads(records: Records, reads: Reads, aligner: str) -> tuple[Records, U32]:
    """The records in the order of the reads, and each one's template.

    Raises ToolError unless every read has one primary record.
    """
    mates = 1 + reads.paired
    templates, missing = _templates.number(records.data, records.offsets, reads.text, reads.layout, mates)
    if missing >= 0:
        records = records.take(np.argsort(_templates_by_name(records, reads, aligner), kind="stable"))
        templates, missing = _templates.number(records.data, records.offsets, reads.text, reads.layout, mates)
    if missing == len(reads):
        raise ToolError(f"{aligner} wrote more than one primary record for {reads.name(missing - 1)}.")
    if missing >= 0:
        needed = "a primary record for each mate, flagged as first or second" if reads.paired else "one"
        raise ToolError(
            f"{aligner} dropped reads, or wrote one twice: {reads.name(missing)} lacks its primary record "
            f"in its place. Mapped or not, it needs {needed}."
        )
    return records, templates


def _templates_by_name(records: Records, reads: Reads, aligner: str) -> I64:
    starts, layout = records.offsets[:-1], reads.layout[:: 1 + reads.paired]
    sizes = records.data[starts + _NAME_SIZE_AT].astype(np.int64) - 1
    written = _templates.strings(records.data, starts + _NAME_AT, sizes)
    given = _templates.strings(reads.text, layout[:, 0], layout[:, 1])
    order = np.argsort(given, kind="stable")
    templates: I64 = order[np.searchsorted(given[order], written).clip(max=len(given) - 1)]
    if len(strangers := written[given[templates] != written]):
        name = strangers[0].decode(errors="replace")
        raise ToolError(f"{aligner} wrote a record for {name}, which is not the name of a read it was given.")
    return templates
