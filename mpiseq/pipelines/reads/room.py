"""Warning, before any work, that OUT's file system will not hold the job."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

from mpiseq.engine.job import Job
from mpiseq.errors import MpiseqError
from mpiseq.formats.fastq.files import file_sizes
from mpiseq.formats.sheet.samples import Sample
from mpiseq.pipelines import resume
from mpiseq.pipelines.reads.sources import AlignmentInput, FastqInput, SplitInput
from mpiseq.planning import input_sizes, model
from mpiseq.planning.costs import default_costs
from mpiseq.report import units
from mpiseq.system import folders, launch

# No compression of real reads comes near this. With room for it, no file need be sampled.
_MOST_BASES_PER_BYTE = 10


def warn_if_out_is_small(
    job: Job,
    reads: FastqInput | AlignmentInput,
    samples: Sequence[Sample],
    *,
    called_bases: int = 0,
    known_sites: Sequence[Path] = (),
    is_gvcf: bool = False,
    is_sorted: bool = True,
) -> None:
    """All ranks call this together, once OUT is open."""
    unfinished = resume.unfinished(job, samples)
    if not job.world.is_root or not unfinished or launch.is_relaunch():
        return

    def peak(bases: float) -> float:
        sites_bytes = sum(path.stat().st_size for path in known_sites)
        work = model.Work(
            bases,
            lanes=None,
            index_bytes=0,
            called_bases=called_bases * len(unfinished),
            known_sites_bytes=sites_bytes,
            is_gvcf=is_gvcf,
        )
        use = model.disk_use(default_costs("haplotype"), work)
        return use.peak if is_sorted else 2 * use.results  # The pieces, and the files made of them.

    def warning() -> str | None:
        # A fault in the input is for the stage that reads it to explain.
        with contextlib.suppress(MpiseqError, OSError, ValueError):
            free = folders.disk_of(job.out).free
            if type(reads) is FastqInput and peak(_MOST_BASES_PER_BYTE * _bytes_of(unfinished)) <= free:
                return None
            return shortage(job.out, peak(_known_bases(reads, unfinished)), free)
        return None

    if text := job.threads.run(warning):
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


def _bytes_of(samples: Sequence[Sample]) -> int:
    return sum(size or 0 for sample in samples for lane in sample.lanes for size in file_sizes(lane))


def _known_bases(reads: FastqInput | AlignmentInput, samples: Sequence[Sample]) -> float:
    """Without those of pipes, and of lanes that are still being split."""
    if isinstance(reads, AlignmentInput):
        return input_sizes.bases_in_alignments(reads.path)
    if isinstance(reads, SplitInput):
        owners = [sample for sample in reads.samples for _ in sample.lanes]
        lanes = zip(owners, input_sizes.bases_in_split(reads.split.manifest), strict=True)
        return sum(bases or 0 for owner, bases in lanes if owner in samples)
    return sum(filter(None, input_sizes.bases_in_lanes([lane for s in samples for lane in s.lanes])))
