"""Reading the known sites once, on all ranks, into blocks that any rank can look up."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

from mpiseq.engine.stage import Pipeline, QueuedStage, Results
from mpiseq.engine.tasks import Key, Outcome, Stream, Task
from mpiseq.formats.bgzf.line_pieces import ByteRange, byte_ranges, stream_pieces
from mpiseq.formats.contigs import Contig, unknown_contig
from mpiseq.formats.vcf.known_vcf import RowReader, fingerprint
from mpiseq.options import json_digest
from mpiseq.pipelines.reads.pieces import total
from mpiseq.pipelines.reads.site_blocks import VERSION, KnownSites, StoredRows, store_rows

GROUP = "/known sites"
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
    ranges: list[ByteRange] | None
    """None if one rank must decompress it all."""
    done: set[int]

    def key(self, piece: int | str) -> Key:
        return Key(GROUP, STAGE, f"{self.identity}.{piece}")


class IndexKnownSites(QueuedStage[Pipeline]):
    """It runs once for the whole job, and any fault in a file ends that. The files have passed `check_known_sites`."""

    name, unit, revision = STAGE, "bytes", VERSION
    runs_tools = False

    def __init__(
        self,
        pipeline: Pipeline,
        paths: Sequence[Path],
        contigs: Sequence[Contig],
        piece_bytes: int = _PIECE_BYTES,
    ) -> None:
        super().__init__(pipeline)
        self._paths, self._contigs, self._piece_bytes = paths, contigs, piece_bytes
        self._reader = RowReader(contigs)
        self._files: dict[str, _File] = {}

    def plan(self, group: str, results: Results) -> Iterator[Stream]:
        lengths, saved = [(contig.name, contig.length) for contig in self._contigs], results[STAGE]
        for path in self._paths:
            basis = [self.revision, self._piece_bytes, fingerprint(path), lengths]
            identity = json_digest(basis)
            if identity in self._files:
                continue
            pieces = [name.removeprefix(f"{identity}.") for name in saved if name.startswith(identity)]
            done = {int(piece) for piece in pieces if piece != _COUNT}
            file = self._files[identity] = _File(path, identity, byte_ranges(path, self._piece_bytes), done)
            if len(done) != saved.get(file.key(_COUNT).task):
                yield Stream(partial(_tasks, file, self._piece_bytes), path.stat().st_size)

    def run(self, piece: ByteRange | _Text) -> _Indexed:
        rows, skipped = self._reader.read(piece.path, piece.batches())
        return _Indexed(
            stored=store_rows(self.job.store, GROUP, rows), rows=len(rows.starts), skipped=skipped
        )

    def found(self, results: Results) -> KnownSites:
        """On the root, once the stage has run."""
        return KnownSites(
            self.job.store,
            [rows for file in self._files.values() for rows in self._rows(file, results[STAGE])],
        )

    def _rows(self, file: _File, saved: Mapping[str, Any]) -> list[StoredRows]:
        """What the file's tasks stored, provided that it fits the reference at all."""
        pieces: list[_Indexed] = [saved[file.key(n).task] for n in range(saved[file.key(_COUNT).task])]
        skipped, warn = total(piece["skipped"] for piece in pieces), self.job.progress.warn
        if not any(piece["rows"] for piece in pieces):
            if skipped:
                raise unknown_contig(next(iter(skipped)), str(file.path), self._contigs)
            warn(f"{file.path} lists no sites.")
        if skipped:
            names = ", ".join(list(skipped)[:3]) + (
                f" and {len(skipped) - 3} more" if len(skipped) > 3 else ""
            )
            warn(
                f"skipping {skipped.total():,} rows of {file.path} on contigs that the reference lacks: {names}."
            )
        return [piece["stored"] for piece in pieces]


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
