"""The stage that joins all samples in each region, into a piece of the cohort's VCF that is written in place."""

from collections.abc import Mapping
from concurrent.futures import Future
from functools import partial
from typing import Any

import numpy as np

from mpiseq.arrays import I32, I64
from mpiseq.engine.in_place import Drafts, WritingInPlace
from mpiseq.engine.outputs import Outputs
from mpiseq.engine.stage import PreparedStage, Results
from mpiseq.engine.tasks import Outcome, Task
from mpiseq.errors import DamageError
from mpiseq.formats.zstd import DamagedFrame
from mpiseq.options import Settings, json_digest
from mpiseq.pipelines.joint.shared import GROUP, CohortPipeline
from mpiseq.pipelines.joint.slicing import Sliced, SliceFiles, read_slices
from mpiseq.pipelines.reads.encodings import Vcf
from mpiseq.pipelines.reads.pieces import total
from mpiseq.tools.joint import joining
from mpiseq.tools.joint.families import Families

_OUTPUT = "calls"
_FAMILIES = ".families.tsv"
_COUNTS_AT_ONCE = 1024


def facts_of_families(families: Families) -> Settings:
    return {"the digest of the pedigree": json_digest([child[:-1] for child in families.children])}


class Genotype(WritingInPlace[CohortPipeline], PreparedStage[CohortPipeline]):
    name, unit = "genotype", "sites"
    suffixes = (_FAMILIES, *(Vcf.suffix + index for index in ("", ".tbi", ".csi")))

    def __init__(self, pipeline: CohortPipeline) -> None:
        super().__init__(pipeline)
        self._encoding = Vcf(pipeline.genome)
        self._regions = [str(number) for number in range(pipeline.axis.region_count)]
        self._sliced: list[Sliced]
        self._trios: I32

    def facts(self, group: str) -> Settings:
        return facts_of_families(self.pipeline.families)

    def prepare(self, groups: Mapping[str, Results]) -> None:
        for results in groups.values():
            saved = results[SliceFiles.name]
            self._sliced = self.job.world.broadcast(partial(_in_order, saved))
            self._trios = self.pipeline.families.trios([sample["has_one_x"] for sample in self._sliced])

    def plan(self, group: str, results: Results) -> list[Task]:
        self.lay_out(group, {_OUTPUT: len(self._header())}, self._regions, results)
        return [Task(self.key(group, name), int(name)) for name in self._regions]

    def run(self, number: int) -> dict[str, Any] | Future[dict[str, Any]]:
        return self.in_place.run(self.key(GROUP, number), [_OUTPUT], partial(self._join, number))

    def _join(self, number: int, drafts: Drafts) -> dict[str, Any]:
        pipeline = self.pipeline
        slices = read_slices(self.job.store, self._sliced, number)
        try:
            region = joining.JoinedRegion(
                pipeline.genome, pipeline.axis, number, pipeline.files, slices, self._trios
            )
        except DamagedFrame:
            raise DamageError(
                f"a file in {self.job.store.folder} is damaged. The same command redoes the work behind it."
            ) from None
        piece = self._encoding.write_batches(
            drafts.of[_OUTPUT], drafts.log, region.lines(pipeline.inheritance)
        )
        return {
            _OUTPUT: piece,
            "counts": region.counts,
            "trios": drafts.log.end_blob(region.trio_counts.tobytes()),
        }

    def count(self, outcome: Outcome) -> int:
        return int(outcome.result["counts"]["lines"])

    def _header(self) -> bytes:
        pipeline = self.pipeline
        text = joining.header(pipeline.genome.contigs, pipeline.samples, bool(pipeline.families.children))
        return self._encoding.encode_header(text.decode())

    def describe(self, outputs: Outputs, results: Results) -> None:
        regions, families = [results[self.name][name] for name in self._regions], self.pipeline.families
        outputs.joined.append(
            self._encoding.file(GROUP, self._header(), [notes[_OUTPUT] for notes in regions])
        )
        counts = total(notes["counts"] for notes in regions)
        outputs.summary.update(members=self.pipeline.samples, counts=counts, regions=len(regions))
        if families.children:
            summed = self._sum_trios(regions)
            outputs.whole[GROUP + _FAMILIES] = families.table(summed)
            outputs.summary["families"] = families.summary(summed)

    def _sum_trios(self, regions: list[Mapping[str, Any]]) -> I64:
        summed = np.zeros((len(self.pipeline.families.children), 3), np.int64)
        blobs = [notes["trios"] for notes in regions]
        for start in range(0, len(blobs), _COUNTS_AT_ONCE):
            for counts in self.job.store.read_all(blobs[start : start + _COUNTS_AT_ONCE]):
                summed += np.frombuffer(counts, np.int64).reshape(summed.shape)
        return summed


def _in_order(saved: Mapping[str, Sliced]) -> list[Sliced]:
    return [saved[str(number)] for number in range(len(saved))]
