"""Random histories of each command. MPISEQ_TEST_HISTORIES asks for more seeds."""

import pytest

from tests.helpers.histories import SEEDS, History
from tests.helpers.history_commands import Align, Blast, Index, Map, Run, Split


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    "command", [Run, Align, Blast, Map, Split, Index], ids=lambda one: one.__name__.lower()
)
def test_finished_work_is_never_lost_unasked_and_status_is_true(command, seed, small, tmp_path):
    History(command(tmp_path, small), f"{command.__name__} {seed}").play()
