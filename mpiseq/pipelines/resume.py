"""Opening OUT: comparing a job with what is there, and updating or starting over when asked."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path

from mpiseq.engine.bases import Bases
from mpiseq.engine.checkpoint import Checkpoint, Ledger
from mpiseq.engine.driver import BAD_INPUT, Driver, bases_of
from mpiseq.engine.job import Job
from mpiseq.engine.stage import Pipeline
from mpiseq.engine.tasks import CLAIMED, Key
from mpiseq.errors import InputError, UsageError, cannot_resume
from mpiseq.pipelines import updating
from mpiseq.pipelines.updating import Course, FindReuse, UpdateOptions, course_of
from mpiseq.report import run_json
from mpiseq.system import launch
from mpiseq.system.checks import listed
from mpiseq.system.files import partial_path

_JOB = "/job"
"""Like every group that is not a sample, it has a slash in its name."""
_RESTART = "restart"
_UPDATED = Key(_JOB, "update", "given")

Names = Callable[[str], list[str]]
"""The files in OUT that may be a group's."""


@dataclass(frozen=True)
class Sequel:
    """A further group, which is made from the others' outputs once those are complete."""

    make: Callable[[], None]
    """All ranks call this together."""
    names: Mapping[str, list[str]] = field(default_factory=dict)
    """Its possible files, under its own name."""
    bases: Bases = field(default_factory=dict)
    """What is known of them beforehand. Only a change in these is refused: a change in those outputs is redone."""


NO_SEQUEL = Sequel(lambda: None)


def open_out(
    driver: Driver,
    pipeline: Pipeline,
    groups: Sequence[str],
    possible_names: Names,
    inputs: Iterable[Path] = (),
    find_reuse: FindReuse | None = None,
    sequel: Sequel = NO_SEQUEL,
) -> None:
    """Every rank calls this. `inputs` are the files that the job reads besides those of its options."""
    job, driver.groups = driver.job, groups
    if not job.world.is_root:
        return
    _check_names(groups, possible_names)
    inputs = [*pipeline.chosen.input_files, *inputs]
    # Whatever refuses the call comes before any change.
    found = _look_at_groups(driver, pipeline, possible_names, inputs, find_reuse)
    updates, is_sequel_changed = pipeline.chosen[UpdateOptions].update, False
    if is_to_restart(driver):
        _start_over(driver, {**{group: possible_names(group) for group in found}, **sequel.names}, inputs)
    else:
        is_sequel_changed = any(
            _look_at_sequel(driver, group, sequel, inputs, updates) for group in sequel.names
        )
    is_news = is_sequel_changed or any(course.is_news for _, course in found.values())
    if driver.failures or is_news or not _is_complete(driver):
        begin_work(job)
    if updates:
        driver.outdated = {}
        if not has_been_updated(driver):
            driver.checkpoint.record(_UPDATED, None)
        updating.announce(driver, {group: course for group, (_, course) in found.items()})
        for group in filter(driver.checkpoint.knows, sequel.names) if is_news else ():
            job.progress.say(f"Updating {group}, once the samples are complete.")
    for group, (bases, course) in found.items():
        for name in possible_names(group) if course.is_news else ():
            partial_path(job.out / name).unlink(missing_ok=True)  # No gathering may come to replace it.
        _adopt(driver, group, bases, course)


def _look_at_groups(
    driver: Driver,
    pipeline: Pipeline,
    possible_names: Names,
    inputs: Sequence[Path],
    find_reuse: FindReuse | None,
) -> dict[str, tuple[Bases, Course]]:
    """What the results rest on, for those groups whose input is there. That may have to wait for a server."""
    job, checkpoint, restarts = driver.job, driver.checkpoint, is_to_restart(driver)
    bases_for, found = job.threads.run(partial(bases_of, pipeline.stages)), {}
    first, read = pipeline.stages[0], job.threads.run(lambda: {path.resolve() for path in inputs})

    def look_at(group: str) -> tuple[Bases, Course]:
        bases = bases_for(group, driver.results(group))
        course = Course() if restarts else course_of(job.out, checkpoint, group, bases, find_reuse)
        starts_over = restarts or _is_repaired(checkpoint, group, bases)
        if not starts_over:
            refuse_unknown_outputs(job.out, checkpoint, group, possible_names)
        if checkpoint.published(group) and not restarts:
            first.check_changes(group, checkpoint.changes_since_published(group, bases))
        if course.changes and not starts_over:
            updating.allow_update(driver, pipeline, group, course, read)
        if starts_over or first.name in course.redone:
            updating.check_input(first, group, course)
        return bases, course

    for group in driver.groups:
        try:
            found[group] = job.threads.run(partial(look_at, group))
        except InputError as error:
            # It would stay as it was among results of other options, or mark a complete OUT as failed.
            if checkpoint.knows(group) if restarts else all(map(checkpoint.finished, driver.groups)):
                raise
            driver.fail(group, error)
    return found


def _look_at_sequel(
    driver: Driver, group: str, sequel: Sequel, inputs: Sequence[Path], updates: bool
) -> bool:
    """Returns whether it has changed, or refuses that."""
    out, checkpoint = driver.job.out, driver.checkpoint
    refuse_unknown_outputs(out, checkpoint, group, sequel.names.__getitem__)
    updating.refuse_own_outputs(out, group, sequel.names[group], {path.resolve() for path in inputs})
    updating.lost_outputs(out, checkpoint, group)  # It refuses one that was changed.
    asked = {name for basis in sequel.bases.values() for name in basis.settings}
    changes = [change for change in checkpoint.compare(group, sequel.bases).changes if change.name in asked]
    if changes and not updates:
        raise cannot_resume(out, group, *(change.in_brief for change in changes), can_update=True)
    return bool(changes)


@contextlib.contextmanager
def opened_sequel(driver: Driver, pipeline: Pipeline, group: str) -> Iterator[None]:
    """Every rank enters this. Within it, a failure of the group ends the job."""
    job, others = driver.job, driver.groups
    driver.groups = [group]
    if job.world.is_root:
        bases = job.threads.run(lambda: bases_of(pipeline.stages)(group, driver.results(group)))
        course = course_of(job.out, driver.checkpoint, group, bases, None)
        if course.is_news or not _is_complete(driver):
            begin_work(job)
        if course.changes:
            job.progress.say(f"Updating {group}, {course.how}: {course.why}.")
        _adopt(driver, group, bases, course)
    yield
    driver.groups = [*others, group]


def has_been_updated(driver: Driver) -> bool:
    """By this job or an earlier one, since the last --restart."""
    return _UPDATED.task in driver.results(_JOB)[_UPDATED.stage]


def reopen_outdated(driver: Driver) -> list[str]:
    """On the root: the groups whose input has turned out to differ start again. Returns them."""
    checkpoint, outdated = driver.checkpoint, dict(driver.outdated or {})
    driver.outdated = None
    for group, change in outdated.items():
        begin_work(driver.job)
        driver.job.progress.say(f"Updating {group}, from the start: {change}.")
        if checkpoint.published(group):
            checkpoint.reopen(group)
            # No setting shows the change, so only this keeps the outputs from being restored.
            checkpoint.record(Key(group, CLAIMED, "names"), checkpoint.names(group))
        _forget(driver, group)
    return list(outdated)


def _is_complete(driver: Driver) -> bool:
    is_listed = set(driver.groups) <= run_json.samples_if_complete(driver.job.out)
    return is_listed and all(map(driver.checkpoint.finished, driver.groups))


def begin_work(job: Job) -> None:
    """Until now, a failure has left OUT as it was. What tells of its earlier state goes."""
    job.monitor.begin()
    run_json.withdraw(job.out)


def is_to_restart(driver: Driver) -> bool:
    """Once per command, or each relaunch would undo the last."""
    return driver.job.options.restart and launch.command_name() not in driver.results(_JOB)[_RESTART]


def remove_outputs(job: Job, names: Mapping[str, Sequence[str]], inputs: Iterable[Path]) -> None:
    """For --restart, by whose they are. They go first, so that none can be taken for a result of the new job."""
    all_names = [run_json.FILE_NAME, run_json.REPORT_NAME, *chain.from_iterable(names.values())]
    if needed := {(job.out / name).resolve() for name in all_names} & {path.resolve() for path in inputs}:
        raise UsageError(f"--restart would delete {min(needed)}, which this job reads. Use another OUT.")
    for name in all_names:
        if (job.out / name).is_dir():
            raise UsageError(f"{job.out / name} is a folder, where an output would go. Move it away.")
    begin_work(job)
    for owner, own in names.items():
        if present := job.threads.run(partial(remove_files, job.out, own)):
            job.progress.say(f"--restart removed the outputs of {owner}: {listed(present)}.")


def note_restart(driver: Driver) -> None:
    driver.checkpoint.forget(_JOB)
    driver.checkpoint.record(Key(_JOB, _RESTART, launch.command_name()), None)
    if history := driver.job.monitor.history:
        history.forget_earlier()


def unknown_output(path: Path) -> UsageError:
    return UsageError(
        f"{path} exists, and the checkpoint does not know it. Move it away, use another OUT, or replace it "
        "with --restart."
    )


def refuse_unknown_outputs(out: Path, ledger: Ledger | None, group: str, possible_names: Names) -> None:
    if not (ledger and ledger.knows(group)):
        for name in possible_names(group):
            if (out / name).exists():
                raise unknown_output(out / name)


def _check_names(groups: Sequence[str], possible_names: Names) -> None:
    owners: dict[str, str] = {}
    for group in groups:
        for name in possible_names(group):
            if owners.setdefault(name, group) != group:
                raise InputError(
                    f"the samples {owners[name]} and {group} could both write {name}. Rename one."
                )


def _is_repaired(checkpoint: Checkpoint, group: str, bases: Bases) -> bool:
    has_failed = checkpoint.results(group, BAD_INPUT[0]) and not checkpoint.finished(group)
    return bool(has_failed) and not checkpoint.kept(group) and checkpoint.has_other_input(group, bases)


def _adopt(driver: Driver, group: str, bases: Bases, course: Course) -> None:
    job, checkpoint = driver.job, driver.checkpoint
    if course.lost and not course.changes:
        source = f" from {course.reuse.output}" if course.reuse else ""
        job.progress.warn(f"{course.lost[0]} is missing from {job.out}; redoing {group}{source}.")
    if course.restores:
        checkpoint.restore(group)
    elif course.reopens:
        checkpoint.reopen(group, course.reuse.stages if course.reuse else ())
        _remove_work(driver, group)
        checkpoint.rebase(group, bases)
    elif _is_repaired(checkpoint, group, bases):
        job.progress.say(f"{group} failed on its input, which has changed since; starting it over.")
        _forget(driver, group)
        checkpoint.rebase(group, bases)
    elif course.redone:
        found = checkpoint.compare(group, bases)
        if next(iter(bases)) in (redone := {*course.redone, *found.unvouched, *found.revised}):
            _forget(driver, group)
        checkpoint.forget(group, redone)
        checkpoint.rebase(group, bases)
    if revised := checkpoint.agree(group, bases):
        job.progress.say(f"An upgrade has changed the {revised} stage; redoing {group} from there.")
        if revised == next(iter(bases)):
            _forget(driver, group)  # With what was noted of its input.
    if (
        None in checkpoint.results(group, BAD_INPUT[0]).values()
    ):  # The first release marked even a slip, for good.
        checkpoint.forget(group, [BAD_INPUT[0]])


def _forget(driver: Driver, group: str) -> None:
    driver.checkpoint.forget(group)
    _remove_work(driver, group)


def _remove_work(driver: Driver, group: str) -> None:
    driver.job.threads.run(partial(driver.job.store.remove_group, group))


def _start_over(driver: Driver, given: Mapping[str, Sequence[str]], inputs: Sequence[Path]) -> None:
    """`given` has each group's possible names."""
    job, checkpoint = driver.job, driver.checkpoint

    def names_of(group: str) -> list[str]:
        return [*checkpoint.names(group), *given[group]]

    saved, named = checkpoint.groups, set(given)
    others = [group for group in saved if group not in named and "/" not in group]
    theirs = {name for group in others for name in checkpoint.names(group)}
    own = {group: [name for name in dict.fromkeys(names_of(group)) if name not in theirs] for group in given}
    remove_outputs(job, own, inputs)
    if unfinished := [group for group in saved if group in named and not checkpoint.finished(group)]:
        job.progress.say(f"--restart removed the saved work of {listed(unfinished)}.")
    for group in {*saved, *given} - {*others}:
        checkpoint.disown(group)
        _remove_work(driver, group)
    if others:
        job.progress.say(f"--restart left alone what the call does not name: {listed(others)}.")
    else:
        checkpoint.clear()
    note_restart(driver)


def remove_files(out: Path, names: Sequence[str]) -> list[str]:
    """Returns those that were there."""
    present = [name for name in names if (out / name).exists()]
    for name in names:
        (out / name).unlink(missing_ok=True)
        partial_path(out / name).unlink(missing_ok=True)
    return present
