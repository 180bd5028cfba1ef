"""The ingest stage alone, which test_ingest runs on real ranks."""

import argparse
from pathlib import Path

from mpiseq.engine.options import JobOptions
from mpiseq.engine.runner import run_job
from mpiseq.options import Chosen
from mpiseq.pipelines.reads.reference import ReferenceOptions
from mpiseq.pipelines.reads.shared import ReadsPipeline
from mpiseq.pipelines.reads.shuffle import Shuffle
from mpiseq.pipelines.reads.sources import ReadOptions
from mpiseq.pipelines.reads.stages import ingest
from mpiseq.pipelines.reads.stages.chunking import SaveChunk
from mpiseq.pipelines.reads.stages.duplicates import DuplicateOptions, MarkDuplicates


class AlwaysMark(MarkDuplicates):
    def __init__(self, pipeline):
        super().__init__(pipeline)
        self.options = DuplicateOptions()


def workflow(driver):
    ingest.CHUNK_BYTES = 300_000
    reads = ReadOptions(bam=(arguments.bam,), names=("S",))
    chosen = Chosen([ReferenceOptions(arguments.reference), reads, DuplicateOptions(not arguments.keep)])
    pipeline = ReadsPipeline(driver.job, chosen, [ingest.Ingest.with_steps(SaveChunk), AlwaysMark])
    driver.forget_damaged_work(["S"])
    pipeline.shuffle = Shuffle(driver.job, pipeline.chunks.bins, {"S": 0})
    driver.run(pipeline.stages, ["S"])
    pipeline.shuffle.settle()


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    for name in ("reference", "bam", "out"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--memory", type=int, default=1 << 30)
    parser.add_argument("--keep", action="store_true")
    arguments = parser.parse_args()
    run_job(arguments.out, JobOptions(threads=2, memory=arguments.memory), workflow)
