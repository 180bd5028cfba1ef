"""From a region's reads to its calls: cap the depth, find the candidates, and ask bcftools about them."""

import contextlib
import importlib.metadata
import shutil
import tempfile
import threading
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from mpiseq import __version__
from mpiseq.errors import ResourceError, ToolError, UsageError
from mpiseq.formats import vcf
from mpiseq.formats.bam.records import Records, Spans
from mpiseq.formats.contigs import Interval
from mpiseq.formats.fasta.reference import Reference
from mpiseq.formats.intervals import Intervals
from mpiseq.system.worker_process import WorkerProcess
from mpiseq.tools.callers import CallerOptions
from mpiseq.tools.callers.base import (
    MAX_REACH,
    MAX_SHIFT,
    Caller,
    CallRegion,
    Calls,
    collect_calls,
    locus,
    padding,
)
from mpiseq.tools.callers.bcftools import _columns
from mpiseq.tools.callers.bcftools.arguments import split_arguments
from mpiseq.tools.callers.bcftools.excerpts import Excerpts
from mpiseq.tools.callers.bcftools.fields import FIELDS, with_sound_fields
from mpiseq.tools.callers.bcftools.fragments import usable, without_adapters
from mpiseq.tools.callers.bcftools.targets import choose_targets
from mpiseq.tools.callers.depth_cap import CappedReads
from mpiseq.tools.callers.windows import Window, windows

_CHILD = "mpiseq.tools.callers.bcftools.child"
_REVISION = 4
"""Raise it when a change to this package changes the calls."""
_REFERENCE_MARGIN = 1000
"""BAQ looks beyond a read by its clipped bases, and is applied to reads of up to 500."""
_BYTES_PER_RUN = 2 << 20


@contextlib.contextmanager
def _passing_worker(parent: Path | None = None) -> Iterator[WorkerProcess]:
    with (
        tempfile.TemporaryDirectory(dir=parent) as folder,
        contextlib.closing(WorkerProcess(Path(folder))) as worker,
    ):
        yield worker


class BcftoolsCaller(Caller):
    def __init__(self, options: CallerOptions, reference: Reference, scratch: Path) -> None:
        self._options = options
        self._reference = reference
        self._scratch = scratch
        self._workers: dict[threading.Thread, WorkerProcess] = {}
        self._arguments = split_arguments(options.arguments)
        self._declarations = self._try_arguments() if options.arguments else []

    @property
    def version(self) -> str:
        return f"bcftools of pysam {importlib.metadata.version('pysam')}, revision {_REVISION}"

    def padding(self, longest_span: int) -> int:
        return padding(longest_span)

    def header(self, sample: str, declarations: Iterable[str] = ()) -> bytes:
        source = f"mpiseq {__version__}, {self.version}"
        return vcf.header(source, self._reference.contigs, FIELDS, sample, self._declarations)

    def check_installation(self) -> None:
        with _passing_worker(self._scratch) as worker:
            if not worker.run(f"{_CHILD}:seeds_each_column"):
                raise ResourceError(
                    f"mpiseq cannot seed the sampling in the bcftools of pysam {importlib.metadata.version('pysam')}, "
                    "so calls at deep places would depend on the regions. Install the pysam that mpiseq requires, "
                    "from PyPI, or use --caller haplotype."
                )

    def check_ploidy(self, ploidy: int) -> None:
        if ploidy not in (1, 2):
            raise UsageError(f"bcftools cannot call at ploidy {ploidy}; use 1 or 2, or --caller freebayes")

    def call(self, region: CallRegion) -> Calls:
        self.check_ploidy(region.ploidy)
        wanted = partial(usable, count_orphans=self._arguments.count_orphans)
        reads = CappedReads(region, wanted, self._options.max_depth)
        variants = [
            with_sound_fields(variant)
            for excerpts in self._excerpts(region, reads)
            for variant in excerpts.variants(self._run_bcftools(excerpts, region.ploidy))
        ]
        return collect_calls(variants, region, self._reference, reads.left_out)

    def close(self) -> None:
        while self._workers:
            _, worker = self._workers.popitem()
            worker.close()
            shutil.rmtree(worker.folder, ignore_errors=True)

    def _try_arguments(self) -> list[str]:
        """Run on no reads, so that a wrong value is found early. Returns what bcftools then declares."""
        excerpts = Excerpts()
        excerpts.add_whole(Interval(0, 0, 1), b"N", Records.concatenate([]), range(0))
        with _passing_worker() as worker:
            excerpts.write(worker.folder)
            try:
                output = worker.run(f"{_CHILD}:call_variants", self._arguments.mpileup, self._arguments.call)
            except ToolError as error:
                raise UsageError(f"bcftools does not accept --caller-args: {error}") from error
        return vcf.declarations_in(output)

    def _excerpts(self, region: CallRegion, reads: CappedReads) -> Iterator[Excerpts]:
        excerpts = Excerpts()
        line_starts = region.called_near(Intervals(region.core), MAX_REACH, self._reference.contigs)
        for window in windows(reads, padding(reads.longest_span)):
            self._add_window(excerpts, window, region, line_starts)
            if excerpts.size >= _BYTES_PER_RUN:
                yield excerpts
                excerpts = Excerpts()
        if excerpts.size:
            yield excerpts

    def _add_window(
        self, excerpts: Excerpts, window: Window, region: CallRegion, line_starts: Intervals
    ) -> None:
        (contig, start, end), reads = window
        length = self._reference.contigs[contig].length
        if start >= length or not line_starts.intersect([Interval(contig, max(0, start - MAX_SHIFT), end)]):
            return
        _, starts, ends = reads.spans()
        origin = max(0, int(starts[0]) - _REFERENCE_MARGIN)
        place = Interval(contig, origin, min(length, int(ends.max()) + _REFERENCE_MARGIN))
        bases = self._reference.fetch(place)
        reads = without_adapters(reads, bases, origin)
        if not self._arguments.only_annotate:
            excerpts.add_whole(place, bases, reads, range(start, end))
            return
        candidates, reaches, suspicious, before_indels = _columns.survey(
            reads.data, reads.offsets, bases, origin
        )
        loci = locus(contig, candidates)
        reached = Spans(np.full(len(candidates), contig), candidates - reaches, candidates + 1 + reaches)
        is_wanted = region.overlaps(loci - reaches, loci + 1) & (region.ploidies(reached) >= region.ploidy)
        candidates = candidates[is_wanted & (start <= candidates) & (candidates < end)]
        if len(candidates):
            targets = choose_targets(reads, candidates, suspicious, before_indels)
            excerpts.add(place, bases, reads, targets, candidates)

    def _run_bcftools(self, excerpts: Excerpts, ploidy: int) -> bytes:
        worker = self._worker()
        columns = ["-T", "columns.tsv"] if self._arguments.only_annotate else []
        mpileup, call = [*self._arguments.mpileup, *columns], [*self._arguments.call, "--ploidy", str(ploidy)]
        try:
            excerpts.write(worker.folder)
            calls: bytes = worker.run(f"{_CHILD}:call_variants", mpileup, call)
            return calls
        finally:
            for path in worker.folder.glob("*.*"):
                path.unlink(missing_ok=True)

    def _worker(self) -> WorkerProcess:
        thread = threading.current_thread()
        if thread not in self._workers:
            folder = Path(tempfile.mkdtemp(prefix="bcftools-", dir=self._scratch))
            self._workers[thread] = WorkerProcess(folder, preload=_CHILD)
        return self._workers[thread]
