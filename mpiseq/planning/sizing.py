"""Choosing a partition, and how much of it to ask for."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from mpiseq.errors import ResourceError, UsageError
from mpiseq.launch.slurm import Allocation, NodeType
from mpiseq.planning import model, windows
from mpiseq.planning.costs import Costs
from mpiseq.reference.ensure import SHARE_OF_FREE_MEMORY

_MIB, _GIB = 1 << 20, 1 << 30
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
    """Or several, with commas between them."""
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
    for kind in sorted(kinds, key=lambda kind: (kind.has_gpus, -_usable(kind))):
        # The next best for a cache is all of the largest node.
        most = replace(wishes, node_memory=wishes.node_memory or _to_ask(_usable(kind), kind))
        if work.cached_memory and not fitting and (fit := _fit(work, most, kind, _at_least(kind, kinds))):
            return fit
    if not fitting:
        raise _too_large("the job", work, cluster, wishes.partition)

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
            limits, nodes = kind.limits, kind.limits.fewest_nodes
            cores = int(min(kind.cores, limits.cpus / nodes))
            threads, cpus = min(_INDEX_THREADS, cores), max(1, math.ceil(memory / limits.cpu_memory))
            if memory <= min(_usable(kind), limits.memory / nodes) and cpus <= cores:
                asked, limit = _to_ask(memory, kind), min(seconds, kind.time_limit)
                return Allocation(kind.partition, nodes, nodes, threads, asked, limit, max(0, cpus - threads))
    raise _too_large("building the index", Workload(shared_memory=work.least_memory), cluster, partition)


def _candidates(cluster: Sequence[NodeType], partition: str | None) -> list[NodeType]:
    """Best first. A closed partition counts if it is named or if all are, as a site may bend its rules."""
    if not cluster:
        raise ResourceError("sinfo shows no partition with a working node. Try again when it does.")
    if not partition:
        kinds = [kind for kind in cluster if not kind.closed_by] or list(cluster)
    elif not (kinds := [kind for kind in cluster if kind.partition in partition.split(",")]):
        names = ", ".join(sorted({kind.partition for kind in cluster}))
        raise UsageError(f"no partition named {partition!r} has a working node. These do: {names}.")

    def order(kind: NodeType) -> tuple[object, ...]:
        size = kind.limits.fewest_nodes, kind.memory, kind.cores, kind.time_limit
        return bool(kind.closed_by), *size, not kind.is_default, kind.partition

    return sorted(kinds, key=order)


def _usable(kind: NodeType) -> float:
    return min(kind.memory * _USABLE_SHARE, kind.most_memory)


def _at_least(kind: NodeType, kinds: Sequence[NodeType]) -> int:
    """How many nodes of its partition are as large, and may be had at once."""
    count = sum(
        other.count
        for other in kinds
        if other.partition == kind.partition and other.cores >= kind.cores and other.memory >= kind.memory
    )
    return int(min(count, kind.limits.nodes))


def _fit(work: Workload, wishes: Wishes, kind: NodeType, available: int) -> Allocation | None:
    limits = kind.limits
    if not limits.fewest_nodes <= (wishes.nodes or available) <= available:
        return None
    if work.cpu_seconds is None:
        cores = min(kind.cores, work.most_cores)
    else:
        cores = max(2, min(work.cpu_seconds / _SECONDS_AIMED_AT, work.most_cores))
    # Where memory comes only with CPUs, those may as well work.
    brought = work.shared_memory / max(limits.cpu_memory - _LEAST_MEMORY_PER_THREAD, limits.cpu_memory / 2)
    cores = min(limits.cpus, max(cores, min(brought, kind.cores, work.most_cores)))
    crowd = math.ceil((wishes.ranks or 1) / (wishes.nodes or available))
    usable = wishes.node_memory or _usable(kind)
    most: float = _THREADS_PER_INDEX_COPY if work.memory_per_rank else _THREADS_PER_RANK
    if work.memory_per_rank or work.memory_per_thread:
        spare = usable / crowd - work.memory_per_rank - (wishes.rank_memory or 0)
        most = min(most, spare / (work.memory_per_thread + _LEAST_MEMORY_PER_THREAD))
    if kind.most_memory < kind.memory:  # A site may allow less than these threads need.
        most = min(most, (usable - work.shared_memory) / crowd / _LEAST_MEMORY_PER_THREAD)
    threads = wishes.threads or max(1, int(min(most, kind.cores // crowd, math.ceil(cores))))

    copies = work.held(1, threads) - work.shared_memory
    least = copies + (wishes.rank_memory or threads * _LEAST_MEMORY_PER_THREAD)
    room = int(min(kind.cores // threads, (usable - work.shared_memory) / least))
    if (
        room < 1
        or not wishes.least_node_memory <= usable <= kind.most_memory
        or (wishes.seconds or 0) > kind.time_limit
    ):
        return None
    wanted = wishes.ranks or math.ceil(cores / threads)
    nodes = wishes.nodes or max(limits.fewest_nodes, min(available, math.ceil(wanted / room)))
    # Who names the nodes wants them used.
    most_ranks = wishes.ranks or nodes * (room if wishes.nodes else min(room, math.ceil(wanted / nodes)))
    for ranks in range(most_ranks, (wishes.ranks or 1) - 1, -1):
        nodes = wishes.nodes or max(limits.fewest_nodes, math.ceil(ranks / room))
        if nodes <= available and nodes <= ranks <= nodes * room:
            shape = Allocation(kind.partition, nodes, ranks, threads, None, 0)
            if size := _with_memory(shape, work, wishes, kind):
                seconds = wishes.seconds or min(kind.time_limit, _seconds(work, nodes, ranks, threads))
                return replace(size, seconds=seconds)
    return None


def _with_memory(size: Allocation, work: Workload, wishes: Wishes, kind: NodeType) -> Allocation | None:
    """Ample memory if the limits allow that, but no idle CPU for more than the least. None if they refuse it."""
    limits, ranks, threads = kind.limits, size.ranks_per_node, size.threads

    def for_ranks(each: int) -> int:
        return wishes.node_memory or max(wishes.least_node_memory, work.held(ranks, threads) + ranks * each)

    least = for_ranks(wishes.rank_memory or threads * _LEAST_MEMORY_PER_THREAD)
    ample = for_ranks(2 * wishes.rank_memory if wishes.rank_memory else threads * _MEMORY_PER_THREAD)
    cpus = max(threads, math.ceil(least / limits.cpu_memory / ranks))
    share = limits.memory if math.isinf(limits.memory) else limits.memory // size.nodes // _MIB * _MIB
    if ranks * cpus > min(kind.cores, limits.cpus / size.nodes) or least > share:
        return None
    memory = min(ample, wishes.node_memory or _usable(kind), ranks * cpus * limits.cpu_memory, share)
    return replace(size, node_memory=_to_ask(memory, kind), idle_cpus=cpus - threads)


def _seconds(work: Workload, nodes: int, ranks: int, threads: int) -> float:
    if work.cpu_seconds is None:
        return _SECONDS_FOR_UNKNOWN_WORK
    prediction = work.predict(nodes, ranks, threads)
    expected = prediction.seconds if prediction else work.cpu_seconds / (ranks * threads)
    return _SECONDS_TO_START + _TIME_MARGIN * expected


def _to_ask(memory: float, kind: NodeType) -> int | None:
    return None if math.isinf(kind.memory) else int(memory)


def _too_large(
    what: str, work: Workload, cluster: Sequence[NodeType], partition: str | None
) -> ResourceError:
    kinds = _candidates(cluster, partition)
    closed = [] if partition else [kind for kind in cluster if kind not in kinds]
    offers = [
        *map(_offer, kinds),
        *sorted({f"{kind.partition}: closed by {kind.closed_by}" for kind in closed}),
    ]
    copy = "each thread's" if work.memory_per_thread else "each rank's" if work.memory_per_rank else "the"
    index = f"{work.held(1, 1) / _GIB:.1f} GiB for {copy} index, and " if work.held(1, 1) else ""
    advice = (
        f"no partition fits {what}. A node needs {index}0.5 GiB for each thread. "
        "Change --nodes, --ranks, --threads, --mem or --time, or name another partition."
    )
    return ResourceError("\n  ".join([advice, *offers]))


def _offer(kind: NodeType) -> str:
    limits = kind.limits
    bounds = {
        "{:.1f} GiB": min(kind.memory, limits.node_memory) / _GIB,
        "up to {:.0f} minutes": kind.time_limit / 60,
        "{:.1f} GiB for each CPU": limits.cpu_memory / _GIB,
        "at least {} nodes for a job": limits.fewest_nodes if limits.fewest_nodes > 1 else math.inf,
        "at most {} nodes for a job": limits.nodes,
        "at most {} CPUs for a job": limits.cpus,
        "at most {:.1f} GiB for a job": limits.memory / _GIB,
    }
    stated = (text.format(bound) for text, bound in bounds.items() if math.isfinite(bound))
    return ", ".join([f"{kind.partition}: {kind.count} nodes of {kind.cores} cores", *stated])
