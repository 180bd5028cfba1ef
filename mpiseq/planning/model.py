"""Predicting a job's wall time from the measured costs of a smaller one. docs/scaling.md has the assumptions.

A step's time is a sum of phases, and a phase lasts as long as the slowest of the resources that it uses at once.
"""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Final

from mpiseq.formats.fastq.shared import FEWEST_RANKS
from mpiseq.planning.costs import Costs, StageCost
from mpiseq.system.budget import MIB, Budget
from mpiseq.tools.regions import region_bytes

CORES: Final = "the cores"
ONE_THREAD: Final = "one thread per rank"
ONE_RANK: Final = "one rank's work"
ONE_NODE: Final = "each node's own work"
READERS: Final = "reading the input"
DISK: Final = "the shared disk"
NETWORK: Final = "the network"
LATENCY: Final = "latency"
WAITING: Final = "waiting, as in the measured run"

# The longest naps of a busy root and of the other ranks.
_SECONDS_TO_DISPATCH = 0.004
_SECONDS_TO_BEGIN_A_ROUND = 0.02
# Ranks agree that a stage begins, and that it has ended.
_SECONDS_BETWEEN_STAGES = 4 * _SECONDS_TO_BEGIN_A_ROUND
# These two are from benchmarks.shared_reader: the CPU time of inflating, and that of a lane's rank for each chunk.
_INFLATING_IN_SPANS = 1.55
_SECONDS_TO_CUT_A_SHARED_CHUNK = 0.0012
# Of a chunk's stored bytes, and of its records' bytes before they are compressed.
_STORED_SHARE_OF_SIGNATURES, _SIGNATURES_PER_RECORD_BYTE = 0.11, 0.06
# Of a region's blocks, those that a task fetches from other ranks.
_FETCHED_SHARE = 0.3
# For both ends of one of the shuffle's messages, with their polling. From benchmarks.replay.
_SECONDS_PER_PARCEL = 0.002
# Each span reads the first block of the next.
_READ_IN_SPANS = 1.04
_CORES_THAT_LOADED_THE_INDEX = 2
_MEMORY_PER_THREAD = 512 * MIB
_SECONDS_TO_LAUNCH_ON_ONE_MACHINE = 1

Phase = Mapping[str, float]
"""How long each resource would take on its own."""


@dataclass(frozen=True)
class Work:
    bases: float
    lanes: int | None
    """None for chunks that were split ahead."""
    index_bytes: float
    files_per_lane: float = 2
    aligning: float = 1
    """The CPU time to align a base, as a multiple of the measured one."""
    reference_bases: float = 0
    called_bases: float = 0
    """Of the reference, once for each sample."""
    known_sites_bytes: float = 0
    is_gvcf: bool = False
    can_share_reading: bool = False
    """Whether the lanes are large gzip or plain files."""


@dataclass(frozen=True)
class Cluster:
    """Rates are stated, not measured."""

    cores: int
    nodes: int
    threads: int
    """Per rank."""
    disk_bytes_per_second: float = 5e9
    """Of the shared filesystem, reading and writing together."""
    link_bytes_per_second: float = 10e9 / 8
    """Of each node, each way. The filesystem's traffic shares it."""
    seconds_to_open: float = 0.001
    seconds_to_launch: float = 10
    """To start the ranks and MPI, and import Python's modules from the shared filesystem."""
    rank_memory: int | None = None
    has_scratch: bool = False
    """If so, it is taken to be large, and to keep no core waiting."""
    is_one_machine: bool = False

    @classmethod
    def one_machine(cls, ranks: int, threads: int, rank_memory: int | None) -> "Cluster":
        """Its disk is taken to be its own, and to keep the cores waiting as that of the measured run did."""
        return cls(
            ranks * threads,
            1,
            threads,
            link_bytes_per_second=math.inf,
            seconds_to_open=0,
            seconds_to_launch=_SECONDS_TO_LAUNCH_ON_ONE_MACHINE,
            rank_memory=rank_memory,
            is_one_machine=True,
        )

    @property
    def ranks(self) -> int:
        return math.ceil(self.cores / self.threads)


@dataclass(frozen=True)
class Step:
    name: str
    cpu_seconds: float
    """Of useful work, without what the cluster's shape adds."""
    seconds_by_limit: Mapping[str, float]

    @property
    def seconds(self) -> float:
        return sum(self.seconds_by_limit.values())

    @property
    def limit(self) -> str:
        return max(self.seconds_by_limit, key=self.seconds_by_limit.__getitem__)


@dataclass(frozen=True)
class Prediction:
    cores: int
    steps: list[Step]

    @property
    def seconds(self) -> float:
        return sum(step.seconds for step in self.steps)

    @property
    def cpu_seconds(self) -> float:
        return sum(step.cpu_seconds for step in self.steps)

    @property
    def efficiency(self) -> float:
        return self.cpu_seconds / self.cores / self.seconds

    @property
    def bottleneck(self) -> str:
        """What the most time is lost to, or the cores themselves if under a tenth is lost."""
        worst = max(self.steps, key=lambda step: step.seconds - step.cpu_seconds / self.cores)
        others = {limit: seconds for limit, seconds in worst.seconds_by_limit.items() if limit != CORES}
        if self.efficiency > 0.9 or not others:
            return CORES
        return f"{max(others, key=others.__getitem__)}, in {worst.name}"


@dataclass(frozen=True)
class DiskUse:
    """Bytes in OUT."""

    results: float
    peak: float


def disk_use(costs: Costs, work: Work) -> DiskUse:
    """What is spilled to OUT goes as the outputs grow, and is about as large."""
    stages, results = _scaled_stages(costs, work), _output_bytes(costs, work, costs.output_bytes)
    pieces = stages.pop("call").stored_bytes
    return DiskUse(results, sum(stage.stored_bytes for stage in stages.values()) + max(pieces, results))


def queue_seconds(tasks: float, task_seconds: float, cores: int) -> float:
    """The time for tasks from the queue. At its end, the other cores idle for half a task on average."""
    each = task_seconds + _SECONDS_TO_DISPATCH
    return max(each, each * (tasks + (cores - 1) / 2) / cores)


def cores_fed(costs: Costs, work: Work) -> float:
    """How many cores the input's readers can keep aligning."""
    if work.lanes is None:
        return math.inf
    reading = (
        costs.chunks * _SECONDS_TO_CUT_A_SHARED_CHUNK
        if work.can_share_reading
        else reading_seconds(costs, work)
    )
    return work.lanes * work.aligning * costs.stages["align"].cpu_seconds / reading


def predict(costs: Costs, work: Work, cluster: Cluster) -> Prediction:
    job = _Job(costs, work, cluster)
    particular = {name: getattr(job, name) for name in ("align", "duplicates", "count", "call", "gather")}
    steps = [particular[name]() if name in particular else job.in_step(name) for name in job.stages]
    if cluster.is_one_machine and cluster.cores > 1:
        steps = [job.with_waiting(step) for step in steps]
    return Prediction(cluster.cores, [job.start(), *steps])


def reading_seconds(costs: Costs, work: Work) -> float:
    """Each file has a thread that inflates it. Cutting and sending count as one more, as they share the GIL."""
    return max(costs.inflating_seconds / work.files_per_lane, costs.handing_out_seconds)


def _scaled_stages(costs: Costs, work: Work) -> dict[str, StageCost]:
    """Each by what it follows: the reads, the known sites' files, or the length that is called."""
    stages = {name: cost.scaled(work.bases / costs.bases) for name, cost in costs.stages.items()}
    call = costs.stages["call"]
    stages["call"] = replace(
        call.scaled(_calling_scale(costs, work, costs.calling.time_share)),
        stored_bytes=round(_output_bytes(costs, work, call.stored_bytes)),
    )
    if work.known_sites_bytes and costs.known_sites_bytes:
        return {"sites": costs.sites.scaled(work.known_sites_bytes / costs.known_sites_bytes), **stages}
    return stages


def _calling_scale(costs: Costs, work: Work, share_by_length: float) -> float:
    by_reads, calling = work.bases / costs.bases, costs.calling
    if calling.is_gvcf and not work.is_gvcf:  # What followed the length was the reference blocks.
        return (1 - share_by_length) * by_reads
    if not (calling.called_bases and work.called_bases):
        return by_reads
    return (1 - share_by_length) * by_reads + share_by_length * work.called_bases / calling.called_bases


def _output_bytes(costs: Costs, work: Work, measured: int) -> float:
    """Of the records and the variants together. Beside a gVCF, a VCF counts as nothing."""
    calling = costs.calling
    records = (measured - calling.variant_bytes) * work.bases / costs.bases
    if calling.is_gvcf and not work.is_gvcf:
        return records
    return records + calling.variant_bytes * _calling_scale(costs, work, calling.variant_share)


class _Job:
    def __init__(self, costs: Costs, work: Work, cluster: Cluster) -> None:
        self._costs, self._work, self._cluster = costs, work, cluster
        self.stages = _scaled_stages(costs, work)
        self._scale = work.bases / costs.bases
        self._chunks = max(1, costs.chunks * self._scale)
        self._record_bytes = costs.record_bytes * self._scale
        self._regions = max(1, self._record_bytes / region_bytes(int(self._record_bytes)))
        self._remote_share = 1 - 1 / cluster.nodes
        # Each core waits for one transfer, and some links happen to have none: the balanced-job bound of queueing.
        self._link_use = cluster.cores / (cluster.cores + 2 * cluster.nodes - 1)
        self._budget = Budget(cluster.rank_memory or cluster.threads * _MEMORY_PER_THREAD)
        self._held = self._stored("align") * (1 - _STORED_SHARE_OF_SIGNATURES)
        in_memory = cluster.ranks * self._budget.shelf_bytes(cluster.threads)
        self._spilled = 0 if cluster.has_scratch else max(0, self._held - in_memory)

    def start(self) -> Step:
        costs, work, cluster = self._costs, self._work, self._cluster
        launch = {LATENCY: cluster.seconds_to_launch + costs.start_seconds}
        loading = self._transfer(read=work.index_bytes, exchanged=work.index_bytes * cluster.nodes)
        if work.index_bytes and costs.reference_bases:
            # The disk that was measured is all that one machine is known to have.
            cores = 0 if cluster.is_one_machine else cluster.cores / cluster.nodes
            seconds = costs.index_seconds * work.reference_bases / costs.reference_bases
            loading[ONE_NODE] = seconds / max(1, cores / _CORES_THAT_LOADED_THE_INDEX)
        return _step("start", 0, launch, loading)

    def with_waiting(self, step: Step) -> Step:
        cost = self.stages[step.name]
        occupied = step.cpu_seconds * (1 + cost.idle_seconds / max(cost.cpu_seconds, 1e-9))
        waiting = max(0, occupied / self._cluster.cores - step.seconds)
        return replace(step, seconds_by_limit={**step.seconds_by_limit, WAITING: waiting})

    def align(self) -> Step:
        costs, work, cluster = self._costs, self._work, self._cluster
        inflating, handing_out = (
            costs.inflating_seconds * self._scale,
            costs.handing_out_seconds * self._scale,
        )
        cpu = inflating + handing_out + max(0, self._cpu("align") - inflating - handing_out) * work.aligning
        read, written = costs.input_bytes * self._scale, self._stored("align") + self._spilled
        parcels = cluster.ranks * self._record_bytes / self._budget.batch_bytes(cluster.ranks)
        added = parcels * _SECONDS_PER_PARCEL * self._remote_share
        if work.lanes is None:
            return self._queue("align", cpu, self._chunks, self._transfer(read, written, self._held), added)
        busiest_rank, busiest_node = (
            math.ceil(work.lanes / count) / work.lanes for count in (cluster.ranks, cluster.nodes)
        )
        text = self._record_bytes
        sending = text * self._remote_share / cluster.link_bytes_per_second
        if work.can_share_reading and cluster.ranks >= FEWEST_RANKS:
            phase = self._transfer(read * _READ_IN_SPANS, written, self._held + text)
            phase[READERS] = self._chunks * _SECONDS_TO_CUT_A_SHARED_CHUNK * busiest_rank
            return self._queue(
                "align", cpu, self._chunks, phase, added + sending + inflating * (_INFLATING_IN_SPANS - 1)
            )
        phase = self._transfer(read, written, self._held)
        reading = max(reading_seconds(costs, work) * self._scale, (inflating + handing_out) / cluster.threads)
        phase[READERS] = reading * busiest_rank
        phase[NETWORK] += sending * busiest_node
        return self._queue("align", cpu, self._chunks, phase, added + sending)

    def duplicates(self) -> Step:
        """Ranks read and exchange in step with each other, so these phases do not overlap."""
        cluster, signatures = self._cluster, self._record_bytes * _SIGNATURES_PER_RECORD_BYTE
        rounds = signatures / cluster.ranks / self._budget.round_bytes
        return self.in_step(
            "duplicates",
            self._transfer(read=self._stored("align") * _STORED_SHARE_OF_SIGNATURES),
            self._transfer(exchanged=signatures),
            {LATENCY: rounds * _SECONDS_TO_BEGIN_A_ROUND * self._remote_share},
            {LATENCY: self._chunks * cluster.seconds_to_open / cluster.cores},
        )

    def count(self) -> Step:
        return self._over_regions("count", written=self._stored("count"))

    def call(self) -> Step:
        return self._over_regions("call", written=self._stored("call"))

    def _over_regions(self, name: str, written: float) -> Step:
        fetched = self._held * _FETCHED_SHARE
        phase = self._transfer(self._spilled + self._work.reference_bases, written, fetched)
        waiting = fetched * self._remote_share / self._cluster.link_bytes_per_second
        # Each batch of records waits for its bases.
        waiting += self._record_bytes / MIB * self._cluster.seconds_to_open
        waiting += self._regions * _SECONDS_TO_BEGIN_A_ROUND / 2 * (self._cluster.ranks > 1)
        return self._queue(name, self._cpu(name), self._regions, phase, waiting)

    def gather(self) -> Step:
        """The pieces are in place already."""
        return self.in_step(
            "gather", {LATENCY: self._regions * self._cluster.seconds_to_open / self._cluster.cores}
        )

    def in_step(self, name: str, *phases: Phase) -> Step:
        """A stage in which all ranks work together, and wait for the root's part."""
        cost, cluster = self.stages[name], self._cluster
        per_rank, serial = cost.per_rank_seconds, cost.serial_seconds
        return _step(
            name,
            self._cpu(name),
            {ONE_RANK: cost.planning_seconds + serial},
            self._agreeing,
            {CORES if cluster.threads == 1 else ONE_THREAD: per_rank / cluster.ranks},
            {CORES: (self._cpu(name) - per_rank - serial) / cluster.cores},
            *phases,
        )

    def _queue(self, name: str, cpu: float, tasks: float, transfer: Phase, added: float = 0) -> Step:
        """Tasks are out of step, so computing and transfers overlap. The cluster's shape has `added` to their time."""
        cost, cluster = self.stages[name], self._cluster
        computing = queue_seconds(tasks, (cpu + added) / tasks + cluster.seconds_to_open, cluster.cores)
        at_once = {CORES: computing, ONE_RANK: cost.serial_seconds, **transfer}
        return _step(name, cpu, {ONE_RANK: cost.planning_seconds}, self._agreeing, at_once)

    @property
    def _agreeing(self) -> Phase:
        """On one machine, this is part of the waiting that was measured."""
        return {LATENCY: 0 if self._cluster.is_one_machine else _SECONDS_BETWEEN_STAGES}

    def _transfer(self, read: float = 0, written: float = 0, exchanged: float = 0) -> dict[str, float]:
        """Nothing is taken to be in a node's cache. What is `exchanged` goes from any rank to any."""
        cluster, on_links = self._cluster, max(read, written) + exchanged * self._remote_share
        return {
            DISK: (read + written) / cluster.disk_bytes_per_second,
            NETWORK: on_links / cluster.nodes / cluster.link_bytes_per_second / self._link_use,
        }

    def _cpu(self, stage: str) -> float:
        return self.stages[stage].cpu_seconds

    def _stored(self, stage: str) -> float:
        return self.stages[stage].stored_bytes


def _step(name: str, cpu_seconds: float, *phases: Phase) -> Step:
    seconds: defaultdict[str, float] = defaultdict(float)
    for phase in phases:
        slowest = max(phase, key=phase.__getitem__)
        seconds[slowest] += phase[slowest]
    return Step(name, cpu_seconds, dict(seconds))
