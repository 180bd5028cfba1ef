"""Noting in run.json what a job's costs follow, so that the model can scale each by the right thing."""

import contextlib
import time
from collections.abc import Iterator, Mapping, Sequence

from mpiseq.engine.job import Job
from mpiseq.engine.tasks import Key
from mpiseq.pipelines import gather
from mpiseq.pipelines.reads.stages import call, shuffle
from mpiseq.system import folders
from mpiseq.tools.regions import Region

# A region is deep if its depth is over this many times the mean.
_DEEP = 2


@contextlib.contextmanager
def timing_the_index(job: Job, reference_bases: int) -> Iterator[None]:
    """Around the making of chunks, which loads the index before its stage begins."""
    begun, built_before = time.time() - job.started, sum(job.progress.step_seconds.values())
    yield
    building = sum(job.progress.step_seconds.values()) - built_before
    starts = [stage.start_seconds for stage in job.timings if stage.name == "align"]
    job.sizes["reference_bases"] = reference_bases
    job.sizes["index_load_seconds"] = max(0, starts[0] - begun - building) if starts else None


def note_calling(job: Job, regions: Mapping[str, Sequence[Region]]) -> None:
    """Just after the call stage. Sums at two depths tell what follows the reference from what follows the reads."""
    seconds = job.monitor.activity.finished
    called = [
        (key, region, sum(interval.end - interval.start for interval in region.core))
        for sample in regions
        for region in regions[sample]
        if (key := Key(sample, call.STAGE, region.name)) in seconds
    ]
    if not called:
        return
    mean_depth = sum(region.size for _, region, _ in called) / sum(length for _, _, length in called)
    fields = ("reference_bases", "record_bytes", "seconds", "variant_bytes")
    sums = {name: dict.fromkeys(fields, 0.0) for name in ("shallow", "deep")}
    for key, region, length in called:
        calls = job.checkpoint.results(key.group, key.stage)[key.task]["calls"]
        total = sums["deep" if region.size > _DEEP * mean_depth * length else "shallow"]
        values = (length, region.size, seconds[key], calls["data"]["size"] if calls else 0)
        for field, value in zip(fields, values, strict=True):
            total[field] += value
    job.sizes["calling"] = sums


def note_peak_disk(job: Job) -> None:
    """Just after gathering, when OUT holds the chunks, the pieces and the outputs."""
    if not job.world.is_root:
        return
    stored = {stage.name: sum(rank.stored_bytes for rank in stage.ranks) for stage in job.timings}
    gathered = sum(stage.weight for stage in job.timings if stage.name == gather.STAGE)
    since_sorting = stored.get(call.STAGE, 0) + stored.get("compress", 0) + int(gathered)
    # Looking at OUT after sorting would take a request for each region, while all ranks wait.
    more_after_sorting = max(0, stored.get(shuffle.STAGE, 0) - since_sorting)
    job.sizes["peak_out_bytes"] = job.threads.run(lambda: folders.bytes_in(job.out)) + more_after_sorting
