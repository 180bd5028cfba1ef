"""Index a large synthetic reference, and check that reads from its far ends align where they came from.

    python -m benchmarks.large_index --bases 2.2e9 FOLDER

Above 2.15 Gbp, the two strands together pass 2^32 bases. Each step runs in a process of its own, so that its
peak memory can be told. A step that is already done in FOLDER is reused.
"""

import argparse
import multiprocessing
import resource
import struct
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import bwa_mem3
import numpy as np

from mpiseq.aligners.index import (
    IndexKind,
    PreparedReference,
    ensure_index,
    memory_file,
    prepare_reference,
    private_index,
)
from mpiseq.aligners.index.attach import attach
from mpiseq.aligners.index.segment import Segment
from mpiseq.formats.contigs import Interval
from mpiseq.formats.fasta import FastaRecord, write_record

CONTIG_BASES = 200_000_000
READ_BASES = 150
FRAGMENT_BASES = 400
END_BASES = 100_000
PAIRS_PER_END = 500
COMPLEMENT = bytes.maketrans(b"ACGT", b"TGCA")


def show_progress(step: str, done: int, total: int) -> None:
    print(f"{time.strftime('%X')} {step}: {done:,} of {total:,}", file=sys.stderr, flush=True)


def prepared(options: argparse.Namespace) -> PreparedReference:
    return prepare_reference(options.fasta, None, show_progress)


def simulate(options: argparse.Namespace) -> str:
    if options.fasta.exists():
        return "reused"
    random = np.random.default_rng(options.seed)
    to_letters = b"ACGT" * 64
    draft = options.fasta.with_suffix(".partial")
    with draft.open("wb") as file:
        for number, start in enumerate(range(0, options.bases, CONTIG_BASES), 1):
            length = min(CONTIG_BASES, options.bases - start)
            bases = bytearray(random.bytes(length).translate(to_letters))
            bases[length // 2 : length // 2 + length // 100] = b"N" * (length // 100)
            write_record(file, FastaRecord(f"chr{number}", bases))
    draft.rename(options.fasta)
    return f"{options.bases:,} bases"


def prepare(options: argparse.Namespace) -> str:
    return f"{len(prepared(options).contigs)} contigs"


def build(options: argparse.Namespace, kind: IndexKind = IndexKind.BWA) -> str:
    index = ensure_index(prepared(options), kind, threads=options.threads, progress=show_progress)
    return f"{kind.value} index of {index.size / 2**30:.2f} GiB, {index.origin}"


def convert(options: argparse.Namespace) -> str:
    return build(options, IndexKind.BWA_MEM2)


def align_private(options: argparse.Namespace) -> str:
    return align(options, bwa_mem3.BwaIndex)


def align_shared(options: argparse.Namespace) -> str:
    def load(prefix: Path) -> bwa_mem3.BwaIndex:
        segment = Segment(prefix)
        with memory_file.created(prefix.name, segment.size) as memory:
            for piece in segment.pieces:
                segment.fill(memory, piece)
            return attach(prefix, memory)

    return align(options, load)


def align(options: argparse.Namespace, load: Callable[[Path], bwa_mem3.BwaIndex]) -> str:
    """Align pairs from both ends of every contig. Mates lie on opposite strands."""
    reference = prepared(options)
    genome, random = reference.open(), np.random.default_rng(options.seed)
    pairs: list[bwa_mem3.ReadPair] = []
    expected = set()
    for contig, (_, length, _) in enumerate(reference.contigs):
        offsets = random.integers(0, min(END_BASES, length // 4), PAIRS_PER_END).tolist()
        for start in [*offsets, *(length - FRAGMENT_BASES - offset for offset in offsets)]:
            fragment = genome.fetch(Interval(contig, start, start + FRAGMENT_BASES))
            forward, reverse = fragment[:READ_BASES], fragment[-READ_BASES:].translate(COMPLEMENT)[::-1]
            expected.add((len(pairs), contig, start, False))
            expected.add((len(pairs), contig, start + FRAGMENT_BASES - READ_BASES, True))
            pairs.append(bwa_mem3.ReadPair(b"pair", forward, b"pair", reverse))
    index = ensure_index(reference, IndexKind.BWA_MEM2, threads=options.threads, progress=show_progress)
    with private_index(index, reference) as prefix:
        records, _ = bwa_mem3.align_batch(load(prefix), bwa_mem3.MemOpts(), pairs)
    found = set()
    for record in records:
        contig, position, flag = struct.unpack_from("<4xii6xH", record.bytes)
        found.add((record.pair_idx, contig, position, bool(flag & 0x10)))
    if found != expected:
        raise SystemExit(f"FAILED: {len(expected - found):,} of {len(expected):,} reads are misplaced")
    return f"all {len(expected):,} reads at their true position and strand"


def measure(step: Callable[[argparse.Namespace], str], options: argparse.Namespace) -> str:
    result = step(options)
    usages = [resource.getrusage(who) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)]
    seconds = sum(usage.ru_utime + usage.ru_stime for usage in usages)
    peak = max(usage.ru_maxrss for usage in usages) / 2**20
    return f"{step.__name__:<14}{seconds:8.1f} CPU-s {peak:6.2f} GiB  {result}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--bases", type=lambda text: int(float(text)), default=2_200_000_000)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    options.fasta = options.folder / f"synthetic-{options.bases}-{options.seed}.fa"
    for step in (simulate, prepare, build, convert, align_private, align_shared):
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as process:
            print(process.submit(measure, step, options).result(), flush=True)


if __name__ == "__main__":
    main()
