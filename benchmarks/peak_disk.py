"""The most that OUT ever holds, for each byte of input. It needs root.

OUT is a file system of its own, whose blocks in use are sampled from outside. So nameless files count too.
"""

import argparse
import os
import shlex
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Final

from benchmarks import runs
from benchmarks.hosts import Machine, namespace_hosts
from benchmarks.workload import synthetic_sample
from mpiseq.system.children import run_tool

TARGET: Final = 2.5
_MEMORIES: Final = ((), ("--memory", "256M"))
_SECONDS_BETWEEN_SAMPLES: Final = 0.002


def peak_and_final_bytes(machine: Machine, folder: Path, command: Sequence[str]) -> tuple[int, int]:
    """Of a new file system at `folder`, while the command runs on that machine."""
    folder.mkdir()
    machine.run(shlex.join(["mount", "-t", "tmpfs", "out", str(folder)]))

    def in_use() -> int:
        blocks = os.statvfs(machine.view(folder))
        return (blocks.f_blocks - blocks.f_bfree) * blocks.f_frsize

    peak = 0
    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(machine.run, shlex.join(command))
        try:
            while not wait([job], _SECONDS_BETWEEN_SAMPLES).done:
                peak = max(peak, in_use())
        finally:
            machine.kill_processes()
        job.result()
    return max(peak, in_use()), in_use()


def _findings(options: argparse.Namespace) -> Iterator[tuple[str, bool]]:
    sample = synthetic_sample(options.work, options.length)
    run_tool([*runs.MPISEQ, "index", sample.reference])
    size = runs.input_bytes_of(sample)
    for memory in _MEMORIES:
        with namespace_hosts(options.work, 1) as hosts:
            out = hosts.folder / "out"
            job = [*runs.germline_job(sample, out, options.ranks), *memory, *options.mpiseq_args]
            peak, final = peak_and_final_bytes(hosts.machines["h1"], out, job)
        text = (
            f"With {' '.join(memory) or 'the default memory'}, OUT peaks at {peak / size:.2f} bytes for each of "
            f"the input's {size:,}, and ends at {final / size:.2f}. The target is {TARGET}."
        )
        yield text, peak <= TARGET * size


def main(arguments: Sequence[str] | None = None) -> int:
    parser = runs.synthetic_parser("peak_disk", __doc__, ranks=2)
    return runs.report(parser, _findings(parser.parse_args(arguments)))


if __name__ == "__main__":
    sys.exit(main())
