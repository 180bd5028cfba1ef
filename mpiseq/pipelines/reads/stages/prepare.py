"""What a region's owner does with its sorted records: realign them, count their errors, and store them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict

import numpy as np

from mpiseq.engine.store import Blob, Store
from mpiseq.formats.bam.blocks import Labelled, write_blocks
from mpiseq.formats.bam.records import Records
from mpiseq.formats.fasta.reference import Reference
from mpiseq.formats.sheet.samples import Sample
from mpiseq.pipelines.reads.scope import Scope
from mpiseq.pipelines.reads.site_blocks import KnownSites
from mpiseq.tools import realignment, recalibration
from mpiseq.tools.regions import Region

_BLOCK_BYTES = 1 << 20
_NO_LABELS = np.empty(0, np.uint64)


@dataclass(frozen=True)
class PrepareOptions:
    realign: bool = False
    known_sites: Sequence[Path] = ()
    recal_table: Path | None = None
    quality_bins: Sequence[int] = ()
    keep_original_qualities: bool = False

    @property
    def learns_table(self) -> bool:
        return bool(self.known_sites) and self.recal_table is None


class SortedRegion(TypedDict):
    blocks: Blob
    """Its records, padding included."""
    records: int
    """Those that it owns."""
    realigned: int
    error_counts: Blob | None
    wave: str


@dataclass(frozen=True)
class RegionPreparer:
    store: Store
    reference: Reference
    known: KnownSites
    scope: Scope
    options: PrepareOptions

    def save(self, sample: Sample, region: Region, batches: Iterable[Records], wave: str) -> SortedRegion:
        counter = None
        if self.options.learns_table:
            counter = recalibration.Counter(self.reference, sample.read_groups, self.known.spans)
        stats = realignment.RealignmentStats()
        if self.options.realign:
            batches = realignment.realign(batches, self.reference, self.known.indels, stats)
        owned_count = 0

        def counted() -> Iterator[Labelled]:
            nonlocal owned_count
            for records in batches:
                owned = region.owned(records)
                owned_count += len(owned)
                if counter:
                    counter.add(self.scope.within(owned))
                yield Labelled(records, _NO_LABELS)

        with self.store.create(sample.name, f"region-{region.name.replace(':', '_')}") as writer:
            write_blocks(counted(), writer.write, _BLOCK_BYTES)
            return SortedRegion(
                blocks=writer.end_blob(),
                records=owned_count,
                realigned=stats.count(*region.owned_keys),
                error_counts=writer.end_blob(counter.counts().to_bytes()) if counter else None,
                wave=wave,
            )
