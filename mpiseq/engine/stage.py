"""A pipeline is a list of stages. A stage says what to do; the driver skips, records, retries and frees."""

from __future__ import annotations

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Generic, Protocol, TypeVar, get_type_hints

from mpiseq.engine.bases import Change
from mpiseq.engine.job import Job
from mpiseq.engine.outputs import Outputs
from mpiseq.engine.tasks import REVISION_OF, Key, Outcome, Stream, Task
from mpiseq.options import Chosen, Options, Settings

T = TypeVar("T")
P = TypeVar("P", bound="Pipeline")


class Results(Protocol):
    """What a group's stages have left so far: for a stage's name, each task's result. Only the root has any."""

    def __getitem__(self, stage: str, /) -> Mapping[str, Any]: ...


class Part(Generic[P]):
    """A stage, or a step in one. A group is what passes through: a sample, or a whole search."""

    name: ClassVar[str]
    revision: ClassVar[int] = 1
    """Raise it when the result changes. Unfinished groups then redo this stage, and those after it."""
    suffixes: ClassVar[Sequence[str]] = ()
    """Of the outputs that it may give a sample."""
    options: Options
    """Annotate this with the part's own class of options, and the command offers them."""

    def __init__(self, pipeline: P) -> None:
        self.pipeline = pipeline
        self.job = pipeline.job
        self.options = pipeline.chosen[self.kind_of_options()]

    @classmethod
    def kind_of_options(cls) -> type[Options]:
        kind: type[Options] = get_type_hints(cls)["options"]
        return kind

    @property
    def is_used(self) -> bool:
        """Whether a step runs. Its options are compared either way."""
        return True

    def facts(self, group: str) -> Settings:
        """On the root: what affects its result besides its options. A change is refused on resuming."""
        return {}

    def revisions(self) -> Settings:
        """A change in these is redone on resuming."""
        return {REVISION_OF + self.name: self.revision}

    def describe(self, outputs: Outputs, results: Results) -> None:
        """On the root, before gathering: add its files and figures to a group's outputs."""


class Stage(Part[P], ABC):
    unit: ClassVar[str] = "tasks"
    """What its progress is counted in."""
    kinds_of_steps: ClassVar[Sequence[type[Part[Any]]]] = ()
    checks_finished: ClassVar[bool] = False
    """Whether it is given finished groups too."""

    def __init__(self, pipeline: P) -> None:
        super().__init__(pipeline)
        self.steps = [kind(pipeline) for kind in self.kinds_of_steps]

    @classmethod
    def with_steps(cls, *kinds: type[Part[Any]]) -> type[Stage[Any]]:
        """In the order in which they run."""
        return type(cls.__name__, (cls,), {"kinds_of_steps": (*cls.kinds_of_steps, *kinds)})

    def facts_of_input(self, group: str, results: Results) -> Settings:
        """Like `facts`, but a group that has failed on its input starts over if these change."""
        return {}

    def new_facts(self, group: str) -> Settings:
        """Like `facts`, but taken to be unchanged where an earlier release did not note them."""
        return {}

    def check_input(self, group: str) -> None:
        """On the root, before a group's work is discarded: raise InputError if it plainly cannot be redone."""

    def check_changes(self, group: str, changes: Sequence[Change]) -> None:
        """On the root, before a group's outputs are replaced: raise InputError if the changes cannot be meant."""

    def steps_of(self, kind: type[T]) -> list[T]:
        return [step for step in self.steps if step.is_used and isinstance(step, kind)]

    @property
    def parts(self) -> list[Part[Any]]:
        return [self, *self.steps]

    @property
    def shown_as(self) -> str:
        return self.name

    def key(self, group: str, task: object) -> Key:
        return Key(group, self.name, str(task))


class QueuedStage(Stage[P]):
    """Its tasks run wherever a thread is free, those of all groups together."""

    saves_tasks: ClassVar[bool] = True
    """If so, each result is JSON and is never made twice. If not, `combine` gets them."""
    runs_tools: ClassVar[bool] = True
    """`--task-timeout` is not meant for tasks that only move data."""
    tasks_at_once: int | None = None
    """On one rank. None allows one for each thread."""

    @abstractmethod
    def plan(self, group: str, results: Results) -> Iterable[Task | Stream | Outcome]:
        """On the root. An outcome is saved before any task begins."""

    @abstractmethod
    def run(self, payload: Any, /) -> Any:
        """In any thread of any rank. None says that there was nothing to do, and a future that it has only to wait."""

    def combine(self, group: str, results: Results, unsaved: list[Any]) -> Iterable[Outcome]:
        """On the root, when all tasks have ended: what else is to be saved."""
        return ()

    def running(self) -> contextlib.AbstractContextManager[object]:
        """Every rank enters this if there are tasks."""
        return contextlib.nullcontext()

    def receive(self, outcome: Outcome) -> Outcome:
        """On the root: what is saved of a finished task."""
        return outcome

    def count(self, outcome: Outcome) -> int:
        """The units that a task handled."""
        return int(outcome.weight)

    def abandon(self, group: str) -> None:
        """On the root: a task has failed for good, so none of its group may go on waiting for it."""


class PreparedStage(QueuedStage[P]):
    """All ranks do something in step before its tasks are planned."""

    @abstractmethod
    def prepare(self, groups: Mapping[str, Results]) -> None: ...


class CollectiveStage(Stage[P]):
    """All ranks work in step."""

    @abstractmethod
    def run(self, groups: Mapping[str, Results]) -> Iterator[Outcome]:
        """On every rank. The root yields what is to be saved, and finds it in the results at once."""


Stages = Sequence[type[Stage[Any]]]


def kinds_of_parts(stages: Stages) -> list[type[Part[Any]]]:
    return [part for stage in stages for part in (stage, *stage.kinds_of_steps)]


def kinds_of_options(stages: Stages) -> list[type[Options]]:
    kinds = dict.fromkeys(part.kind_of_options() for part in kinds_of_parts(stages))
    return [kind for kind in kinds if kind is not Options]


class Pipeline:
    """Stages, and what they share. A subclass opens the rest before it calls this."""

    def __init__(self, job: Job, chosen: Chosen, stages: Stages = ()) -> None:
        self.job, self.chosen = job, chosen
        self.stages = [kind(self) for kind in stages]

    def stage(self, kind: type[T]) -> T:
        return next(stage for stage in self.stages if isinstance(stage, kind))

    @property
    def parts(self) -> list[Part[Any]]:
        return [part for stage in self.stages for part in stage.parts]
