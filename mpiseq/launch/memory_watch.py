"""Noticing that a launch lost a rank for lack of memory."""

import re

from mpiseq.system.resources import out_of_memory_kills

# From srun, and from slurmstepd where cgroups or its own polling enforce the limit.
_SLURMS_NOTICE = re.compile(
    rb"error: (\S+: tasks? \S+: Out Of Memory|Detected \d+ oom.kill event|\S+ exceeded (virtual )?memory limit"
    rb"|Exceeded (job|step) memory limit)"
)


class MemoryWatch:
    """Only Slurm can tell of kills on other nodes, or in a cgroup of version 1 that went with its step."""

    def __init__(self) -> None:
        self._kills_before = out_of_memory_kills()
        self._slurm_has_told = False

    @property
    def saw_a_kill(self) -> bool:
        return self._slurm_has_told or out_of_memory_kills() > self._kills_before

    def read(self, line: bytes) -> None:
        """One of the launcher's messages."""
        self._slurm_has_told |= bool(_SLURMS_NOTICE.search(line))
