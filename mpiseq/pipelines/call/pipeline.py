"""From sorted, indexed alignments to a VCF for each. The stages are those by which an update calls again."""

from functools import partial

from mpiseq.engine.driver import Driver
from mpiseq.options import Chosen
from mpiseq.pipelines import closing, resume, transfer
from mpiseq.pipelines.call.inputs import AlignmentOptions, open_files
from mpiseq.pipelines.checking import Checking
from mpiseq.pipelines.joint.pipeline import cohort_after
from mpiseq.pipelines.reads.pipeline import (
    CALLING,
    call_files,
    keep_others_in_report,
    possible_names,
    warn_of_earlier_targets,
)
from mpiseq.pipelines.reads.shared import IndexedPipeline, fetch_inputs, prepare_reference
from mpiseq.pipelines.transfer import ResultOptions


def run_call(given: Chosen, driver: Driver) -> None:
    job = driver.job
    transfer.check_writable(job, given[ResultOptions].results)
    chosen = fetch_inputs(job, given)
    prepared = prepare_reference(job, chosen)
    files = open_files(job, chosen[AlignmentOptions], prepared.contigs)
    pipeline = IndexedPipeline(job, chosen, CALLING, prepared, files)
    read = [path for file in files.values() for path in (file.source.path, file.index)]
    cohort, names = cohort_after(driver, pipeline), partial(possible_names, stages=CALLING)
    checking = Checking(pipeline, given, prepared.digest, pipeline.samples)
    resume.open_out(driver, pipeline, list(pipeline.samples), names, read, sequel=cohort)
    keep_others_in_report(driver)
    call_files(driver, pipeline)
    warn_of_earlier_targets(driver, pipeline)
    cohort.make()
    closing.close_out(driver, pipeline, chosen.described(), pipeline.tools, checking=checking)
