import subprocess

import pytest

from mpiseq.launch.memory_watch import MemoryWatch
from mpiseq.system.streams import relayed


@pytest.mark.parametrize(
    ("line", "is_a_kill"),
    [
        ("srun: error: node7: task 3: Out Of Memory", True),
        ("srun: error: node[7-8]: tasks 0,2-3: Out Of Memory", True),
        ("slurmstepd: error: Detected 1 oom-kill event(s) in step 370626.0 cgroup.", True),
        ("slurmstepd: error: Detected 2 oom_kill events in StepId=12.1.", True),
        (
            "slurmstepd-n1: error: StepId=10.0 exceeded memory limit (385253376 > 104857600), being killed",
            True,
        ),
        ("srun: error: node7: task 3: Killed", False),
        ("mpiseq: error: cannot read Out Of Memory.fq", False),
    ],
)
def test_slurms_notices_are_understood_and_passed_on(line, is_a_kill, capfd):
    watch = MemoryWatch()
    with relayed(2, watch.read) as stderr:
        subprocess.run(["printf", r"before\n%s\nno end", line], stdout=stderr, check=True)
    assert watch.saw_a_kill == is_a_kill
    assert capfd.readouterr().err == f"before\n{line}\nno end"
