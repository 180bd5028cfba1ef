"""Joining the pieces into the final files. Every rank places pieces; nothing is compressed or parsed again."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

import numpy as np

from mpiseq.arrays import cut_by_size
from mpiseq.engine.checkpoint import Ledger
from mpiseq.engine.job import Job
from mpiseq.engine.store import Blob, Store
from mpiseq.engine.tasks import Key, Outcome, Task
from mpiseq.errors import UsageError
from mpiseq.report.summary import INDEX_SUFFIXES
from mpiseq.system import accounts
from mpiseq.system.files import partial_path, sync_folder, write_durably

if TYPE_CHECKING:  # A search has no use for pysam, which is slow to import.
    from mpiseq.pipelines.reads.encodings import Encoding, Piece

STAGE = "gather"

_TASK = "outputs"
_MOST_BYTES_PER_TASK = 256 << 20


class Finished(TypedDict):
    outputs: dict[str, int]
    """The size of each file in OUT."""
    summary: dict[str, Any]


@dataclass(frozen=True)
class JoinedFile:
    name: str
    blobs: Sequence[Blob]
    header: bytes = b""
    end: bytes = b""


@dataclass(frozen=True)
class PiecedFile:
    name: str
    header: bytes
    """Encoded."""
    pieces: Sequence[Piece]
    encoding: Encoding

    @classmethod
    def of(cls, sample: str, encoding: Encoding, header: str, pieces: Sequence[Piece]) -> PiecedFile:
        return cls(sample + encoding.suffix, encoding.encode_header(header), pieces, encoding)

    @property
    def index_name(self) -> str | None:
        return self.encoding.index_suffix and self.name + self.encoding.index_suffix

    @property
    def content(self) -> JoinedFile:
        return JoinedFile(self.name, [piece["data"] for piece in self.pieces], self.header, self.encoding.end)


@dataclass(frozen=True)
class Outputs:
    """All that a sample leaves in OUT."""

    sample: str
    summary: dict[str, Any]
    pieced: Sequence[PiecedFile]
    whole: dict[str, bytes] = field(default_factory=dict)
    joined: Sequence[JoinedFile] = ()
    present: Sequence[str] = ()
    """Those that are in OUT already."""

    @property
    def names(self) -> list[str]:
        """In the order in which they appear, so that a file is never there without its index."""
        indexes = [file.index_name for file in self.pieced if file.index_name]
        return [*self.whole, *indexes, *(file.name for file in self.files)]

    @property
    def files(self) -> list[JoinedFile]:
        return [*(file.content for file in self.pieced), *self.joined]


@dataclass(frozen=True)
class _Placement:
    path: Path
    offset: int
    blobs: Sequence[Blob]
    ends: tuple[bytes, bytes] | None = None
    """What goes before and after the blobs, if they are all of the file."""


def finished(ledger: Ledger, sample: str) -> Finished | None:
    return ledger.results(sample, STAGE).get(_TASK)


def lost_outputs(out: Path, ledger: Ledger, sample: str) -> list[str]:
    """The outputs that a finished sample lacks. Refuses one that was changed, except an index."""
    record = finished(ledger, sample)
    lost = []
    for name, size in record["outputs"].items() if record else []:
        path = out / name
        if not path.exists():
            lost.append(name)
        elif path.stat().st_size != size and path.suffix not in INDEX_SUFFIXES:
            raise UsageError(
                f"{path} has changed since it was written. Move it away, and it will be made again."
            )
    return lost


def gather(job: Job, samples: Sequence[Outputs]) -> None:
    """`samples` matters on the root."""
    tasks = [task for outputs in samples for task in _tasks(job, outputs)]
    if not job.world.any(bool(samples)):
        return

    def work(task: _Placement | PiecedFile) -> None:
        if isinstance(task, _Placement):
            _place(job.store, task)
        elif task.index_name:
            with accounts.charged_to(accounts.SERIAL):
                indexes = job.store.read_all([piece["index"] for piece in task.pieces])
                index = task.encoding.merge_index(len(task.header), indexes)
                write_durably(partial_path(job.out / task.index_name), index)

    def on_result(outcome: Outcome) -> None:
        meter.advance(outcome.weight, int(outcome.weight))

    with job.stage(STAGE, sum(task.weight for task in tasks), "bytes") as meter:
        job.run_tasks(tasks, work, on_result, is_timed=False)
        for outputs in samples:
            sizes = job.threads.run(partial(_publish, job.out, outputs))
            job.checkpoint.record(
                Key(outputs.sample, STAGE, _TASK), Finished(outputs=sizes, summary=outputs.summary)
            )
            job.checkpoint.sync()


def _tasks(job: Job, outputs: Outputs) -> Iterator[Task]:
    for pieced in outputs.pieced:
        if pieced.index_name:
            yield Task(Key(outputs.sample, STAGE, pieced.index_name), pieced, weight=0)
    for file in outputs.files:
        yield from _lay_out(job, outputs.sample, file)


def _lay_out(job: Job, sample: str, file: JoinedFile) -> Iterator[Task]:
    """Write the file's two ends, and yield the tasks that fill it."""
    path = partial_path(job.out / file.name)
    sizes = np.array([blob["size"] for blob in file.blobs], np.int64)
    offsets = np.cumsum([len(file.header), *sizes]).tolist()
    path.unlink(missing_ok=True)  # A rank of an earlier launch may still have it open.
    if len(file.blobs) == 1:  # There may be a great many such files, so the root leaves them alone.
        placement = _Placement(path, 0, file.blobs, (file.header, file.end))
        yield Task(Key(sample, STAGE, file.name), placement, offsets[-1])
        return
    with path.open("wb") as target:
        target.write(file.header)
        target.seek(offsets[-1])
        target.write(file.end)
        target.flush()
        os.fsync(target.fileno())
    share = min(_MOST_BYTES_PER_TASK, 1 + offsets[-1] // (job.world.size * job.threads.count))
    for start, stop in cut_by_size(sizes, share):
        placement = _Placement(path, offsets[start], file.blobs[start:stop])
        yield Task(
            Key(sample, STAGE, f"{file.name} {start}-{stop}"), placement, offsets[stop] - offsets[start]
        )


def _place(store: Store, placement: _Placement) -> None:
    before, after = placement.ends or (b"", b"")
    flags = os.O_WRONLY | (os.O_CREAT if placement.ends else 0)
    with open(os.open(placement.path, flags, 0o666), "wb") as target:
        target.seek(placement.offset)
        target.write(before)
        for blob in placement.blobs:
            target.writelines(store.stream(blob))
        target.write(after)
        target.flush()
        os.fsync(target.fileno())


def _publish(out: Path, outputs: Outputs) -> dict[str, int]:
    for name, content in outputs.whole.items():
        write_durably(partial_path(out / name), content)
    for name in reversed(outputs.names):  # htslib warns of an index that is older than its file.
        os.utime(partial_path(out / name))
    for name in outputs.names:
        partial_path(out / name).replace(out / name)
    sync_folder(out)
    return {name: (out / name).stat().st_size for name in [*outputs.present, *outputs.names]}
