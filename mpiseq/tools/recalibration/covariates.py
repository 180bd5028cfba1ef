"""What sorts bases into classes: read group, reported quality, context and cycle."""

from collections.abc import Sequence
from itertools import product
from typing import Final

import numpy as np

from mpiseq.arrays import I32, U8, c_strings
from mpiseq.errors import InputError
from mpiseq.formats.bam.records import Records
from mpiseq.formats.sheet.samples import ReadGroup

# As in covariates.pxd.
MIN_QUALITY: Final = 6
MAX_QUALITY: Final = 93
MAX_CYCLE: Final = 500
NO_CONTEXT: Final = 16
CYCLE_ZERO: Final = NO_CONTEXT + 1 + MAX_CYCLE
CELLS: Final = CYCLE_ZERO + MAX_CYCLE + 1
NO_GROUP: Final = -1
TOO_LONG: Final = -2

QUALITIES: Final = MAX_QUALITY + 1
CONTEXTS: Final = ["".join(pair) for pair in product("ACGT", repeat=2)]

_NAME_OFFSET = 36


def _context_cells() -> U8:
    """For each strand, the cell of two stored bases: previous << 4 | current, in BAM's 4-bit codes."""
    cells = np.full((2, 256), NO_CONTEXT, np.uint8)
    for cell, (previous, current) in enumerate(product(range(4), repeat=2)):
        cells[0, 16 << previous | 1 << current] = cell
        cells[1, 128 >> previous | 8 >> current] = cell
    return cells


CONTEXT_CELLS: Final = _context_cells()


def table_name(read_group: ReadGroup) -> str:
    """GATK knows a read group by its platform unit, if it has one."""
    return (dict(read_group.fields).get("PU") or read_group.id).strip()


class Groups:
    """Numbers the read groups in order of their names in a table, which several may share."""

    def __init__(self, read_groups: Sequence[ReadGroup]) -> None:
        self.names = sorted({table_name(group) for group in read_groups})
        number = {name: index for index, name in enumerate(self.names)}
        by_id = {group.id.encode(): number[table_name(group)] for group in read_groups}
        ids = sorted(by_id)
        self.ids = c_strings(ids)
        self.numbers: I32 = np.array([by_id[key] for key in ids], np.int32)


def refuse_unfit(records: Records, groups: I32) -> None:
    """Raise for the first record that has NO_GROUP or TOO_LONG in place of its group."""
    if groups.min(initial=0) >= 0:
        return
    index = int(np.argmax(groups < 0))
    record = records.slice(index, index + 1).data.tobytes()
    name = record[_NAME_OFFSET:].partition(b"\0")[0].decode(errors="replace")
    problem, remedy = {
        TOO_LONG: (f"is longer than the {MAX_CYCLE} cycles that recalibration models", "Trim the reads"),
        NO_GROUP: (
            "has no RG tag that names one of the sample's read groups, which recalibration needs",
            "Add read groups with samtools addreplacerg",
        ),
    }[int(groups[index])]
    raise InputError(f"read {name!r} {problem}. {remedy}, or run without --known-sites and --recal-table.")
