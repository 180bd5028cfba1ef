"""Turning each sorted region into its pieces of the outputs: recalibrate, call, compress."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import TypedDict

import numpy as np

from mpiseq.arrays import cut_by_size
from mpiseq.engine.checkpoint import Ledger
from mpiseq.engine.job import Job
from mpiseq.engine.store import Blob
from mpiseq.engine.tasks import Key, Outcome, Task
from mpiseq.formats.bam.records import Records
from mpiseq.formats.sheet.samples import Sample
from mpiseq.pipelines.reads.encodings import Piece, RecordEncoding, Vcf
from mpiseq.pipelines.reads.scope import Scope
from mpiseq.pipelines.reads.stages import shuffle
from mpiseq.pipelines.reads.stages.chunks import read_stored_blocks, stored_chunks
from mpiseq.pipelines.reads.stages.prepare import SortedRegion
from mpiseq.tools.callers.base import Caller, CallRegion, call_by_ploidy
from mpiseq.tools.qc.reads import Axis, count_reads
from mpiseq.tools.qc.statistics import Statistics
from mpiseq.tools.qc.variants import count_variants
from mpiseq.tools.regions import UNCALLED_COST, Region, region_bytes

STAGE = "call"


class Pieces(TypedDict):
    records: Piece
    calls: Piece | None
    declarations: Blob | None
    """The header lines that the caller wrote."""
    variants: dict[str, int]
    coverage: dict[str, int]
    realigned: int
    wave: str | None
    statistics: Blob


@dataclass(frozen=True)
class _RegionTask:
    sample: str
    region: Region
    sorted: SortedRegion


@dataclass(frozen=True)
class _UnplacedTask:
    sample: str
    blobs: list[Blob]


@dataclass(frozen=True)
class PieceMaker:
    job: Job
    samples: Mapping[str, Sample]
    header: Callable[[str], str]
    """Of a sample's records."""
    recalibrate: Callable[[str, Records], Records]
    scope: Scope
    caller: Caller | None
    record_encoding: RecordEncoding
    call_encoding: Vcf
    axis: Axis

    def make(self, task: _RegionTask | _UnplacedTask) -> Pieces:
        if isinstance(task, _RegionTask):
            return self._make_region(task)
        statistics = Statistics()
        batches = self._read(task.sample, task.blobs, partial(count_reads, statistics, self.axis))
        with self.job.store.open_log(task.sample, "pieces") as writer:
            return Pieces(
                records=self.record_encoding.write(writer, batches, self.header(task.sample)),
                calls=None,
                declarations=None,
                variants={},
                coverage={},
                realigned=0,
                wave=None,
                statistics=writer.end_blob(statistics.to_bytes()),
            )

    def _read(
        self, sample: str, blobs: Iterable[Blob], count: Callable[[Records, Records], None] | None = None
    ) -> Iterator[Records]:
        """`count` sees each batch before and after recalibration."""
        for blob in blobs:
            for block in read_stored_blocks(self.job.store, blob):
                records = self.recalibrate(sample, block.records)
                if count:
                    count(block.records, records)
                yield records

    def _make_region(self, task: _RegionTask) -> Pieces:
        sample, region = self.samples[task.sample], task.region
        statistics = Statistics()

        def count(original: Records, written: Records) -> None:
            before = region.owned(original)
            after = before if written is original else region.owned(written)
            count_reads(statistics, self.axis, before, after)

        # The caller may go over the records many times; only the pass that is written counts them.
        batches: Callable[[], Iterator[Records]] = partial(self._read, sample.name, [task.sorted["blocks"]])
        to_write = self._read(sample.name, [task.sorted["blocks"]], count)
        if self.caller and region.size * self.job.threads.count <= self.job.budget.wave_bytes:
            batches = partial(iter, list(to_write))
            to_write = batches()
        calls = None
        if self.caller:
            read_groups = [group.header_line for group in sample.read_groups]
            to_call = CallRegion(region.core, batches, sample=sample.name, header_lines=read_groups)
            calls = call_by_ploidy(self.caller, to_call, self.scope.called_by_ploidy(sample))
            count_variants(statistics, calls.data)
        coverage: Counter[str] = Counter()

        def owned() -> Iterator[Records]:
            for records in map(region.owned, to_write):
                coverage.update(self.scope.coverage(records))
                yield records

        with self.job.store.open_log(sample.name, "pieces") as writer:
            return Pieces(
                records=self.record_encoding.write(writer, owned(), self.header(sample.name)),
                calls=None if calls is None else self.call_encoding.write(writer, calls),
                declarations=None
                if calls is None
                else writer.end_blob("\n".join(calls.declarations).encode()),
                variants={} if calls is None else asdict(calls.stats),
                coverage=dict(coverage),
                realigned=task.sorted["realigned"],
                wave=task.sorted["wave"],
                statistics=writer.end_blob(statistics.to_bytes()),
            )


def stored_pieces(ledger: Ledger, sample: str, regions: Sequence[Region]) -> list[Pieces]:
    """All of a sample's pieces, in file order."""
    pieces = ledger.results(sample, STAGE)
    unplaced = [task.key.task for task in _unplaced_tasks(ledger, sample)]
    return [pieces[name] for name in [*(region.name for region in regions), *unplaced]]


def is_called(ledger: Ledger, sample: str, region: Region) -> bool:
    return region.name in ledger.results(sample, STAGE)


def call(job: Job, regions: Mapping[str, Sequence[Region]], maker: PieceMaker) -> None:
    """Ranks take each sample's heaviest regions first, so that light ones even out the end."""
    tasks: list[Task] = []
    for sample in regions if job.world.is_root else []:
        tasks += sorted(_tasks(job.checkpoint, sample, regions[sample]), key=lambda task: -task.weight)
    if not job.world.any(bool(tasks)):
        return

    def on_result(outcome: Outcome) -> None:
        job.checkpoint.record(outcome.key, outcome.result, outcome.line)
        meter.advance(outcome.weight, outcome.result["records"]["count"])
        sorted_key = outcome.key._replace(stage=shuffle.STAGE)
        if sorted_key.task in job.checkpoint.results(sorted_key.group, sorted_key.stage):
            job.checkpoint.discard(sorted_key)

    def remove_sorted(task: _RegionTask | _UnplacedTask) -> None:
        if isinstance(task, _RegionTask):
            job.store.remove(task.sorted["blocks"])

    with job.stage(
        STAGE if maker.caller else "compress", sum(task.weight for task in tasks), "records"
    ) as meter:
        job.run_tasks(tasks, maker.make, on_result, tidy=remove_sorted, makes_lines=True)


def _tasks(ledger: Ledger, sample: str, regions: Sequence[Region]) -> Iterator[Task]:
    for region in regions:
        if not is_called(ledger, sample, region):
            stored: SortedRegion = ledger.results(sample, shuffle.STAGE)[region.name]
            yield Task(Key(sample, STAGE, region.name), _RegionTask(sample, region, stored), region.cost + 1)
    done = ledger.results(sample, STAGE)
    yield from (task for task in _unplaced_tasks(ledger, sample) if task.key.task not in done)


def _unplaced_tasks(ledger: Ledger, sample: str) -> Iterator[Task]:
    """Unplaced records need no sorting, so their pieces are made straight from runs of chunks."""
    chunks = stored_chunks(ledger, sample)
    sizes = np.array([chunk["unplaced_bytes"] for chunk in chunks])
    for start, stop in cut_by_size(sizes, region_bytes(int(sizes.sum()))):
        if size := int(sizes[start:stop].sum()):
            blobs = [chunk["unplaced"] for chunk in chunks[start:stop]]
            key = Key(sample, STAGE, f"unplaced:{start}-{stop}")
            yield Task(key, _UnplacedTask(sample, blobs), size * UNCALLED_COST)
