"""What the stages of a cohort share."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from mpiseq.engine.job import Job
from mpiseq.engine.stage import Pipeline, Stages
from mpiseq.formats.vcf import gvcf
from mpiseq.options import Chosen, Heading, Options, option, values
from mpiseq.reference import PreparedReference
from mpiseq.storage.urls import Location
from mpiseq.tools.joint.axis import Axis, region_length
from mpiseq.tools.joint.families import Families, Inheritance

GROUP = "cohort"
COHORT = Heading("cohort")


@dataclass(frozen=True)
class CohortOptions(Options):
    """The stages compare what these come to."""

    heading, section = COHORT, "cohort"
    ped: Path | None = option(
        "--ped FILE", input_file=True, help="a pedigree: adds Mendelian errors and a de novo score"
    )
    region_size: int | None = option(
        "--region-size BP",
        type=values.bases,
        help="bases per region (default: by the gVCFs' number and size)",
    )


class CohortPipeline(Pipeline):
    """It checks the files' headers and ends, so that most faults are found before any work."""

    def __init__(
        self,
        job: Job,
        chosen: Chosen,
        stages: Stages,
        prepared: PreparedReference,
        locations: Sequence[Location],
    ) -> None:
        options, contigs = chosen[CohortOptions], prepared.contigs
        self.prepared, self.genome = prepared, prepared.open()
        self.files = job.on_root(lambda: gvcf.inspect(locations, contigs))
        self.samples = [file.sample for file in self.files]
        self.families = job.on_root(lambda: Families(options.ped, self.samples))
        for warning in self.families.warnings:
            job.progress.warn(warning)
        self.axis = Axis(contigs, options.region_size or region_length(contigs, [f.size for f in self.files]))
        self.inheritance = Inheritance(contigs)
        super().__init__(job, chosen, stages)
