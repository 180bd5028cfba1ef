"""Choosing a partition, and how much of it to ask for."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from mpiseq.errors import ResourceError, UsageError
from mpiseq.launch.slurm import Allocation, NodeType
from mpiseq.planning import model, windows
from mpiseq.planning.costs import Costs
from mpiseq.reference.ensure import SHARE_OF_FREE_MEMORY

_GIB = 1 << 30
_THREADS_PER_RANK = 4
_THREADS_PER_INDEX_COPY = 16
_INDEX_THREADS = 8
_SECONDS_AIMED_AT = 1800
# A large genome aligns more slowly than the measured one, and time that is not used is not charged.
_TIME_MARGIN = 4
_SECONDS_TO_START = 900
_SECONDS_FOR_UNKNOWN_WORK = 86400
# A job gives its ranks half of what the index leaves, and a thread needs 256 MiB.
_LEAST_MEMORY_PER_THREAD = _GIB // 2
_MEMORY_PER_THREAD = _GIB
# Sites keep some of a node's memory back.
_USABLE_SHARE = 0.95


@dataclass(frozen=True)
class IndexWork:
    words: list[str]
    """The arguments of the mpiseq command that does it."""
    cpu_seconds: float
    least_memory: int
    disk: int


@dataclass
class Workload:
    """None where the input's size is unknown."""

    cpu_seconds: float | None = None
    result_bytes: float | None = None
    intermediate_bytes: float = 0
    """Of all samples."""
    samples: Sequence[windows.SampleSize] = ()
    shared_memory: int = 0
    """What each node holds once, such as an index."""
    memory_per_rank: int = 0
    memory_per_thread: int = 0
    """These two are for an index that is not shared."""
    cached_memory: int = 0
    """What each node reads again and again, such as a database. The job only runs slowly without room for it."""
    most_cores: float = math.inf
    index: IndexWork | None = None
    modelled: tuple[Costs, model.Work] | None = None
    """For a job on reads."""

    def predict(self, nodes: int, ranks: int, threads: int) -> model.Prediction | None:
        return self.modelled and model.predict(*self.modelled, model.Cluster(ranks * threads, nodes, threads))

    def intermediate_bytes_on(self, cores: int) -> float:
        return self.intermediate_bytes * windows.largest_share(self.samples, cores)

    def held(self, ranks: int, threads: int) -> int:
        """What a node with this many ranks must hold, besides the ranks' own memory."""
        return self.shared_memory + ranks * (self.memory_per_rank + threads * self.memory_per_thread)


@dataclass(frozen=True)
class Wishes:
    """What the user has set."""

    partition: str | None = None
    nodes: int | None = None
    ranks: int | None = None
    threads: int | None = None
    node_memory: int | None = None
    least_node_memory: int = 0
    rank_memory: int | None = None
    seconds: float | None = None


def size_job(work: Workload, wishes: Wishes, cluster: Sequence[NodeType]) -> Allocation:
    """The smallest nodes that hold the job within their time limit, or else those that come closest."""
    if wishes.nodes and wishes.ranks and wishes.nodes > wishes.ranks:
        raise UsageError(f"--nodes {wishes.nodes} is more than the {wishes.ranks} ranks, so some would idle.")
    kinds = _candidates(cluster, wishes.partition)
    cached = replace(work, shared_memory=work.shared_memory + work.cached_memory)
    fitting = [(kind, fit) for kind in kinds if (fit := _fit(cached, wishes, kind, _at_least(kind, kinds)))]
    for kind in sorted(kinds, key=lambda kind: (kind.has_gpus, -kind.memory)):
        # The next best for a cache is all of the largest node.
        most = replace(wishes, node_memory=wishes.node_memory or _to_ask(kind.memory * _USABLE_SHARE, kind))
        if work.cached_memory and not fitting and (fit := _fit(work, most, kind, _at_least(kind, kinds))):
            return fit
    if not fitting:
        raise _too_large("the job", work, kinds)

    def overrun(candidate: tuple[NodeType, Allocation]) -> tuple[bool, float]:
        kind, fit = candidate
        return kind.has_gpus, max(1, _seconds(work, fit.nodes, fit.ranks, fit.threads) / kind.time_limit)

    return min(fitting, key=overrun)[1]


def size_index_job(work: IndexWork, partition: str | None, cluster: Sequence[NodeType]) -> Allocation:
    """One node: the smallest that has twice the least memory, which is faster, or else the least."""
    kinds = _candidates(cluster, partition)
    seconds = _SECONDS_TO_START + _TIME_MARGIN * work.cpu_seconds
    kinds.sort(key=lambda kind: (kind.has_gpus, max(1, seconds / kind.time_limit)))
    enough = math.ceil(work.least_memory / SHARE_OF_FREE_MEMORY)
    for memory in (2 * work.least_memory + _GIB, enough + _GIB):
        for kind in kinds:
            if memory <= kind.memory * _USABLE_SHARE:
                threads, limit = min(_INDEX_THREADS, kind.cores), min(seconds, kind.time_limit)
                return Allocation(kind.partition, 1, 1, threads, _to_ask(memory, kind), limit)
    raise _too_large("building the index", Workload(shared_memory=work.least_memory), kinds)


def _candidates(cluster: Sequence[NodeType], partition: str | None) -> list[NodeType]:
    kinds = [kind for kind in cluster if partition in (None, kind.partition)]
    if not cluster:
        raise ResourceError("sinfo shows no partition with a working node. Try again when it does.")
    if not kinds:
        names = ", ".join(sorted({kind.partition for kind in cluster}))
        raise UsageError(f"no partition named {partition!r} has a working node. These do: {names}.")
    return sorted(kinds, key=lambda kind: (kind.memory, kind.cores, kind.time_limit, kind.partition))


def _at_least(kind: NodeType, kinds: Sequence[NodeType]) -> int:
    """How many nodes of its partition are as large."""
    return sum(
        other.count
        for other in kinds
        if other.partition == kind.partition and other.cores >= kind.cores and other.memory >= kind.memory
    )


def _fit(work: Workload, wishes: Wishes, kind: NodeType, available: int) -> Allocation | None:
    if work.cpu_seconds is None:
        cores = min(kind.cores, work.most_cores)
    else:
        cores = max(2, min(work.cpu_seconds / _SECONDS_AIMED_AT, work.most_cores))
    crowd = math.ceil((wishes.ranks or 1) / (wishes.nodes or available))
    usable = wishes.node_memory or kind.memory * _USABLE_SHARE
    most: float = _THREADS_PER_INDEX_COPY if work.memory_per_rank else _THREADS_PER_RANK
    if work.memory_per_rank or work.memory_per_thread:
        spare = usable / crowd - work.memory_per_rank - (wishes.rank_memory or 0)
        most = min(most, spare / (work.memory_per_thread + _LEAST_MEMORY_PER_THREAD))
    threads = wishes.threads or max(1, int(min(most, kind.cores // crowd, math.ceil(cores))))

    copies = work.held(1, threads) - work.shared_memory
    least = copies + (wishes.rank_memory or threads * _LEAST_MEMORY_PER_THREAD)
    room = int(min(kind.cores // threads, (usable - work.shared_memory) / least))
    if (
        room < 1
        or not wishes.least_node_memory <= usable <= kind.memory
        or (wishes.seconds or 0) > kind.time_limit
    ):
        return None
    wanted = wishes.ranks or math.ceil(cores / threads)
    nodes = wishes.nodes or min(available, math.ceil(wanted / room))
    # Who names the nodes wants them used.
    ranks = wishes.ranks or nodes * (room if wishes.nodes else min(room, math.ceil(wanted / nodes)))
    if nodes > available or ranks > nodes * room:
        return None

    ample = 2 * wishes.rank_memory if wishes.rank_memory else threads * _MEMORY_PER_THREAD
    memory = wishes.node_memory or min(
        usable, work.shared_memory + math.ceil(ranks / nodes) * (copies + ample)
    )
    memory = max(memory, wishes.least_node_memory)
    seconds = wishes.seconds or min(kind.time_limit, _seconds(work, nodes, ranks, threads))
    return Allocation(kind.partition, nodes, ranks, threads, _to_ask(memory, kind), seconds)


def _seconds(work: Workload, nodes: int, ranks: int, threads: int) -> float:
    if work.cpu_seconds is None:
        return _SECONDS_FOR_UNKNOWN_WORK
    prediction = work.predict(nodes, ranks, threads)
    expected = prediction.seconds if prediction else work.cpu_seconds / (ranks * threads)
    return _SECONDS_TO_START + _TIME_MARGIN * expected


def _to_ask(memory: float, kind: NodeType) -> int | None:
    return None if math.isinf(kind.memory) else int(memory)


def _too_large(what: str, work: Workload, kinds: Sequence[NodeType]) -> ResourceError:
    offers = (
        f"{kind.partition}: {kind.count} nodes of {kind.cores} cores"
        + (f", {kind.memory / _GIB:.1f} GiB" if math.isfinite(kind.memory) else "")
        + (f", up to {kind.time_limit / 60:.0f} minutes" if math.isfinite(kind.time_limit) else "")
        for kind in kinds
    )
    copy = "each thread's" if work.memory_per_thread else "each rank's" if work.memory_per_rank else "the"
    index = f"{work.held(1, 1) / _GIB:.1f} GiB for {copy} index, and " if work.held(1, 1) else ""
    advice = (
        f"no partition fits {what}. A node needs {index}0.5 GiB for each thread. "
        "Change --nodes, --ranks, --threads, --mem or --time, or name another partition."
    )
    return ResourceError("\n  ".join([advice, *offers]))
