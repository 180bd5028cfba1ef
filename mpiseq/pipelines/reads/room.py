"""The sizes of a job's samples, and a warning before any work if OUT's file system will not hold them."""

import contextlib
import math
from collections.abc import Sequence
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


def cut_windows(pipeline: ReadsPipeline, samples: Sequence[str]) -> list[Sequence[str]]:
    """On the root."""
    reads, job = pipeline.chosen[ReadOptions], pipeline.job
    if reads.chunks:  # Every rank reads a split, and its bases stand in for bytes.
        lanes = _lanes_of_split(pipeline)
        sizes = [
            SampleSize(sum(math.inf if n is None else n for n in lanes[name]), job.cores) for name in samples
        ]
    else:
        sizes = [windows.size_of(pipeline.samples[name].lanes) for name in samples]
    if samples and not launch.is_relaunch():
        # A fault in the input is for the stage that reads it to explain.
        with contextlib.suppress(MpiseqError, OSError, ValueError):
            _warn_if_out_is_small(pipeline, samples, sizes)
    return [samples[window] for window in windows.windows(sizes, job.cores)]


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
        bases = input_sizes.bases_in_alignments(reads.bam)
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


def _lanes_of_split(pipeline: ReadsPipeline) -> dict[str, list[float | None]]:
    bases = iter(input_sizes.bases_in_split(pipeline.split.manifest))
    return {name: [next(bases) for _ in sample.lanes] for name, sample in pipeline.samples.items()}
