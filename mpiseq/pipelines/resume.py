"""Opening OUT: comparing a job with what is there, and starting over when asked."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path

from mpiseq.engine.checkpoint import Basis, Ledger
from mpiseq.engine.driver import BAD_INPUT, Driver, bases_of
from mpiseq.engine.stage import Pipeline
from mpiseq.engine.tasks import Key
from mpiseq.errors import InputError, UsageError
from mpiseq.report import run_json
from mpiseq.report.summary import INDEX_SUFFIXES
from mpiseq.system import launch
from mpiseq.system.files import partial_path

_JOB = "/job"
"""Like every group that is not a sample, it has a slash in its name."""

Names = Callable[[str], list[str]]
"""The files in OUT that may be a group's."""


def open_out(
    driver: Driver,
    pipeline: Pipeline,
    groups: Sequence[str],
    possible_names: Names,
    inputs: Iterable[Path] = (),
) -> None:
    """Every rank calls this. `inputs` are the files that the job reads besides those of its options."""
    job, driver.groups = driver.job, groups
    if not job.world.is_root:
        return
    _check_names(groups, possible_names)
    # Nothing is deleted until the inputs have been found. That may have to wait for a server.
    bases_for, found = job.threads.run(partial(bases_of, pipeline.stages)), {}
    for group in groups:
        try:
            found[group] = job.threads.run(partial(bases_for, group))
        except InputError as error:
            driver.fail(group, error)
    restart_if_asked(driver, list(found), [*pipeline.chosen.input_files, *inputs], possible_names)
    for group, bases in found.items():
        refuse_unknown_outputs(job.out, driver.checkpoint, group, possible_names)
        _check_group(driver, group, bases)
    if not (all(map(driver.checkpoint.finished, groups)) and run_json.is_complete(job.out)):
        run_json.withdraw(job.out)


def restart_if_asked(
    driver: Driver, groups: Sequence[str], inputs: Sequence[Path], possible_names: Names
) -> None:
    """On the root. Once per command, or each relaunch would undo the last."""
    job, restart = driver.job, Key(_JOB, "restart", launch.command_name())
    if job.options.restart and restart.task not in driver.results(_JOB)[restart.stage]:
        job.threads.run(partial(_start_over, driver, groups, inputs, possible_names))
        driver.checkpoint.record(restart, None)
        if job.monitor.history:
            job.monitor.history.forget_earlier()


def unknown_output(path: Path) -> UsageError:
    return UsageError(
        f"{path} exists, and the checkpoint does not know it. Move it away, use another OUT, or replace it "
        "with --restart."
    )


def changed_output(path: Path) -> UsageError:
    return UsageError(f"{path} has changed since it was written. Move it away, and it will be made again.")


def refuse_unknown_outputs(out: Path, ledger: Ledger | None, group: str, possible_names: Names) -> None:
    if not (ledger and ledger.knows(group)):
        for name in possible_names(group):
            if (out / name).exists():
                raise unknown_output(out / name)


def lost_outputs(out: Path, ledger: Ledger, group: str) -> list[str]:
    """The outputs that a finished group lacks. Refuses one that was changed, except an index."""
    record = ledger.finished(group)
    lost = []
    for name, size in record["outputs"].items() if record else []:
        path = out / name
        if not path.exists():
            lost.append(name)
        elif path.stat().st_size != size and path.suffix not in INDEX_SUFFIXES:
            raise changed_output(path)
    return lost


def _check_names(groups: Sequence[str], possible_names: Names) -> None:
    owners: dict[str, str] = {}
    for group in groups:
        for name in possible_names(group):
            if owners.setdefault(name, group) != group:
                raise InputError(
                    f"the samples {owners[name]} and {group} could both write {name}. Rename one."
                )


def _check_group(driver: Driver, group: str, bases: Mapping[str, Basis]) -> None:
    job, checkpoint = driver.job, driver.checkpoint

    def forget() -> None:
        checkpoint.forget(group)
        job.threads.run(partial(job.store.remove_group, group))

    try:
        if revised := checkpoint.agree(group, bases):
            job.progress.say(f"An upgrade has changed the {revised} stage; redoing {group} from there.")
            if revised == next(iter(bases)):
                forget()  # With what was noted of its input.
    except UsageError:
        if checkpoint.finished(group) or not checkpoint.results(group, BAD_INPUT[0]):
            raise
        job.progress.say(f"{group} failed on its input, which has changed since; starting it over.")
        forget()
        checkpoint.agree(group, bases)
    if lost := lost_outputs(job.out, checkpoint, group):
        job.progress.warn(f"{lost[0]} is missing from {job.out}; redoing {group}.")
        forget()


def _start_over(driver: Driver, given: Sequence[str], inputs: Sequence[Path], possible_names: Names) -> None:
    """Outputs go first, so that none can be taken for a result of the new job."""
    out, checkpoint = driver.job.out, driver.checkpoint
    groups = {key.group for key, _ in checkpoint.items()} | set(given)
    outputs = [out / run_json.FILE_NAME, out / run_json.REPORT_NAME]
    for group in (group for group in groups if "/" not in group):
        made = checkpoint.finished(group)
        outputs += [out / name for name in [*possible_names(group), *(made["outputs"] if made else [])]]
    if needed := {path.resolve() for path in outputs} & {path.resolve() for path in inputs}:
        raise UsageError(f"--restart would delete {min(needed)}, which this job reads. Use another OUT.")
    for path in outputs:
        path.unlink(missing_ok=True)
        partial_path(path).unlink(missing_ok=True)
    for group in groups:
        driver.job.store.remove_group(group)
    checkpoint.clear()
