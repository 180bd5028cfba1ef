"""A BLAST search, split by query."""

from mpiseq.engine.driver import Driver
from mpiseq.engine.gather import Gather
from mpiseq.engine.stage import Stages
from mpiseq.options import Chosen
from mpiseq.pipelines import closing, resume, transfer
from mpiseq.pipelines.blast import screen
from mpiseq.pipelines.blast.batch_files import batch_files, remove_batches
from mpiseq.pipelines.blast.request import Request
from mpiseq.pipelines.blast.search import RESULT, SearchBatches
from mpiseq.pipelines.blast.shared import GROUP, SearchPipeline
from mpiseq.pipelines.transfer import ResultOptions

STAGES: Stages = [SearchBatches, Gather]


def run_search(chosen: Chosen, driver: Driver) -> None:
    job, request, groups = driver.job, chosen[Request], [GROUP]
    transfer.check_writable(job, chosen[ResultOptions].results)
    pipeline = SearchPipeline(job, chosen, STAGES)

    def possible_names(_: str) -> list[str]:
        return [RESULT, *screen.NAMES, *(str(path.relative_to(job.out)) for path in batch_files(job.out))]

    resume.open_out(driver, pipeline, groups, possible_names, [file.path for file in pipeline.inputs.files])
    if job.world.is_root:
        job.store.folder.mkdir(exist_ok=True)  # The way to the batches' files leads through it.
    driver.forget_damaged_work(groups)
    driver.run(pipeline.stages, groups)
    driver.free(driver.finished(groups))
    job.on_root(lambda: remove_batches(job.out, keep=set()))
    described = {**chosen.described(), "options": [*request.passed.words(), "-outfmt", request.passed.outfmt]}
    closing.close_out(driver, pipeline, described, {request.program: pipeline.inputs.manual.version})
