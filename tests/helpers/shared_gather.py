"""mpiseq, where every other piece of S.sam is written in place and the rest are copied, each by at least two ranks."""

import itertools

from mpiseq import cli
from mpiseq.engine import in_place
from mpiseq.engine.gather import Gather
from mpiseq.pipelines.reads.stages.call import Call
from tests.helpers import jobs

place, call, draft, turns = Gather._place, Call.run, in_place.Draft, itertools.count()


def wait_for_another_rank(job, doing):
    """Else one quick rank may take all the tasks."""
    (job.out.parent / f"{doing}.{job.world.rank}").touch()
    jobs.wait_for(lambda: len(list(job.out.parent.glob(f"{doing}.*"))) > 1)


def place_beside_another_rank(self, placement):
    if placement.name == "S.sam":
        wait_for_another_rank(self.job, "copying")
    place(self, placement)


def call_beside_another_rank(self, source):
    wait_for_another_rank(self.job, "calling")
    return call(self, source)


if __name__ == "__main__":
    Gather._place, Call.run = place_beside_another_rank, call_beside_another_rank
    in_place.Draft = lambda log, _: draft(log, in_place._Allowance(0 if next(turns) % 2 else 1 << 30))
    cli.main()
