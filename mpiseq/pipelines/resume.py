"""Opening OUT for a job on samples, and closing it when they are done. A search counts as one sample."""

import contextlib
import json
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from mpiseq.engine.checkpoint import Ledger
from mpiseq.engine.job import BAD_INPUT, Group, Job, Named
from mpiseq.engine.tasks import Key
from mpiseq.errors import InputError, UsageError
from mpiseq.options import Settings
from mpiseq.pipelines import gather, transfer
from mpiseq.pipelines.reporting import write_report
from mpiseq.report import run_json
from mpiseq.report.summary import closing_summary
from mpiseq.storage.urls import Location, redact
from mpiseq.system import launch
from mpiseq.system.files import partial_path, publish

_JOB = "/job"
"""Like every group that is not a sample, it has a slash in its name."""
KNOWN_SITES = "/known sites"

Names = Callable[[str], list[str]]
"""The files in OUT that may be a sample's."""

_SUFFIXES = [
    *(".bam", ".bam.bai", ".bam.csi", ".cram", ".cram.crai", ".sam", ".markdup.txt", ".recal.txt"),
    *(".stats.txt", ".vcf.stats.txt"),
    *(calls + index for calls in (".vcf.gz", ".g.vcf.gz") for index in ("", ".tbi", ".csi")),
]


def _names_for_reads(sample: str) -> list[str]:
    return [sample + suffix for suffix in _SUFFIXES]


def open_out(
    job: Job,
    samples: Sequence[Group],
    settings: Callable[[Group], Mapping[str, Settings]],
    inputs: Sequence[Path] = (),
    possible_names: Names = _names_for_reads,
) -> None:
    """Compare the job with what OUT holds, and forget any work that has been lost since.

    `inputs` are those files of the job that could be outputs of an earlier one.
    """
    job.surviving(samples)
    unfinished = []
    if job.world.is_root:
        _check_names(samples, possible_names)
        # Nothing is deleted until the inputs have been found. That may have to wait for a server.
        found = {}
        for sample in samples:
            try:
                found[sample.name] = job.threads.run(partial(settings, sample))
            except InputError as error:
                job.fail(sample.name, error)
        restart_if_asked(job, list(found), inputs, possible_names)
        for name, sample_settings in found.items():
            _check_sample(job, name, sample_settings, possible_names)
        unfinished = [sample.name for sample in samples if not gather.finished(job.checkpoint, sample.name)]
        if unfinished or not run_json.is_complete(job.out):
            run_json.withdraw(job.out)
    job.forget_damaged_work([*unfinished, KNOWN_SITES] if unfinished else [])


def restart_if_asked(job: Job, samples: Sequence[str], inputs: Sequence[Path], possible_names: Names) -> None:
    """On the root. Once per command, or each relaunch would undo the last."""
    restart = Key(_JOB, "restart", launch.command_name())
    if job.options.restart and restart.task not in job.checkpoint.results(_JOB, restart.stage):
        job.threads.run(partial(_start_over, job, samples, inputs, possible_names))
        job.checkpoint.record(restart, None)
        if job.monitor.history:
            job.monitor.history.forget_earlier()


def unfinished(job: Job, samples: Sequence[Group]) -> list[Group]:
    """The samples that have neither failed nor their outputs."""
    done = job.world.broadcast(lambda: {s.name for s in samples if gather.finished(job.checkpoint, s.name)})
    return [sample for sample in job.surviving(samples) if sample.name not in done]


def close_out(
    job: Job,
    samples: Sequence[Named],
    options: Mapping[str, Any],
    tools: Mapping[str, str],
    destination: Location | None = None,
) -> None:
    """Write the report, upload, write run.json, remove finished samples' intermediate files, and tell the user."""
    results = {s.name: gather.finished(job.checkpoint, s.name) for s in samples} if job.world.is_root else {}
    outcomes = {name: result or str(job.failures[name]) for name, result in results.items()}
    if job.world.is_root:
        write_report(job, tools, outcomes)
    if destination:
        names = [name for result in results.values() if result for name in result["outputs"]]
        transfer.upload(job, destination, [*names, run_json.REPORT_NAME])
    used_up = [name for name, result in results.items() if result]
    if job.world.is_root:
        report(job, options, tools, outcomes, destination)
        if all(results.values()):
            used_up.append(KNOWN_SITES)
            for key, _ in job.checkpoint.items(KNOWN_SITES):
                job.checkpoint.discard(key)
    _remove_groups(job, used_up)
    if destination and job.world.is_root:
        transfer.mark_complete(job, destination, all(results.values()))


def _remove_groups(job: Job, groups: Sequence[str]) -> None:
    """The root's `groups`. Freeing a file takes time in proportion to its size, so every rank frees some."""

    def remove(path: Path) -> None:
        with contextlib.suppress(OSError):
            path.unlink()

    def list_files() -> list[Path]:
        return [path for group in groups for path in job.store.group_folder(group).glob("*")]

    list(job.threads.map(remove, job.world.deal(lambda: job.threads.run(list_files))))
    job.world.barrier()
    for group in groups:
        job.threads.run(partial(job.store.remove_group, group))


def report(
    job: Job,
    options: Mapping[str, Any],
    tools: Mapping[str, str],
    outcomes: Mapping[str, Mapping[str, Any] | str],
    destination: Location | None,
    summary: Callable[[Mapping[str, Any], Path], str] = closing_summary,
) -> None:
    """On the root: write run.json, unless that of a finished job is still there, and tell the user."""
    path = job.out / run_json.FILE_NAME
    if path.exists():
        job.progress.say(
            f"Nothing {'else ' if destination else ''}to do: {job.out} is complete. Use --restart to make it again."
        )
        return
    job.note_serial_time("end")
    last = run_json.Launch(
        job.started,
        job.hosts,
        job.threads.count,
        job.budget.memory,
        job.timings,
        job.serial_seconds,
        seconds_to_start=max(0, job.started - launch.began()),
        step_seconds=job.progress.step_seconds,
        sizes=job.sizes,
    )
    run = run_json.describe_run(last, options, tools, outcomes)
    run["command"] = list(map(redact, run["command"]))
    publish(path, json.dumps(run, indent=1, default=str).encode() + b"\n")
    job.progress.say(summary(run, job.out))


def unknown_output(path: Path) -> UsageError:
    return UsageError(
        f"{path} exists, and the checkpoint does not know it. Move it away, use another OUT, or replace it "
        "with --restart."
    )


def refuse_unknown_outputs(
    out: Path, ledger: Ledger | None, sample: str, possible_names: Names = _names_for_reads
) -> None:
    if not (ledger and ledger.knows(sample)):
        for name in possible_names(sample):
            if (out / name).exists():
                raise unknown_output(out / name)


def _check_names(samples: Sequence[Named], possible_names: Names) -> None:
    owners: dict[str, str] = {}
    for sample in samples:
        for name in possible_names(sample.name):
            if owners.setdefault(name, sample.name) != sample.name:
                raise InputError(
                    f"the samples {owners[name]} and {sample.name} could both write {name}. Rename one."
                )


def _check_sample(job: Job, sample: str, settings: Mapping[str, Settings], possible_names: Names) -> None:
    checkpoint = job.checkpoint
    refuse_unknown_outputs(job.out, checkpoint, sample, possible_names)
    bad_input = Key(sample, *BAD_INPUT)
    try:
        checkpoint.agree(sample, settings)
    except UsageError:
        if gather.finished(checkpoint, sample) or bad_input.task not in checkpoint.results(
            sample, bad_input.stage
        ):
            raise
        job.progress.say(f"{sample} failed on its input, which has changed since; starting it over.")
        _forget(job, sample)
        checkpoint.agree(sample, settings)
    if lost := gather.lost_outputs(job.out, checkpoint, sample):
        job.progress.warn(f"{lost[0]} is missing from {job.out}; redoing {sample}.")
        _forget(job, sample)


def _forget(job: Job, sample: str) -> None:
    for key, _ in job.checkpoint.items(sample):
        job.checkpoint.discard(key)
    job.threads.run(partial(job.store.remove_group, sample))


def _start_over(job: Job, samples: Sequence[str], inputs: Sequence[Path], possible_names: Names) -> None:
    """Outputs go first, so that none can be taken for a result of the new job."""
    groups = {key.group for key, _ in job.checkpoint.items()} | set(samples)
    outputs = [job.out / run_json.FILE_NAME, job.out / run_json.REPORT_NAME]
    for sample in (group for group in groups if "/" not in group):
        made = gather.finished(job.checkpoint, sample)
        outputs += [job.out / name for name in [*possible_names(sample), *(made["outputs"] if made else [])]]
    if needed := {path.resolve() for path in outputs} & {path.resolve() for path in inputs}:
        raise UsageError(f"--restart would delete {min(needed)}, which this job reads. Use another OUT.")
    for path in outputs:
        path.unlink(missing_ok=True)
        partial_path(path).unlink(missing_ok=True)
    for group in groups:
        job.store.remove_group(group)
    job.checkpoint.clear()
