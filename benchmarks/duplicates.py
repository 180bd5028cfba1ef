"""How much of the duplicates stage more threads can shorten: the real stage, on made-up signatures."""

import argparse
import json
import os
import sys
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Final, NamedTuple, cast

import numpy as np
import zstandard

from benchmarks.tables import markdown_table
from mpiseq.engine.driver import Driver
from mpiseq.engine.options import JobOptions
from mpiseq.engine.runner import run_job
from mpiseq.engine.stage import Pipeline
from mpiseq.engine.tasks import Key
from mpiseq.launch.launchers import Launcher
from mpiseq.options import Chosen
from mpiseq.pipelines.reads.chunks import STAGE, chunk_name
from mpiseq.pipelines.reads.shared import ReadsPipeline
from mpiseq.pipelines.reads.stages.duplicates import MarkDuplicates
from mpiseq.system import accounts
from mpiseq.system.children import run_tool
from mpiseq.tools.duplicates import SIGNATURE, Counts, LibraryCounts, Signatures

SAMPLE: Final = "S"
_RESULT: Final = "duplicates.json"
_PAIR: Final = 6
"""The shape of one that points inwards."""


class Marking(NamedTuple):
    seconds: float
    cpu_seconds: float
    one_thread_seconds: float
    """The CPU time of the ranks' main threads, polling aside."""

    def over_ideal(self, threads: int) -> float:
        """Modelled, as if nothing overlapped with the main thread's work."""
        return 1 + (threads - 1) * self.one_thread_seconds / self.cpu_seconds


def made_up_signatures(number: int, templates: int, chunks: int) -> Signatures:
    """Of a chunk. About a tenth are duplicates, and one in a hundred has no mate."""
    random, found = np.random.default_rng(number), np.zeros(templates, SIGNATURE)
    is_pair = random.random(templates) > 0.01
    found["position"] = found["file_order"] = random.integers(5 * templates * chunks, size=templates)
    found["mate_position"], found["shape"] = (found["position"] + 400) * is_pair, _PAIR * is_pair
    for name in "score", "tile", "x", "y":
        found[name] = random.integers(9000, size=templates)
    found["template"] = np.arange(templates)
    return found


def measure(out: Path, ranks: int, threads: int, chunks: int, templates: int, memory: int) -> Marking:
    size = [f"--threads={threads}", f"--chunks={chunks}", f"--templates={templates}", f"--memory={memory}"]
    command = [sys.executable, "-m", "benchmarks.duplicates", *size, f"--out={out}"]
    run_tool(Launcher(ranks).command(command, os.environ))
    return Marking(*json.loads((out / _RESULT).read_bytes()))


def _save_chunks(driver: Driver, chunks: int, templates: int) -> None:
    with driver.job.store.create(SAMPLE, "chunks") as writer:
        for number in range(chunks):
            signatures = made_up_signatures(number, templates, chunks)
            pairs = int(np.count_nonzero(signatures["shape"]))
            examined = Counts({0: LibraryCounts(templates - pairs, 2 * pairs, templates=templates)})
            chunk = {
                "counts": {"templates": templates},
                "examined": examined.to_json(),
                "signatures": writer.end_blob(zstandard.compress(signatures.tobytes(), 1)),
            }
            driver.checkpoint.record(Key(SAMPLE, STAGE, chunk_name(0, number)), chunk)
            driver.job.world.attend()


def _mark(driver: Driver, chunks: int, templates: int) -> None:
    job = driver.job
    if job.world.is_root:
        _save_chunks(driver, chunks, templates)
    driver.run([MarkDuplicates(cast(ReadsPipeline, Pipeline(job, Chosen([]))))], [SAMPLE])
    if job.world.is_root:
        stage = job.timings[MarkDuplicates.name]
        charged = sum((Counter(rank.cpu_accounts) for rank in stage.ranks), Counter[str]())
        cpu = sum(rank.cpu_seconds for rank in stage.ranks) - charged[accounts.POLLING]
        found = Marking(stage.seconds, cpu, charged[accounts.PER_RANK] + charged[accounts.SERIAL])
        (job.out / _RESULT).write_text(json.dumps(found))


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.duplicates", description=__doc__)
    parser.add_argument("--ranks", type=int, default=1, help="default: %(default)s")
    parser.add_argument("--threads", type=int, default=4, help="default: %(default)s")
    parser.add_argument("--chunks", type=int, default=600, help="default: %(default)s")
    parser.add_argument("--templates", type=int, default=6700, help="of a chunk; default: %(default)s")
    parser.add_argument("--memory", type=int, default=4 << 30, help="bytes a rank; default: %(default)s")
    parser.add_argument("--out", type=Path, help=f"under your own launcher: where to write {_RESULT}")
    options = parser.parse_args(arguments)
    size = options.chunks, options.templates
    if options.out:
        job_options = JobOptions(threads=options.threads, memory=options.memory)
        run_job(options.out, job_options, lambda driver: _mark(driver, *size))
    with tempfile.TemporaryDirectory() as out:
        found = measure(Path(out), options.ranks, options.threads, *size, options.memory)
    head = ["wall s", "CPU s", "of which in one thread", "modelled time over the ideal"]
    print(markdown_table([head, [f"{value:.2f}" for value in (*found, found.over_ideal(options.threads))]]))


if __name__ == "__main__":
    main()
