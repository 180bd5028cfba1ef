"""Reading the known sites once, on all ranks, into blocks that any rank can look up."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple, TypedDict

from mpiseq.engine.dispatch import Policy
from mpiseq.engine.job import Job
from mpiseq.engine.queue import run_tasks
from mpiseq.engine.tasks import Key, Outcome, Task
from mpiseq.formats.bgzf.line_pieces import ByteRange, byte_ranges, stream_pieces
from mpiseq.formats.contigs import Contig, unknown_contig
from mpiseq.formats.vcf.known_vcf import RowReader, check_header, fingerprint
from mpiseq.pipelines.reads.site_blocks import VERSION, KnownSites, StoredRows, store_rows
from mpiseq.pipelines.resume import KNOWN_SITES

__all__ = ["GROUP", "STAGE", "fingerprint", "index_known_sites"]

GROUP = KNOWN_SITES
"""No sample can have this name."""
STAGE = "sites"

_PIECE_BYTES = 16 << 20
_COUNT = "count"


class _Indexed(TypedDict):
    stored: StoredRows
    rows: int
    skipped: dict[str, int]
    """The rows on each contig that the reference lacks."""


class _Text(NamedTuple):
    path: Path
    text: bytes

    def batches(self) -> list[bytes]:
        return [self.text]


class _File(NamedTuple):
    path: Path
    identity: str
    size: int
    ranges: list[ByteRange] | None
    """None if one rank must decompress it all."""
    done: set[int]
    is_complete: bool

    def key(self, piece: int | str) -> Key:
        return Key(GROUP, STAGE, f"{self.identity}.{piece}")


def index_known_sites(
    job: Job, paths: Sequence[Path], contigs: Sequence[Contig], piece_bytes: int = _PIECE_BYTES
) -> KnownSites:
    """All ranks call this together. Any fault in a file ends the job."""
    files = job.on_root(lambda: _survey(job, paths, contigs, piece_bytes))
    if unread := [file for file in files if not file.is_complete]:
        _index(job, unread, RowReader(contigs), piece_bytes)
    return job.on_root(
        lambda: KnownSites(job.store, [piece for file in files for piece in _pieces(job, file, contigs)])
    )


def _survey(job: Job, paths: Sequence[Path], contigs: Sequence[Contig], piece_bytes: int) -> list[_File]:
    results = job.checkpoint.results(GROUP, STAGE)
    files: dict[str, _File] = {}
    for path in paths:
        basis = [
            VERSION,
            piece_bytes,
            fingerprint(path),
            [(contig.name, contig.length) for contig in contigs],
        ]
        identity = hashlib.sha256(json.dumps(basis).encode()).hexdigest()[:16]
        check_header(path, contigs)
        ranges = byte_ranges(path, piece_bytes)
        pieces = [name.removeprefix(f"{identity}.") for name in results if name.startswith(identity)]
        done = {int(piece) for piece in pieces if piece != _COUNT}
        is_complete = len(done) == results.get(f"{identity}.{_COUNT}")
        files.setdefault(identity, _File(path, identity, path.stat().st_size, ranges, done, is_complete))
    return list(files.values())


def _index(job: Job, files: Sequence[_File], reader: RowReader, piece_bytes: int) -> None:
    def work(piece: ByteRange | _Text) -> _Indexed:
        rows, skipped = reader.read(piece.path, piece.batches())
        return _Indexed(stored=store_rows(job.store, GROUP, rows), rows=len(rows.starts), skipped=skipped)

    def on_outcome(outcome: Outcome) -> None:
        if outcome.error:
            raise outcome.error
        if outcome.result is not None:
            job.checkpoint.record(outcome.key, outcome.result)
        if outcome.result is None:
            meter.skip(outcome.weight)
        elif outcome.weight:
            meter.advance(outcome.weight, int(outcome.weight))

    own_files = files[job.world.rank :: job.world.size]
    source = chain.from_iterable(_tasks(file, piece_bytes) for file in own_files)
    with job.stage(STAGE, sum(file.size for file in files), "bytes") as meter:
        run_tasks(job.world, job.threads, source, work, on_outcome, Policy(activity=job.monitor.activity))


def _tasks(file: _File, piece_bytes: int) -> Iterator[Task | Outcome]:
    pieces: Iterator[tuple[ByteRange | _Text, int]]
    if file.ranges is None:
        pieces = ((_Text(file.path, text), size) for text, size in stream_pieces(file.path, piece_bytes))
    else:
        pieces = ((piece, piece.stop - piece.start) for piece in file.ranges)
    count = 0
    for piece, size in pieces:
        key = file.key(count)
        yield Outcome(key, weight=size) if count in file.done else Task(key, piece, size)
        count += 1
    yield Outcome(file.key(_COUNT), count)


def _pieces(job: Job, file: _File, contigs: Sequence[Contig]) -> list[StoredRows]:
    """What the file's tasks stored, provided that it fits the reference at all."""
    results = job.checkpoint.results(GROUP, STAGE)
    pieces: list[_Indexed] = [results[file.key(n).task] for n in range(results[file.key(_COUNT).task])]
    skipped: Counter[str] = Counter()
    for piece in pieces:
        skipped.update(piece["skipped"])
    if not any(piece["rows"] for piece in pieces):
        if skipped:
            raise unknown_contig(next(iter(skipped)), str(file.path), contigs)
        job.progress.warn(f"{file.path} lists no sites.")
    if skipped:
        names = ", ".join(list(skipped)[:3]) + (f" and {len(skipped) - 3} more" if len(skipped) > 3 else "")
        job.progress.warn(
            f"skipping {skipped.total():,} rows of {file.path} on contigs that the reference lacks: {names}."
        )
    return [piece["stored"] for piece in pieces]
