"""What the stages of a cohort share."""

from collections.abc import Sequence

from mpiseq.engine.job import Job
from mpiseq.engine.stage import Pipeline, Stages
from mpiseq.formats.vcf import gvcf
from mpiseq.options import Chosen
from mpiseq.pipelines.joint.options import CohortOptions
from mpiseq.reference import PreparedReference
from mpiseq.report import run_json
from mpiseq.report.checks.limits import CheckOptions
from mpiseq.storage.urls import Location
from mpiseq.tools.inheritance import Inheritance
from mpiseq.tools.joint.axis import Axis, region_length
from mpiseq.tools.joint.families import Families

GROUP = run_json.COHORT


def find_families(job: Job, chosen: Chosen, samples: Sequence[str]) -> Families:
    return job.on_root(lambda: Families(chosen[CheckOptions].ped, samples))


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
        self.prepared, self.genome, contigs = prepared, prepared.open(), prepared.contigs
        self.files = job.on_root(lambda: gvcf.inspect(locations, contigs))
        self.samples = [file.sample for file in self.files]
        self.families, self.inheritance = find_families(job, chosen, self.samples), Inheritance(contigs)
        fitting = region_length(contigs, [file.size for file in self.files])
        self.axis = Axis(contigs, min(fitting, chosen[CohortOptions].region_size or fitting))
        super().__init__(job, chosen, stages)
