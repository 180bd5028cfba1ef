"""A command, run once for each file. Files fail, and are resumed, one by one."""

import hashlib
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple, TypedDict

from mpiseq.engine import checkpoint
from mpiseq.engine.job import Job
from mpiseq.engine.queue import tasks_per_rank
from mpiseq.engine.tasks import Key, Outcome, Task
from mpiseq.errors import InputError, MpiseqError, UsageError
from mpiseq.pipelines import resume, sharing, transfer
from mpiseq.pipelines.reporting import write_report
from mpiseq.report import run_json
from mpiseq.report.summary import files_summary
from mpiseq.storage import remote
from mpiseq.storage.urls import Location, redact
from mpiseq.system import folders
from mpiseq.system.files import sync_folder
from mpiseq.tools.aligners.program import find_program
from mpiseq.tools.per_file.command import Command
from mpiseq.tools.per_file.inputs import name_outputs, stamp

# The checkpoint has one group, with a task for each output. In the queue, each input is a group of its own.
GROUP = STAGE = "map"

_CLAIM = Key(GROUP, "claim", "outputs")
"""The names that the job may have written. A launch can be killed between an output and its line."""
_RESERVED = (
    checkpoint.FILE_NAME,
    run_json.FILE_NAME,
    run_json.REPORT_NAME,
    transfer.INPUTS_FOLDER,
    "logs",
    "work",
)
_FAILURES_SHOWN = 5


@dataclass(frozen=True)
class MapOptions:
    command: Command
    files: Sequence[Location]
    shared: Sequence[Location]
    suffix: str
    results: Location | None


class _File(NamedTuple):
    output: str
    source: Location
    size: int
    version: str | None


class _Made(TypedDict):
    input: str
    input_version: list[Any]
    size: int


def run_map(job: Job, options: MapOptions) -> None:
    job.surviving([SimpleNamespace(name=GROUP)])  # This group never fails, so no file is the job's last.
    if options.results:
        transfer.check_writable(job, options.results)
    tools = job.on_root(lambda: _program_checksum(options.command))
    sources, left = _open_out(job, options, tools) if job.world.is_root else ({}, [])
    if job.world.any(bool(left)):
        shared = sharing.share(job, options.shared) if options.shared else None
        _run_files(job, options.command, shared, left, len(sources))
    _close_out(job, options, tools, sources)


def _program(command: Command, shared: Path | None = None) -> Path:
    return Path(find_program(command.filled({"shared": shared})[0], "Check --command."))


def _program_checksum(command: Command) -> dict[str, str]:
    """It stands in for a version. A program in {shared} is known by the files that it comes from."""
    if "{shared}" in command.words[0]:
        return {}
    program = _program(command)
    return {program.name: "sha256:" + hashlib.sha256(program.read_bytes()).hexdigest()[:16]}


def _open_out(
    job: Job, options: MapOptions, tools: Mapping[str, str]
) -> tuple[dict[str, Location], list[_File]]:
    """On the root: each input by its output's name, and those that are still to do."""
    sources = job.threads.run(lambda: name_outputs(options.files, options.suffix, job.out, _RESERVED))
    shared = job.threads.run(lambda: [stamp(location, job.out) for location in options.shared])
    files, unreadable = job.threads.run(lambda: _look_at(sources))
    read = [path for path in (*sources.values(), *options.shared) if isinstance(path, Path)]
    resume.restart_if_asked(job, [GROUP], read, lambda _: [*_claimed(job), *(file.output for file in files)])
    settings = {
        "--command": [redact(word) for word in options.command.words],
        "the program's checksum": list(tools.values()),
        "--shared": [location.name for location in options.shared],
        "the sizes and times of --shared": shared,
        "--suffix": options.suffix,
    }
    job.checkpoint.agree(GROUP, {STAGE: settings})
    claimed, made = set(_claimed(job)), job.checkpoint.results(GROUP, STAGE)
    left = job.threads.run(
        lambda: [f for f in files if not _is_done(job.out, f, made.get(f.output), claimed)]
    )

    if left or unreadable or run_json.samples_if_complete(job.out) != set(map(str, sources.values())):
        run_json.withdraw(job.out)
    if outdated := [file.output for file in left if file.output in made]:
        job.progress.warn(
            f"{len(outdated):,} of the outputs, such as {outdated[0]}, are missing or their inputs have changed; "
            "redoing them."
        )
        job.threads.run(lambda: _remove(job.out, outdated))
        for name in outdated:
            job.checkpoint.discard(Key(GROUP, STAGE, name))
    if new := {file.output for file in left} - claimed:
        job.checkpoint.record(_CLAIM, sorted(claimed | new))
        job.checkpoint.sync()
    for source, error in unreadable.items():
        job.fail(source, error)
    return sources, left


def _claimed(job: Job) -> list[str]:
    return list(job.checkpoint.results(_CLAIM.group, _CLAIM.stage).get(_CLAIM.task, []))


def _remove(out: Path, names: Sequence[str]) -> None:
    for name in names:
        (out / name).unlink(missing_ok=True)


def _look_at(sources: Mapping[str, Location]) -> tuple[list[_File], dict[str, InputError]]:
    files, unreadable = [], {}
    for output, source in sources.items():
        try:
            status = remote.stat(source)
        except InputError as error:
            unreadable[str(source)] = error
        else:
            files.append(_File(output, source, status.size, status.version))
    return files, unreadable


def _is_done(out: Path, file: _File, made: _Made | None, claimed: set[str]) -> bool:
    """Refuses to replace what is not this input's own output."""
    path = out / file.output
    if not path.exists():
        return False
    if path.is_dir() or not (made or file.output in claimed):
        raise resume.unknown_output(path)
    if not made:
        return False
    if path.stat().st_size != made["size"]:
        raise UsageError(f"{path} has changed since it was written. Move it away, and it will be made again.")
    is_same = made["input_version"] == [file.size, file.version]
    if not is_same and made["input"] != str(file.source):
        raise UsageError(
            f"{path} was made from {made['input']}, and {file.source} would replace it. Rename one, or use "
            "another OUT."
        )
    return is_same


def _run_files(job: Job, command: Command, shared: Path | None, files: Sequence[_File], total: int) -> None:
    """`files` and `total` matter on the root."""
    job.threads.run(lambda: _program(command, shared))  # Or a host that lacks it would fail file after file.
    drafts = job.store.group_folder(GROUP).absolute()
    if job.world.is_root:
        job.threads.run(lambda: job.store.remove_group(GROUP))
        drafts.mkdir(parents=True, exist_ok=True)
        job.cleanup.callback(job.store.remove_group, GROUP)
    job.world.barrier()
    job.threads.run(lambda: folders.comes_into_view(drafts))
    work = partial(_make, job, command, {"shared": shared, "threads": job.threads.count}, drafts)
    # The largest first, so that ranks finish together.
    tasks = (
        Task(Key(str(file.source), STAGE, str(number)), file, 1 + file.size)
        for number, file in enumerate(sorted(files, key=lambda file: -file.size), 1)
    )

    def on_result(outcome: Outcome) -> None:
        output, made = outcome.result
        job.checkpoint.record(Key(GROUP, STAGE, output), made)
        meter.advance(outcome.weight, 1)

    job.progress.log(f"{len(files):,} of {total:,} files are to do")
    with (
        job.stage(STAGE, sum(1 + file.size for file in files), "files") as meter,
        tasks_per_rank(1 if command.uses("threads") else None),
    ):
        job.run_tasks(tasks, work, on_result)


def _make(
    job: Job, command: Command, values: Mapping[str, object], drafts: Path, file: _File
) -> tuple[str, _Made]:
    """The draft has the output's own name, since programs choose their format by it."""
    if isinstance(file.source, Path) and not folders.comes_into_view(file.source):
        raise InputError(f"{job.world.host} cannot see it. Keep it in a folder that all hosts share.")
    with (
        tempfile.TemporaryDirectory(dir=job.scratch.absolute(), ignore_cleanup_errors=True) as temporary,
        tempfile.TemporaryDirectory(dir=drafts, ignore_cleanup_errors=True) as folder,
    ):
        draft = Path(folder, file.output)
        command.run(remote.fetch(file.source, Path(temporary)), draft, Path(temporary), values)
        size = draft.stat().st_size
        draft.replace(job.out / file.output)
    sync_folder(job.out)
    return file.output, _Made(input=str(file.source), input_version=[file.size, file.version], size=size)


def _close_out(
    job: Job, options: MapOptions, tools: Mapping[str, str], sources: Mapping[str, Location]
) -> None:
    finished = [output for output, source in sources.items() if str(source) not in job.failures]
    outcomes: dict[str, Any] = {source: str(error) for source, error in job.failures.items()}
    if job.world.is_root:
        job.checkpoint.sync()
        made = job.checkpoint.results(GROUP, STAGE)
        for output in finished:
            outcomes[str(sources[output])] = {"outputs": [output], "summary": {"bytes": made[output]["size"]}}
        outcomes = dict(sorted(outcomes.items()))
        write_report(job, tools, outcomes, is_of_files=True)
    if options.results:
        transfer.upload(job, options.results, [*finished, run_json.REPORT_NAME])
    if not job.world.is_root:
        return
    described = {**vars(options), "command": [redact(word) for word in options.command.words]}
    resume.report(job, described, tools, outcomes, options.results, files_summary)
    if options.results:
        transfer.mark_complete(job, options.results, not job.failures)
    if job.failures:
        raise _failure(job, len(sources))


def _failure(job: Job, total: int) -> MpiseqError:
    causes = [
        str(error) if source in str(error).splitlines()[0] else f"{source}: {error}"
        for source, error in sorted(job.failures.items())
    ]
    if len(causes) > _FAILURES_SHOWN:
        causes[_FAILURES_SHOWN:] = [f"{job.out / run_json.FILE_NAME} names them all."]
    heading = f"{len(job.failures):,} of {total:,} files failed. The same command tries only those again."
    return MpiseqError("\n".join([heading, *causes]).replace("\n", "\n  "))
