"""What the stages of a running job share: the ranks, their threads and memory, and the files under OUT."""

import contextlib
import hashlib
import math
import os
import resource
import shutil
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from mpiseq.engine.monitoring.monitor import Monitor
from mpiseq.engine.monitoring.progress import Meter
from mpiseq.engine.monitoring.timings import RankTime, StageTime, TaskTimes
from mpiseq.engine.options import JobOptions
from mpiseq.engine.store import Store
from mpiseq.engine.threads import Threads
from mpiseq.engine.world import World
from mpiseq.errors import ResourceError
from mpiseq.system import accounts, checks, children, folders, heap, launch, resources, traffic
from mpiseq.system.budget import Budget, default_memory, default_threads, fair_threads

T = TypeVar("T")


class Node(NamedTuple):
    """A rank's view of its host."""

    members: list[int]
    fair_threads: int
    cores: set[int]
    """Those of all its ranks."""

    @property
    def leader(self) -> int:
        return self.members[0]

    @property
    def ranks(self) -> int:
        return len(self.members)


class Job:
    def __init__(
        self, world: World, out: Path, options: JobOptions, monitor: Monitor, cleanup: contextlib.ExitStack
    ):
        self.world = world
        self.options = options
        self.out = out
        self.monitor = monitor
        self.progress = monitor.progress
        self.cleanup = cleanup
        self.launch, self.started = world.broadcast(lambda: monitor.launch)
        self.timings: dict[str, StageTime] = {}
        """On the root."""
        self.serial_seconds: defaultdict[str, float] = defaultdict(float)
        """On the root: the CPU time of work that one rank did alone, in and between the stages."""
        self.traffic: defaultdict[str, dict[str, Counter[str]]] = defaultdict(dict)
        """On the root: bytes by step, host and route. The steps are the stages, and what lies between them."""
        self.sizes: dict[str, Any] = {}
        """On the root: fields of run.json that tell what the job's costs follow."""
        self.usable_cores = 0
        """On the root: those that the ranks may run on, within any quota."""
        self.hosts, self.node = self._survey_nodes()
        world.post.on_this_host = set(self.node.members)
        traffic.set_out(out)
        monitor.set_hosts(self.hosts)
        threads = default_threads(self.node.fair_threads, options.memory or resources.memory_limit())
        self.threads = Threads(world, options.threads or threads)
        thread_counts = world.all_gather(self.threads.count)
        self.cores = sum(thread_counts)
        if monitor.history:
            monitor.history.set_ranks(self.hosts, thread_counts)
        self._check_out_is_shared()
        self.store = Store(self.out / "work", f"{self.launch}-{world.rank}")
        self.scratch = self._make_scratch()
        self.budget = self._budget(reserved=0)

    # Setting up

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

        for ranks in members.values():
            cores = len(set().union(*(views[rank].cores for rank in ranks)))
            self.usable_cores += min(cores, math.ceil(views[ranks[0]].quota or cores))

        def node(view: checks.RankView) -> Node:
            neighbours = [views[rank].cores for rank in members[view.host]]
            threads = fair_threads(view.cores, neighbours, view.quota)
            return Node(members[view.host], threads, view.cores.union(*neighbours))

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
        self.cleanup.callback(folders.remove_while_in_use, folder)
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

    @contextlib.contextmanager
    def metered(self, name: str, total: float | None, unit: str) -> Iterator[Meter]:
        """Show a stage's progress, and time it on every rank. `total` matters on the root."""
        self.note_serial_time(f"before {name}")
        moved_before = traffic.take().bytes
        start, start_cpu = time.time(), children.cpu_seconds()
        start_queued = resources.queued_seconds()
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
            stored, queued = (
                self.store.take_bytes_written(),
                max(0, resources.queued_seconds() - start_queued),
            )
            own = RankTime(busy, cpu, peak, stored, accounts.take(), *traffic.take(), queued)
            reports = self.world.gather((moved_before, own))
            weight = meter.done
        if history:
            ranks = [rank for _, rank in reports]
            self._add_traffic(f"before {name}", [moved for moved, _ in reports])
            self._add_traffic(name, [rank.traffic for rank in ranks])
            self.serial_seconds[name] += sum(rank.cpu_accounts.get(accounts.SERIAL, 0) for rank in ranks)
            timed = StageTime(
                start - self.started,
                time.time() - start,
                meter.tasks,
                ranks,
                weight,
                task_seconds=TaskTimes.of(activity.seconds, *activity.slowest) if activity.slowest else None,
                first_result_seconds=activity.first_finished_at and activity.first_finished_at - self.started,
            )
            history.end_stage(timed)
            self.timings[name] = self.timings[name].followed_by(timed) if name in self.timings else timed

    def note_serial_time(self, step: str) -> None:
        """Close the accounts of a step that lies between stages."""
        self.serial_seconds[step] += accounts.take().get(accounts.SERIAL, 0)

    def note_last_traffic(self) -> None:
        """All ranks call this together, after the last stage."""
        self._add_traffic("end", self.world.gather(traffic.take().bytes))

    def _add_traffic(self, step: str, by_rank: Sequence[Mapping[str, int]]) -> None:
        for host, moved in zip(self.hosts, by_rank, strict=True):
            if moved:
                self.traffic[step].setdefault(host, Counter()).update(moved)
