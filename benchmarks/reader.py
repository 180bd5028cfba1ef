"""How fast the reading rank turns one gzip pair into tasks, and whether its memory stays flat.

python -m benchmarks.reader --work DIR
"""

import argparse
import multiprocessing
import os
import pickle
import resource
import shutil
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from benchmarks.workload import STANDARD_SPAN
from mpiseq.formats.fastq.stream import stream_chunks
from mpiseq.formats.sheet.samples import Lane, ReadGroup
from mpiseq.system.resources import own_cores
from mpiseq.tools.aligners import DEFAULT_CHUNK_BASES

TARGET_PAIRS_PER_SECOND = 800_000


class Measurement(NamedTuple):
    pairs: int
    seconds: float
    cpu_seconds: float
    peak_mib: float


def measure(files: tuple[Path, ...]) -> Measurement:
    """Everything that the rank does to a chunk before MPI takes it."""
    start, start_cpu, pairs = time.monotonic(), sum(os.times()[:4]), 0
    for chunk, _ in stream_chunks(Lane(ReadGroup.for_sample("S"), files), DEFAULT_CHUNK_BASES):
        pickle.dumps((chunk, chunk.checksum()), pickle.HIGHEST_PROTOCOL)
        pairs += chunk.templates
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return Measurement(pairs, time.monotonic() - start, sum(os.times()[:4]) - start_cpu, peak)


def repeated(source: Path, copies: int, folder: Path) -> Path:
    with (folder / source.name).open("wb") as target:
        for _ in range(copies):
            with source.open("rb") as member:
                shutil.copyfileobj(member, target)
    return folder / source.name


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--work", type=Path, required=True, help="where benchmarks.standard left its workload"
    )
    parser.add_argument("--copies", type=int, nargs="+", default=[3, 12], help="input sizes, in workloads")
    arguments = parser.parse_args()
    sources = [arguments.work / f"span-{STANDARD_SPAN}" / f"reads_{mate}.fq.gz" for mate in (1, 2)]
    if not all(source.exists() for source in sources):
        parser.error(f"{sources[0].parent} has no reads; run benchmarks.standard with this --work first")
    print(f"{own_cores()} cores. The target is {TARGET_PAIRS_PER_SECOND:,} pairs/s on 2.\n")
    print("| Pairs | Pairs/s | CPU-s per million pairs | Peak MiB |")
    print("|--:|--:|--:|--:|")
    for copies in arguments.copies:
        with tempfile.TemporaryDirectory(dir=arguments.work) as folder:
            files = tuple(repeated(source, copies, Path(folder)) for source in sources)
            # A new process has a peak of its own.
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                found = process.submit(measure, files).result()
        print(
            f"| {found.pairs:,} | {found.pairs / found.seconds:,.0f} "
            f"| {found.cpu_seconds / found.pairs * 1e6:.2f} | {found.peak_mib:.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
