"""Reading a region's records from a file that has been scanned."""

from collections.abc import Iterable, Iterator
from typing import Final

import numpy as np

from mpiseq.formats.bam.blocks import Labelled
from mpiseq.formats.bam.records import Records
from mpiseq.formats.fasta.reference import Reference
from mpiseq.tools.indexed.scanning import StretchTable
from mpiseq.tools.ingesting.alignment_ranges import ByteRange, RangeReader
from mpiseq.tools.ingesting.alignments import AlignedInput, join_templates
from mpiseq.tools.ingesting.matches import spell_out_matches

_LARGEST_PILE_HELD: Final = 8 << 20


def stretches_between(table: StretchTable, low: int, high: int) -> list[ByteRange]:
    """Those that may hold sort keys from `low` to just below `high`, in the file's order."""
    rows = table[(table["last_key"] >= np.uint64(low)) & (table["first_key"] < np.uint64(high))]
    return list(dict.fromkeys(ByteRange(*row[2:]) for row in rows.tolist()))


def records_between(
    source: AlignedInput,
    reader: RangeReader,
    reference: Reference,
    stretches: Iterable[ByteRange],
    low: int,
    high: int,
) -> Iterator[Records]:
    """With the reference's contig numbers, in the file's order."""
    for stretch in stretches:
        records = source.adopt(reader.read(stretch)[0], keep_duplicate_flags=True)
        keys = records.sort_keys()
        is_wanted = (keys >= np.uint64(low)) & (keys < np.uint64(high))
        if is_wanted.any():
            records = records if is_wanted.all() else records.take(np.flatnonzero(is_wanted))
            spell_out_matches(records, reference)
            yield records


def tied_as_given(batches: Iterable[Records]) -> Iterator[Labelled]:
    """Labelled so that a `Sorter` keeps the order of records at one place."""
    return (Labelled(records, np.zeros(len(records), np.uint64)) for records in batches)


def tied_by_name(batches: Iterable[Records]) -> Iterator[Labelled]:
    """Labelled so that a `Sorter` gives them the order that ingesting does, whichever program sorted the file."""
    for records in filter(len, _in_whole_piles(batches)):
        hashes = records.name_hashes()
        # Only a template's own records can tie in place and name, and few batches have such.
        if (np.diff(np.sort(hashes ^ records.sort_keys())) == 0).any():
            records = join_templates(records, hashes).records
            hashes = records.name_hashes()
        yield Labelled(records, hashes)


def _in_whole_piles(batches: Iterable[Records]) -> Iterator[Records]:
    """The records that start at one position come in one batch, as far as memory allows."""
    pile = Records.concatenate([])
    for records in batches:
        places = records.sort_keys() >> np.uint64(1)
        last = int(np.argmax(places == places[-1]))
        second = min(last, int(np.argmax(places != places[0])))
        if last or len(pile.data) > _LARGEST_PILE_HELD:
            yield Records.concatenate([pile, records.slice(0, second)])
            yield records.slice(second, last)
            pile = Records.concatenate([])
        pile = Records.concatenate([pile, records.slice(last, len(records))])
    yield pile
