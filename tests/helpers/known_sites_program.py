"""Indexes known sites on real ranks, in small pieces, and prints what the last rank finds."""

import json
import sys
from pathlib import Path

from mpiseq.engine.options import JobOptions
from mpiseq.engine.runner import run_job
from mpiseq.engine.stage import Pipeline
from mpiseq.formats.contigs import Contig, Interval
from mpiseq.options import Chosen
from mpiseq.pipelines.reads.stages.known_sites import GROUP, IndexKnownSites

CONTIGS = [Contig("chr1", 90_000), Contig("HLA-A*01:01", 3_000), Contig("chr10", 50_000)]
WHOLE = [Interval(number, 0, contig.length) for number, contig in enumerate(CONTIGS)]


def look_up(known, interval):
    starts, ends = known.spans(interval)
    indels = [(start, ref.decode(), alt.decode()) for start, ref, alt in known.indels(interval)]
    return [list(zip(starts.tolist(), ends.tolist(), strict=True)), indels]


def workflow(driver):
    job, paths = driver.job, [Path(path) for path in sys.argv[2:]]
    driver.forget_damaged_work([GROUP])
    stage = IndexKnownSites(Pipeline(job, Chosen([])), paths, CONTIGS, piece_bytes=20_000)
    driver.run([stage], [GROUP])
    known = job.on_root(lambda: stage.found(driver.results(GROUP)))
    if job.world.rank == job.world.size - 1:
        print(json.dumps([look_up(known, interval) for interval in WHOLE]))


if __name__ == "__main__":
    run_job(Path(sys.argv[1]), JobOptions(), workflow)
