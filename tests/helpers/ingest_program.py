"""The ingest stage alone, which test_ingest runs on real ranks."""

import argparse
from pathlib import Path

from mpiseq.engine.job import JobOptions
from mpiseq.engine.runner import run_job
from mpiseq.pipelines.reads.reference import prepare
from mpiseq.pipelines.reads.stages.chunks import ChunkStore
from mpiseq.pipelines.reads.stages.duplicates import mark_duplicates
from mpiseq.pipelines.reads.stages.ingest import ingest
from mpiseq.tools.ingesting.alignments import inspect_alignments
from mpiseq.tools.regions import GenomeBins


def workflow(job):
    reference = prepare(job, arguments.reference, None)
    source = job.on_root(lambda: inspect_alignments(arguments.bam, reference.contigs, "S"))
    store = ChunkStore(job.store, GenomeBins(reference.contigs))
    job.forget_damaged_work(["S"])
    ingest(job, source, reference, store, keep_duplicate_flags=arguments.keep, chunk_bytes=300_000)
    mark_duplicates(job, ["S"], store, 100)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    for name in ("reference", "bam", "out"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--memory", type=int, default=1 << 30)
    parser.add_argument("--keep", action="store_true")
    arguments = parser.parse_args()
    run_job(JobOptions(arguments.out, threads=2, memory=arguments.memory), workflow)
