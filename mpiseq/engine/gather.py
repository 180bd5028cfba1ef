"""The last stage: joining pieces into the final files, on every rank. Nothing is compressed or parsed again."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mpiseq.arrays import cut_by_size
from mpiseq.engine.outputs import JoinedFile, JoinedIndex, Outputs
from mpiseq.engine.stage import Pipeline, QueuedStage, Results
from mpiseq.engine.store import Blob
from mpiseq.engine.tasks import FINISHED, Finished, Key, Outcome, Task
from mpiseq.system import accounts
from mpiseq.system.files import partial_path, sync_file, sync_folder, write_durably

_MOST_BYTES_PER_TASK = 256 << 20


class _Placement(NamedTuple):
    path: Path
    offset: int
    blobs: Sequence[Blob]
    ends: tuple[bytes, bytes] | None = None
    """What goes before and after the blobs, if they are all of the file."""


class Gather(QueuedStage[Pipeline]):
    name, unit = FINISHED[0], "bytes"
    saves_tasks = runs_tools = False

    def __init__(self, pipeline: Pipeline) -> None:
        super().__init__(pipeline)
        self._outputs: dict[str, Outputs] = {}

    def plan(self, group: str, results: Results) -> Iterator[Task]:
        outputs = self._outputs[group] = Outputs(group)
        for part in self.pipeline.parts:
            part.describe(outputs, results)
        for file in outputs.joined:
            if file.indexed_by:
                yield Task(self.key(group, file.indexed_by.name), file.indexed_by, weight=0)
        yield Task(self.key(group, "small files"), outputs.whole, weight=0)
        for file in outputs.joined:
            yield from self._lay_out(group, file)

    def _lay_out(self, group: str, file: JoinedFile) -> Iterator[Task]:
        """Write the file's two ends, and yield the tasks that fill it."""
        path = partial_path(self.job.out / file.name)
        sizes = np.array([blob["size"] for blob in file.blobs], np.int64)
        offsets = np.cumsum([len(file.header), *sizes]).tolist()
        path.unlink(missing_ok=True)  # A rank of an earlier launch may still have it open.
        if len(file.blobs) == 1:  # There may be a great many such files, so the root leaves them alone.
            yield Task(
                self.key(group, file.name),
                _Placement(path, 0, file.blobs, (file.header, file.end)),
                offsets[-1],
            )
            return
        with path.open("wb") as target:
            target.write(file.header)
            target.seek(offsets[-1])
            target.write(file.end)
            sync_file(target)
        share = min(_MOST_BYTES_PER_TASK, 1 + offsets[-1] // self.job.cores)
        for start, stop in cut_by_size(sizes, share):
            placement = _Placement(path, offsets[start], file.blobs[start:stop])
            yield Task(
                self.key(group, f"{file.name} {start}-{stop}"), placement, offsets[stop] - offsets[start]
            )

    def run(self, task: _Placement | JoinedIndex | dict[str, Any]) -> bool:
        if isinstance(task, _Placement):
            self._place(task)
            return True
        with accounts.charged_to(accounts.SERIAL):  # No second core can help with these.
            if isinstance(task, JoinedIndex):
                task = {task.name: task.merge(self.job.store.read_all(task.blobs))}
            for name, content in task.items():
                write_durably(partial_path(self.job.out / name), content() if callable(content) else content)
        return True

    def _place(self, placement: _Placement) -> None:
        before, after = placement.ends or (b"", b"")
        flags = os.O_WRONLY | (os.O_CREAT if placement.ends else 0)
        with open(os.open(placement.path, flags, 0o666), "wb") as target:
            target.seek(placement.offset)
            target.write(before)
            for blob in placement.blobs:
                target.writelines(self.job.store.stream(blob))
            target.write(after)
            sync_file(target)

    def combine(self, group: str, results: Results, unsaved: list[Any]) -> Iterator[Outcome]:
        out, outputs = self.job.out, self._outputs.pop(group)
        for name in reversed(outputs.names):  # htslib warns of an index that is older than its file.
            os.utime(partial_path(out / name))
        for name in outputs.names:
            partial_path(out / name).replace(out / name)
        sync_folder(out)
        sizes = {name: (out / name).stat().st_size for name in [*outputs.present, *outputs.names]}
        yield Outcome(Key(group, *FINISHED), Finished(outputs=sizes, summary=outputs.summary))
