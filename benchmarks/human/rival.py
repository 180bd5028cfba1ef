"""minibwa: its program if that is on the PATH, or else PyPI's bindings, for which this module is the program.

The bindings give hits and no SAM. Python reads the FASTQ and writes the records, which costs time that the
program would not take, so the seconds spent within minibwa are noted apart.
"""

import importlib
import importlib.util
import json
import os
import shutil
import sys
import time
from collections.abc import Iterator
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Any, Final

from xopen import xopen

from benchmarks.human.making import in_order
from benchmarks.pipes import Command
from benchmarks.trial import READ_GROUP, SAMPLE
from mpiseq.errors import ResourceError
from mpiseq.simulation.reads import Library

_SELF: Final = (sys.executable, "-m", "benchmarks.human.rival")
_BATCH_PAIRS: Final = 2000
_COMPLEMENT: Final = str.maketrans("ACGT", "TGCA")
_FIRST, _SECOND = 0x41, 0x81
_PROPER, _UNMAPPED, _REVERSE, _SUPPLEMENTARY = 0x2, 0x4, 0x10, 0x800


def require() -> None:
    if not shutil.which("minibwa") and not importlib.util.find_spec("minibwa"):
        raise ResourceError("the peer is missing: pip install minibwa, or put its program on the PATH")


def index_command(fasta: Path, prefix: Path, threads: int) -> Command:
    if shutil.which("minibwa"):
        return ["minibwa", "index", f"-t{threads}", fasta, prefix]
    return [*_SELF, "index", str(threads), prefix, fasta]


def map_command(prefix: Path, reads: tuple[Path, Path], threads: int, times: Path) -> Command:
    """It writes SAM. Only the bindings write `times`."""
    if shutil.which("minibwa"):
        return ["minibwa", "map", f"-t{threads}", "-R", READ_GROUP, prefix, *reads]
    return [*_SELF, "map", str(threads), prefix, *reads, times]


@cache
def _loaded(prefix: str) -> tuple[Any, Any, Any]:
    minibwa = importlib.import_module("minibwa")
    options = minibwa.Opts("sr")
    options.set_paired(True)
    mean, deviation = round(Library.insert_mean), round(Library.insert_deviation)
    options.set_pe_insert_size(mean, deviation, 1, mean + 4 * deviation)
    return minibwa.map_pair, minibwa.Index.load(prefix), options


def _batches(first: str, second: str) -> Iterator[list[bytes]]:
    with xopen(first, "rb", threads=0) as ones, xopen(second, "rb", threads=0) as twos:
        while (batch := [b"".join(islice(file, 4 * _BATCH_PAIRS)) for file in (ones, twos)])[0]:
            yield batch


def _records(name: str, mate: int, bases: str, qualities: str, hits: list[Any]) -> Iterator[str]:
    """`samtools fixmate` fills in what a record says of its mate."""
    kept = [hit for hit in hits if not hit.is_secondary]
    if not kept:
        yield f"{name}\t{mate | _UNMAPPED}\t*\t0\t0\t*\t*\t0\t0\t{bases}\t{qualities}\tRG:Z:{SAMPLE}\n"
    for number, hit in enumerate(kept):
        flag = mate | _PROPER * hit.proper_pair | _SUPPLEMENTARY * (number > 0)
        left, right, letters, scores = hit.query_start, len(bases) - hit.query_end, bases, qualities
        if hit.reverse:
            flag, left, right = flag | _REVERSE, right, left
            letters, scores = bases.translate(_COMPLEMENT)[::-1], qualities[::-1]
        cigar = hit.cigar_string
        if "S" not in cigar:
            cigar = (f"{left}S" if left else "") + cigar + (f"{right}S" if right else "")
        yield (
            f"{name}\t{flag}\t{hit.contig}\t{hit.ref_start + 1}\t{hit.mapq}\t{cigar}\t*\t0\t0\t"
            f"{letters}\t{scores}\tRG:Z:{SAMPLE}\n"
        )


def _align(prefix: str, batch: list[bytes]) -> tuple[bytes, float]:
    map_pair, index, options = _loaded(prefix)
    ones, twos = (text.decode().splitlines() for text in batch)
    names = [line[1:].partition(" ")[0] for line in ones[::4]]
    start = time.process_time()
    hits = [
        map_pair(index, options, name, one, name, two)
        for name, one, two in zip(names, ones[1::4], twos[1::4], strict=True)
    ]
    seconds = time.process_time() - start
    records: list[str] = []
    for row, (name, (first, second)) in enumerate(zip(names, hits, strict=True)):
        records += _records(name, _FIRST, ones[4 * row + 1], ones[4 * row + 3], first)
        records += _records(name, _SECOND, twos[4 * row + 1], twos[4 * row + 3], second)
    return "".join(records).encode(), seconds


def _map(threads: int, prefix: str, first: str, second: str, times: str) -> None:
    contigs = _loaded(prefix)[1].contigs()
    header = [f"@SQ\tSN:{name}\tLN:{length}" for name, length in contigs] + [READ_GROUP.replace(r"\t", "\t")]
    print(*header, sep="\n", flush=True)
    before, within = time.process_time(), 0.0
    for text, seconds in in_order(partial(_align, prefix), _batches(first, second), threads):
        sys.stdout.buffer.write(text)
        within += seconds
    spent = os.times()
    around = time.process_time() - before + spent.children_user + spent.children_system - within
    Path(times).write_text(
        json.dumps({"CPU_seconds_in_minibwa": within, "CPU_seconds_in_its_wrapper": around})
    )


if __name__ == "__main__":
    job, cores, index_prefix, *files = sys.argv[1:]
    if job == "index":
        importlib.import_module("minibwa").Index.build(files[0], index_prefix, threads=int(cores))
    else:
        _map(int(cores), index_prefix, *files)
