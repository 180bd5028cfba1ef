"""Many real ranks run the real pipeline on few reads, and sleep where they would align and call.

So the sleeps and the engine's latencies decide the time, and not this machine's cores. The model is given the
sleeps, and the other costs of a run on two ranks without them.
"""

import argparse
import math
import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Final

import numpy as np

from benchmarks import crowding, runs
from benchmarks.calibration import costs_of
from benchmarks.measuring import check_reads
from benchmarks.runs import Run
from benchmarks.stand_ins import READ_LENGTH, write_placed_reads
from benchmarks.workload import write_random_reference
from mpiseq.formats.contigs import Contig
from mpiseq.launch.launchers import Launcher
from mpiseq.planning.costs import Costs
from mpiseq.planning.model import Cluster
from mpiseq.simulation.sample import SimulatedSample
from mpiseq.simulation.variants import random_variants, write_vcf
from mpiseq.system.children import run_tool
from mpiseq.tools.regions import region_bytes

_DEPTH: Final = 30


class Replay:
    def __init__(self, folder: Path, options: argparse.Namespace) -> None:
        rng, length = np.random.default_rng(1), options.length
        self._sample = sample = SimulatedSample.in_folder(folder, folder / "ref.fa")
        self._options, self._out = options, folder / "out"
        self._pairs = _DEPTH * length // (2 * READ_LENGTH)
        (genome,) = write_random_reference(rng, sample.reference, length)
        write_vcf(sample.known_sites, [Contig(genome.contig, length)], random_variants(rng, genome), None)
        write_placed_reads(rng, genome.bases, self._pairs, [sample.reads_1, sample.reads_2])

    def run(self, ranks: int, task_seconds: float) -> Run:
        """Raises ToolError unless the BAM holds every read."""
        sample, options = self._sample, self._options
        chunk_bases = _DEPTH * options.length // (options.ranks * options.chunks)
        region_size = options.length // (options.ranks * options.regions)
        job = ["run", *runs.inputs_of(sample), "-o", self._out, "--threads", 1, "--restart"]
        job += [
            "--aligner",
            "sleep",
            "--aligner-args",
            task_seconds / chunk_bases,
            "--chunk-bases",
            chunk_bases,
        ]
        job += [
            "--caller",
            "sleep",
            "--caller-args",
            task_seconds / region_size,
            "--region-size",
            region_size,
        ]
        program = [sys.executable, "-m", "benchmarks.stand_ins", *map(str, job), *options.mpiseq_args]
        run_tool(Launcher(ranks).command(program, os.environ))
        check_reads(self._out / f"{runs.SAMPLE}.bam", self._pairs)
        return runs.read_run(self._out)


def _with_sleeps(costs: Costs, sleeps: dict[str, float]) -> Costs:
    stages = {
        name: replace(cost, cpu_seconds=cost.cpu_seconds + sleeps.get(name, 0))
        for name, cost in costs.stages.items()
    }
    return replace(costs, stages=stages)


def _findings(options: argparse.Namespace) -> Iterator[tuple[str, bool]]:
    options.work.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=options.work) as folder:
        replay = Replay(Path(folder).absolute(), options)
        awake = costs_of(replay.run(crowding.CALIBRATING_RANKS, 0))
        run = replay.run(options.ranks, options.seconds)
    ranks, regions = options.ranks, run["samples"][runs.SAMPLE]["regions"]
    sleeps = {
        "align": options.chunks * options.seconds * ranks,
        "call": options.regions * options.seconds * ranks,
    }
    # A sleeping rank leaves its core to the others, so only the stages without sleeps are crowded.
    stages = {**crowding.crowded(awake, ranks).stages, **{name: awake.stages[name] for name in sleeps}}
    # The model counts regions by their bytes, so it is given the job in which these have their usual size.
    costs = replace(
        _with_sleeps(replace(awake, stages=stages), sleeps), record_bytes=regions * region_bytes(0)
    )
    memory = run["memory"] * costs.record_bytes // awake.record_bytes
    cluster = Cluster(ranks, 1, 1, math.inf, math.inf, seconds_to_open=0, rank_memory=memory)
    summary = (
        f"{awake.chunks:,} chunks and {regions:,} regions sleep {options.seconds:g} s each, and the BAM holds every "
        f"read. The ranks slept for {sum(sleeps.values()) / ranks / run['seconds']:.1%} of the time, and kept "
        f"{runs.cpu_seconds_of(run) / run['seconds']:.1f} cores busy."
    )
    yield summary, True
    yield crowding.compare(f"{ranks} ranks", run, costs, cluster, index_bytes=0)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = runs.synthetic_parser("replay", __doc__, ranks=64)
    add = parser.add_argument
    add("--chunks", type=int, default=50, metavar="N", help="per rank; default: %(default)s")
    add("--regions", type=int, default=8, metavar="N", help="per rank; default: %(default)s")
    add("--seconds", type=float, default=3, metavar="S", help="of each one's sleep; default: %(default)s")
    return runs.report(parser, _findings(parser.parse_args(arguments)))


if __name__ == "__main__":
    sys.exit(main())
