"""mpiseq, where a copy into S.sam waits until two ranks have one. Else one quick rank may take them all."""

from mpiseq import cli
from mpiseq.engine.gather import Gather
from tests.helpers import jobs

place = Gather._place


def place_beside_another_rank(self, placement):
    if placement.name == "S.sam":
        folder = self.job.out.parent
        (folder / f"copying.{self.job.world.rank}").touch()
        jobs.wait_for(lambda: len(list(folder.glob("copying.*"))) > 1)
    place(self, placement)


if __name__ == "__main__":
    Gather._place = place_beside_another_rank
    cli.main()
