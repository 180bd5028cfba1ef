"""The last stage: completing the final files, on every rank. Pieces that are not in place yet are copied there.

NFS caches names, and widens a write to the pages around it, where it would undo another host's. So the root alone
creates, sizes and renames files, and all write with O_DSYNC, which is never widened.
"""

import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from mpiseq.arrays import cut_by_size, equal_runs
from mpiseq.engine.outputs import JoinedFile, JoinedIndex, Outputs
from mpiseq.engine.stage import Pipeline, QueuedStage, Results
from mpiseq.engine.store import Blob, is_in_place, open_shared
from mpiseq.engine.tasks import CLAIMED, EARLIER, FINISHED, Finished, Key, Outcome, Task
from mpiseq.errors import InputError
from mpiseq.system import accounts, folders
from mpiseq.system.checks import listed
from mpiseq.system.files import partial_path, sync_folder

_MOST_BYTES_PER_TASK = 256 << 20


class _Placement(NamedTuple):
    name: str
    offset: int
    before: bytes
    blobs: Sequence[Blob]
    after: bytes


class _InPlace(NamedTuple):
    """Pieces to be checked, since the file has been open to harm for a whole stage."""

    blobs: Sequence[Blob]
    is_read_whole: bool


def _give_name(source: Path, path: Path) -> None:
    """With both names, the pieces outlive a failure from here on. Not every file system allows two."""
    try:
        os.link(source, path)
    except OSError:
        shutil.move(source, path)


def _own_names(results: Results) -> set[str]:
    return {*results[EARLIER].get("outputs", ()), *results[CLAIMED]}


def _publish(out: Path, outputs: Outputs) -> None:
    """A new file comes after its index. One that replaces another comes before it, once the old index has gone."""
    names = dict.fromkeys(outputs.names)
    for file in outputs.joined:
        if file.indexed_by and (out / file.name).exists():
            for name in file.indexed_by.name, *file.indexed_by.other_names:
                (out / name).unlink(missing_ok=True)
            names[file.indexed_by.name] = names.pop(file.indexed_by.name)
    for name in names:
        partial_path(out / name).replace(out / name)
        partial_path(out / name).unlink(missing_ok=True)  # It stays if both were names of one file.


def _remove(out: Path, names: Iterable[str]) -> None:
    for name in sorted(names, reverse=True):  # An index goes before its file.
        (out / name).unlink(missing_ok=True)
        partial_path(out / name).unlink(missing_ok=True)


class Gather(QueuedStage[Pipeline]):
    name, unit = FINISHED[0], "bytes"
    saves_tasks = runs_tools = False

    def __init__(self, pipeline: Pipeline) -> None:
        super().__init__(pipeline)
        self._outputs: dict[str, Outputs] = {}

    def plan(self, group: str, results: Results) -> Iterator[Task | Outcome]:
        outputs = self._outputs[group] = Outputs(group)
        for part in self.pipeline.parts:
            part.describe(outputs, results)
        if results[EARLIER]:
            self._refuse_strangers(outputs, results)
        yield Outcome(Key(group, CLAIMED, "names"), outputs.names)
        grown = {file.name: self._grown_file(file) for file in outputs.joined}
        sizes = {file.name: file.size for file in outputs.joined}
        for name in outputs.names:
            path = partial_path(self.job.out / name)
            path.unlink(missing_ok=True)  # A rank of an earlier launch may still have it open.
            if source := grown.get(name):
                with self.job.store.expecting(source) as grown_path:
                    _give_name(grown_path, path)
            with path.open("r+b" if source else "wb") as target:
                target.truncate(sizes.get(name, 0))
        for file in outputs.joined:
            if file.indexed_by:
                yield Task(self.key(group, file.indexed_by.name), file.indexed_by, weight=0)
        yield Task(self.key(group, "small files"), outputs.whole, weight=0)
        for file in outputs.joined:
            yield from self._lay_out(group, file, has_grown=bool(grown[file.name]))
            yield from self._plan_checks(group, file) if grown[file.name] else ()

    def _refuse_strangers(self, outputs: Outputs, results: Results) -> None:
        """An update may give a group a new name, which somebody has taken in the meantime."""
        for name in sorted(set(outputs.names) - _own_names(results)):
            if (path := self.job.out / name).exists():
                raise InputError(
                    f"{path} is in the way of a new output. Move it away, and run the same command."
                )

    def _grown_file(self, file: JoinedFile) -> Blob | None:
        """A blob of the one that has its pieces in place. None has, if the header is of another size now."""
        if file.known_sizes is not None:
            return None
        placed = [
            (blob, offset)
            for blob, offset in zip(file.blobs, file.offsets, strict=False)
            if is_in_place(blob)
        ]
        names = {blob["file"] for blob, _ in placed}
        is_whole = len(names) == 1 and all(blob["offset"] == offset for blob, offset in placed)
        return placed[0][0] if is_whole else None

    def _lay_out(self, group: str, file: JoinedFile, has_grown: bool) -> Iterator[Task]:
        """The first task writes the header too, and the last one the end."""
        offsets, count = file.offsets, len(file.blobs)
        is_there = np.array([*map(is_in_place, file.blobs)] if has_grown else [False] * count, np.bool_)
        sizes, share = np.diff(offsets), self._share(file)
        runs = [
            (first + start, first + stop)
            for first, last in equal_runs(is_there)
            if not is_there[first]
            for start, stop in cut_by_size(sizes[first:last], share)
        ]
        runs = (
            [(0, 0)] * (not count or bool(is_there[0])) + runs + [(count, count)] * bool(is_there[-1:].any())
        )
        for start, stop in runs:
            before, after = file.header * (start == 0), file.end * (stop == count)
            placement = _Placement(
                file.name, offsets[start] - len(before), before, file.blobs[start:stop], after
            )
            yield Task(
                self.key(group, f"{file.name} {start}-{stop}"), placement, offsets[stop] - offsets[start]
            )

    def _plan_checks(self, group: str, file: JoinedFile) -> Iterator[Task]:
        """One host reads them back, mostly from its cache. Many would double what they ask of the shared disk."""
        path, is_one_host = (
            str(partial_path(self.job.out.absolute() / file.name)),
            len(set(self.job.hosts)) == 1,
        )
        blobs = [blob | {"file": path} for blob in file.blobs if is_in_place(blob)]
        for start, stop in cut_by_size(np.array([blob["size"] for blob in blobs]), self._share(file)):
            yield Task(
                self.key(group, f"{file.name} check {start}"), _InPlace(blobs[start:stop], is_one_host), 0
            )

    def _share(self, file: JoinedFile) -> int:
        return min(_MOST_BYTES_PER_TASK, 1 + file.size // self.job.cores)

    def run(self, task: _Placement | _InPlace | JoinedIndex | dict[str, Any]) -> bool:
        folders.look_again(self.job.out)
        if isinstance(task, _Placement):
            self._place(task)
            return True
        if isinstance(task, _InPlace):
            store = self.job.store
            for blob in task.blobs if task.is_read_whole else store.with_zeros_at_an_end(task.blobs):
                if not store.is_intact(blob):
                    raise store.damage(blob)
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
        return open_shared(partial_path(self.job.out / name))

    def combine(self, group: str, results: Results, unsaved: list[Any]) -> Iterator[Outcome]:
        out, outputs = self.job.out, self._outputs.pop(group)
        # htslib warns of an index that is older than its file. This also brings NFS's sizes up to date.
        for name in reversed(outputs.names):
            os.utime(partial_path(out / name))
        current = [*outputs.present, *outputs.names]
        stale = _own_names(results) - {*current}
        # Such as a .bai, where there is now a .csi.
        _remove(out, {name for name in stale if name.rpartition(".")[0] in outputs.names})
        _publish(out, outputs)
        if gone := sorted(name for name in stale if (out / name).exists()):
            self.job.progress.say(f"Removing what is no longer an output of {group}: {listed(gone)}.")
        _remove(out, stale)
        sync_folder(out)
        finished = Finished(outputs={n: (out / n).stat().st_size for n in current}, summary=outputs.summary)
        if outputs.notes:
            finished["notes"] = outputs.notes
        yield Outcome(Key(group, *FINISHED), finished)
