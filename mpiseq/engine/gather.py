"""The last stage: joining pieces into the final files, on every rank. Nothing is compressed or parsed again.

NFS caches names, and widens a write to the pages around it, where it would undo another host's. So the root alone
creates, sizes and renames files, and all write with O_DSYNC, which is never widened.
"""

import os
from collections.abc import Iterator, Sequence
from typing import IO, Any, NamedTuple

import numpy as np

from mpiseq.arrays import cut_by_size
from mpiseq.engine.outputs import JoinedFile, JoinedIndex, Outputs
from mpiseq.engine.stage import Pipeline, QueuedStage, Results
from mpiseq.engine.store import Blob
from mpiseq.engine.tasks import FINISHED, Finished, Key, Outcome, Task
from mpiseq.system import accounts, folders, traffic
from mpiseq.system.files import partial_path, sync_folder

_MOST_BYTES_PER_TASK = 256 << 20
_BYTES_PER_WRITE = 8 << 20


class _Placement(NamedTuple):
    name: str
    offset: int
    before: bytes
    blobs: Sequence[Blob]
    after: bytes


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
        sizes = {file.name: file.size for file in outputs.joined}
        for name in outputs.names:
            path = partial_path(self.job.out / name)
            path.unlink(missing_ok=True)  # A rank of an earlier launch may still have it open.
            with path.open("wb") as target:
                target.truncate(sizes.get(name, 0))
        for file in outputs.joined:
            if file.indexed_by:
                yield Task(self.key(group, file.indexed_by.name), file.indexed_by, weight=0)
        yield Task(self.key(group, "small files"), outputs.whole, weight=0)
        for file in outputs.joined:
            yield from self._lay_out(group, file)

    def _lay_out(self, group: str, file: JoinedFile) -> Iterator[Task]:
        """The first task writes the header too, and the last one the end."""
        sizes = np.array([blob["size"] for blob in file.blobs], np.int64)
        offsets = [0, *(len(file.header) + np.cumsum(sizes)).tolist()]
        share = min(_MOST_BYTES_PER_TASK, 1 + offsets[-1] // self.job.cores)
        for start, stop in list(cut_by_size(sizes, share)) or [(0, 0)]:
            before, after = file.header * (start == 0), file.end * (stop == len(sizes))
            placement = _Placement(file.name, offsets[start], before, file.blobs[start:stop], after)
            yield Task(
                self.key(group, f"{file.name} {start}-{stop}"), placement, offsets[stop] - offsets[start]
            )

    def run(self, task: _Placement | JoinedIndex | dict[str, Any]) -> bool:
        folders.look_again(self.job.out)
        if isinstance(task, _Placement):
            self._place(task)
            return True
        with accounts.charged_to(accounts.SERIAL):  # No second core can help with these.
            if isinstance(task, JoinedIndex):
                task = {task.name: task.merge(self.job.store.read_all(task.blobs))}
            for name, content in task.items():
                with self._open(name) as target:
                    target.write(content() if callable(content) else content)
        return True

    def _place(self, placement: _Placement) -> None:
        with self._open(placement.name) as target:
            target.seek(placement.offset)
            target.write(placement.before)
            for blob in placement.blobs:
                target.writelines(self.job.store.stream(blob))
            target.write(placement.after)

    def _open(self, name: str) -> IO[bytes]:
        descriptor = os.open(partial_path(self.job.out / name), os.O_WRONLY | os.O_DSYNC)
        return traffic.writer(descriptor, traffic.OUT_WRITTEN, buffer_size=_BYTES_PER_WRITE)

    def combine(self, group: str, results: Results, unsaved: list[Any]) -> Iterator[Outcome]:
        out, outputs = self.job.out, self._outputs.pop(group)
        # htslib warns of an index that is older than its file. This also brings NFS's sizes up to date.
        for name in reversed(outputs.names):
            os.utime(partial_path(out / name))
        for name in outputs.names:
            partial_path(out / name).replace(out / name)
        sync_folder(out)
        sizes = {name: (out / name).stat().st_size for name in [*outputs.present, *outputs.names]}
        yield Outcome(Key(group, *FINISHED), Finished(outputs=sizes, summary=outputs.summary))
