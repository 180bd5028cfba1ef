"""Copying outputs to `--results`. A receipt for each file says which version is there."""

from collections.abc import Iterator, Sequence
from typing import Any

from mpiseq.engine.stage import Pipeline, QueuedStage, Results
from mpiseq.engine.tasks import Task
from mpiseq.errors import InputError, ResourceError
from mpiseq.report import run_json
from mpiseq.storage import remote
from mpiseq.storage.object_stores import Status
from mpiseq.storage.urls import Location
from mpiseq.system import folders, traffic

GROUP = "/results"


class Upload(QueuedStage[Pipeline]):
    name, unit = "upload", "bytes"
    runs_tools = False

    def __init__(self, pipeline: Pipeline, destination: Location, names: Sequence[str]) -> None:
        """`names` matters on the root."""
        super().__init__(pipeline)
        self.destination, self._names = destination, names

    def is_outdated(self, name: str, receipt: object) -> bool:
        copy = remote.stat_if_readable(self.destination / name) if receipt else None
        return copy is None or receipt != self._receipt(name, copy)

    def plan(self, group: str, results: Results) -> Iterator[Task]:
        folders.look_again(self.job.out)
        sizes = {
            name: (self.job.out / name).stat().st_size
            for name in self._names
            if name not in results[self.name]
        }
        if sizes:  # The mark of an earlier completion must not vouch for a mixture of old and new files.
            remote.remove(self.destination / run_json.FILE_NAME)
        for name in sorted(sizes, key=lambda name: -sizes[name]):
            yield Task(self.key(group, name), name, sizes[name])

    def run(self, name: str) -> dict[str, Any]:
        folders.look_again(self.job.out)
        try:
            size = remote.stat(self.job.out / name).size
            with traffic.waiting(traffic.UPLOADED, size):
                copy = remote.write_file(self.destination / name, self.job.out / name)
            traffic.count(traffic.OUT_READ, size)
            return self._receipt(name, copy)
        except InputError as error:  # No sample is at fault, so the job ends.
            raise ResourceError(
                f"{error} The outputs are in {self.job.out}; the same command uploads them."
            ) from None

    def _receipt(self, name: str, copy: Status) -> dict[str, Any]:
        original = remote.stat(self.job.out / name)
        return {
            "to": str(self.destination / name),
            "original": [original.size, original.version],
            "copy": [copy.size, copy.version],
        }
