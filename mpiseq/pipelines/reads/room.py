"""The sizes of a job's samples, and a warning before any work if OUT's file system will not hold them."""

import contextlib
import math
from collections.abc import Container, Iterator, Sequence
from itertools import islice
from pathlib import Path

from mpiseq.errors import MpiseqError
from mpiseq.pipelines.reads.encodings import RecordOptions
from mpiseq.pipelines.reads.shared import ReadsPipeline
from mpiseq.pipelines.reads.sources import ReadOptions
from mpiseq.pipelines.reads.stages.recalibration import TableOptions
from mpiseq.planning import input_sizes, model, windows
from mpiseq.planning.costs import default_costs
from mpiseq.planning.windows import SampleSize
from mpiseq.report import units
from mpiseq.system import folders, launch
from mpiseq.tools.callers import CallerOptions

# No compression of real reads comes near this. With room for it, no file need be sampled.
_MOST_BASES_PER_BYTE = 10
# These are for the stage that reads the input to explain.
_FAULTS_OF_INPUT = MpiseqError, OSError, ValueError


def cut_windows(pipeline: ReadsPipeline, unfinished: Container[str]) -> list[dict[str, float]]:
    """On the root: each window's samples, with the bytes of their input.

    All samples keep their place, since even a finished one's pipe is read in its turn.
    """
    samples, cores = list(pipeline.samples), pipeline.job.cores
    sizes = dict(_sizes(pipeline, unfinished))
    if not launch.is_relaunch():
        with contextlib.suppress(*_FAULTS_OF_INPUT):
            _warn_if_out_is_small(pipeline, list(sizes), list(sizes.values()))
    in_order = [sizes.get(name, SampleSize(0, 0)) for name in samples]
    named = [(name, size.input_bytes) for name, size in zip(samples, in_order, strict=True)]
    return [dict(named[window]) for window in windows.windows(in_order, cores)]


def _sizes(pipeline: ReadsPipeline, wanted: Container[str]) -> Iterator[tuple[str, SampleSize]]:
    is_split = pipeline.chosen[ReadOptions].chunks
    bases = iter(input_sizes.bases_in_split(pipeline.split.manifest) if is_split else [])
    for name, sample in pipeline.samples.items():
        of_lanes = list(islice(bases, len(sample.lanes)))
        if name in wanted and is_split:  # Every rank reads a split, and its bases stand in for bytes.
            yield name, SampleSize(input_sizes.total(of_lanes) or math.inf, pipeline.job.cores)
        elif name in wanted and pipeline.aligned:
            yield name, SampleSize(sum(file.size for file in pipeline.aligned[name]), pipeline.job.cores)
        elif name in wanted:
            with contextlib.suppress(*_FAULTS_OF_INPUT):
                yield name, windows.size_of(sample.lanes)


def _warn_if_out_is_small(
    pipeline: ReadsPipeline, samples: Sequence[str], sizes: Sequence[SampleSize]
) -> None:
    job, chosen, called = pipeline.job, pipeline.chosen, pipeline.scope.called
    reads, free = chosen[ReadOptions], folders.disk_of(job.out).free

    def peak(bases: float) -> float:
        work = model.Work(
            bases,
            lanes=None,
            index_bytes=0,
            called_bases=(pipeline.prepared.length if called is None else called.bases) * len(samples),
            known_sites_bytes=sum(path.stat().st_size for path in chosen[TableOptions].known_sites),
            is_gvcf=chosen[CallerOptions].gvcf,
        )
        use = model.disk_use(default_costs("haplotype"), work)
        # Unsorted pieces are as large as the files made of them.
        intermediate = use.peak - use.results if chosen[RecordOptions].is_sorted else use.results
        return use.results + intermediate * windows.largest_share(sizes, job.cores)

    # Pipes, and lanes that are still being split, do not count.
    known_size = sum(size.input_bytes for size in sizes if size.input_bytes < math.inf)
    if reads.bam:
        bases = sum(
            input_sizes.bases_in_alignments(file.path) for name in samples for file in pipeline.aligned[name]
        )
    elif reads.chunks:
        bases = known_size
    elif peak(_MOST_BASES_PER_BYTE * known_size) > free:
        lanes = [lane for name in samples for lane in pipeline.samples[name].lanes]
        bases = sum(filter(None, input_sizes.bases_in_lanes(lanes)))
    else:
        return
    if text := shortage(job.out, peak(bases), free):
        job.progress.warn(text)


def shortage(out: Path, peak: float, free: int) -> str | None:
    """`peak` is that of the unfinished samples. Their intermediate files in OUT count towards it."""
    needed = peak - folders.bytes_in(out / "work") if peak > free else 0
    if needed <= free:
        return None
    return (
        f"the job is modelled to need {units.size(needed)} more in {out}, whose file system has "
        f"{units.size(free)} free. Make room or use another OUT. A job that runs out of room can be resumed."
    )
