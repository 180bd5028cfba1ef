"""The stage that reads each gVCF once, and saves it in slices that a region can read alone."""

import struct
from array import array
from collections.abc import Sequence
from typing import TypedDict

from mpiseq.engine.stage import QueuedStage, Results
from mpiseq.engine.store import Blob, Store
from mpiseq.engine.tasks import Outcome, Task
from mpiseq.options import Settings, json_digest
from mpiseq.pipelines.joint.shared import GROUP, CohortPipeline
from mpiseq.storage import remote
from mpiseq.system import traffic
from mpiseq.tools.inheritance import Chromosome
from mpiseq.tools.joint.slices import Slice, Slicer

_TWO_EDGES = struct.Struct("2q")
_FIRST_EDGE = 1
"""No edge is 0, which is what a lost write leaves."""


class Sliced(TypedDict):
    slices: Blob
    edges: Blob
    """Of the slices, in their blob. The root could not hold them for every sample and region."""
    has_one_x: bool


def facts_of_members(samples: Sequence[str]) -> Settings:
    return {"the digest of the list of samples": json_digest(samples)}


class SliceFiles(QueuedStage[CohortPipeline]):
    name, unit = "slice", "files"

    def facts_of_input(self, group: str, results: Results) -> Settings:
        pipeline = self.pipeline
        return {
            "the reference's digest": pipeline.prepared.digest,
            **facts_of_members(pipeline.samples),
            **{
                f"the size and time of {file.sample}'s gVCF": f"{file.size} bytes, version {file.version}"
                for file in pipeline.files
            },
            "the regions' length": pipeline.axis.region_length,
        }

    def plan(self, group: str, results: Results) -> list[Task]:
        tasks = [
            Task(self.key(group, number), number, file.size)
            for number, file in enumerate(self.pipeline.files)
        ]
        return sorted(tasks, key=lambda task: -task.weight)

    def run(self, number: int) -> Sliced:
        file, axis = self.pipeline.files[number], self.pipeline.axis
        slicer = Slicer(file.location, axis, self.pipeline.inheritance.contig_of.get(Chromosome.X))
        edges = array("q", [_FIRST_EDGE])
        with self.job.store.open_log(GROUP, "slices") as log:
            log.write(bytes(_FIRST_EDGE))
            for (packed,) in slicer.slices():
                log.write(packed)
                edges.append(edges[-1] + len(packed))
            saved = Sliced(
                slices=log.end_blob(), edges=log.end_blob(edges.tobytes()), has_one_x=slicer.has_one_x
            )
        if remote.stat(file.location)[:2] != (file.size, file.version):
            raise remote.changed_while_read(file.location)
        return saved

    def count(self, outcome: Outcome) -> int:
        return 1


def read_slices(store: Store, samples: Sequence[Sliced], region: int) -> list[Slice]:
    found = [Slice(b"")] * len(samples)
    for number, file in store.with_their_files([sample["slices"] for sample in samples]):
        slices, edges = samples[number]["slices"], samples[number]["edges"]
        pair = traffic.pread(file, _TWO_EDGES.size, edges["offset"] + 8 * region)
        start, end = _TWO_EDGES.unpack(pair.ljust(_TWO_EDGES.size, b"\0"))
        if not _FIRST_EDGE <= start <= end <= slices["size"]:
            raise store.damage(edges)
        found[number] = Slice(traffic.pread(file, end - start, slices["offset"] + start))
    return found
