"""What the stages of a running job share: the ranks, their threads and memory, and the files under OUT."""

import contextlib
import gc
import hashlib
import os
import resource
import shutil
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

from mpiseq.engine.checkpoint import SECONDS_TO_WAIT_FOR_LOCK, Checkpoint
from mpiseq.engine.dispatch import Policy
from mpiseq.engine.monitoring.monitor import Monitor
from mpiseq.engine.monitoring.progress import Meter
from mpiseq.engine.monitoring.timings import RankTime, StageTime, TaskTimes
from mpiseq.engine.queue import run_tasks
from mpiseq.engine.store import Store, blobs_in
from mpiseq.engine.tasks import Key, Outcome, Task
from mpiseq.engine.threads import Threads
from mpiseq.engine.world import World
from mpiseq.errors import InputError, MpiseqError, ResourceError, ToolError
from mpiseq.system import accounts, checks, children, folders, heap, launch, resources
from mpiseq.system.budget import Budget, default_memory, default_threads, fair_threads
from mpiseq.system.node_copies import NodeCopy, Original, node_copy


class Named(Protocol):
    @property
    def name(self) -> str: ...


BAD_INPUT = ("failure", "bad input")
"""The stage and task that mark a group whose input may be repaired without --restart."""

T = TypeVar("T")
Group = TypeVar("Group", bound=Named)


@dataclass(frozen=True)
class JobOptions:
    """The options that never change a result."""

    out: Path
    threads: int | None = None
    memory: int | None = None
    scratch: Path | None = None
    restart: bool = False
    debug: bool = False
    retries: int = 3
    task_timeout: float | None = None
    heartbeat_timeout: float = 120


class Node(NamedTuple):
    """A rank's view of its host."""

    leader: int
    ranks: int
    fair_threads: int
    cores: set[int]
    """Those of all its ranks."""


class Job:
    checkpoint: Checkpoint
    """On the root only."""

    def __init__(self, world: World, options: JobOptions, monitor: Monitor, cleanup: contextlib.ExitStack):
        gc.freeze()  # The modules stay, so no later collection need go through them while others wait.
        self.world = world
        self.options = options
        self.out = options.out
        self.monitor = monitor
        self.progress = monitor.progress
        self.cleanup = cleanup
        self.started = time.time()
        self.timings: list[StageTime] = []
        self.serial_seconds: defaultdict[str, float] = defaultdict(float)
        """On the root: the CPU time of work that one rank did alone, in and between the stages."""
        self.sizes: dict[str, Any] = {}
        """On the root: fields of run.json that tell what the job's costs follow."""
        self.failures: dict[str, MpiseqError] = {}
        self._groups: set[str] = set()
        self.launch = world.broadcast(self._claim_out)
        self.hosts, self.node = self._survey_nodes()
        monitor.set_hosts(self.hosts)
        threads = default_threads(self.node.fair_threads, options.memory or resources.memory_limit())
        self.threads = Threads(world, options.threads or threads)
        thread_counts = world.gather(self.threads.count)
        if monitor.history:
            monitor.history.set_ranks(self.hosts, thread_counts)
        self._check_out_is_shared()
        self.store = Store(self.out / "work", f"{self.launch}-{world.rank}")
        self.scratch = self._make_scratch()
        self.budget = self._budget(reserved=0)

    # Setting up

    def _claim_out(self) -> str:
        try:
            (self.out / "logs").mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise ResourceError(f"cannot use {self.out} as the output folder: {error.strerror}.") from error
        # A lost node's lock lasts until the file server gives up on it.
        patience = self.options.heartbeat_timeout * 0.9 if launch.is_relaunch() else SECONDS_TO_WAIT_FOR_LOCK
        with ThreadPoolExecutor(1) as loader:  # A long checkpoint must not keep the heart from beating.
            self.checkpoint = self.world.wait(loader.submit(Checkpoint, self.out, patience))
        self.progress.log_to((self.out / "logs" / "mpiseq.log").open("a", errors="backslashreplace"))
        name = launch.launch_name()
        self.monitor.begin(self.out, name, self.options.heartbeat_timeout)
        return name

    def _survey_nodes(self) -> tuple[list[str], Node]:
        world, options = self.world, self.options
        views = world.gather(checks.RankView.here(self.out, options.scratch))
        if not launch.is_relaunch():
            for warning in checks.warnings_for_job(
                checks.check_hosts(views, options.threads, options.memory)
            ):
                self.progress.warn(warning)
        members: dict[str, list[int]] = {}
        for rank, view in enumerate(views):
            members.setdefault(view.host, []).append(rank)

        def node(view: checks.RankView) -> Node:
            neighbours = [views[rank].cores for rank in members[view.host]]
            threads = fair_threads(view.cores, neighbours, view.quota)
            return Node(members[view.host][0], len(neighbours), threads, view.cores.union(*neighbours))

        (own,) = world.deal(lambda: [node(view) for view in views])
        return [view.host for view in views], own

    def _check_out_is_shared(self) -> None:
        world, starters_mark = self.world, os.environ.get(folders.STARTER_MARK)
        if not world.broadcast(lambda: starters_mark or len(set(self.hosts)) > 1):
            return
        with contextlib.ExitStack() as marks:
            mark = world.broadcast(
                lambda: starters_mark or marks.enter_context(folders.marked(self.out)).name
            )
            sees = self.threads.run(lambda: folders.comes_into_view(self.out / mark))
            sights = world.gather(sees and os.access(self.out, os.W_OK))
        if blind := [host for host, sight in zip(self.hosts, sights, strict=True) if not sight]:
            finding = checks.check_sharing(
                self.out, "the starting host" if starters_mark else world.host, blind
            )
            raise ResourceError(f"{finding.fact}. {finding.remedy}")
        world.barrier()

    def _make_scratch(self) -> Path:
        """A folder of this rank's own. Those of killed launches on the same OUT go."""
        parent = self.options.scratch or Path(tempfile.gettempdir())
        stem = f"mpiseq-{hashlib.sha256(os.fsencode(self.out.resolve())).hexdigest()[:12]}"
        for old in parent.glob(f"{stem}-*"):
            if not old.name.startswith(f"{stem}-{self.launch}-"):
                shutil.rmtree(old, ignore_errors=True)
        folder = parent / f"{stem}-{self.launch}-{self.world.rank}"
        folder.mkdir(0o700, parents=True)
        self.cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
        return folder

    def _budget(self, reserved: int) -> Budget:
        default = default_memory(resources.memory_limit() - reserved, self.node.ranks)
        return Budget(self.options.memory or default)

    def reserve(self, node_bytes: int) -> None:
        """Take memory that each node needs for something else out of the default for `--memory`."""
        self.budget = self._budget(node_bytes)

    @property
    def spill_folder(self) -> Path:
        """For data that does not fit in memory, which rules out a temporary folder that may be in memory."""
        return self.scratch if self.options.scratch else self.out

    @property
    def is_node_leader(self) -> bool:
        return self.node.leader == self.world.rank

    # Working

    def on_root(self, function: Callable[[], T]) -> T:
        """Run something slow on the root, and give every rank the result."""
        return self.world.broadcast(lambda: self.threads.run(function))

    def surviving(self, groups: Sequence[Group]) -> list[Group]:
        """The groups in which no task has failed."""
        self._groups |= {group.name for group in groups}
        failed = self.world.broadcast(lambda: set(self.failures))
        return [group for group in groups if group.name not in failed]

    @contextlib.contextmanager
    def stage(self, name: str, total: float | None, unit: str) -> Iterator[Meter]:
        """Show a stage's progress, and time it on every rank. `total` matters on the root."""
        self.note_serial_time(f"before {name}")
        start, start_cpu = time.time(), children.cpu_seconds()
        self.threads.take_busy_seconds()
        activity = self.monitor.activity
        activity.begin_stage()
        with accounts.charged_to(accounts.PER_RANK):
            heap.release_freed_memory()
            heap.recycle_buffers()
        if history := self.monitor.history:
            history.begin_stage(name, start)
        with self.progress.meter(name, total, unit) as meter:
            yield meter
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
            busy, cpu = self.threads.take_busy_seconds(), children.cpu_seconds() - start_cpu
            ranks = self.world.gather(
                RankTime(busy, cpu, peak, self.store.take_bytes_written(), accounts.take())
            )
            weight = meter.done
        self.serial_seconds[name] += sum(rank.cpu_accounts.get(accounts.SERIAL, 0) for rank in ranks)
        self.timings.append(
            StageTime(
                name,
                start - self.started,
                time.time() - start,
                meter.tasks,
                ranks,
                weight,
                task_seconds=TaskTimes.of(activity.finished) if activity.finished else None,
                first_result_seconds=activity.first_finished_at and activity.first_finished_at - self.started,
            )
        )
        if history:
            history.end_stage(self.timings[-1])

    def note_serial_time(self, step: str) -> None:
        """Close the accounts of a step that lies between stages."""
        self.serial_seconds[step] += accounts.take().get(accounts.SERIAL, 0)

    def run_tasks(
        self,
        source: Iterable[Task | Outcome],
        work: Callable[[Any], Any],
        on_result: Callable[[Outcome], None],
        *,
        is_timed: bool = True,
        tidy: Callable[[Any], None] | None = None,
        makes_lines: bool = False,
    ) -> None:
        """Run tasks from every rank's source. A failed task fails its group, and the last group the job.

        `--task-timeout` is meant for tools, not for tasks that only move data.
        """

        def on_outcome(outcome: Outcome) -> None:
            if outcome.error is None:
                on_result(outcome)
            else:
                self.fail(outcome.key.group, outcome.error)

        timeout = self.options.task_timeout if is_timed else None
        policy = Policy(
            self.options.retries, timeout, self._note_retry, self.monitor.activity, tidy, makes_lines
        )
        run_tasks(self.world, self.threads, source, work, on_outcome, policy)

    def _note_retry(self, error: ToolError) -> None:
        self.monitor.note_failure(error)
        self.progress.warn(f"retrying {str(error).splitlines()[0]}")

    def fail(self, group: str, error: MpiseqError) -> None:
        """On the root: give a group up. Errors that are not the group's own fault end the job."""
        if isinstance(error, InputError) and self.checkpoint.knows(group):
            self.checkpoint.record(Key(group, *BAD_INPUT), None)
        if not isinstance(error, InputError | ToolError) or self._groups <= {group}:
            raise error
        if group not in self.failures:
            self.failures[group] = error
            self.monitor.note_failure(error)
            self.progress.log(f"{group} has failed; the others go on")

    # Resuming

    def forget_damaged_work(self, groups: Sequence[str]) -> None:
        """Check what the groups' finished tasks left, and count those whose files are damaged as unfinished."""

        def stored() -> list[Task]:
            results = [item for group in groups for item in self.checkpoint.items(group)]
            return [Task(key, blobs) for key, result in results if (blobs := list(blobs_in(result)))]

        tasks = stored() if self.world.is_root else []
        if not self.world.any(bool(tasks)):
            return
        damaged: list[Key] = []

        def on_result(outcome: Outcome) -> None:
            meter.advance(1, 1)
            if not outcome.result:
                damaged.append(outcome.key)
                self.checkpoint.discard(outcome.key)

        with self.stage("verify", len(tasks), "tasks") as meter:
            self.run_tasks(
                tasks, lambda blobs: all(map(self.store.is_intact, blobs)), on_result, is_timed=False
            )
        if damaged:
            self.progress.warn(
                f"the files of {len(damaged)} finished tasks are missing or damaged; redoing them."
            )


def stage_on_node(job: Job, files: Sequence[Path]) -> Path:
    """A folder under `--scratch` with a checked copy of each file, by its name, until the job ends.

    Every rank calls this, and one on each node copies. The files are the root's, and their names must differ.
    """
    scratch = job.options.scratch
    if scratch is None:
        raise ValueError("there is no --scratch to copy to")
    originals = job.on_root(lambda: [Original.at(path) for path in files])

    def copy() -> NodeCopy:
        for original in originals:
            if not folders.comes_into_view(original.path):
                raise ResourceError(
                    f"{job.world.host} cannot see {original.path}. Keep it in a folder that all hosts share."
                )
        return job.cleanup.enter_context(node_copy(originals, scratch))

    copies = job.world.all_gather(job.threads.run(copy) if job.is_node_leader else None)
    hosts_by_warning: dict[str, list[str]] = {}
    for host, made in zip(job.hosts, copies, strict=False):  # Only the root knows the hosts.
        for warning in made.warnings if made else ():
            hosts_by_warning.setdefault(warning, []).append(host)
    for warning, hosts in hosts_by_warning.items():
        job.progress.warn(f"on {checks.name_hosts(hosts)}, {warning}.")
    own = copies[job.node.leader]
    assert own
    return own.folder
