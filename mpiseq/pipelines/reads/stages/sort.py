"""The source of regions whose records were sent to the owners of their stripes."""

from collections.abc import Iterator, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np

from mpiseq.engine.stage import Results
from mpiseq.formats.bam.blocks import Labelled
from mpiseq.formats.bam.records import DUPLICATE
from mpiseq.pipelines.reads.chunks import ChunkIds, Numbering, stored_chunks
from mpiseq.pipelines.reads.cutting import cut_regions
from mpiseq.pipelines.reads.replay import replay
from mpiseq.pipelines.reads.shared import ReadsPipeline
from mpiseq.pipelines.reads.stages.regions import HeldRegion, RegionSource
from mpiseq.pipelines.reads.verdicts import DuplicateFlags, stored_flags


class _Marker(NamedTuple):
    flags: DuplicateFlags
    ids: ChunkIds
    numbering: Numbering

    def mark(self, batch: Labelled) -> None:
        chunks, templates = np.divmod(batch.labels, np.uint64(1 << 32))
        flags = batch.records.flags()
        flags[self.flags.is_duplicate(self.numbering(*self.ids.lanes_and_ordinals(chunks)), templates)] |= (
            DUPLICATE
        )
        batch.records.set_flags(flags)


class Sort(RegionSource):
    pipeline: ReadsPipeline

    def __init__(self, pipeline: ReadsPipeline) -> None:
        super().__init__(pipeline)
        self._markers: dict[str, _Marker | None] = {}

    def prepare(self, groups: Mapping[str, Results]) -> None:
        job, pipeline = self.job, self.pipeline
        pipeline.regions = {
            sample: cut_regions(pipeline, results, self.options.region_size)
            for sample, results in groups.items()
        }
        wanted = {sample: self.unfinished(sample, results) for sample, results in groups.items()}
        for sample, results in groups.items():
            replay(pipeline, sample, results, wanted[sample])
        self.held, self._markers = {}, {}
        with job.metered(
            self.name, sum(r.size for regions in wanted.values() for r in regions), self.unit
        ) as meter:
            pipeline.shuffle.settle()
            for sample, regions in wanted.items():
                holders = zip(regions, pipeline.shuffle.holders(sample, regions), strict=True)
                self.held[sample] = {
                    region.name: HeldRegion(sample, region, ranks) for region, ranks in holders
                }
                self._markers[sample] = self._load_marker(sample, groups[sample])
                meter.advance(
                    sum(region.size for region in regions), stored_chunks(groups[sample]).counts["records"]
                )

    def _load_marker(self, sample: str, results: Results) -> _Marker | None:
        job = self.job
        stored, numbering = job.world.broadcast(
            lambda: (stored_flags(results), stored_chunks(results).numbering())
        )
        if stored is None:
            return None
        flags = job.threads.run(partial(stored.load, job.store))
        return _Marker(flags, ChunkIds(self.pipeline.samples[sample]), numbering)

    def fetch(self, held: HeldRegion) -> Iterator[Labelled]:
        return self.pipeline.shuffle.fetch(held.sample, held.holders, *held.region.padded_keys)

    def mark(self, sample: str, batch: Labelled) -> None:
        if marker := self._markers[sample]:
            marker.mark(batch)
