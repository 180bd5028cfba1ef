"""mpiseq, where three ranks share the reading of any file, in small spans.

The chunk that STOP_AT names stops the job. That of FAIL_AT fails once, after it has fetched its text.
Aligning does not end while a rank still holds a span.
"""

import contextlib
import os

from mpiseq import cli
from mpiseq.errors import Stopped, ToolError
from mpiseq.pipelines.reads import reading
from mpiseq.pipelines.reads.stages.align import Align
from tests.helpers import jobs

run, serving = Align.run, reading.SharedReading.serving


def run_with_faults(self, task):
    mark = self.job.out.parent / "failed"
    if task.key.task == os.environ.get("STOP_AT"):
        jobs.wait_for(lambda: jobs.finished_tasks(self.job.out, "align") >= 3)
        raise Stopped("as the test asked")
    if task.key.task == os.environ.get("FAIL_AT") and not mark.exists():
        mark.touch()
        task.load()
        raise ToolError("as the test asked")
    return run(self, task)


@contextlib.contextmanager
def serving_until_all_is_freed(self):
    with serving(self):
        yield
        if crew := reading._Crew.own:
            self._job.threads.run(lambda: jobs.wait_for(lambda: not crew.holder.spans))
            self._job.world.barrier()


if __name__ == "__main__":
    reading.FEWEST_RANKS, reading.SMALLEST_FILE_BYTES, reading._SMALLEST_SPAN_BYTES = 3, 1, 1
    Align.run, reading.SharedReading.serving = run_with_faults, serving_until_all_is_freed
    cli.main()
