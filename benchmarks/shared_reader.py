"""The CPU time of reading one pair on many ranks and on one: the real engine, with tasks that only fetch their text."""

import argparse
import json
import os
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Final

from benchmarks.tables import markdown_table
from mpiseq.engine.driver import Driver
from mpiseq.engine.options import JobOptions
from mpiseq.engine.runner import run_job
from mpiseq.engine.tasks import Key, Task
from mpiseq.formats.fastq.files import file_sizes
from mpiseq.formats.fastq.scattered import ScatteredChunk
from mpiseq.formats.fastq.shared import FEWEST_RANKS, SMALLEST_FILE_BYTES, AnyChunk
from mpiseq.formats.fastq.stream import stream_chunks
from mpiseq.formats.sheet.samples import Lane, ReadGroup
from mpiseq.launch.launchers import Launcher
from mpiseq.options import values
from mpiseq.pipelines.reads import reading
from mpiseq.system import accounts
from mpiseq.system.children import run_tool
from mpiseq.tools.aligners import DEFAULT_CHUNK_BASES

_RESULT: Final = "rows.json"
_ACCOUNTS: Final = (accounts.INFLATING, accounts.CUTTING, accounts.SENDING, accounts.SERIAL)


def _load(chunk: AnyChunk) -> int:
    if not isinstance(chunk, ScatteredChunk):
        return chunk.templates
    with accounts.charged_to(accounts.SENDING):
        fetched = chunk.fetch()
    with accounts.charged_to(accounts.CUTTING):
        return fetched.checksum()


def _tasks(lane: Lane, shared: reading.SharedLane | None) -> Iterator[Task]:
    chunks = (
        shared.chunks(lane, DEFAULT_CHUNK_BASES, ()) if shared else stream_chunks(lane, DEFAULT_CHUNK_BASES)
    )
    for ordinal, (chunk, _) in enumerate(chunks):
        if not isinstance(chunk, ScatteredChunk):
            chunk.checksum()
        yield Task(Key("S", "read", str(ordinal)), chunk)


def _read_both_ways(driver: Driver, lane: Lane) -> None:
    job, is_root = driver.job, driver.job.world.is_root
    for way in "serial", "shared":
        sharing, sizes = reading.SharedReading(job), [size or 0 for size in file_sizes(lane)]
        shared = sharing.plan(Key("S", "lane", "0"), sizes) if is_root and way == "shared" else None
        with sharing.serving(), job.metered(way, None, "chunks") as meter:
            driver.run_tasks(_tasks(lane, shared) if is_root else [], _load, lambda _: meter.advance(1, 1))
    if is_root:
        rows = []
        for way, stage in job.timings.items():
            spent = [Counter(rank.cpu_accounts) for rank in stage.ranks]
            for who, seconds in ("all", sum(spent, Counter())), ("0", spent[0]), ("1", spent[1]):
                rows.append([way, who, *(f"{seconds[name] / stage.tasks * 1e3:.2f}" for name in _ACCOUNTS)])
        (job.out / _RESULT).write_text(json.dumps(rows))


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.shared_reader", description=__doc__)
    parser.add_argument("reads", type=Path, nargs=2, help="R1 and R2, of 30 MB or more each")
    parser.add_argument("--ranks", type=int, default=FEWEST_RANKS, help="default: %(default)s")
    parser.add_argument(
        "--memory", default="1G", help="of a rank, which sizes the spans; default: %(default)s"
    )
    parser.add_argument("--out", type=Path, help=f"under your own launcher: where to write {_RESULT}")
    options = parser.parse_args(arguments)
    if (
        options.ranks < FEWEST_RANKS
        or min(file.stat().st_size for file in options.reads) < SMALLEST_FILE_BYTES
    ):
        parser.error("such a job does not share its reading")
    if options.out:
        lane = Lane(ReadGroup.for_sample("S"), tuple(options.reads))
        run_job(
            options.out,
            JobOptions(threads=1, memory=values.memory_size(options.memory)),
            partial(_read_both_ways, lane=lane),
        )
    with tempfile.TemporaryDirectory() as out:
        words = [*map(str, options.reads), f"--memory={options.memory}", f"--out={out}"]
        run_tool(
            Launcher(options.ranks).command(
                [sys.executable, "-m", "benchmarks.shared_reader", *words], os.environ
            )
        )
        rows = json.loads(Path(out, _RESULT).read_bytes())
    print("CPU ms for each chunk of the lane. Rank 1 does what rank 0 does, less the serial work.\n")
    print(markdown_table([["reader", "ranks", *_ACCOUNTS], *rows]))
    return 0


if __name__ == "__main__":
    sys.exit(main())
