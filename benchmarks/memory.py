"""Peak memory on inputs that resist being divided: `python -m benchmarks.memory`.

A rank's memory is that of its process and its children together, sampled every few milliseconds. It leaves out
the index, which is in shared memory, and the pages of libraries, which are shared too.
"""

import argparse
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from xopen import xopen

from benchmarks.processes import rank_memory, ranks_under
from mpiseq.arrays import U8
from mpiseq.options.values import memory_size
from mpiseq.system.children import child

_READ_LENGTH = 150
_BATCH = 50_000
_LETTERS = np.frombuffer(b"ACGT", np.uint8)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, default="benchmark-work")
    parser.add_argument("--reads", type=int, default=2_000_000)
    parser.add_argument("--memory", default="256M")
    parser.add_argument("--ranks", type=int, default=2)
    arguments = parser.parse_args()
    folder = arguments.work / "memory"
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(1)
    genome = rng.integers(4, size=200_000, dtype=np.uint8)
    (folder / "ref.fa").write_bytes(b">genome\n" + _LETTERS[genome].tobytes() + b"\n")
    left, right = genome[100_000:][:_READ_LENGTH], 3 - genome[100_200:][:_READ_LENGTH][::-1]

    cases: dict[str, tuple[Sequence[U8 | None], list[str]]] = {
        "pairs at one position": ([left, right], []),
        "single reads at one position, no markdup": ([left], ["--no-markdup"]),
        "pairs that do not map": ([None, None], []),
    }
    print(f"{arguments.reads:,} reads, {arguments.ranks} ranks, --memory {arguments.memory}")
    for name, (sources, options) in cases.items():
        command = [
            sys.executable,
            "-m",
            "mpiseq",
            "run",
            "-r",
            folder / "ref.fa",
            "-o",
            folder / "out",
            *options,
        ]
        for mate, source in enumerate(sources, 1):
            write_reads(rng, folder / f"{mate}.fq.gz", source, arguments.reads // len(sources))
            command += [f"-{mate}", folder / f"{mate}.fq.gz"]
        start = time.monotonic()
        peak = peak_rank_memory(
            [*command, "-n", str(arguments.ranks), "--memory", arguments.memory, "--restart"]
        )
        share = peak / memory_size(arguments.memory)
        print(f"{name:<42}{peak >> 20:>5} MiB{share:>6.0%} of the limit{time.monotonic() - start:>6.0f} s")


def write_reads(rng: np.random.Generator, path: Path, source: U8 | None, count: int) -> None:
    """Copies of `source` with errors, or random reads."""
    with xopen(path, "wb", compresslevel=1) as file:
        for first in range(0, count, _BATCH):
            shape = min(_BATCH, count - first), _READ_LENGTH
            codes = rng.integers(4, size=shape, dtype=np.uint8)
            if source is not None:
                codes = np.where(rng.random(shape) < 0.003, codes, source)
            qualities = rng.integers(53, 74, size=shape, dtype=np.uint8)
            for number, (bases, quality) in enumerate(zip(_LETTERS[codes], qualities, strict=True), first):
                place = number % 97, number * 7919 % 30_011, number // 97
                file.write(b"@M:1:F:1:%d:%d:%d\n%b\n+\n%b\n" % (*place, bases.tobytes(), quality.tobytes()))


def peak_rank_memory(command: Sequence[str | Path]) -> int:
    """Run `mpiseq ... -n RANKS`, and return the most that any one rank held."""
    peak = 0
    with child(command, stderr=subprocess.DEVNULL) as job:
        while job.poll() is None:
            peak = max([peak, *map(rank_memory, ranks_under(job.pid).values())])
            time.sleep(0.005)
    if job.returncode:
        raise SystemExit(f"{command} ended with status {job.returncode}")
    return peak


if __name__ == "__main__":
    main()
