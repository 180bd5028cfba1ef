"""Taking groups through stages. Only the driver reads and writes the checkpoint for them."""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, cycle
from pathlib import Path
from typing import Any

from mpiseq.engine.bases import Basis
from mpiseq.engine.checkpoint import Checkpoint, Ledger
from mpiseq.engine.dispatch import Policy
from mpiseq.engine.job import Job
from mpiseq.engine.lines import SavedLines
from mpiseq.engine.monitoring.progress import Meter
from mpiseq.engine.queue import ranks_across_hosts, run_tasks
from mpiseq.engine.stage import CollectiveStage, PreparedStage, QueuedStage, Results, Stage
from mpiseq.engine.store import blobs_in
from mpiseq.engine.table import ResultTable
from mpiseq.engine.tasks import CHUNKED, Endings, Key, Outcome, Stream, Task
from mpiseq.engine.world import ROOT
from mpiseq.errors import InputChanged, InputError, MpiseqError, ToolError
from mpiseq.system import accounts

BAD_INPUT = ("failure", "bad input")
"""Marks a group whose input may be repaired without --restart. Its result is the stage that has yet to pass."""
_MOST_CHUNKS_PER_CHECK = 64


@dataclass(frozen=True)
class SavedResults:
    """Read-only."""

    _ledger: Ledger | None
    _group: str

    def __getitem__(self, stage: str) -> Mapping[str, Any]:
        return self._ledger.results(self._group, stage) if self._ledger else {}


def bases_of(stages: Sequence[Stage[Any]]) -> Callable[[str, Results], dict[str, Basis]]:
    """What each stage's results rest on, for a group. Input files are fingerprinted once."""

    def merged(settings: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
        return {name: value for some in settings for name, value in some.items()}

    shared = {
        stage: Basis(
            merged(part.options.settings() for part in stage.parts),
            merged(part.revisions() for part in stage.parts),
            merged(part.options.settings(of_defaults=True) for part in stage.parts),
        )
        for stage in stages
    }

    def of_group(stage: Stage[Any], group: str, results: Results) -> Basis:
        basis, of_input, new = shared[stage], stage.facts_of_input(group, results), stage.new_facts(group)
        facts = merged([basis.settings, *(part.facts(group) for part in stage.parts), of_input, new])
        return Basis(facts, basis.revisions, merged([basis.defaults, new]), list(of_input))

    return lambda group, results: {stage.name: of_group(stage, group, results) for stage in stages}


def checks_of(ledger: Ledger, group: str, cores: int) -> Iterator[Task]:
    """Each has some of the group's results that name files, by task."""
    if CHUNKED not in ledger.kept(group) and isinstance(table := ledger.results(group, CHUNKED), ResultTable):
        lines, step = table.lines(), min(1 + len(table) // cores, _MOST_CHUNKS_PER_CHECK)
        for start in range(0, len(lines), step):
            some = lines[start : start + step]
            yield Task(Key(group, CHUNKED, f"from {start}"), some, len(some))
    for key, result in ledger.items(group):
        if any(blobs_in(result)):
            yield Task(key, {key.task: result})


class Driver:
    checkpoint: Checkpoint
    """On the root only."""

    def __init__(self, job: Job, checkpoint: Checkpoint | None) -> None:
        self.job = job
        self.groups: Sequence[str] = ()
        """Those that may fail while the others go on."""
        self.failures: dict[str, MpiseqError] = {}
        """On the root."""
        self.outdated: dict[str, str] | None = None
        """On the root of an update: the groups that wait to be redone since their input proved to differ, and how."""
        self.endings: Callable[[], Endings] = self._endings_of_groups
        """On the root."""
        self._stage: str | None = None
        if checkpoint:
            self.checkpoint = checkpoint

    def _endings_of_groups(self) -> Endings:
        return {
            group: str(self.failures[group]) if group in self.failures else self.checkpoint.finished(group)
            for group in self.groups
        }

    def results(self, group: str) -> Results:
        return SavedResults(self.checkpoint if self.job.world.is_root else None, group)

    def finished(self, groups: Sequence[str]) -> list[str]:
        """Only the root knows any."""
        return list(filter(self.checkpoint.finished, groups)) if self.job.world.is_root else []

    def unfinished(self, groups: Sequence[str]) -> list[str]:
        """All ranks call this together. Those that have neither failed nor their outputs."""
        return self.job.world.broadcast(lambda: self._pending(groups))

    def _pending(self, groups: Sequence[str], finished_too: bool = False) -> list[str]:
        going_on = (g for g in groups if g not in self.failures and g not in (self.outdated or ()))
        return [g for g in going_on if finished_too or not self.checkpoint.finished(g)]

    def run(self, stages: Iterable[Stage[Any]], groups: Sequence[str]) -> None:
        """All ranks call this together. The root's `groups` count."""
        for stage in stages:
            self._stage = stage.name
            self._share_chunks()
            if isinstance(stage, PreparedStage):
                pending = self._results_of_unfinished(groups)
                with accounts.charged_to(accounts.PER_RANK):
                    stage.prepare(pending)
            if isinstance(stage, QueuedStage):
                self._run_queued(stage, groups)
            elif isinstance(stage, CollectiveStage):
                self._run_collective(stage, self._results_of_unfinished(groups))
            for group in self._pending(groups) if self.job.world.is_root else ():
                if self.checkpoint.results(group, BAD_INPUT[0]).get(BAD_INPUT[1]) == stage.name:
                    self.checkpoint.discard(Key(group, *BAD_INPUT))

    def _results_of_unfinished(self, groups: Sequence[str]) -> dict[str, Results]:
        return {group: self.results(group) for group in self.unfinished(groups)}

    def _share_chunks(self) -> None:
        if self.job.world.is_root:
            self.job.threads.run(self.checkpoint.share_chunks)

    @accounts.charged_to(accounts.PER_RANK)
    def _run_collective(self, stage: CollectiveStage[Any], pending: Mapping[str, Results]) -> None:
        try:
            for outcome in stage.run(pending):
                self._save(outcome)
        except InputError as error:
            for group in pending if self.job.world.is_root else ():
                self._note_bad_input(group, error)
            raise

    def _run_queued(self, stage: QueuedStage[Any], groups: Sequence[str]) -> None:
        job, world = self.job, self.job.world
        planned = self._plan(stage, groups) if world.is_root else {}
        items = [item for of_group in planned.values() for item in of_group]
        if not world.broadcast(lambda: bool(items)):
            return
        tasks: list[Task | Outcome] = [item for item in items if isinstance(item, Task)]
        (streams,) = world.deal(lambda: self._deal_streams(items))
        weights = [item.weight for item in items]
        unsaved: defaultdict[str, list[Any]] = defaultdict(list)

        def on_result(meter: Meter, outcome: Outcome) -> None:
            if outcome.result is None:
                meter.skip(outcome.weight)
            elif not outcome.ran:
                self._save(outcome)
            else:
                outcome = stage.receive(outcome)
                if stage.saves_tasks:
                    self._save(outcome)
                else:
                    unsaved[outcome.key.group].append(outcome.result)
                meter.advance(outcome.weight, stage.count(outcome))

        def combine(group: str) -> list[Outcome]:
            return list(stage.combine(group, self.results(group), unsaved.pop(group, [])))

        with contextlib.ExitStack() as stack:
            with accounts.charged_to(accounts.PER_RANK):
                stack.enter_context(stage.running())
            total = None if None in weights else sum(filter(None, weights))
            meter = stack.enter_context(job.metered(stage.shown_as, total, stage.unit))
            self.run_tasks(
                chain(tasks, chain.from_iterable(stream.read() for stream in streams)) if streams else tasks,
                stage.run,
                partial(on_result, meter),
                on_failure=stage.abandon,
                task_timeout=job.options.task_timeout if stage.runs_tools else None,
                makes_lines=stage.saves_tasks,
                tasks_at_once=stage.tasks_at_once,
            )
            for group in self._pending(list(planned)):
                for outcome in job.threads.run(partial(combine, group)):
                    self._save(outcome)

    def _plan(self, stage: QueuedStage[Any], groups: Sequence[str]) -> dict[str, list[Task | Stream]]:
        """Without the tasks that are saved, and the groups that then have none."""

        def plan(group: str) -> list[Task | Stream | Outcome]:
            try:
                return list(stage.plan(group, self.results(group)))
            except InputError as error:
                return [Outcome(stage.key(group, "plan"), error=error)]

        pending, planned = self._pending(groups, stage.checks_finished), defaultdict(list)
        for group, items in zip(pending, self.job.threads.run(lambda: list(map(plan, pending))), strict=True):
            for item in items:
                if isinstance(item, Outcome):
                    self._save(item)
                elif isinstance(item, Stream) or item.key.task not in self.checkpoint.results(*item.key[:2]):
                    planned[group].append(item)
        return planned

    def _deal_streams(self, items: Sequence[Task | Stream]) -> list[list[Stream]]:
        """For each rank."""
        shares: list[list[Stream]] = [[] for _ in self.job.hosts]
        streams = (item for item in items if isinstance(item, Stream))
        for stream, reader in zip(streams, cycle(ranks_across_hosts(self.job.hosts))):
            shares[ROOT if stream.stays_on_root else reader].append(stream)
        return shares

    def run_tasks(
        self,
        source: Iterable[Task | Outcome],
        work: Callable[[Any], Any],
        on_result: Callable[[Outcome], None],
        **policy: Any,
    ) -> None:
        """Run tasks from every rank's source, saving nothing. A failed task fails its group."""
        job = self.job

        def on_outcome(outcome: Outcome) -> None:
            if outcome.error is None:
                on_result(outcome)
            else:
                self._save(outcome)

        def on_retry(error: ToolError) -> None:
            job.monitor.note_failure(error)
            job.progress.warn(f"retrying {str(error).splitlines()[0]}")

        rules = Policy(job.options.retries, on_retry=on_retry, activity=job.monitor.activity, **policy)
        run_tasks(job.world, job.threads, source, work, on_outcome, rules)

    @accounts.charged_to(accounts.SERIAL)
    def _save(self, outcome: Outcome) -> None:
        if isinstance(outcome.error, InputChanged) and self.outdated is not None:
            self.outdated.setdefault(outcome.key.group, outcome.error.args[-1])
        elif outcome.error:
            self._note_bad_input(outcome.key.group, outcome.error)
            self.fail(outcome.key.group, outcome.error)
        else:
            self.checkpoint.record(outcome.key, outcome.result, outcome.line)

    def _note_bad_input(self, group: str, error: MpiseqError) -> None:
        if isinstance(error, InputError) and self.checkpoint.knows(group):
            self.checkpoint.record(Key(group, *BAD_INPUT), self._stage)

    def fail(self, group: str, error: MpiseqError) -> None:
        """On the root: give a group up. An error that is not its own fault, or the only group's, ends the job."""
        if not isinstance(error, InputError | ToolError) or group not in self.groups or len(self.groups) == 1:
            raise error
        if group not in self.failures:
            self.failures[group] = error
            self.job.monitor.note_failure(error)
            self.job.progress.log(f"{group} has failed; the others go on")

    def forget_damaged_work(self, groups: Sequence[str]) -> None:
        """Check what the unfinished groups have saved. A task whose files are damaged counts as unfinished."""
        job = self.job
        self._share_chunks()
        pending = self._pending(groups) if job.world.is_root else []
        tasks = [task for group in pending for task in checks_of(self.checkpoint, group, job.cores)]
        if not job.world.any(bool(tasks)):
            return
        damaged = 0

        def find_damaged(saved: SavedLines[Any] | dict[str, Any]) -> list[str]:
            return [
                name for name, result in saved.items() if not all(map(job.store.is_intact, blobs_in(result)))
            ]

        def on_result(outcome: Outcome) -> None:
            nonlocal damaged
            for _ in range(int(outcome.weight)):
                meter.advance(1, 1)
            damaged += len(outcome.result)
            for name in outcome.result:
                self.checkpoint.discard(outcome.key._replace(task=name))

        with job.metered("verify", sum(task.weight for task in tasks), "tasks") as meter:
            self.run_tasks(tasks, find_damaged, on_result)
        if damaged:
            job.progress.warn(f"the files of {damaged} finished tasks are missing or damaged; redoing them.")

    def free(self, groups: Sequence[str]) -> None:
        """Remove the intermediate files of the root's groups. That takes time by their size, so every rank helps."""
        job = self.job

        def remove(path: Path) -> None:
            with contextlib.suppress(OSError):
                path.unlink()

        def list_files() -> list[Path]:
            return [path for group in groups for path in job.store.group_folder(group).glob("*")]

        list(job.threads.map(remove, job.world.deal(lambda: job.threads.run(list_files))))
        job.world.barrier()
        for group in groups:
            job.threads.run(partial(job.store.remove_group, group))
