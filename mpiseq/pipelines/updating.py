"""What a change, or the loss of an output, means for a group. Nothing in OUT is changed here."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from mpiseq.engine.bases import Bases, Change
from mpiseq.engine.checkpoint import Ledger
from mpiseq.engine.driver import Driver
from mpiseq.engine.options import FAILURES, JobOptions
from mpiseq.engine.stage import Pipeline, Stage
from mpiseq.engine.tasks import CLAIMED, Finished
from mpiseq.errors import InputError, UsageError, cannot_resume, some_of
from mpiseq.options import Chosen, Options, option
from mpiseq.report.summary import INDEX_SUFFIXES
from mpiseq.system.checks import listed


@dataclass(frozen=True)
class UpdateOptions(Options):
    heading, section = FAILURES, None
    update: bool = option("--update", default=False, help="redo what a change of input or options touches")

    def check(self, chosen: Chosen) -> None:
        if self.update and chosen[JobOptions].restart:
            raise UsageError("--update keeps what it can, and --restart discards it all. Give one of them.")


class Reuse(NamedTuple):
    """How a finished group is redone from one of its own outputs."""

    output: str
    stages: Sequence[str]
    """Those whose results stay."""


FindReuse = Callable[[str, Finished, Sequence[Change], Sequence[str]], Reuse | None]
"""From a group, its outputs, what has changed since they were made, and those that are lost."""


@dataclass(frozen=True)
class Course:
    """The way from what a group has saved to what the call asks for. By default, it goes on as it is."""

    changes: Sequence[Change] = ()
    """Under its saved work or its outputs."""
    lost: Sequence[str] = ()
    restores: bool = False
    """An update is called off, since the outputs from before it are the right ones."""
    reopens: bool = False
    """It starts again, while its outputs stay until they are replaced."""
    reuse: Reuse | None = None
    redone: Sequence[str] = ()
    """The stages whose work goes."""

    @property
    def is_news(self) -> bool:
        return bool(self.changes) or self.reopens

    @property
    def how(self) -> str:
        if self.restores:
            return "keeping its earlier outputs"
        if self.reuse:
            return f"from {self.reuse.output}, which stays"
        return "from the start" if self.reopens else f"from the {self.redone[0]} stage"

    @property
    def why(self) -> str:
        missing = [f"{name} is missing" for name in self.lost[:1]]
        return some_of([*(change.in_brief for change in self.changes), *missing])


def course_of(out: Path, ledger: Ledger, group: str, bases: Bases, find_reuse: FindReuse | None) -> Course:
    comparison, stages = ledger.compare(group, bases), list(bases)
    changes = comparison.changes
    if published := ledger.published(group):
        since, lost = ledger.changes_since_published(group, bases), lost_outputs(out, ledger, group)
        # These may be of either generation, if a launch was lost as it renamed them.
        unusable = [*lost, *ledger.results(group, CLAIMED)]
        if not since and not unusable:
            return Course(changes, restores=not ledger.finished(group))
        reuse = find_reuse(group, published, since, unusable) if find_reuse else None
        is_under_way = not ledger.finished(group) and bool(reuse) == bool(ledger.kept(group))
        if not is_under_way or (reuse and any(comparison)):
            return Course(changes, lost, reopens=True, reuse=reuse, redone=() if reuse else stages)
    return Course(changes, redone=stages[stages.index(changes[0].stage) :] if changes else ())


def check_input(first: Stage[Any], group: str, course: Course) -> None:
    try:
        first.check_input(group)
    except InputError as error:
        if course.why:  # Its input may have been archived, and not been needed since.
            error.args = (f"{error}\n{group} has to be made again from its input: {course.why}.",)
        raise


def allow_update(driver: Driver, pipeline: Pipeline, group: str, course: Course, read: set[Path]) -> None:
    """Or refuse the changes. The outputs of another kind of job are never updated, nor is an input."""
    out, checkpoint = driver.job.out, driver.checkpoint
    refuse_own_outputs(out, group, checkpoint.names(group), read)
    can_update = UpdateOptions in pipeline.chosen and checkpoint.first_stage(group) == pipeline.stages[0].name
    if not (can_update and pipeline.chosen[UpdateOptions].update):
        raise cannot_resume(out, group, *course.changes, can_update=can_update)


def refuse_own_outputs(out: Path, group: str, names: Sequence[str], read: set[Path]) -> None:
    if own := read & {(out / name).resolve() for name in names}:
        raise UsageError(
            f"this job reads {min(own)}, which is an output of {group} in {out}. Use another OUT."
        )


def announce(driver: Driver, courses: Mapping[str, Course]) -> None:
    checkpoint, say = driver.checkpoint, driver.job.progress.say
    others: dict[str, list[str]] = {"New": [], "Resuming": [], "Unchanged": []}
    for group, course in courses.items():
        if course.changes:
            say(f"Updating {group}, {course.how}: {course.why}.")
        elif not course.reopens:
            kind = (
                "Unchanged"
                if checkpoint.finished(group)
                else "Resuming"
                if checkpoint.knows(group)
                else "New"
            )
            others[kind].append(group)
    for kind, groups in others.items():
        if groups:
            say(f"{kind}: {listed(groups)}.")


def lost_outputs(out: Path, ledger: Ledger, group: str) -> list[str]:
    """The outputs that a group had, and lacks. Refuses one that was changed, except an index."""
    record, claimed = ledger.published(group), ledger.results(group, CLAIMED)
    lost = []
    for name, size in record["outputs"].items() if record else []:
        path = out / name
        if not path.exists():
            lost.append(name)
        elif path.stat().st_size != size and path.suffix not in INDEX_SUFFIXES and name not in claimed:
            raise changed_output(path)
    return lost


def changed_output(path: Path) -> UsageError:
    return UsageError(f"{path} has changed since it was written. Move it away, and it will be made again.")
