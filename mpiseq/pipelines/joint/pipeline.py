"""From the gVCFs of many samples to one VCF."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from mpiseq.engine.driver import Driver
from mpiseq.engine.gather import Gather
from mpiseq.engine.stage import Stages
from mpiseq.formats.vcf.gvcf import expand_lists
from mpiseq.options import Chosen, Options, option, values
from mpiseq.pipelines import closing, resume, transfer
from mpiseq.pipelines.joint.genotype import Genotype
from mpiseq.pipelines.joint.scan import Scan
from mpiseq.pipelines.joint.shared import GROUP, CohortPipeline
from mpiseq.pipelines.reads import reference
from mpiseq.pipelines.reads.reference import ReferenceOptions
from mpiseq.pipelines.transfer import ResultOptions
from mpiseq.storage.urls import Location

STAGES: Stages = [Scan, Genotype, Gather]


@dataclass(frozen=True)
class GvcfOptions(Options):
    gvcfs: tuple[Location, ...] = option(
        "gvcfs GVCF",
        type=values.small_input,
        nargs="+",
        help="a sample's gVCF, or a file that lists one on each line",
    )


def run_joint(chosen: Chosen, driver: Driver) -> None:
    job, places = driver.job, chosen[ReferenceOptions]
    transfer.check_writable(job, chosen[ResultOptions].results)
    locations = job.on_root(lambda: expand_lists(chosen[GvcfOptions].gvcfs))
    fasta = transfer.fetch_reference(job, places.reference, places.index_dir)
    chosen = chosen.changed(ReferenceOptions, reference=fasta).fetched(partial(transfer.fetch, job))
    pipeline = CohortPipeline(job, chosen, STAGES, reference.prepare(job, fasta, places.index_dir), locations)
    local = [location for location in locations if isinstance(location, Path)]
    resume.open_out(driver, pipeline, [GROUP], possible_names, local)
    driver.forget_damaged_work([GROUP])
    driver.run(pipeline.stages, [GROUP])
    driver.free(driver.finished([GROUP]))
    closing.close_out(driver, pipeline, chosen.described(), {})


def possible_names(group: str) -> list[str]:
    return [group + suffix for suffix in Genotype.suffixes]
