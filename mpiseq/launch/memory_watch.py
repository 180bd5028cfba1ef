"""Noticing that a launch lost a rank for lack of memory."""

import contextlib
import os
import re
import threading
from collections.abc import Iterator

from mpiseq.system.resources import out_of_memory_kills

_SECONDS_FOR_LAST_WORDS = 2
# From srun, and from slurmstepd where cgroups or its own polling enforce the limit.
_SLURMS_NOTICE = re.compile(
    rb"error: (\S+: tasks? \S+: Out Of Memory|Detected \d+ oom.kill event|\S+ exceeded (virtual )?memory limit"
    rb"|Exceeded (job|step) memory limit)"
)


class MemoryWatch:
    """Only Slurm can tell of kills on other nodes, or in a cgroup of version 1 that went with its step."""

    def __init__(self, is_under_slurm: bool) -> None:
        self._is_under_slurm = is_under_slurm
        self._kills_before = out_of_memory_kills()
        self._slurm_has_told = False

    @property
    def saw_a_kill(self) -> bool:
        return self._slurm_has_told or out_of_memory_kills() > self._kills_before

    @contextlib.contextmanager
    def stderr(self) -> Iterator[int | None]:
        """For the launcher. All that it writes there goes on to ours."""
        if not self._is_under_slurm:
            yield None
            return
        source, sink = os.pipe()
        reader = threading.Thread(target=self._pass_on, args=[source], daemon=True)
        reader.start()
        try:
            yield sink
        finally:
            os.close(sink)
            reader.join(_SECONDS_FOR_LAST_WORDS)  # An orphan may hold the pipe open.

    def _pass_on(self, source: int) -> None:
        with open(source, "rb") as lines:
            for line in lines:
                self._slurm_has_told |= bool(_SLURMS_NOTICE.search(line))
                with contextlib.suppress(OSError):  # The launcher must not block because nobody listens.
                    os.write(2, line)
