"""The stage that runs the user's command on each file."""

import argparse
import contextlib
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

from mpiseq.engine.stage import Pipeline, QueuedStage, Results
from mpiseq.engine.tasks import Outcome, Task
from mpiseq.errors import InputError, UsageError
from mpiseq.options import Chosen, Options, Settings, content_digest, option, values
from mpiseq.pipelines import sharing
from mpiseq.storage import remote
from mpiseq.storage.urls import Location, redact
from mpiseq.system import folders
from mpiseq.system.files import sync_folder
from mpiseq.tools.aligners.program import find_program
from mpiseq.tools.per_file.command import Command
from mpiseq.tools.per_file.inputs import stamp

GROUP = "map"
"""It has a saved task for each output. In the queue, each input is a group of its own, and fails alone."""


def _suffix(text: str) -> str:
    if "/" in text:
        raise argparse.ArgumentTypeError(f"expected the end of a file's name, such as .tsv, not {text!r}")
    return text


@dataclass(frozen=True)
class MapOptions(Options):
    files: tuple[Location, ...] = option(
        "files FILE",
        type=values.input_path,
        nargs="+",
        compared=False,
        help="a file, a folder of them, or a URL",
    )
    command: Command = option(
        "--command '...'",
        type=Command.parse,
        required=True,
        compared=False,
        help="may hold {input} (default: standard input), {output} (default: standard output), {shared} and "
        "{threads}; no shell runs it",
    )
    shared: tuple[Location, ...] = option(
        "--shared FILE",
        type=values.location,
        action="append",
        compared=False,
        help="a file, folder, archive or URL for the folder {shared}, which --scratch puts on each node; repeatable",
    )
    suffix: str = option(
        "--suffix TEXT",
        default=".out",
        type=_suffix,
        help="an output's name is its input's, and this (default: %(default)s)",
    )

    def check(self, chosen: Chosen) -> None:
        if bool(self.shared) != self.command.uses("shared"):
            raise UsageError("--shared and {shared} in --command go together: give both, or neither.")


class File(NamedTuple):
    output: str
    source: Location
    size: int
    version: str | None


class Made(TypedDict):
    """If --restart has since brought in another command for other files, `basis` is added: a digest of this one's."""

    input: str
    input_version: list[Any]
    size: int


class RunCommand(QueuedStage[Pipeline]):
    name, unit = "map", "files"
    options: MapOptions

    def __init__(self, pipeline: Pipeline) -> None:
        super().__init__(pipeline)
        self.left: Sequence[File] = ()
        """On the root: those that are still to do."""
        self.words = [redact(word) for word in self.options.command.words]
        self.tasks_at_once = 1 if self.options.command.uses("threads") else None
        self._shared: Path | None = None
        self._drafts = self.job.store.group_folder(GROUP).absolute()
        self.tools = self.job.on_root(self._checksum)

    def _program(self) -> Path:
        return Path(
            find_program(self.options.command.filled({"shared": self._shared})[0], "Check --command.")
        )

    def _checksum(self) -> dict[str, str]:
        """It stands in for a version. A program in {shared} is known by the files that it comes from."""
        if "{shared}" in self.options.command.words[0]:
            return {}
        return {self._program().name: f"sha256:{content_digest(self._program())[:16]}"}

    def facts(self, group: str) -> Settings:
        return {
            "--command": self.words,
            "the program's checksum": list(self.tools.values()),
            "--shared": [location.name for location in self.options.shared],
            "the sizes and times of --shared": [
                stamp(location, self.job.out) for location in self.options.shared
            ],
        }

    def plan(self, group: str, results: Results) -> Iterator[Task]:
        """The largest first, so that ranks finish together."""
        for number, file in enumerate(sorted(self.left, key=lambda file: -file.size), 1):
            yield Task(self.key(str(file.source), number), file, 1 + file.size)

    def prepare(self) -> None:
        """All ranks call this together."""
        job = self.job
        if self.options.shared and not self._shared:
            self._shared = sharing.share(job, self.options.shared)
        job.threads.run(self._program)  # Or a host that lacks it would fail file after file.
        job.world.barrier()

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        job = self.job
        self.prepare()
        if job.world.is_root:
            job.threads.run(lambda: job.store.remove_group(GROUP))
            self._drafts.mkdir(parents=True, exist_ok=True)
            job.cleanup.callback(job.store.remove_group, GROUP)
        job.world.barrier()
        job.threads.run(lambda: folders.comes_into_view(self._drafts))
        yield

    def run(self, file: File) -> tuple[str, Made]:
        """The draft has the output's own name, since programs choose their format by it."""
        job, values = self.job, {"shared": self._shared, "threads": self.job.threads.count}
        if isinstance(file.source, Path) and not folders.comes_into_view(file.source):
            raise InputError(f"{job.world.host} cannot see it. Keep it in a folder that all hosts share.")
        with (
            tempfile.TemporaryDirectory(dir=job.scratch.absolute(), ignore_cleanup_errors=True) as temporary,
            tempfile.TemporaryDirectory(dir=self._drafts, ignore_cleanup_errors=True) as folder,
        ):
            draft = Path(folder, file.output)
            self.options.command.run(
                remote.fetch(file.source, Path(temporary)), draft, Path(temporary), values
            )
            size = draft.stat().st_size
            draft.replace(job.out / file.output)
        sync_folder(job.out)
        return file.output, Made(input=str(file.source), input_version=[file.size, file.version], size=size)

    def receive(self, outcome: Outcome) -> Outcome:
        output, made = outcome.result
        return Outcome(self.key(GROUP, output), made, weight=outcome.weight)

    def count(self, outcome: Outcome) -> int:
        return 1
