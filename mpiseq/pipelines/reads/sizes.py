"""Noting in run.json what a job's costs follow, so that the model can scale each by the right thing."""

from collections.abc import Sequence

from mpiseq.engine.job import Job
from mpiseq.engine.stage import Results
from mpiseq.engine.tasks import FINISHED, Key
from mpiseq.pipelines.reads import pieces
from mpiseq.system import folders
from mpiseq.tools.regions import Region

# A region is deep if its depth is over this many times the mean.
_DEEP = 2


def note_calling(job: Job, sample: str, regions: Sequence[Region], results: Results) -> None:
    """As the call stage ends. Sums at two depths tell what follows the reference from what follows the reads."""
    seconds = job.monitor.activity.finished
    called = [
        (key, region, sum(interval.end - interval.start for interval in region.core))
        for region in regions
        if (key := Key(sample, pieces.STAGE, region.name)) in seconds
    ]
    mean_depth = sum(region.size for _, region, _ in called) / max(1, sum(length for _, _, length in called))
    fields = ("reference_bases", "record_bytes", "seconds", "variant_bytes")
    for key, region, length in called:
        sums = job.sizes.setdefault(
            "calling", {name: dict.fromkeys(fields, 0.0) for name in ("shallow", "deep")}
        )
        calls = results[key.stage][key.task].get("calls")
        total = sums["deep" if region.size > _DEEP * mean_depth * length else "shallow"]
        values = (length, region.size, seconds[key], calls["data"]["size"] if calls else 0)
        for field, value in zip(fields, values, strict=True):
            total[field] += value


class PeakDisk:
    """On the root. It looks at all of OUT only once, since a cohort's outputs are many."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._beside_work = folders.bytes_in(job.out) - folders.bytes_in(job.store.folder)
        job.sizes["peak_out_bytes"] = self._beside_work

    def note_window(self, samples: Sequence[Results], spilled_bytes: int) -> None:
        """Just after gathering. What was spilled to OUT has shrunk as the outputs grew."""
        job = self._job
        endings = (ending for results in samples for ending in results[FINISHED[0]].values())
        output_bytes = sum(sum(ending["outputs"].values()) for ending in endings)
        work = folders.bytes_in(job.store.folder, with_linked=False)
        held = self._beside_work + work + max(output_bytes, spilled_bytes)
        job.sizes["peak_out_bytes"] = max(job.sizes["peak_out_bytes"], held)
        job.sizes["output_bytes"] = job.sizes.get("output_bytes", 0) + output_bytes
        self._beside_work += output_bytes
