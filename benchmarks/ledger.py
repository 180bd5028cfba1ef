"""What a sample's chunks cost rank 0, in memory and serial time: its real bookkeeping, on made-up results."""

import argparse
import contextlib
import pickle
import tempfile
import time
import tracemalloc
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Final, NamedTuple

from benchmarks.tables import markdown_table
from mpiseq.engine.checkpoint import Checkpoint, done_line
from mpiseq.engine.dispatch import Activity
from mpiseq.engine.driver import SavedResults, checks_of
from mpiseq.engine.monitoring.timings import TaskTimes
from mpiseq.engine.store import Blob
from mpiseq.engine.tasks import Key, Outcome
from mpiseq.pipelines.reads import pieces, verdicts
from mpiseq.pipelines.reads.chunks import STAGE, ReadCounts, StoredChunk, chunk_name, stored_chunks

TARGET_BYTES: Final = 200
GENOME_CHUNKS: Final = 77_500
_CHUNKS_PER_CORE: Final = GENOME_CHUNKS // 1024
_THREADS: Final = 4
_SAMPLE: Final = "S"


class Cost(NamedTuple):
    """Of a step. Bytes are for each chunk, and count all that the launch holds."""

    kept_bytes: float
    peak_bytes: float
    cpu_seconds: float


def made_up_chunk(number: int) -> StoredChunk:
    """With the sizes of a human genome's."""

    def blob(size: int) -> Blob:
        file = f"8de0b3c47f11/chunks-{100_000 + number % 1024}.2eb5b9de-{number % 256}"
        return Blob(file=file, offset=number * 1500, size=size + number % 99, crc32=(1 << 32) - 1 - number)

    reads = 13_400 + 2 * (number % 7)
    return StoredChunk(
        checksum=(1 << 32) - 1 - number,
        counts=ReadCounts(
            templates=reads // 2,
            reads=reads,
            bases=150 * reads,
            mapped=reads - 40,
            properly_paired=reads - 300,
            records=reads + 70,
            unplaced_records=20,
        ),
        unplaced_bytes=6000 + number % 500,
        longest_span=300 + number % 700,
        examined=[[0, 20, reads - 60, 70, 40, reads // 2, 0, 0, 0, 0]],
        placed=blob(1_400_000),
        block_table=blob(600),
        unplaced=blob(2000),
        bins=blob(30_000),
        signatures=blob(120_000),
        long_reads=blob(50),
    )


def _record(checkpoint: Checkpoint, activity: Activity, chunks: int) -> float:
    """Returns the time that other ranks would have spent."""
    elsewhere = 0.0
    for number in range(chunks):
        start = time.thread_time()
        key, result = Key(_SAMPLE, STAGE, chunk_name(0, number)), made_up_chunk(number)
        outcome = Outcome(key, result, line=done_line(key, result))
        elsewhere += time.thread_time() - start
        activity.note_end(outcome, 1 + number / chunks)
        checkpoint.record(key, result, outcome.line)
    assert activity.slowest
    TaskTimes.of(activity.seconds, *activity.slowest)
    activity.begin_stage()
    flags = verdicts.Verdicts(counts=[], bitmaps=[made_up_chunk(0)["placed"]] * 32)
    checkpoint.record(Key(_SAMPLE, verdicts.STAGE, verdicts.TASK), flags)
    return elsewhere


def _plan(checkpoint: Checkpoint, ranks: int) -> Iterator[object]:
    """What the stages ask of the chunks, and send to other ranks."""
    results = SavedResults(checkpoint, _SAMPLE)
    yield stored_chunks(results).checksums(lanes=1)
    for _ in "duplicates", "regions", "sort":
        chunks = stored_chunks(results)
        yield [chunks.share(rank, ranks) for rank in range(ranks)]
    yield verdicts.bitmap_edges(results)
    yield verdicts.stored_flags(results)
    yield chunks.numbering(), chunks.longest_span, chunks.has_long_reads, chunks.counts
    for _ in "call", "statistics", "records", "variants":
        yield list(pieces.unplaced_runs(results))


def measure(folder: Path, chunks: int) -> dict[str, Cost]:
    """By step. Bytes are only counted while tracemalloc runs, which spoils the times."""
    costs, cores = {}, 1 + chunks // _CHUNKS_PER_CORE
    before, _ = tracemalloc.get_traced_memory()

    def step(name: str, work: Callable[[], object]) -> None:
        tracemalloc.reset_peak()
        start = time.thread_time()
        elsewhere = work()
        seconds = time.thread_time() - start - (elsewhere if isinstance(elsewhere, float) else 0)
        kept, peak = ((size - before) / chunks for size in tracemalloc.get_traced_memory())
        costs[name] = Cost(kept, peak, seconds)

    def plan() -> None:
        for sent in _plan(opened[0], 1 + cores // _THREADS):
            pickle.dumps(sent)

    def check() -> None:
        for task in list(checks_of(opened[0], _SAMPLE, cores)):
            pickle.dumps(task)

    opened = [Checkpoint(folder)]
    step("fresh: recording", lambda: _record(opened[0], Activity(), chunks))
    step("fresh: planning", plan)
    opened.pop().close()
    step("resumed: opening", lambda: opened.append(Checkpoint(folder)))
    with contextlib.closing(opened[0]) as checkpoint:
        step("resumed: checking", check)
        step("resumed: planning", plan)
        step("restarted: forgetting", lambda: checkpoint.forget(_SAMPLE))
    return costs


def measure_memory(folder: Path, chunks: int) -> dict[str, Cost]:
    with tempfile.TemporaryDirectory() as other:
        measure(Path(other), chunks=1)  # numpy imports some modules on first use.
    tracemalloc.start()
    try:
        return measure(folder, chunks)
    finally:
        tracemalloc.stop()


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.ledger", description=__doc__)
    parser.add_argument("--chunks", type=int, default=GENOME_CHUNKS, help="default: %(default)s")
    chunks = parser.parse_args(arguments).chunks
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        timed, traced = measure(Path(first), chunks), measure_memory(Path(second), chunks)
    rows = [["step", "bytes a chunk kept", "at the peak", "CPU s"]]
    for name, cost in traced.items():
        rows.append(
            [name, f"{cost.kept_bytes:.0f}", f"{cost.peak_bytes:.0f}", f"{timed[name].cpu_seconds:.2f}"]
        )
    print(f"{markdown_table(rows)}\n\nThe target is {TARGET_BYTES} bytes a chunk.")
    return int(max(cost.peak_bytes for cost in traced.values()) > TARGET_BYTES)


if __name__ == "__main__":
    raise SystemExit(main())
